// Requests to the editor's routes, all of which need an installer or the admin token.

import { change, offer } from "../admin.js";

const KEY = "crossfix-editor-link";

/** A link's token leaves the address bar and stays with this tab, so that a reload does not ask for it. Return it. */
export function takeLink() {
  const token = /^#admin=([!-~]+)$/.exec(location.hash)?.[1];
  if (!token) return null;
  sessionStorage.setItem(KEY, token);
  history.replaceState(null, "", location.pathname);
  return token;
}

/** Resolve to the response of a route under api/v1. `options` are those of `change`. */
export function send(path, options = {}) {
  offer(sessionStorage.getItem(KEY));
  return change(path, { method: options.json || options.body ? "POST" : "GET", ...options });
}

/** As `send`, but resolve to the answer's JSON, or to null if it has none. */
export async function call(path, options) {
  const response = await send(path, options);
  return response.status === 204 ? null : response.json();
}
