// The sheet that lists the rules, and switches them on and off.

import { may } from "../account/me.js";
import { button, make, showSheet } from "../controls.js";
import { change } from "../admin.js";
import { get } from "../api.js";
import { attempt, link } from "../sheets/parts.js";
import { capitalised, dotted, element } from "../util.js";
import { openRule, pathOf } from "./rule-form.js";
import { ruleText } from "./wording.js";

/** @param {Model} model */
export function openRules(model) {
  const outcome = make("p", { className: "outcome", role: "status" });
  const list = element("div", "scroll");

  async function load() {
    const { rules, built_in } = await get("rules");
    list.replaceChildren(...rules.map((rule) => rowOf(rule, built_in.includes(rule.name))));
    if (!rules.length) list.append(element("p", "note", "No rule is about the kinds of asset that you see."));
  }

  /** Load the list again, and say what was done. */
  const done = (text) => attempt(outcome, () => load().then(() => text));

  /** @param {Rule} rule */
  function rowOf(rule, isBuiltIn) {
    const toggle = make("input", { type: "checkbox", role: "switch", checked: rule.enabled, ariaLabel: rule.name });
    toggle.disabled = !may("operator");
    toggle.addEventListener("change", async () => {
      const json = { enabled: toggle.checked };
      await attempt(outcome, async () => {
        rule.enabled = (await (await change(pathOf(rule.name), { method: "PATCH", json })).json()).enabled;
      });
      toggle.checked = rule.enabled;
    });
    const title = link(rule.name, () => openRule(model, { rule, isBuiltIn }, done));
    const text = dotted(capitalised(ruleText(rule)), isBuiltIn && "Built in");
    return element("div", "rule", element("span", "titles", title, element("bdi", "", text)), toggle);
  }

  const add = button("New rule", () => openRule(model, {}, done));
  add.dataset.needs = "operator";
  const facts = "What raises an alert";
  showSheet({ id: "rules", title: "Rules", facts }, element("div", "bar", add, outcome), list);
  done("");
}
