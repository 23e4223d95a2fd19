// The use of assets and rooms by day, and the distance travelled.

import { API, download, query } from "../api.js";
import { byId, count, duration, element, setOptions, setText, timeText } from "../util.js";
import { dayChart } from "./day-chart.js";
import { fillTable, link, MAX_TABLE_ROWS, moreText } from "./parts.js";

const MAX_ASSETS = 50000;
const DAY_MS = 86_400_000;

const hours = (time_s) => (time_s >= 0.5 ? duration(time_s) : "–");
const length = (length_m) =>
  length_m < 1000 ? `${Math.round(length_m)} m` : `${count(Math.round(length_m / 100) / 10)} km`;
const percent = (share) => `${Math.round(100 * share || 0)}%`;
const occupied_s = (row) => row.occupied_s ?? row.duration_s;

/** By report: the rows that it lists, the figure that it charts and sorts them by, and its other columns. */
const REPORTS = {
  assets: {
    heading: "Time in use",
    list: "assets",
    figure: (row) => row.used_s,
    text: hours,
    columns: {
      Asset: null,
      "In use": (row) => hours(row.used_s),
      "Of time heard": (row) => percent(row.used_s / row.heard_s),
      Moving: (row) => hours(row.moving_s),
      Outside: (row) => hours(row.outside_s),
    },
  },
  rooms: {
    heading: "Time occupied",
    list: "rooms",
    figure: occupied_s,
    text: hours,
    columns: {
      Room: null,
      Occupied: (row) => (row.occupied_s === null ? "–" : hours(row.occupied_s)),
      "Of the period": (row, { start_s, until_s }) =>
        row.occupied_s === null ? "–" : percent(row.occupied_s / (until_s - start_s)),
      Visits: (row) => count(row.visits),
      "All tags’ time": (row) => hours(row.duration_s),
    },
  },
  distance: {
    heading: "Distance travelled",
    list: "assets",
    figure: (row) => row.distance_m,
    text: length,
    columns: {
      Asset: null,
      Distance: (row) => length(row.distance_m),
      "A day": (row) => length(row.distance_m / row.days),
      Moving: (row) => hours(row.moving_s),
    },
  },
};

export class Reports {
  #report = "assets";
  /** One asset, tag or room that the report is narrowed to: {title, asset, tag, zone}. */
  #scope = null;
  #loads = 0;
  /** @type {Model} */
  #model;

  constructor(model) {
    this.#model = model;
    byId("open-reports").onclick = () => this.#open();
    byId("reports-all").onclick = () => this.#load(null);
    byId("reports").addEventListener("change", () => this.#load(this.#scope));
    for (const tab of byId("reports-tabs").querySelectorAll("button")) {
      tab.onclick = () => {
        this.#report = tab.value;
        this.#load(this.#scope?.zone ? null : this.#scope);
      };
    }
  }

  /** Drop what is shown of a tag whose history has been deleted. */
  expire() {
    this.#fill([], [], "");
    if (byId("reports").open) this.#load(null);
  }

  get #idleKey() {
    return `crossfix idle zones ${this.#model.site.name}`;
  }

  #open() {
    const { site, assets } = this.#model;
    byId("reports-first").value = byId("reports-last").value = "";
    setOptions(byId("reports-kind"), [["", "All kinds"], ...assets.kinds.map((kind) => [kind, kind])]);
    const idle = JSON.parse(localStorage.getItem(this.#idleKey) ?? "[]");
    const box = (name) =>
      Object.assign(element("input"), { type: "checkbox", value: name, checked: idle.includes(name) });
    byId("reports-zones").replaceChildren(
      ...site.zones.map(({ name }) => element("label", "", box(name), element("bdi", "", name))),
    );
    this.#fill([], [], "Loading…");
    byId("reports").showModal();
    this.#load(null);
  }

  async #load(scope) {
    const { title, ...narrowed } = (this.#scope = scope) ?? {};
    const [load, report] = [++this.#loads, REPORTS[this.#report]];
    const idle = [...byId("reports-zones").querySelectorAll("input")]
      .filter((box) => box.checked)
      .map((box) => box.value);
    localStorage.setItem(this.#idleKey, JSON.stringify(idle));
    setText(byId("reports-title"), title ?? "Reports");
    setText(
      byId("reports-idle").firstElementChild,
      idle.length ? `Not in use while in ${idle.join(", ")}` : "Choose the rooms where assets are not in use",
    );
    for (const tab of byId("reports-tabs").querySelectorAll("button"))
      tab.ariaPressed = String(tab.value === this.#report);
    byId("reports-all").hidden = !scope;
    byId("reports-idle").hidden = this.#report !== "assets" || !this.#model.site.zones.length;
    byId("reports-kind").hidden = byId("reports-kind").length === 1;
    const [first, last] = [byId("reports-first").valueAsNumber, byId("reports-last").valueAsNumber];
    // With no days chosen, the server takes the last 30 of the site's calendar.
    const isChosen = !Number.isNaN(first) || !Number.isNaN(last);
    if (isChosen && !(first <= last))
      return this.#fill([], [], "Choose a first day, and a last one that is not before it.");
    const [start, end] = [first, last + DAY_MS].map(
      (time_ms) => isChosen && new Date(time_ms).toISOString().slice(0, 10),
    );
    const path = (route, more) =>
      query(route, { ...narrowed, kind: byId("reports-kind").value, start, end, ...more }) +
      idle.map((name) => `&idle=${encodeURIComponent(name)}`).join("");
    byId("export-report").href =
      `${API}/${path("reports/utilisation/export", { by: report.list === "rooms" && "room" })}`;
    const found = await download(path("reports/utilisation", { limit: MAX_ASSETS })).catch((error) => error);
    if (load !== this.#loads) return;
    if (found instanceof Error)
      return this.#fill(
        [],
        [],
        "status" in found && found.status === 400
          ? "A report covers at most ten years."
          : "The history cannot be read.",
      );
    if (!isChosen)
      [byId("reports-first").value, byId("reports-last").value] = [0, -1].map((at) => found.days.at(at).day);
    this.#show(report, found);
  }

  #show({ heading, list, figure, text, columns }, found) {
    if (!found.total) return this.#fill([], [], "Nothing was heard on these days.");
    const rows = found[list].toSorted((a, b) => figure(b) - figure(a));
    const cells = (row) => Object.values(columns).map((cell) => (cell ? cell(row, found) : this.#linkTo(row)));
    byId("reports-heads").replaceChildren(...Object.keys(columns).map((name) => element("th", "", name)));
    const days = found.days.map((row) => ({ day: row.day, value: figure(row) }));
    const chart = dayChart(`${heading}, by day${this.#scope ? "" : `, of all ${list} together`}`, days, text);
    this.#fill([chart], rows.slice(0, MAX_TABLE_ROWS).map(cells), moreText(rows.length, "The download has them all."));
    setText(byId("reports-facts"), `Days in ${found.time_zone} · up to ${timeText(found.until_s, this.#model.now_s)}`);
  }

  #linkTo({ zone, asset, tag, name }) {
    const title = zone ?? name ?? tag ?? "No name";
    return link(title, () =>
      this.#load(zone ? { ...this.#scope, title, zone } : asset ? { title, asset } : { title, tag }),
    );
  }

  #fill(charts, rows, note) {
    byId("reports-chart").replaceChildren(...charts);
    fillTable(byId("reports-rows"), rows);
    setText(byId("reports-note"), note);
    setText(byId("reports-facts"), "");
  }
}
