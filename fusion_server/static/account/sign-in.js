// Trading a password, a sign-on, the token or a key for a cookie. None of them is kept.

import { API } from "../api.js";
import { capitalised, element, setText } from "../util.js";
import { loadMe, ways } from "./me.js";
import { button, closed, form, make, show } from "../controls.js";

const TIMEOUT_S = 20;
const FRAGMENT = "#token=";
/** The server sends a visitor of /docs here to sign in. */
const FROM_DOCS = "?then=docs";
const REFUSED = "That token was not accepted.";
/** What the server says, as `?sign-on=`, of a sign-on that let nobody in. */
const SIGN_ON_PROBLEMS = new Map([
  ["failed", "The sign-on failed. Try again; the server’s log has the cause."],
  ["no-role", "You are in no group that may use this site. Ask its admin."],
]);

const problem = make("p", { id: "sign-in-problem", role: "alert" });
/** The open form, and its closing. */
let [dialog, closing] = [null, null];

const isSignedIn = () => loadMe().then(Boolean, () => false);

/** Send a token or a login. Resolve to what went wrong, or to "" once the cookie is set. */
async function trade({ token = null, login = undefined }) {
  if (!login && !/^[!-~]+$/.test(token)) return REFUSED;
  const response = await fetch(`${API}/session`, {
    method: "POST",
    headers: login ? { "Content-Type": "application/json" } : { Authorization: `Bearer ${token}` },
    body: JSON.stringify(login),
    signal: AbortSignal.timeout(TIMEOUT_S * 1000),
  }).catch(() => null);
  if (response?.ok) return (await isSignedIn()) ? "" : "That is right, but this browser did not keep the cookie.";
  if (response?.status === 401 && !login) return REFUSED;
  const answer = await response?.json().catch(() => null);
  return answer?.detail ? `${capitalised(answer.detail)}.` : "The server cannot be reached.";
}

async function submit(given) {
  setText(problem, await trade(given));
  if (!problem.textContent) dialog?.close();
  return !problem.textContent;
}

async function takeFragment() {
  if (!location.hash.startsWith(FRAGMENT)) return;
  const written = location.hash.slice(FRAGMENT.length);
  history.replaceState(null, "", location.pathname + location.search);
  // A token may itself hold a percent sign, so it is tried both decoded and as written.
  const decoded = written.replace(/%([0-7][0-9a-f])/gi, decodeURIComponent);
  if (!(await submit({ token: decoded })) && decoded !== written) await submit({ token: written });
}

/** Use what came in the address: a token, the outcome of a sign-on, or the wish to see /docs. */
export async function prepareSignIn() {
  addEventListener("hashchange", takeFragment);
  await takeFragment();
  const outcome = SIGN_ON_PROBLEMS.get(new URLSearchParams(location.search).get("sign-on"));
  if (outcome) {
    setText(problem, outcome);
    history.replaceState(null, "", location.pathname);
  }
  if (location.search !== FROM_DOCS) return;
  while (!(await isSignedIn())) await askToSignIn();
  location.replace("docs");
}

/** Resolve when the form has closed. It offers the `ways` of the last `loadMe`. */
export function askToSignIn() {
  closing ??= showForm().finally(() => ([dialog, closing] = [null, null]));
  return closing;
}

async function showForm() {
  // The first user's password closes an open server, and must be copied before this form hides it.
  const secret = document.getElementById("secret");
  if (secret) await closed(secret);
  dialog = show(make("dialog", { id: "sign-in", className: "card", ariaLabel: "Sign in", closedBy: "none" }));
  fill(ways.password || ways.sign_on ? personForm() : tokenForm());
  await closed(dialog);
}

function fill(content) {
  content.prepend(
    make("img", { src: "static/icon.svg", alt: "", width: 44, height: 44 }),
    element("h2", "", "This site is private"),
  );
  dialog.replaceChildren(content);
  dialog.querySelector("input, a").focus();
}

const field = (id, label, properties) =>
  make("input", { id, placeholder: label, ariaLabel: label, required: true, ...properties });

/** Return a field's text, and empty it. */
function take(input) {
  const { value } = input;
  input.value = "";
  return value;
}

function personForm() {
  const name = field("user-name", "Name", { autocomplete: "username", autocapitalize: "off", spellcheck: false });
  const password = field("password", "Password", { type: "password", autocomplete: "current-password" });
  const local = [name, password, problem, element("button", `button${ways.sign_on ? "" : " primary"}`, "Sign in")];
  return form(
    () => submit({ login: { name: name.value, password: take(password) } }),
    ...(ways.sign_on ? [make("a", { className: "button primary", href: "sign-on" }, ways.sign_on)] : []),
    ...(ways.password ? local : [problem]),
    button("Use a token or key", () => fill(tokenForm()), "other-way"),
  );
}

function tokenForm() {
  const token = field("token", "Access token", { type: "password", autocomplete: "off" });
  return form(
    () => submit({ token: take(token).trim() }),
    element("p", "", "Enter the server’s access token, or a key. This browser may then read for 30 days."),
    token,
    problem,
    element("button", "button primary", "Sign in"),
    ...(ways.password || ways.sign_on ? [button("Sign in as a person", () => fill(personForm()), "other-way")] : []),
  );
}
