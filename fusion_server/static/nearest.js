// Listing the tags by their distance from a point or a tag, in the order that /tags?near= has.

import { monotonic_s } from "./util.js";

/** The order stands still for this long after the pointer has moved over the list: time enough to click a row. */
const HOLD_S = 1;

export class Nearest {
  /** Whether a tap on the map sets the origin. */
  picking = false;
  /** {id} of a tag, a point {x_m, y_m, floor}, or null. */
  origin = null;
  /** The order of ids that was last given, and until when it stands still. */
  #order = [];
  #heldUntil_s = 0;
  #model;

  constructor(model) {
    this.#model = model;
  }

  get active() {
    return this.picking || this.origin !== null;
  }

  /** Where the origin is. For a tag that is gone, that is where it was last seen. */
  get place() {
    const { origin } = this;
    return origin?.id === undefined ? origin : this.#model.positionOf(origin.id);
  }

  from(origin) {
    Object.assign(this, { origin, picking: false });
    this.hold(false);
  }

  /** Rows must not trade places while one is being aimed at. A pointer that only rests on them holds nothing up. */
  hold(still) {
    this.#heldUntil_s = still ? monotonic_s() + HOLD_S : 0;
  }

  distance_m(position) {
    const [from, to] = [this.place, position];
    const level_m = (place) => this.#model.floorOf(place).level_m;
    return Math.hypot(to.x_m - from.x_m, to.y_m - from.y_m, level_m(to) - level_m(from));
  }

  /**
   * Sort the ids of some tags, nearest first, and those on the origin's floor before all others. Those that are gone
   * follow in the same way, by where they were last seen, and last come those that never had a place.
   */
  order(ids) {
    const model = this.#model, floor = model.floorOf(this.place);
    const before = new Map(monotonic_s() < this.#heldUntil_s ? this.#order.map((id, rank) => [id, rank]) : []);
    const ranked = ids
      .map((id) => {
        const position = model.positionOf(id);
        const group = !position ? 4 : (model.tags.has(id) ? 0 : 2) + (model.floorOf(position) !== floor);
        return { id, rank: before.get(id) ?? before.size, group, distance_m: position ? this.distance_m(position) : 0 };
      })
      .sort((a, b) => a.rank - b.rank || a.group - b.group || a.distance_m - b.distance_m);
    return (this.#order = ranked.map(({ id }) => id));
  }
}
