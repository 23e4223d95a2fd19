// The sheet behind the header's button: who is signed in, their password, and the way to the users and the audit.

import { change } from "../admin.js";
import { request } from "../api.js";
import { attempt } from "../sheets/parts.js";
import { capitalised, dotted, element } from "../util.js";
import { openAudit } from "./audit.js";
import { limitsText, may, me } from "./me.js";
import { button, form, labelled, make, showSheet } from "../controls.js";
import { openUsers } from "./users.js";

export function openAccount() {
  if (me === null) return;
  const outcome = make("p", { className: "outcome", role: "alert" });
  const leadTo = (open) => () =>
    attempt(outcome, async () => {
      await open();
      sheet.close();
    });
  const buttons = [
    may("admin") && button("Users and keys", leadTo(openUsers)),
    may("admin") && button("Audit", leadTo(openAudit)),
    me.type === "password" && button("Change password", leadTo(openPasswordForm)),
    me.type !== "none" && button("Sign out", leadTo(signOut)),
  ];
  const title = { none: "Not signed in", token: "Signed in with the token" }[me.type] ?? me.name;
  const sheet = showSheet(
    { id: "account", className: "small", title, facts: dotted(capitalised(me.role), limitsText(me)) },
    element("div", "fields", ...buttons.filter(Boolean), outcome),
  );
}

/** The page is loaded anew, so that the next person at this screen finds nothing of what was shown. */
async function signOut() {
  await request("session", { method: "DELETE" });
  location.replace(location.pathname);
}

function openPasswordForm() {
  const secret = (autocomplete) => make("input", { type: "password", required: true, autocomplete });
  const [old, fresh, again] = ["current-password", "new-password", "new-password"].map(secret);
  const outcome = make("p", { className: "outcome", role: "alert" });
  const save = async () => {
    if (fresh.value !== again.value) throw new Error("The two new passwords differ.");
    await change("me/password", { method: "PUT", json: { old: old.value, new: fresh.value } });
    fields.reset();
    return "Your password is changed.";
  };
  const fields = form(
    () => attempt(outcome, save),
    labelled("Present password", old),
    labelled("New password", fresh),
    labelled("New password again", again),
    outcome,
    element("button", "button primary", "Change"),
  );
  const facts = "Your other browsers are then signed out";
  showSheet({ id: "own-password", className: "small", title: "Change password", facts }, fields);
}
