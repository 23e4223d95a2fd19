// Listing the tags by the walk from a point or a tag, in the order that /tags?near= has, and the way to one of them.

import { download, query } from "./api.js";
import { monotonic_s } from "./util.js";

/** The order stands still for this long after the pointer has moved over the list: time enough to click a row. */
const HOLD_S = 1;
/** The walks are asked for again this long after the last answer. */
const POLL_S = 1;

export class Nearest {
  /** Whether a tap on the map sets the origin. */
  picking = false;
  /** {id} of a tag, a point {x_m, y_m, floor}, or null. */
  origin = null;
  /** The order of ids that was last given, and until when it stands still. */
  #order = [];
  #heldUntil_s = 0;
  /** The server's last answer: {origin, goal, walks_m, way}. */
  #answer = null;
  #askAgain_s = 0;
  /** @type {Model} */
  #model;
  /** @type {State["selection"]} */
  #selection;
  #changed;

  constructor({ model, selection }, changed) {
    [this.#model, this.#selection, this.#changed] = [model, selection, changed];
  }

  /** The id of the tag to which the way leads: the chosen one, or else the nearest in the list. */
  get #goal() {
    return this.#selection.id ?? this.#order[0];
  }

  get #isCurrent() {
    return this.#answer?.origin === this.origin && this.#answer.goal === this.#goal;
  }

  /** The corners {x_m, y_m, floor} of that way, or null. */
  get way() {
    return this.#isCurrent ? this.#answer.way : null;
  }

  /** Ask for the walks, if that is due. */
  async follow() {
    const [{ origin, place }, goal] = [this, this.#goal];
    if (!place || this.#askAgain_s === Infinity || (this.#isCurrent && monotonic_s() < this.#askAgain_s)) return;
    this.#askAgain_s = Infinity;
    const named = (key, at) => at && { [key]: `${at.x_m},${at.y_m}`, [`${key}_floor`]: this.#model.floorOf(at).name };
    const answer = await download(
      query("ways", { ...named("near", place), ...named("to", this.#model.positionOf(goal)) }),
    ).catch(() => null);
    this.#answer = { origin, goal, walks_m: new Map(Object.entries(answer?.walks_m ?? {})), way: answer?.way };
    this.#askAgain_s = monotonic_s() + POLL_S;
    this.#changed();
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

  /** How far a tag is by doors and stairs: null if the site file shows no way, and undefined if that is not known. */
  walk_m(id) {
    return this.#answer?.origin === this.origin ? this.#answer.walks_m.get(id) : undefined;
  }

  /** The walk to a tag, or else the straight line. */
  distance_m(id) {
    const [from, to] = [this.place, this.#model.positionOf(id)];
    const level_m = (place) => this.#model.floorOf(place).level_m;
    return this.walk_m(id) ?? Math.hypot(to.x_m - from.x_m, to.y_m - from.y_m, level_m(to) - level_m(from));
  }

  /**
   * Sort the ids of some tags, nearest first. Those to which no way is known follow, the origin's floor before all
   * others. Then come those that are gone, by where they were last seen, and last those that never had a place.
   */
  order(ids) {
    const model = this.#model,
      floor = model.floorOf(this.place);
    const before = new Map(monotonic_s() < this.#heldUntil_s ? this.#order.map((id, rank) => [id, rank]) : []);
    const ranked = ids
      .map((id) => {
        const position = model.positionOf(id);
        const group = !position
          ? 4
          : Number.isFinite(this.walk_m(id))
            ? -1
            : (model.tags.has(id) ? 0 : 2) + Number(model.floorOf(position) !== floor);
        return { id, rank: before.get(id) ?? before.size, group, distance_m: position ? this.distance_m(id) : 0 };
      })
      .sort((a, b) => a.rank - b.rank || a.group - b.group || a.distance_m - b.distance_m);
    return (this.#order = ranked.map(({ id }) => id));
  }
}
