// Requests that change something, as the signed-in person or else with the admin token.
//
// The token is asked for at the first change and kept only in this module's memory: never in a cookie, which a browser
// sends by itself, nor in storage, where it would outlast the visit on a shared screen. A reload forgets it.

import { isPerson, loadMe, me, ways } from "./account/me.js";
import { askToSignIn } from "./account/sign-in.js";
import { API } from "./api.js";
import { button, closed, form, make, show } from "./controls.js";
import { capitalised, element, setText } from "./util.js";

const TIMEOUT_S = 60;
/** The token is forgotten when it has not been used for this long. */
const IDLE_S = 30 * 60;

let token = null;
let forgetting;
/** The open form's answer, which changes that are asked for meanwhile share. */
let asking = null;

/** The person closed the form without giving the token. */
export class Cancelled extends Error {}

/** Use a token that came in a link, unless there is one already. */
export function offer(given) {
  token ??= given;
}

/**
 * Send a request under api/v1, and resolve to its response. `options` are those of `fetch`, and
 * `options.json` is sent as a JSON body. Any failure rejects with an error whose message can be shown.
 */
export async function change(path, options = {}) {
  for (;;) {
    if (token === null && !isPerson()) await (asking ??= identify().finally(() => (asking = null)));
    const bearer = token;
    try {
      return await send(path, bearer, options);
    } catch (error) {
      if (bearer === null ? error.status !== 401 : !isRefusal(error)) throw error;
      token = null; // The server has been given another one, or the person's session has ended.
      await loadMe();
    }
  }
}

/** Resolve once a person is signed in, or the admin token is known. */
async function identify() {
  await loadMe().catch(() => null); // The request itself then tells of a server that is away.
  if (me === null && (ways.password || ways.sign_on)) await askToSignIn();
  if (!isPerson()) await ask();
}

const isRefusal = (error) => error.status === 401 || error.status === 403;

async function send(path, bearer, { json = undefined, headers = {}, ...options }) {
  const content = json === undefined ? {} : { "Content-Type": "application/json" };
  const response = await fetch(`${API}/${path}`, {
    method: "POST",
    body: JSON.stringify(json),
    ...options,
    headers: { ...content, ...headers, ...(bearer && { Authorization: `Bearer ${bearer}` }) },
    signal: AbortSignal.timeout(TIMEOUT_S * 1000),
  }).catch(() => Promise.reject(new Error("The server cannot be reached.")));
  clearTimeout(forgetting);
  forgetting = setTimeout(() => (token = null), IDLE_S * 1000);
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const message = Array.isArray(detail) ? detail.map(({ msg }) => msg).join("; ") : detail;
  throw Object.assign(new Error(message ?? `The server answered ${response.status}.`), { status: response.status });
}

/** Show the form until it has had the right token. */
async function ask() {
  const field = make("input", {
    type: "password",
    placeholder: "Admin token",
    ariaLabel: "Admin token",
    required: true,
  });
  const problem = make("p", { className: "problem", role: "alert" });
  const submit = async () => {
    setText(problem, await check(field.value.trim()));
    if (token !== null) dialog.close();
  };
  const body = form(
    submit,
    element("h2", "", "This needs the admin token"),
    element("p", "", "It is the server’s --admin-token. This page keeps it only until it is closed or reloaded."),
    field,
    problem,
    element("button", "button primary", "Continue"),
    button("Cancel", () => dialog.close()),
  );
  const dialog = show(make("dialog", { id: "admin", className: "card", ariaLabel: "Admin token" }, body));
  await closed(dialog);
  if (token === null) throw new Cancelled("Nothing was changed.");
  return token;
}

/** Keep a token if the server takes it. Resolve to what went wrong, or to "". */
async function check(given) {
  const refused = "That token was not accepted.";
  if (!/^[!-~]+$/.test(given)) return refused;
  try {
    await send("admin", given, {});
  } catch (error) {
    return error.status === 401 ? refused : capitalised(error.message);
  }
  token = given;
  return "";
}
