// Trading the token for a cookie. The token itself is never kept.

import { request } from "./api.js";
import { byId, setText } from "./util.js";

const FRAGMENT = "#token=";
/** The server sends a visitor of /docs here for the token. */
const FROM_DOCS = "?then=docs";
const REFUSED = "That token was not accepted.";

const isSignedIn = () =>
  request("site").then(
    () => true,
    () => false,
  );

/** Resolve to what went wrong, or to "" once the cookie is set. */
async function trade(token) {
  if (!/^[!-~]+$/.test(token)) return REFUSED;
  try {
    await request("session", { method: "POST", headers: { Authorization: `Bearer ${token}` } });
  } catch (error) {
    return error.status === 401 ? REFUSED : "The server cannot be reached.";
  }
  return (await isSignedIn()) ? "" : "The token is right, but this browser did not keep the cookie.";
}

async function submit(token) {
  const problem = await trade(token);
  setText(byId("sign-in-problem"), problem);
  if (!problem) byId("sign-in").close();
  return !problem;
}

async function takeFragment() {
  if (!location.hash.startsWith(FRAGMENT)) return;
  const written = location.hash.slice(FRAGMENT.length);
  history.replaceState(null, "", location.pathname + location.search);
  // A token may itself hold a percent sign, so it is tried both decoded and as written.
  const decoded = written.replace(/%([0-7][0-9a-f])/gi, decodeURIComponent);
  if (!(await submit(decoded)) && decoded !== written) await submit(written);
}

/** Wire the form up, and use a token that came in the address. */
export async function prepareSignIn() {
  byId("sign-in").addEventListener("submit", (event) => {
    event.preventDefault();
    submit(byId("token").value.trim());
    byId("token").value = "";
  });
  addEventListener("hashchange", takeFragment);
  await takeFragment();
  if (location.search !== FROM_DOCS) return;
  while (!(await isSignedIn())) await askForToken();
  location.replace("docs");
}

/** Resolve when the form has closed. */
export function askForToken() {
  byId("sign-in").showModal();
  return new Promise((resolve) => byId("sign-in").addEventListener("close", resolve, { once: true }));
}
