// Listing the tags by their distance from a point or a tag, in the order that /tags?near= has.

export class Nearest {
  /** Whether a tap on the map sets the origin. */
  picking = false;
  /** {id} of a tag, a point {x_m, y_m, floor}, or null. */
  origin = null;
  /** The order of ids that was last given, and whether it stands still. */
  #order = [];
  #held = false;
  #model;

  constructor(model) {
    this.#model = model;
  }

  get active() {
    return this.picking || this.origin !== null;
  }

  /** Where the origin is. For a tag that is gone, that is where it was last seen. */
  get place() {
    const { origin } = this, { tags, lastSeen } = this.#model;
    return origin?.id === undefined ? origin : (tags.get(origin.id)?.position ?? lastSeen.of(origin.id));
  }

  from(origin) {
    Object.assign(this, { origin, picking: false });
    this.#held = false;
  }

  /** Rows must not trade places under the pointer. */
  hold(still) {
    this.#held = still;
  }

  distance_m(position) {
    const [from, to] = [this.place, position];
    const level_m = (place) => this.#model.floorOf(place).level_m;
    return Math.hypot(to.x_m - from.x_m, to.y_m - from.y_m, level_m(to) - level_m(from));
  }

  /** Return the ids of some tags, nearest first, and those on the origin's floor before all others. */
  order(tags) {
    const model = this.#model, floor = model.floorOf(this.place);
    const before = new Map(this.#held ? this.#order.map((id, rank) => [id, rank]) : []);
    const ranked = tags
      .filter(({ id }) => id !== this.origin.id)
      .map(({ id, position }) => ({ id, rank: before.get(id) ?? before.size, elsewhere: model.floorOf(position) !== floor, distance_m: this.distance_m(position) }))
      .sort((a, b) => a.rank - b.rank || a.elsewhere - b.elsewhere || a.distance_m - b.distance_m);
    return (this.#order = ranked.map(({ id }) => id));
  }
}
