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
  /** @type {State} */
  #state;
  #changed;

  constructor(state, changed) {
    this.#state = state;
    this.#changed = changed;
    byId("open-heat").addEventListener("click", () => this.#toggle());
    byId("close-heat").addEventListener("click", () => this.#toggle());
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
    const asked = { tag: selection.id, kind: byId("heat-of").value, span_s: Number(byId("heat-span").value) };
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
      { tag, kind, span_s } = asked;
    const size_m = Math.max(...[0, 1].map((axis) => site.area.max_m[axis] - site.area.min_m[axis]));
    const cell_m = Math.min(Math.ceil(size_m / CELLS / LEAST_CELL_M) * LEAST_CELL_M, 1000);
    this.#adopt(null, "Loading…");
    const found = await download(query("heatmap", { tag, kind, start: now_s - span_s, cell_m })).catch(() => null);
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
