// What the page knows of the site. All times are on the server's clock, since the browser's may be wrong.

import { Alerts } from "./alerts/alerts.js";
import { Assets } from "./assets.js";
import { Events } from "./events.js";
import { floorAt, floorsOf } from "./floors.js";
import { LastSeen } from "./last-seen.js";
import { Search } from "./search.js";
import { Telemetry } from "./telemetry.js";
import { clamp, collator, monotonic_s } from "./util.js";

export const TRAIL_S = 6;
const ERROR_WINDOW_S = 30;

export class Model {
  /** @type {Site | null} */
  site = null;
  /** @type {FurnishedFloor[]} */
  floors = [];
  /** @type {"connecting" | "live" | "lost"} */
  link = "connecting";
  /** When the server last gave `ready` and `anchors`. */
  contact_s = 0;
  ready = null;
  /** @type {Anchor[]} */
  anchors = [];
  /** @type {Map<string, Tag>} By id. */
  tags = new Map();
  /** By id, the tags whose packets give no position: {time_s, heard}, with the strongest anchor first. */
  unlocated = new Map();
  lastSeen = new LastSeen();
  events = new Events();
  alerts = new Alerts();
  telemetry = new Telemetry();
  /** Why the server does not run the site file as it now is, or null. */
  refusal = null;
  search = new Search();
  assets = new Assets();
  /** The server's, which `assets` follows. */
  assetsRevision = null;
  #offset_s = Infinity;
  /** @type {Tag[] | null} */
  #sorted = null;
  #errors = [];

  get now_s() {
    return monotonic_s() + this.#offset_s;
  }

  /** The server read `time_s` between two readings of our clock. In doubt, positions are taken to be older. */
  setClock(time_s, asked_s, answered_s) {
    this.#offset_s = clamp(this.#offset_s, time_s - answered_s, time_s - asked_s);
  }

  /** @param {Site} site */
  adopt(site) {
    this.site = site;
    this.floors = floorsOf(site);
    this.relabel();
  }

  /** Take up a change in `assets`. */
  relabel() {
    for (const tag of this.tags.values()) tag.label = this.labelOf(tag.id);
    this.#sorted = null;
    this.searchFor(this.search.text);
  }

  /** Load the assets if they have changed, with the last places of those that are gone. */
  async followAssets() {
    const before = this.assets.byTag;
    const records = await this.assets.follow(this.assetsRevision);
    // Where a tag was seen with its last asset is nothing to the next.
    for (const [tag, { id }] of records ? before : [])
      if (id && id !== this.assets.of(tag).id) this.lastSeen.forget(tag);
    for (const { tag, state, last_seen } of records ?? [])
      if (state === "gone") this.lastSeen.keep({ ...last_seen, tag });
    if (records) this.relabel();
    if (records) this.events.catchUp().catch(() => {});
    if (records) await this.alerts.catchUp().catch(() => {}); // Their messages hold the names.
  }

  /**
   * Start again from a snapshot. Tags may have come, gone or been deleted meanwhile.
   * @param {Site} site
   * @param {Position[]} positions
   */
  reset(site, positions) {
    this.tags.clear();
    this.lastSeen = new LastSeen();
    // The names that come with these serve until the assets are loaded, which needs the history's database.
    this.assets.learn(
      Object.entries(site.tags)
        .map(([tag, name]) => ({ tag, name }))
        .filter(({ tag }) => !this.assets.byTag.has(tag)),
    );
    this.assets.learn(positions);
    this.assets.expire();
    this.adopt(site);
    this.update(positions);
  }

  /** @param {Position[]} positions */
  update(positions) {
    const now_s = this.now_s;
    const errors = { time_s: now_s, count: 0, sum_m: 0 };
    for (const position of positions) {
      const tag = this.tags.get(position.tag) ?? this.#add(position);
      const step_s = position.time_s - tag.position.time_s;
      if (step_s < 0 && this.isFresh(tag, now_s)) continue; // It was overtaken.
      if (Math.abs(step_s) > this.staleAfter(position) || position.floor !== tag.position.floor) tag.trail = [];
      tag.position = position;
      tag.matches = this.search.matches(tag.id, this.assets.of(tag.id), position);
      tag.trail.push(position);
      while (tag.trail[0].time_s < position.time_s - TRAIL_S) tag.trail.shift();
      if ("true_x_m" in position) {
        errors.count += 1;
        errors.sum_m += errorOf(position);
      }
    }
    if (errors.count) this.#errors.push(errors);
  }

