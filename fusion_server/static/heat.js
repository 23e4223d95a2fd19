// The heat map of where time is spent: its controls, and what the server says.

import { download, query } from "./api.js";
import { byId, duration, setOptions, setText } from "./util.js";

/** The area's longer side has about this many cells, each no finer than a position is good. */
const [CELLS, LEAST_CELL_M] = [80, 0.25];
/** The colours span this ratio of times, on a logarithmic scale. */
export const HEAT_RANGE = 100;

export class Heat {
  shown = false;
  /** {cells, cell_m, most_s}, or null while there is nothing to draw. */
  map = null;
  /** The query that was last sent, but for its times. */
  #asked = null;
  /** The chosen kind, which waits while a tag is selected. */
  #kind = "";
  /** @type {State} */
  #state;
  #changed;

  constructor(state, changed) {
    this.#state = state;
    this.#changed = changed;
    byId("open-heat").addEventListener("click", () => this.#toggle());
    byId("close-heat").addEventListener("click", () => this.#toggle());
    byId("heat-of").addEventListener("change", () => (this.#kind = byId("heat-of").value));
    byId("heat").addEventListener("change", changed);
  }

  /** The map is of the selected tag if there is one, and else of all tags or one kind. */
  show() {
    const { model, selection } = this.#state;
    byId("heat").hidden = !this.shown;
    byId("open-heat").ariaPressed = String(this.shown);
    if (!this.shown) return;
    const kinds = [["", "All tags"], ...model.assets.kinds.map((kind) => [kind, kind])];
    setOptions(byId("heat-of"), selection.id === null ? kinds : [["", model.labelOf(selection.id)]]);
    const kind = selection.id === null && model.assets.kinds.includes(this.#kind) ? this.#kind : "";
    if (byId("heat-of").value !== kind) byId("heat-of").value = kind;
    const span_s = Number(byId("heat-span").value);
    byId("heat-period").hidden = span_s > 0;
    // Another period begins as the one that was last shown.
    if (span_s)
      [byId("heat-start").value, byId("heat-end").value] = [-span_s, 60].map((by_s) => localText(model.now_s + by_s));
    const [start, end] = ["start", "end"].map((id) => !span_s && new Date(byId(`heat-${id}`).value).getTime() / 1000);
    const asked = { ...(selection.id === null ? { kind } : model.assets.scopeOf(selection.id)), span_s, start, end };
    if (JSON.stringify(asked) !== JSON.stringify(this.#asked)) this.#load((this.#asked = asked));
  }

  /** Ask again, as a tag's history has been deleted. */
  expire() {
    this.#asked = this.map = null;
  }

  #toggle() {
    this.shown = !this.shown;
    this.expire();
    this.#changed();
  }

  async #load(asked) {
    const { site, now_s } = this.#state.model,
      { span_s, ...wanted } = asked;
    const size_m = Math.max(...[0, 1].map((axis) => site.area.max_m[axis] - site.area.min_m[axis]));
    const cell_m = Math.min(Math.ceil(size_m / CELLS / LEAST_CELL_M) * LEAST_CELL_M, 1000);
    if (!span_s && !(wanted.start < wanted.end)) return this.#adopt(null, "Choose a start, and a later end");
    this.#adopt(null, "Loading…");
    const start = span_s ? now_s - span_s : wanted.start;
    const found = await download(query("heatmap", { ...wanted, start, cell_m })).catch(() => null);
    if (asked !== this.#asked) return;
    if (!found?.cells.length) this.#adopt(null, found ? "Nothing was seen in this time" : "The history cannot be read");
    else
      this.#adopt(
        { ...found, most_s: found.cells.reduce((most_s, { duration_s }) => Math.max(most_s, duration_s), 0) },
        "",
      );
    this.#changed();
  }

  #adopt(map, note) {
    this.map = map;
    setText(byId("heat-note"), note);
    byId("heat-key").hidden = !map;
    if (!map) return;
    setText(byId("heat-key").firstElementChild, duration(map.most_s / HEAT_RANGE));
    setText(byId("heat-key").lastElementChild, `${duration(map.most_s)} in a ${map.cell_m} m square`);
  }
}

/** A time as an <input type="datetime-local"> takes it. Swedes write it nearly so. */
const localText = (time_s) => new Date(1000 * time_s).toLocaleString("sv").slice(0, 16);
