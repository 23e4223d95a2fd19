// The latest events, newest first.

import { may } from "./account/me.js";
import { get } from "./api.js";

const MAX_EVENTS = 100;

export class Events {
  #latest = [];
  /** What was listed when the list was told to stand still, or null. */
  #held = null;

  get listed() {
    return this.#held ?? this.#latest;
  }

  /** Whether events have come that are not listed yet. */
  get waiting() {
    return this.#latest[0]?.id !== this.listed[0]?.id;
  }

  hold(still) {
    this.#held = still && this.listed.length ? this.listed : null;
  }

  add(event) {
    if (!(event.id <= this.#latest[0]?.id)) this.#latest = [event, ...this.#latest].slice(0, MAX_EVENTS);
  }

  /** Take the server's list, which holds what happened while the page was away. */
  async catchUp() {
    if (!may("history")) return;
    const known = this.#latest[0]?.id ?? 0;
    const { events } = await get(`events?order=newest&limit=${MAX_EVENTS}`);
    const newer = this.#latest.filter(({ id }) => id > Math.max(known, events[0]?.id ?? 0));
    this.#latest = [...newer, ...events].slice(0, MAX_EVENTS);
  }

  forget(id) {
    const others = (events) => events.filter(({ tag }) => tag !== id);
    this.#latest = others(this.#latest);
    this.#held &&= others(this.#held);
  }
}
