// The open alerts and the latest cleared ones, and acknowledging and clearing them.

import { Cancelled, change } from "../admin.js";
import { download } from "../api.js";

const MAX_OPEN = 10_000;
const MAX_CLEARED = 50;
/** An alert only ever moves on through these, which is also the order of the list. */
const STATES = ["active", "acknowledged", "cleared"];
/** Anchors that come into one state within this time of each other have failed together. */
const TOGETHER_S = 30;
const STATES_IN_COMMON = ["offline", "refused", "silent"];

export class Alerts {
  /** The id of the alert whose actions are shown. */
  chosen = null;
  /** Why the last action failed. */
  problem = "";
  /** @type {Map<number, Alert>} */
  #byId = new Map();
  /** The ids that were listed when the list was told to stand still, or null. */
  #held = null;

  get all() {
    return inOrder([...this.#byId.values()]);
  }

  get listed() {
    return this.#held ? this.#held.map((id) => this.#byId.get(id)).filter(Boolean) : this.all;
  }

  /** The listed alerts, as the alerts of each line. */
  get lines() {
    return inLines(this.listed);
  }

  /** Whether alerts have come that are not listed yet. */
  get waiting() {
    return this.#held !== null && this.listed.length < this.#byId.size;
  }

  get counts() {
    const open = this.all.filter(({ state }) => state !== "cleared");
    return { open: inLines(open).length, anyActive: open[0]?.state === "active" };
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
    this.chosen = id;
    this.problem = "";
  }

  /** `action` is "acknowledge" or "clear". */
  act(ids, action) {
    const stamp = async (id) => this.add(await (await change(`alerts/${id}/${action}`)).json());
    return this.#try(() => Promise.all(ids.map(stamp)));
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

/** @param {Alert[]} alerts */
export const inOrder = (alerts) => alerts.sort((a, b) => rank(a) - rank(b) || b.id - a.id);

/**
 * Give each alert a line of its own, but anchors that failed together one between them.
 * @param {Alert[]} alerts
 */
function inLines(alerts) {
  /** @type {Alert[][]} */
  const lines = [];
  const lastLines = new Map();
  for (const alert of alerts) {
    const key = alert.anchor !== null && STATES_IN_COMMON.includes(alert.cause) && `${alert.state} ${alert.cause}`;
    const line = key && lastLines.get(key);
    if (line && Math.abs(line.at(-1).time_s - alert.time_s) <= TOGETHER_S) line.push(alert);
    else lastLines.set(key, lines[lines.push([alert]) - 1]);
  }
  return lines;
}
