// Who was in which zone and for how long, for the whole site, a zone or a tag.

import { API, download, query } from "../api.js";
import { zoneColour } from "../map/palette.js";
import { byId, count, duration, setOptions, setText, timeText } from "../util.js";
import { fillTable, MAX_TABLE_ROWS, moreText, unbroken } from "./parts.js";
import { timeline, totalsChart } from "./timeline.js";

const MAX_LANES = 20;
const MAX_TIMELINE_VISITS = 50000;
const WHOLE = { title: "Visits" };

export class Visits {
  /** {title}, with an `asset`, a `tag` or a `zone`, or with none for the whole site. */
  #scope;
  #loads = 0;
  /** @type {Model} */
  #model;

  constructor({ model, selection }) {
    this.#model = model;
    byId("open-visits").addEventListener("click", () =>
      this.open(selection.zone ? { title: selection.zone, zone: selection.zone } : WHOLE),
    );
    byId("open-timeline").addEventListener("click", () =>
      this.open({ title: model.labelOf(selection.id), ...model.assets.scopeOf(selection.id) }),
    );
    byId("visits-all").addEventListener("click", () => this.#load(WHOLE));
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

  /** Show the day of some time. */
  open(scope, time_s = this.#model.now_s) {
    const today = new Date(1000 * time_s);
    byId("visits-day").valueAsNumber = Date.UTC(today.getFullYear(), today.getMonth(), today.getDate());
    byId("visits-days").value = 1;
    setOptions(byId("visits-kind"), [["", "All kinds"], ...this.#model.assets.kinds.map((kind) => [kind, kind])]);
    this.#fill([], [], "Loading…");
    byId("visits").showModal();
    this.#load(scope);
  }

  async #load(scope) {
    const { title, ...narrowed } = (this.#scope = scope);
    const [load, period, whole, ofOne] = [++this.#loads, chosenPeriod(), scope === WHOLE, scope.asset || scope.tag];
    setText(byId("visits-title"), title);
    byId("visits-all").hidden = whole;
    byId("visits-kind").hidden = Boolean(ofOne) || byId("visits-kind").length === 1;
    if (!period) return this.#fill([], [], "Choose a day.");
    const wanted = {
      ...narrowed,
      kind: !ofOne && byId("visits-kind").value,
      start: period.start.toISOString(),
      end: period.end.toISOString(),
      outside: true,
    };
    byId("export-visits").href = `${API}/${query("visits/export", { ...wanted, format: "excel" })}`;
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
    const { zone } = this.#scope;
    const colourOf = (name) => {
      const index = this.#model.site.zones.findIndex((known) => known.name === name);
      return name === null ? "outside" : index < 0 ? "stale" : zoneColour(index);
    };
    const chart = (heading, rows, lane) => [
      `Time by ${heading}${rows.length > MAX_LANES ? `, the first ${MAX_LANES} of ${count(rows.length)}` : ""}`,
      rows.slice(0, MAX_LANES).map(lane),
    ];
    const zones = chart("zone", totals.by_zone, ({ zone: name, duration_s }) => ({
      title: name ?? "Outside",
      colour: colourOf(name),
      duration_s,
      visits: visits.filter((visit) => visit.zone === name),
      choose: name !== null && (() => this.#load({ title: name, zone: name })),
    }));
    const tags = chart("tag", byAsset(totals.by_tag), ({ asset, tag, name, duration_s }) => ({
      title: name ?? tag,
      colour: zone ? colourOf(zone) : "tag",
      duration_s,
      visits: visits.filter((visit) => ownerOf(visit) === (asset ?? tag)),
      choose: () => this.#load({ title: name ?? tag, ...(asset ? { asset } : { tag }) }),
    }));
    if (this.#scope === WHOLE) return [totalsChart(...zones), totalsChart(...tags)];
    // A timeline with only the first page of visits would show gaps that are not there.
    return [(next === null ? timeline : totalsChart)(...(zone ? tags : zones), period)];
  }

  #cells({ tag, name, zone, start_s, end_s, duration_s }) {
    const time = (time_s) => unbroken(timeText(time_s, this.#model.now_s));
    return [
      name ?? tag,
      zone ?? "Outside",
      time(start_s),
      end_s === null ? "Still there" : time(end_s),
      unbroken(duration(duration_s)),
    ];
  }

  #fill(charts, rows, note, total = 0) {
    byId("visits-charts").replaceChildren(...charts);
    fillTable(byId("visits-rows"), rows);
    setText(byId("visits-note"), note);
    setText(byId("visits-facts"), `${count(total)} ${total === 1 ? "visit" : "visits"}`);
  }
}

const ownerOf = (row) => row.asset ?? row.tag;

/** Join the totals of the tags that one asset has borne, and put the longest time first. */
function byAsset(totals) {
  const joined = [...Map.groupBy(totals, ownerOf).values()].map((own) => ({
    ...own[0],
    duration_s: own.reduce((sum_s, { duration_s }) => sum_s + duration_s, 0),
  }));
  return joined.sort((a, b) => b.duration_s - a.duration_s);
}

/** The days that end with the chosen one, in the browser's time zone: {start, end, days}, or null with none chosen. */
function chosenPeriod() {
  const [last, days] = [byId("visits-day").valueAsDate, Number(byId("visits-days").value)];
  const midnight = (later) => new Date(last.getUTCFullYear(), last.getUTCMonth(), last.getUTCDate() + later);
  return last && { start: midnight(1 - days), end: midnight(1), days };
}