  record(event) {
    this.events.add(event);
    if (event.type === "lost" && this.tags.get(event.tag)?.position.time_s <= event.time_s) this.#remove(event.tag);
  }

  /** Drop all that is known of a tag, whose history has been deleted. */
  forget(id) {
    this.#remove(id);
    this.unlocated.delete(id);
    this.lastSeen.forget(id);
    this.events.forget(id);
    this.alerts.forget(id);
    this.telemetry.forget(id);
  }

  /** Drop the errors that have aged out. Only the server can say when a tag is lost. */
  sweep() {
    const now_s = this.now_s;
    this.#errors = this.#errors.filter(({ time_s }) => now_s - time_s < ERROR_WINDOW_S);
  }

  /** The age of a position, or of anything else that has a time. */
  ageOf({ time_s }, now_s = this.now_s) {
    return Math.abs(now_s - time_s);
  }

  /** With no connection nothing is recent. */
  isRecent(record, now_s = this.now_s) {
    return this.link === "live" && this.ageOf(record, now_s) <= this.staleAfter(record);
  }

  /**
   * The server gives the positions of a tag that seldom sends a limit of their own.
   * @param {{ stale_s?: number }} record
   */
  staleAfter({ stale_s }) {
    return stale_s ?? this.site.tracking.stale_s;
  }

  /**
   * A position that the server read back from history is stale, however young it is.
   * @param {Tag} tag
   */
  isFresh({ position }, now_s = this.now_s) {
    return !position.restored && this.isRecent(position, now_s);
  }

  /** The entry in `unlocated` of a tag, unless a position has come since. */
  hearingOf(id) {
    const hearing = this.unlocated.get(id);
    return hearing?.time_s > (this.tags.get(id)?.position.time_s ?? 0) ? hearing : null;
  }

  /** Where a tag is or, if it is gone, where it was last seen. */
  positionOf(id) {
    return this.tags.get(id)?.position ?? this.lastSeen.of(id);
  }

  /** Whether there is, or ever was, such a tag. */
  knows(id) {
    return this.tags.has(id) || this.unlocated.has(id) || this.assets.byTag.has(id) || Boolean(this.lastSeen.of(id));
  }

  labelOf(id) {
    return this.assets.of(id).name ?? id;
  }

  /**
   * The floor that a position is on. One from the history may name a floor that the site no longer has.
   * @param {Position} position
   * @returns {FurnishedFloor}
   */
  floorOf({ floor, z_m }) {
    return this.floors.find(({ name }) => name === floor) ?? floorAt(this.floors, z_m);
  }

  searchFor(text) {
    this.search = new Search(text);
    for (const tag of this.tags.values())
      tag.matches = this.search.matches(tag.id, this.assets.of(tag.id), tag.position);
  }

  get sortedTags() {
    return (this.#sorted ??= [...this.tags.values()].sort((a, b) => collator.compare(a.label, b.label)));
  }

  /** The mean distance from the true positions of late, or null where there are none. */
  get meanError_m() {
    const total = (key) => this.#errors.reduce((sum, errors) => sum + errors[key], 0);
    return this.#errors.length ? total("sum_m") / total("count") : null;
  }

  /**
   * @param {Position} position
   * @returns {Tag}
   */
  #add(position) {
    const tag = { id: position.tag, label: this.labelOf(position.tag), position, trail: [], shown: null };
    this.tags.set(tag.id, tag);
    this.#sorted = null;
    return tag;
  }

  #remove(id) {
    if (this.tags.has(id)) this.lastSeen.keep(this.tags.get(id).position);
    this.tags.delete(id);
    this.#sorted = null;
  }
}

/** @param {Position} position */
export const errorOf = (position) => Math.hypot(position.x_m - position.true_x_m, position.y_m - position.true_y_m);
