// What the page knows of the site. All times are on the server's clock, since the browser's may be wrong.

import { clamp, monotonic_s } from "./util.js";

export const TRAIL_S = 6;
const ERROR_WINDOW_S = 30;
const MAX_EVENTS = 100;
const collator = new Intl.Collator(undefined, { numeric: true });

export class Model {
  site = null;
  /** "connecting", "live" or "lost". */
  link = "connecting";
  ready = null;
  anchors = [];
  /** By id: {id, label, position, trail, shown, matches}. `shown` is where the map draws it. */
  tags = new Map();
  events = [];
  query = "";
  names = new Map();
  #offset_s = Infinity;
  #sorted = null;
  #errors = [];

  get now_s() {
    return monotonic_s() + this.#offset_s;
  }

  /** The server read `time_s` between two readings of our clock. In doubt, positions are taken to be older. */
  setClock(time_s, asked_s, answered_s) {
    this.#offset_s = clamp(this.#offset_s, time_s - answered_s, time_s - asked_s);
  }

  /** Start again from a snapshot. */
  reset(site, positions) {
    if (JSON.stringify(site) !== JSON.stringify(this.site)) this.site = site;
    this.names = new Map(Object.entries(site.tags));
    this.tags.clear();
    this.#sorted = null;
    this.update(positions);
  }

  update(positions) {
    const now_s = this.now_s;
    const errors = { time_s: now_s, count: 0, sum_m: 0 };
    for (const position of positions) {
      const tag = this.tags.get(position.tag) ?? this.#add(position);
      const step_s = position.time_s - tag.position.time_s;
      if (step_s < 0 && this.isFresh(tag, now_s)) continue; // It was overtaken.
      if (Math.abs(step_s) > this.site.tracking.stale_s) tag.trail = [];
      tag.position = position;
      tag.received_s = now_s;
      tag.matches = this.matches(tag.id, position.zones);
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
    this.events.unshift(event);
    this.events.splice(MAX_EVENTS);
    if (event.type === "lost" && this.tags.get(event.tag)?.position.time_s <= event.time_s) this.#remove(event.tag);
  }

  /** Drop what has aged out. Not every tag leaves with a `lost` event: one may be deleted. */
  sweep() {
    const now_s = this.now_s;
    this.#errors = this.#errors.filter(({ time_s }) => now_s - time_s < ERROR_WINDOW_S);
    if (this.link !== "live") return;
    for (const tag of this.tags.values()) {
      if (now_s - tag.received_s > this.site.tracking.gone_s + 1) this.#remove(tag.id);
    }
  }

  ageOf(tag, now_s = this.now_s) {
    return Math.abs(now_s - tag.position.time_s);
  }

  /** The server's rule, and one more: with no connection nothing is fresh. */
  isFresh(tag, now_s = this.now_s) {
    return this.link === "live" && tag.position.raw !== null && this.ageOf(tag, now_s) <= this.site.tracking.stale_s;
  }

  labelOf(id) {
    return this.names.get(id) ?? id;
  }

  search(query) {
    this.query = query.trim();
    for (const tag of this.tags.values()) tag.matches = this.matches(tag.id, tag.position.zones);
  }

  matches(id, zones = []) {
    return !this.query || [id, this.labelOf(id), ...zones].join("\n").toLowerCase().includes(this.query.toLowerCase());
  }

  get sortedTags() {
    return (this.#sorted ??= [...this.tags.values()].sort((a, b) => collator.compare(a.label, b.label)));
  }

  /** The mean distance from the true positions of late, or null where there are none. */
  get meanError_m() {
    const total = (key) => this.#errors.reduce((sum, errors) => sum + errors[key], 0);
    return this.#errors.length ? total("sum_m") / total("count") : null;
  }

  #add(position) {
    const tag = { id: position.tag, label: this.labelOf(position.tag), position, trail: [], shown: null };
    this.tags.set(tag.id, tag);
    this.#sorted = null;
    return tag;
  }

  #remove(id) {
    this.tags.delete(id);
    this.#sorted = null;
  }
}

export const errorOf = (position) => Math.hypot(position.x_m - position.true_x_m, position.y_m - position.true_y_m);
