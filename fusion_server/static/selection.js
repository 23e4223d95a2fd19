// What the user has chosen: a floor, a zone, and a tag with what the anchors made of its last packet.

import { get } from "./api.js";
import { isOutside } from "./floors.js";
import { sleep } from "./util.js";

const POLL_S = 0.3;
/** Arrays and gateways make fixes in turn. What one sort saw is shown for this long after the other's fix. */
const KEPT_S = 2;
/** So many gateways' levels are shown, the strongest. */
const MAX_LEVELS = 3;
const LIKELIHOOD_CELLS = 10000;

export class Selection {
  id = null;
  following = false;
  /** The name of the zone whose tags are listed, or null. */
  zone = null;
  floorName = null;
  #evidence = null;
  /** @type {Model} */
  #model;

  constructor(model, changed) {
    this.#model = model;
    this.#poll(changed);
  }

  get tag() {
    return this.#model.tags.get(this.id);
  }

  /** Where the tag is or, if it is gone, where it was last seen. */
  get position() {
    return this.#model.positionOf(this.id);
  }

  /** Where to look for the tag: at its position or, if it has none now, at the anchor that hears it best. */
  get whereabouts() {
    const strongest = this.#model.hearingOf(this.id)?.heard[0].anchor;
    const anchor = this.#model.anchors.find(({ id }) => id === strongest);
    return anchor ? { x_m: anchor.position_m[0], y_m: anchor.position_m[1], floor: anchor.floor } : this.position;
  }

  /** The floor on the map. */
  get floor() {
    const { floors } = this.#model;
    return floors.find(({ name }) => name === this.floorName) ?? floors[0];
  }

  /** Whether a position belongs on the map. What is outside is seen from every floor. */
  shows(position) {
    return isOutside(position) || this.#model.floorOf(position) === this.floor;
  }

  /** Go to the floor that a position is on. */
  visit(position) {
    if (!this.shows(position)) this.floorName = this.#model.floorOf(position).name;
  }

  /** {bearings, levels, likelihood, refusal}, while the tag is fresh and they are too. The likelihood may be null. */
  get evidence() {
    const { tag } = this,
      model = this.#model,
      found = this.#evidence;
    const current = tag && found?.id === tag.id && model.now_s - found.time_s <= model.site.tracking.stale_s;
    return current && model.isFresh(tag) ? found : null;
  }

  choose(id) {
    this.id = id;
    this.following = false;
  }

  /** Levels are shown of the anchors that gave no bearing or range. */
  #bySort({ time_s, bearings }, hearing) {
    const levels = (hearing?.heard ?? [])
      .filter(({ anchor }) => !bearings.some((bearing) => bearing.anchor === anchor))
      .filter(
        ({ anchor, rssi_dbm }) => rssi_dbm !== null && !this.#model.anchors.find(({ id }) => id === anchor)?.aimed,
      )
      .slice(0, MAX_LEVELS);
    const before = this.evidence;
    const latest = (key, rows) =>
      rows.length || !(time_s - before?.[`${key}_s`] < KEPT_S)
        ? { [key]: rows, [`${key}_s`]: time_s }
        : { [key]: before[key], [`${key}_s`]: before[`${key}_s`] };
    return { time_s, ...latest("bearings", bearings), ...latest("levels", levels) };
  }

  async #poll(changed) {
    for (;;) {
      await sleep(POLL_S);
      const { tag } = this;
      if (!tag || !this.#model.isFresh(tag) || this.evidence?.time_s >= tag.position.time_s) continue;
      const ask = (route) => get(`tags/${encodeURIComponent(tag.id)}/${route}`).catch(() => null);
      const [found, hearing, likelihood] = await Promise.all([
        ask("bearings"),
        ask("heard"),
        this.#model.site.engine === "likelihood" ? ask(`likelihood?cells=${LIKELIHOOD_CELLS}`) : null,
      ]);
      this.#evidence = found && { id: tag.id, ...this.#bySort(found, hearing), likelihood, refusal: hearing?.refusal };
      changed();
    }
  }
}
