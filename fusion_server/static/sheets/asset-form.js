// The form for one tag's name, kind and labels.

import { change } from "../admin.js";
import { get } from "../api.js";
import { byId, element, isolated, setText } from "../util.js";
import { attempt } from "./parts.js";
import { offerUndo } from "./undo.js";

const pathOf = (tag) => `assets/${encodeURIComponent(tag)}`;

export class AssetForm {
  /** The asset as it was when the form opened. */
  #before;
  /** @type {Model} */
  #model;
  #changed;

  constructor(model, changed) {
    this.#model = model;
    this.#changed = changed;
    const submitting = (work) => (event) => {
      event.preventDefault();
      attempt(byId("asset-outcome"), work);
    };
    byId("asset-form").addEventListener(
      "submit",
      submitting(() => this.#save()),
    );
    byId("remove-asset").addEventListener(
      "click",
      submitting(() => this.#remove()),
    );
    byId("add-label").addEventListener("click", () => addLabelRow("", "").firstChild.focus());
  }

  /** With no id, the form is for a tag that may not have been heard yet. */
  open(id = "") {
    const { assets } = this.#model,
      { name, kind, labels } = (this.#before = assets.of(id));
    Object.assign(byId("asset-tag"), { value: id, readOnly: Boolean(id) });
    byId("asset-name").value = name ?? "";
    byId("asset-kind").value = kind ?? "";
    byId("asset-kinds").replaceChildren(...assets.kinds.map((known) => new Option(known)));
    byId("asset-labels").replaceChildren();
    for (const [key, value] of Object.entries(labels)) addLabelRow(key, value);
    byId("remove-asset").hidden = !assets.byTag.has(id);
    setText(byId("asset-title"), id ? "Edit asset" : "New asset");
    setText(byId("asset-outcome"), "");
    byId("asset").showModal();
    byId(id ? "asset-name" : "asset-tag").focus();
  }

  /** Only what was changed here is sent, so that what somebody else has changed meanwhile stays. */
  async #save() {
    const before = this.#before;
    const fields = [
      ["name", byId("asset-name").value.trim()],
      ["kind", byId("asset-kind").value.trim()],
    ];
    const typed = [...byId("asset-labels").children].map((row) =>
      [...row.querySelectorAll("input")].map(({ value }) => value.trim()),
    );
    const removed = Object.keys(before.labels).filter((key) => !typed.some(([other]) => other === key));
    const labels = [...removed.map((key) => [key, ""]), ...differing(typed, before.labels)];
    const json = { ...Object.fromEntries(differing(fields, before)), labels: Object.fromEntries(labels) };
    await this.#describe(byId("asset-tag").value.trim(), json, !byId("asset-tag").readOnly);
    byId("asset").close();
  }

  /** With `mustBeNew`, the server refuses a tag that is described already. */
  async #describe(tag, json, mustBeNew) {
    const headers = mustBeNew ? { "If-None-Match": "*" } : {};
    const response = await change(pathOf(tag), { method: "PATCH", json, headers }).catch((error) => {
      if (error.status === 412) error.message += ". Nothing was changed.";
      throw error;
    });
    this.#learn(await response.json());
  }

  async #remove() {
    const tag = byId("asset-tag").value;
    const siteName = this.#model.siteNameOf(tag);
    const { name, kind, labels } = await get(pathOf(tag)); // Somebody else may have changed it since the form opened.
    await change(pathOf(tag), { method: "DELETE" });
    this.#learn({ tag, name: siteName });
    byId("asset").close();
    offerUndo(`Removed ${isolated(name ?? tag)}.`, () =>
      this.#describe(tag, { name, kind, labels }, siteName === null),
    );
  }

  #learn(record) {
    this.#model.assets.learn([record]);
    this.#model.relabel();
    this.#changed();
  }
}

const differing = (pairs, before) => pairs.filter(([key, value]) => value !== (before[key] ?? ""));

function addLabelRow(key, value) {
  const input = (text, ariaLabel, placeholder) =>
    Object.assign(element("input"), { value: text, ariaLabel, placeholder, dir: "auto", required: true });
  const remove = Object.assign(element("button", "icon", byId("deselect").firstElementChild.cloneNode(true)), {
    type: "button",
    ariaLabel: "Remove label",
  });
  const row = element("div", "", input(key, "Label", "state"), input(value, "Value", "free"), remove);
  remove.addEventListener("click", () => {
    row.remove();
    byId("add-label").focus();
  });
  byId("asset-labels").append(row);
  return row;
}
