// The open alerts and the latest cleared ones, and acknowledging and clearing them.

import { Cancelled, change } from "./admin.js";
import { download } from "./api.js";

const MAX_OPEN = 10_000;
const MAX_CLEARED = 50;
/** An alert only ever moves on through these, which is also the order of the list. */
const STATES = ["active", "acknowledged", "cleared"];

export class Alerts {
  /** The id of the alert whose actions are shown. */
  chosen = null;
  /** Why the last action failed. */
  problem = "";
  /** @type {Map<number, Alert>} */
  #byId = new Map();
  /** The ids that were listed when the list was told to stand still, or null. */
  #held = null;

  get listed() {
    if (this.#held) return this.#held.map((id) => this.#byId.get(id)).filter(Boolean);
    return [...this.#byId.values()].sort((a, b) => rank(a) - rank(b) || b.id - a.id);
  }

  /** Whether alerts have come that are not listed yet. */
  get waiting() {
    return this.#held !== null && this.listed.length < this.#byId.size;
  }

  count(state) {
    return [...this.#byId.values()].filter((alert) => alert.state === state).length;
  }

  hold(still) {
    this.#held = still && this.#byId.size ? this.listed.map(({ id }) => id) : null;
  }

  /** @param {Alert} alert */
  add(alert) {
    const known = this.#byId.get(alert.id);
    if (!known || rank(known) < rank(alert)) this.#byId.set(alert.id, alert);
    if (alert.state !== "cleared") return;
    const cleared = [...this.#byId.values()].filter(({ state }) => state === "cleared");
    for (const { id } of cleared.sort((a, b) => b.cleared_s - a.cleared_s).slice(MAX_CLEARED)) this.#byId.delete(id);
  }

  /** Take the server's list, which holds what happened while the page was away. */
  async catchUp() {
    const earlier = [...this.#byId.values()];
    const queries = [`state=open&limit=${MAX_OPEN}`, `state=cleared&limit=${MAX_CLEARED}`];
    const pages = await Promise.all(queries.map((query) => download(`alerts?${query}`)));
    for (const alert of earlier) if (this.#byId.get(alert.id) === alert) this.#byId.delete(alert.id);
    for (const alert of pages.flatMap((page) => page.alerts)) this.add(alert);
  }

  choose(id) {
    this.chosen = id === this.chosen ? null : id;
    this.problem = "";
  }

  /** `action` is "acknowledge" or "clear". */
  act(id, action) {
    return this.#try(async () => this.add(await (await change(`alerts/${id}/${action}`)).json()));
  }

  /** Let the expiry that waits go ahead. The server then clears its alert. */
  async expire() {
    const question = "Delete the history that is older than retention_days? This cannot be undone.";
    if (confirm(question)) await this.#try(() => change("history/expire"));
  }

  async #try(request) {
    try {
      await request();
      this.problem = "";
    } catch (error) {
      this.problem = error instanceof Cancelled ? "" : error.message;
    }
  }

  forget(id) {
    for (const alert of this.#byId.values()) if (alert.tag === id) this.#byId.delete(alert.id);
  }
}

const rank = ({ state }) => STATES.indexOf(state);
