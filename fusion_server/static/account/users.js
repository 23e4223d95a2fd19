// The table of users and keys, and the form for one.

import { change } from "../admin.js";
import { downloadAll } from "../api.js";
import { attempt, fillTable, link, MAX_TABLE_ROWS, moreText } from "../sheets/parts.js";
import { capitalised, collator, count, element, setText } from "../util.js";
import { limitsText, me } from "./me.js";
import { button, closed, form, labelled, make, options, showSheet, table } from "../controls.js";

const TYPES = { password: "Password", sso: "Single sign-on", key: "API key", token: "The server’s token" };
const ROLE_TEXTS = [
  ["viewer", "Viewer: sees"],
  ["operator", "Operator: also alerts and assets"],
  ["installer", "Installer: also the site"],
  ["admin", "Admin: also users, audit, deleting"],
];

const pathOf = (user) => `users/${encodeURIComponent(user.name)}`;
const readUsers = async () => (await (await change("users", { method: "GET" })).json()).users;

export async function openUsers() {
  let users = await readUsers();
  const search = make("input", { type: "search", placeholder: "Name or role", ariaLabel: "Find a user" });
  const [[list, rows], note] = [table("Name", "Role", "Sees"), element("p", "note")];
  const outcome = make("p", { className: "outcome", role: "status" });
  const reload = () =>
    attempt(outcome, async () => {
      users = await readUsers();
      fill();
    });
  const fill = () => {
    const wanted = search.value.trim().toLowerCase();
    const found = users.filter(({ name, role }) => `${name} ${role}`.toLowerCase().includes(wanted));
    const cellsOf = (user) => {
      const name = user.type === "token" ? element("bdi", "", user.name) : link(user.name, () => edit(user, reload));
      const titles = element("span", "titles", name, element("span", "", TYPES[user.type]));
      return [titles, capitalised(user.role), limitsText(user)];
    };
    fillTable(rows, found.slice(0, MAX_TABLE_ROWS).map(cellsOf));
    setText(note, found.length ? moreText(found.length, "Search to narrow the list.") : "Nobody matches.");
    setText(sheet.querySelector(".titles p"), `${count(users.length)} in all`);
  };
  const add = (type) => () => edit({ type, role: "viewer", kinds: null, history: true }, reload);
  const adding = [button("New user", add("password")), button("New key", add("key"))];
  const sheet = showSheet(
    { id: "users", title: "Users and keys", facts: "" },
    element("div", "bar", element("label", "search", search), ...adding, outcome),
    element("div", "scroll", list, note),
  );
  search.addEventListener("input", fill);
  fill();
}

/** Open the form of a user or key. A new one has no name. */
function edit(user, changed) {
  const [isNew, isKey] = [user.name === undefined, user.type === "key"];
  const name = make("input", { required: true, maxLength: 100, autocapitalize: "off", dir: "auto" });
  const grant = grantFields(user);
  const outcome = make("p", { className: "outcome", role: "alert" });
  /** Make a change, close the form, and show any secret that came of it. */
  const send = async (path, request) => {
    const response = await change(path, request);
    const answer = response.status === 204 ? {} : await response.json();
    sheet.close();
    if (answer.secret) await showSecret(answer);
    changed();
  };
  const save = () =>
    isNew
      ? send("users", { json: { name: name.value, type: user.type, ...grant.value() } })
      : send(pathOf(user), { method: "PATCH", json: grant.value() });
  const ask = (question, path, method) => () => confirm(question) && attempt(outcome, () => send(path, { method }));
  const [removal, secret] = isKey ? ["Revoke", "key"] : ["Remove", "password"];
  const others = [
    user.name !== me?.name && button(removal, ask(`${removal} ${user.name}?`, pathOf(user), "DELETE"), "button bad"),
    user.type !== "sso" &&
      button(`New ${secret}`, ask(`Replace the ${secret} of ${user.name}?`, `${pathOf(user)}/reset`, "POST")),
  ];
  const saving = user.type === "sso" ? [] : [element("button", "button primary", isNew ? "Add" : "Save")];
  const facts = isNew
    ? `The server makes its ${secret}${me?.type === "none" ? ". From then on, everybody must sign in." : ""}`
    : `${TYPES[user.type]}${user.type === "sso" ? ": their groups give the role" : ""}`;
  const sheet = showSheet(
    { id: "user", className: "small", title: user.name ?? `New ${isKey ? "key" : "user"}`, facts },
    form(
      () => attempt(outcome, save),
      ...(isNew ? [labelled("Name", name)] : []),
      grant.fields,
      outcome,
      element("div", "actions", ...(isNew ? [] : others.filter(Boolean)), ...saving),
    ),
  );
  if (isNew) name.focus();
}

/** Return the fields of a role and its limits, and a function that gives their values. */
function grantFields(user) {
  const role = make("select", {}, ...options(ROLE_TEXTS));
  const history = make("input", { type: "checkbox", checked: user.history });
  const limited = make("input", { type: "checkbox", checked: user.kinds !== null });
  const other = make("input", { placeholder: "Another kind", ariaLabel: "Another kind", dir: "auto" });
  const [boxes, kinds] = [new Map(), element("div", "kinds", other)];
  const tick = (input, text) => element("label", "tick", input, element("bdi", "", text));
  const offer = (kind, checked) => {
    if (boxes.has(kind.toLowerCase())) return;
    boxes.set(kind.toLowerCase(), make("input", { type: "checkbox", value: kind, checked }));
    other.before(tick(boxes.get(kind.toLowerCase()), kind));
  };
  for (const kind of user.kinds ?? []) offer(kind, true);
  downloadAll("assets", { described: true }).then(
    (assets) => {
      const known = new Set(assets.map(({ kind }) => kind).filter(Boolean));
      for (const kind of [...known].sort(collator.compare).slice(0, MAX_TABLE_ROWS)) offer(kind, false);
    },
    () => {}, // A kind can still be typed.
  );

  const follow = () => {
    history.disabled = role.value === "admin";
    limited.disabled = role.value === "admin" || role.value === "installer";
    kinds.hidden = limited.disabled || !limited.checked;
  };
  const limits = [
    tick(history, "Sees history, not only live positions"),
    tick(limited, "Sees only some kinds of asset"),
  ];
  const fields = make("fieldset", { disabled: user.type === "sso", onchange: follow });
  fields.append(labelled("Role", role), ...limits, kinds);
  role.value = user.role;
  follow();

  const value = () => {
    const chosen = [...boxes.values()].filter(({ checked }) => checked).map((box) => box.value);
    if (other.value.trim()) chosen.push(other.value);
    if (!kinds.hidden && !chosen.length) throw new Error("Choose at least one kind.");
    return { role: role.value, kinds: kinds.hidden ? null : chosen, history: history.disabled || history.checked };
  };
  return { fields, value };
}

/** Resolve when the sheet has closed. */
function showSecret({ name, type, secret }) {
  const facts = `Copy the ${type === "key" ? "key" : "password"} now. It is not shown again.`;
  const done = button("Done", () => sheet.close(), "button primary");
  const sheet = showSheet(
    { id: "secret", className: "small", title: name, facts },
    element("div", "fields", element("code", "", secret), done),
  );
  return closed(sheet);
}
