// The table of assets, and taking it to and from a spreadsheet.

import { may } from "../account/me.js";
import { change } from "../admin.js";
import { downloadAll } from "../api.js";
import { labelTexts } from "../assets.js";
import { placeOf } from "../floors.js";
import { Search } from "../search.js";
import { ago, byId, collator, count, dotted, element, setText } from "../util.js";
import { similarText } from "./asset-form.js";
import { attempt, chips, fillTable, link, MAX_TABLE_ROWS, moreText, unbroken } from "./parts.js";

export class AssetList {
  /** The assets that the table was filled from. It is not filled again for a tag that moves. */
  #filledFrom = null;
  /** By id, the button that says where and when a listed tag was last seen. */
  #seen = new Map();
  /** The records of the assets that bear no tag, once they have been asked for. */
  #untagged = [];
  /** @type {Model} */
  #model;
  #actions;

  constructor(model, actions) {
    this.#model = model;
    this.#actions = actions;
    byId("open-assets").addEventListener("click", () => {
      setText(
        byId("assets-outcome"),
        model.site?.history ? "" : "This server keeps no history, so changes last only until it stops.",
      );
      byId("assets").showModal();
      this.#load();
    });
    byId("assets-which").addEventListener("change", () => this.#load());
    byId("assets-search").addEventListener("input", () => this.#fill());
    byId("new-asset").addEventListener("click", () => actions.edit());
    byId("import-assets").addEventListener("click", () => byId("assets-file").click());
    const chooser = byId("assets-file");
    chooser.addEventListener("change", async () => {
      await attempt(byId("assets-outcome"), () => upload(chooser.files[0]));
      chooser.value = ""; // So that the same file can be chosen again, once it is mended.
    });
  }

  show() {
    if (!byId("assets").open) return;
    if (this.#model.assets.byTag === this.#filledFrom) this.#showSeen();
    else this.#load();
  }

  async #load() {
    this.#filledFrom = this.#model.assets.byTag;
    if (byId("assets-which").value) this.#untagged = await downloadAll("assets", { untagged: true }).catch(() => []);
    this.#fill();
  }

  /** The one that was seen last comes first. */
  #fillUntagged(search) {
    const records = this.#untagged.filter((asset) => search.matches("", asset));
    records.sort((a, b) => (b.last_seen?.time_s ?? 0) - (a.last_seen?.time_s ?? 0));
    const cells = (asset) => {
      const [title, seen] = [asset.name ?? "No name", asset.last_seen];
      const trace = () => this.#actions.trace({ title, asset: asset.id }, seen.time_s);
      return [
        may("operator") ? link(title, () => this.#actions.edit(asset)) : title,
        asset.kind ?? "",
        element("span", "chips", ...chips(labelTexts(asset))),
        seen && may("history") ? showSeen(link("", trace), ago(this.#model.ageOf(seen)), seen) : "",
      ];
    };
    fillTable(byId("assets-rows"), records.slice(0, MAX_TABLE_ROWS).map(cells));
    const none = this.#untagged.length ? "No asset matches." : "Every asset has a tag.";
    setText(byId("assets-note"), records.length ? moreText(records.length, "Search to narrow the list.") : none);
  }

  #fill() {
    const model = this.#model,
      search = new Search(byId("assets-search").value);
    this.#seen.clear();
    if (byId("assets-which").value) return this.#fillUntagged(search);
    const all = new Set([...model.assets.byTag.keys(), ...model.tags.keys()]);
    const ids = [...all].filter((id) => search.matches(id, model.assets.of(id), model.positionOf(id)));
    ids.sort((a, b) => collator.compare(model.labelOf(a), model.labelOf(b)));
    fillTable(
      byId("assets-rows"),
      ids.slice(0, MAX_TABLE_ROWS).map((id) => this.#cells(id)),
    );
    this.#showSeen();
    const none = all.size
      ? "No asset matches."
      : "No assets yet. Import a spreadsheet with the columns tag, name and kind, and one for each label.";
    setText(byId("assets-note"), ids.length ? moreText(ids.length, "Search to narrow the list.") : none);
  }

  #showSeen() {
    const model = this.#model;
    setText(
      byId("assets-facts"),
      `${count(model.assets.byTag.size)} described · ${count(model.tags.size)} being heard`,
    );
    for (const [id, button] of this.#seen) {
      const tag = model.tags.get(id),
        position = model.positionOf(id);
      const when = !position ? "Not seen" : tag && model.isFresh(tag) ? "Now" : ago(model.ageOf(position));
      showSeen(button, when, position, model.telemetry.texts(id, model.now_s));
      button.disabled = !position;
    }
  }

  #cells(id) {
    const model = this.#model,
      asset = model.assets.of(id);
    const showOnMap = () => {
      byId("assets").close();
      this.#actions.select(id);
    };
    this.#seen.set(id, link("", showOnMap));
    return [
      element(
        "span",
        "titles",
        link(model.labelOf(id), may("operator") ? () => this.#actions.edit(id) : showOnMap),
        ...(asset.similar?.length ? [element("span", "similar", similarText(asset.similar))] : []),
        element("bdi", "", asset.name ? id : "No name"),
      ),
      asset.kind ?? "",
      element("span", "chips", ...chips(labelTexts(asset))),
      this.#seen.get(id),
    ];
  }
}

function showSeen(button, when, position, said = []) {
  const text = dotted(when, ...(position ? placeOf(position) : []), ...said);
  if (button.textContent !== text) button.firstChild.replaceChildren(unbroken(when), text.slice(when.length));
  return button;
}

async function upload(file) {
  const response = await change("assets.csv", { body: file }).catch((error) => {
    error.message = error.status
      ? `Nothing was imported. ${error.message.replace(/^the file/, () => file.name)}`
      : error.message;
    throw error;
  });
  const { tags, changed, labels, similar } = await response.json();
  const [first, ...more] = Object.entries(similar);
  const others = more.length ? `, and ${count(more.length)} more ids likewise` : "";
  const warning = first ? ` ${first[0]}: ${similarText(first[1]).replace("D", "d")}${others}.` : "";
  return `${file.name} lists ${count(tags)}, and changed ${count(changed)}.${labels.length ? ` Labels: ${labels.join(", ")}.` : ""}${warning}`;
}
