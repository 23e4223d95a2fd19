// Who was in which zone and for how long, for the whole site, a zone or a tag.

import { API, download, query } from "../api.js";
import { zoneColour } from "../map/palette.js";
import { byId, count, duration, setOptions, setText, timeText } from "../util.js";
import { fillTable, MAX_TABLE_ROWS, moreText } from "./parts.js";
import { timeline, totalsChart } from "./timeline.js";

const MAX_LANES = 20;
const MAX_TIMELINE_VISITS = 50000;

export class Visits {
  /** {tag, zone}, either of which may be null. */
  #scope;
  #loads = 0;
  /** @type {Model} */
  #model;

  constructor({ model, selection }) {
    this.#model = model;
    byId("open-visits").addEventListener("click", () => this.#open({ tag: null, zone: selection.zone }));
    byId("open-timeline").addEventListener("click", () => this.#open({ tag: selection.id, zone: null }));
    byId("visits-all").addEventListener("click", () => this.#load({ tag: null, zone: null }));
    byId("visits").addEventListener("change", () => this.#load(this.#scope));
    for (const [id, sign] of Object.entries({ "visits-earlier": -1, "visits-later": 1 })) {
      byId(id).addEventListener("click", () => {
        byId("visits-day").stepUp(sign * Number(byId("visits-days").value));
        this.#load(this.#scope);
      });
    }
  }

  /** Drop what is shown of a tag whose history has been deleted. */
  expire() {
    this.#fill([], [], "");
    if (byId("visits").open) this.#load(this.#scope);
  }

  #open(scope) {
    const today = new Date(1000 * this.#model.now_s);
    byId("visits-day").valueAsNumber = Date.UTC(today.getFullYear(), today.getMonth(), today.getDate());
    byId("visits-days").value = 1;
    setOptions(byId("visits-kind"), [["", "All kinds"], ...this.#model.assets.kinds.map((kind) => [kind, kind])]);
    this.#fill([], [], "Loading…");
    byId("visits").showModal();
    this.#load(scope);
  }

  async #load(scope) {
    const { tag, zone } = (this.#scope = scope);
    const [load, period, whole] = [++this.#loads, chosenPeriod(), tag === null && zone === null];
    setText(byId("visits-title"), whole ? "Visits" : (zone ?? this.#model.labelOf(tag)));
    byId("visits-all").hidden = whole;
    byId("visits-kind").hidden = tag !== null || byId("visits-kind").length === 1;
    if (!period) return this.#fill([], [], "Choose a day.");
    const wanted = {
      tag,
      zone,
      kind: tag === null && byId("visits-kind").value,
      start: period.start.toISOString(),
      end: period.end.toISOString(),
    };
    byId("export-visits").href = `${API}/${query("visits/export", wanted)}`;
    const found = await download(
      query("visits", { ...wanted, limit: whole ? MAX_TABLE_ROWS : MAX_TIMELINE_VISITS }),
    ).catch(() => null);
    if (load !== this.#loads) return;
    if (!found?.visits.length)
      return this.#fill([], [], found ? "No visits in this time." : "The history cannot be read.");
    const total = found.totals.by_zone.reduce((sum, { visits }) => sum + visits, 0);
    const rows = found.visits.slice(0, MAX_TABLE_ROWS).map((visit) => this.#cells(visit));
    this.#fill(this.#charts(found, period), rows, moreText(total, "The download has them all."), total);
  }

  #charts({ visits, totals, next }, period) {
    const model = this.#model,
      { tag, zone } = this.#scope;
    const colourOf = (name) =>
      ((index) => (index < 0 ? "stale" : zoneColour(index)))(
        model.site.zones.findIndex((known) => known.name === name),
      );
    const lanes = (/** @type {string} */ key, style) =>
      totals[`by_${key}`].slice(0, MAX_LANES).map((/** @type {Record<string, any>} */ { [key]: id, duration_s }) => ({
        ...style(id),
        duration_s,
        visits: visits.filter((visit) => visit[key] === id),
        choose: () => this.#load({ tag: null, zone: null, [key]: id }),
      }));
    const heading = (key) =>
      `Time by ${key}${totals[`by_${key}`].length > MAX_LANES ? `, the first ${MAX_LANES} of ${count(totals[`by_${key}`].length)}` : ""}`;
    const zones = [heading("zone"), lanes("zone", (name) => ({ title: name, colour: colourOf(name) }))];
    const tags = [
      heading("tag"),
      lanes("tag", (id) => ({ title: model.labelOf(id), colour: zone === null ? "tag" : colourOf(zone) })),
    ];
    if (tag === null && zone === null) return [totalsChart(...zones), totalsChart(...tags)];
    // A timeline with only the first page of visits would show gaps that are not there.
    return [(next === null ? timeline : totalsChart)(...(tag === null ? tags : zones), period)];
  }

  #cells({ tag, zone, start_s, end_s, duration_s }) {
    const model = this.#model;
    return [
      model.labelOf(tag),
      zone,
      timeText(start_s, model.now_s),
      end_s === null ? "Still there" : timeText(end_s, model.now_s),
      duration(duration_s),
    ];
  }

  #fill(charts, rows, note, total = 0) {
    byId("visits-charts").replaceChildren(...charts);
    fillTable(byId("visits-rows"), rows);
    setText(byId("visits-note"), note);
    setText(byId("visits-facts"), `${count(total)} ${total === 1 ? "visit" : "visits"}`);
  }
}

/** The days that end with the chosen one, in the browser's time zone: {start, end, days}, or null with none chosen. */
function chosenPeriod() {
  const [last, days] = [byId("visits-day").valueAsDate, Number(byId("visits-days").value)];
  const midnight = (later) => new Date(last.getUTCFullYear(), last.getUTCMonth(), last.getUTCDate() + later);
  return last && { start: midnight(1 - days), end: midnight(1), days };
}
