// The form for one asset. Correcting it, replacing its tag and giving its tag away are kept apart, as steps of their own.

import { change } from "../admin.js";
import { get } from "../api.js";
import { crossButton, make } from "../controls.js";
import { byId, element, isolated, setText, timeText } from "../util.js";
import { attempt } from "./parts.js";
import { offerUndo } from "./undo.js";

const pathOf = (key) => `assets/${encodeURIComponent(key)}`;
const ONLY_FREE = { "If-None-Match": "*" };
const NOTHING = { name: null, kind: null, labels: {} };

/** By step: its title, what it does, and its button. Each takes the name of the asset, or else the id of its tag. */
const STEPS = {
  add: () => ["New asset", "What the tag is fixed to", "Save"],
  describe: () => ["Describe this tag", "The description holds for its past too", "Save"],
  correct: () => [
    "Correct this asset",
    "It stays the same thing or person, and keeps its history",
    "Save the correction",
  ],
  reissue: (name) => [
    "Give this tag to something else",
    `From now on. The past stays with ${name}.`,
    "Give it the tag",
  ],
  replace: (name) => ["Give it another tag", `From now on. ${name} keeps its history.`, "Give it this tag"],
  erase: (name) => [
    "Delete with its history",
    `${name} goes for good, with every position, visit, alert and total. What others did with its tags stays.`,
    "Delete for good",
  ],
};

export class AssetForm {
  /** The asset as it was when the form opened, with its `id` and `tag`, either of which may be missing. */
  #before;
  #step = "add";
  /** @type {Model} */
  #model;
  #changed;

