// The form for one rule, with the tags that it would match.

import { may } from "../account/me.js";
import { button, form, labelled, make, options, showSheet } from "../controls.js";
import { change } from "../admin.js";
import { API } from "../api.js";
import { attempt } from "../sheets/parts.js";
import { count, element, isolated, setText } from "../util.js";
import { fieldsOf } from "./rule-fields.js";
import { WHENS } from "./wording.js";

const PREVIEW_DELAY_MS = 250;
const PREVIEW_INTERVAL_MS = 2000;
const MAX_CHIPS = 40;

export const pathOf = (name) => `rules/${encodeURIComponent(name)}`;

/**
 * With no `rule` it is a new one. `done` is given a line that says what was changed.
 * @param {Model} model
 * @param {{ rule?: Rule, isBuiltIn?: boolean }} opened
 */
export function openRule(model, { rule, isBuiltIn = false }, done) {
  const name = make("input", { value: rule?.name ?? "", required: true, maxLength: 64, dir: "auto" });
  const when = make("select", { disabled: isBuiltIn }, ...options(Object.entries(WHENS)));
  [name.readOnly, when.value] = [isBuiltIn, rule?.when ?? "enters"];
  const fields = fieldsOf(model, rule);
  const preview = make("div", { id: "rule-preview", role: "status" });
  const outcome = make("p", { className: "outcome", role: "alert" });
  let [timer, asked] = [0, 0];

  const draft = () => {
    const keys = fields.filter(({ whens }) => whens.includes(when.value)).map(({ read }) => read());
    return Object.assign({ name: name.value.trim(), when: when.value, enabled: rule?.enabled ?? true }, ...keys);
  };

  function update() {
    for (const { whens, node } of fields) node.hidden = node.disabled = !whens.includes(when.value);
    clearTimeout(timer);
    asked += 1; // An answer that is under way is for the form as it was.
    timer = setTimeout(showPreview, PREVIEW_DELAY_MS);
  }

  /** The tags move, so it asks again for as long as the form is open. */
  async function showPreview() {
    if (!dialog.open) return;
    const number = ++asked;
    const parts = await previewOf(draft).catch((error) => [element("p", "", error.message)]);
    if (number !== asked) return;
    const isSame =
      parts.length === preview.children.length && parts.every((part, n) => part.isEqualNode(preview.children[n]));
    if (!isSame) preview.replaceChildren(...parts);
    timer = setTimeout(showPreview, PREVIEW_INTERVAL_MS);
  }

  const send = (path, method, json, text) =>
    attempt(outcome, async () => {
      await change(path, { method, json: json?.() });
      dialog.close();
      done(text);
    });
  const save = () => {
    const text = `Saved ${isolated(name.value.trim())}.`;
    return rule ? send(pathOf(rule.name), "PUT", draft, text) : send("rules", "POST", draft, text);
  };
  const remove = () =>
    confirm(`Remove the rule “${rule.name}”? Its open alerts are cleared.`) &&
    send(pathOf(rule.name), "DELETE", undefined, `Removed ${isolated(rule.name)}.`);

  const actions = element("div", "actions", element("button", "button primary", "Save"));
  if (rule && !isBuiltIn) actions.prepend(button("Remove", remove, "button bad"));
  actions.hidden = !may("operator");
  const inputs = [labelled("Name", name), labelled("Raise an alert when", when), ...fields.map(({ node }) => node)];
  const body = form(save, make("fieldset", { disabled: !may("operator") }, ...inputs), preview, outcome, actions);
  body.autocomplete = "off";
  body.addEventListener("input", () => {
    setText(outcome, "");
    update();
  });
  const heading = { title: rule ? "Edit rule" : "New rule", facts: "It is kept in the site file" };
  const dialog = showSheet({ id: "rule", className: "small", ...heading }, body);
  update();
}

/** Resolve to what the preview shows. It changes nothing, so it asks for no token. */
async function previewOf(draft) {
  const rule = { ...draft(), name: "Preview" };
  if (rule.when === "anchor") return [];
  const response = await fetch(`${API}/rules/preview`, { method: "POST", body: JSON.stringify(rule) });
  const answer = await response.json();
  if (response.status === 400 && / needs /.test(answer.detail))
    throw new Error("Fill in the rest to see which tags it matches.");
  if (!response.ok) throw new Error(answer.detail);
  const { tags, total, now, counts, on_duty } = answer;
  const chip = (text, marked) => element("bdi", marked ? "chip now" : "chip", text);
  const meeting = counts.length ? `${count(now)} counted now` : `${count(now)} would meet it now`;
  const matches = total ? `It is about ${count(total)} ${total === 1 ? "tag" : "tags"}` : "It is about no tag yet";
  const summary = `${matches}${total && rule.when !== "press" ? `: ${meeting}` : ""}.`;
  const more = total > MAX_CHIPS ? [`and ${count(total - MAX_CHIPS)} more`] : [];
  const chips = tags.slice(0, MAX_CHIPS).map((each) => chip(each.name ?? each.tag, each.now && !counts.length));
  return [
    element("p", "", summary + (on_duty ? "" : " This is outside its hours.")),
    element("p", "chips", ...counts.map((each) => chip(`${each.zone ?? "Building"}: ${count(each.count)}`, each.now))),
    element("p", "chips", ...chips, ...more),
  ];
}
