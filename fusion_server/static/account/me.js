// Who is signed in, and what the page therefore shows. The server checks each request whatever is shown.

import { API } from "../api.js";

const TIMEOUT_S = 5;
export const ROLES = ["viewer", "operator", "installer", "admin"];
/** What `may` and the attribute `data-needs` take. "all" is for what concerns every kind of asset. */
const NEEDS = [...ROLES, "history", "all"];

/** The answer of /me, or null while nobody is signed in. */
export let me = null;
/** Beside the token, the ways to sign in that the server last offered. */
export let ways = { password: false, sign_on: null };

/** Whether this browser's own cookie can change things. Otherwise a change asks for the admin token. */
export const isPerson = () => me?.type === "password" || me?.type === "sso";

/** Whether to show what needs a role, "history" or "all". With no account, the admin token can still do anything. */
export function may(need) {
  if (me === null || me.type === "token" || me.type === "none") return true;
  if (need === "history") return me.history;
  return need === "all" ? me.kinds === null : ROLES.indexOf(me.role) >= ROLES.indexOf(need);
}

/** Ask the server, and resolve to `me`. It rejects if the server cannot be reached. */
export async function loadMe() {
  const response = await fetch(`${API}/me`, { signal: AbortSignal.timeout(TIMEOUT_S * 1000) });
  if (!response.ok && response.status !== 401) throw new Error(`The server answered ${response.status}.`);
  const answer = await response.json();
  if (!response.ok) ways = answer.ways;
  me = response.ok ? answer : null;
  if (me) document.body.dataset.lacks = NEEDS.filter((need) => !may(need)).join(" ");
  return me;
}

/** Say what a user or key sees. */
export function limitsText({ kinds, history }) {
  return `${kinds ? `Only ${kinds.join(", ")}` : "Every tag"}, ${history ? "with history" : "live only"}`;
}