  constructor(model, changed) {
    this.#model = model;
    this.#changed = changed;
    const attempting = (work) => (event) => {
      event.preventDefault();
      attempt(byId("asset-outcome"), () => work().then(() => byId("asset").close()));
    };
    byId("asset-form").onsubmit = attempting(() => this.#submit());
    byId("remove-asset").onclick = attempting(() => this.#remove());
    byId("untag-asset").onclick = attempting(() => this.#retag(null));
    for (const step of ["reissue", "replace", "erase"]) byId(`${step}-asset`).onclick = () => this.#show(step);
    byId("asset-back").onclick = () => this.#show(this.#before.id ? "correct" : "describe");
    byId("add-label").onclick = () => addLabelRow("", "").firstChild.focus();
  }

  /** Take a tag's id, or the record of an asset that bears none. With neither, the form is for a new asset. */
  open(of = "") {
    this.#before = typeof of === "string" ? { ...this.#model.assets.of(of), tag: of } : of;
    byId("asset-kinds").replaceChildren(...this.#model.assets.kinds.map((known) => new Option(known)));
    byId("asset").showModal();
    this.#show(!of ? "add" : this.#before.id ? "correct" : "describe");
  }

  get #name() {
    return isolated(this.#before.name ?? this.#before.tag ?? "This asset");
  }

  #show(step) {
    const { tag, periods = [], similar = [] } = this.#before;
    const { name, kind, labels } = step === "reissue" ? { ...NOTHING, kind: this.#before.kind } : this.#before;
    const isTyped = step === "add" || step === "replace";
    this.#step = step;
    for (const part of byId("asset").querySelectorAll("[data-steps]"))
      part.toggleAttribute("hidden", !part.matches(`[data-steps~="${step}"]`));
    STEPS[step](this.#name).forEach((text, index) =>
      setText(byId(`asset-${["title", "about", "submit"][index]}`), text),
    );
    Object.assign(byId("asset-tag"), { value: isTyped ? "" : (tag ?? "None"), readOnly: !isTyped });
    const free = isTyped ? [...this.#model.tags.keys()].filter((id) => !this.#model.assets.byTag.has(id)) : [];
    byId("asset-free-tags").replaceChildren(...free.slice(0, 1000).map((id) => new Option(id)));
    byId("asset-name").value = name ?? "";
    byId("asset-kind").value = kind ?? "";
    byId("asset-labels").replaceChildren();
    byId("asset-description").disabled = byId("asset-description").hidden;
    for (const [key, value] of Object.entries(labels)) addLabelRow(key, value);
    if (!tag) byId("reissue-asset").hidden = byId("untag-asset").hidden = true;
    setText(byId("replace-asset"), tag ? "Replace its tag" : "Give it a tag");
    setText(byId("asset-similar"), step === "correct" ? similarText(similar) : "");
    const time = (time_s) => timeText(time_s, this.#model.now_s);
    const borne = periods.filter(({ start_s, end_s }) => start_s !== null || end_s !== null).slice(-5);
    const times = ({ start_s, end_s }) =>
      `${start_s ? ` from ${time(start_s)}` : ""}${end_s ? ` until ${time(end_s)}` : ""}`;
    byId("asset-periods").replaceChildren(...borne.map((each) => element("li", "", isolated(each.tag) + times(each))));
    setText(byId("asset-outcome"), "");
    byId(isTyped ? "asset-tag" : step === "erase" ? "asset-back" : "asset-name").focus();
  }

  async #submit() {
    const [{ id }, tag] = [this.#before, byId("asset-tag").value.trim()];
    if (this.#step === "replace") return this.#retag(tag);
    if (this.#step === "reissue") return this.#reissue();
    if (this.#step === "erase") {
      await change(`${pathOf(id)}/history`, { method: "DELETE" });
      return this.#send(pathOf(id), { method: "DELETE" });
    }
    // By its own id, in case that somebody else has just given its tag away.
    const headers = this.#step === "add" ? ONLY_FREE : {};
    await this.#send(pathOf(id ?? tag), { method: "PATCH", json: typedChanges(this.#before), headers });
  }

  async #reissue() {
    const [{ id, tag }, name] = [this.#before, this.#name];
    const made = await this.#send("assets", { json: { ...typedChanges(NOTHING), tag } });
    offerUndo(`Gave the tag of ${name} to ${isolated(made.name ?? "something else")}.`, async () => {
      const json = { tag: id ? tag : null, since: made.periods[0].start_s };
      await this.#send(`${pathOf(id ?? made.id)}/tag`, { method: "PUT", json });
      await this.#send(pathOf(made.id), { method: "DELETE" });
    });
  }

  async #retag(tag) {
    const [{ id, tag: old }, name] = [this.#before, this.#name];
    const put = (json) => this.#send(`${pathOf(id)}/tag`, { method: "PUT", json, headers: ONLY_FREE });
    const { start_s, end_s } = (await put({ tag })).periods.at(-1);
    const text = tag ? `${name} now has the tag ${isolated(tag)}.` : `Took the tag off ${name}.`;
    if (tag !== old) offerUndo(text, () => put({ tag: old, since: end_s ?? start_s }));
  }

  async #remove() {
    const path = pathOf(this.#before.id);
    const { tag, name, kind, labels } = await get(path); // Somebody else may have changed it since the form opened.
    await this.#send(path, { method: "DELETE" });
    offerUndo(`Removed ${this.#name}.`, async () => {
      const json = { name, kind, labels };
      if (!tag && !this.#before.periods.length) return this.#send("assets", { json });
      const { periods } = await this.#send(path, { method: "PATCH", json });
      const since = periods.at(-1).end_s;
      if (tag && since) await this.#send(`${path}/tag`, { method: "PUT", json: { tag, since }, headers: ONLY_FREE });
    });
  }

  /** Make a change, load the assets anew, and resolve to the asset that the server answers with, if any. */
  async #send(path, options) {
    const response = await change(path, options).catch((error) => {
      if (error.status === 412) error.message += ". Nothing was changed.";
      throw error;
    });
    this.#model.assets.expire();
    await this.#model.followAssets();
    this.#changed();
    return response.status === 204 ? null : response.json();
  }
}

export const similarText = (similar) =>
  similar.length ? `Differs only in case or colons from ${similar.map(isolated).join(", ")}` : "";

/** Only what was changed in the form is sent, so that what somebody else has changed meanwhile stays. */
function typedChanges(before) {
  const fields = ["name", "kind"].map((key) => [key, byId(`asset-${key}`).value.trim()]);
  const typed = [...byId("asset-labels").children].map((row) =>
    [...row.querySelectorAll("input")].map(({ value }) => value.trim()),
  );
  const removed = Object.keys(before.labels).filter((key) => !typed.some(([other]) => other === key));
  const labels = [...removed.map((key) => [key, ""]), ...differing(typed, before.labels)];
  return { ...Object.fromEntries(differing(fields, before)), labels: Object.fromEntries(labels) };
}

const differing = (pairs, before) => pairs.filter(([key, value]) => value !== (before[key] ?? ""));

function addLabelRow(key, value) {
  const input = (text, ariaLabel, placeholder) =>
    make("input", { value: text, ariaLabel, placeholder, dir: "auto", required: true });
  const remove = crossButton("Remove label", () => {
    row.remove();
    byId("add-label").focus();
  });
  const row = element("div", "", input(key, "Label", "state"), input(value, "Value", "free"), remove);
  byId("asset-labels").append(row);
  return row;
}
