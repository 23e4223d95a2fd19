// Unsaved work in the browser's storage. Each tab has a place of its own, and takes over only what a closed tab has left.

import { sleep } from "../../util.js";
import { newUid } from "./uids.js";

/** A tab that has not answered within this time is taken to be closed. */
const ANSWER_S = 0.4;

export class Shelf {
  /** How many more closed tabs have left work, beside the one that `takeOver` took. */
  waiting = 0;
  #prefix;
  #key;
  #text = null;
  #channel;

  constructor(file) {
    this.#prefix = `crossfix-draft ${file}`;
    this.#key = `${this.#prefix}\n${newUid()}`;
    this.#channel = new BroadcastChannel(this.#prefix);
    this.#channel.addEventListener("message", ({ data }) => data === "who" && this.#channel.postMessage(this.#key));
    // A tab that was too busy to answer has had its work taken over. It then keeps a copy of its own.
    addEventListener("storage", ({ key, newValue }) => key === this.#key && newValue === null && this.#store());
  }

  /** Resolve to what this tab kept before a reload, or else to the latest work of a closed tab, or to null. */
  async takeOver() {
    const own = sessionStorage.getItem(`${this.#prefix}\n`);
    sessionStorage.setItem(`${this.#prefix}\n`, this.#key);
    const left = await this.#leftByClosedTabs();
    const taken = left.find(({ key }) => key === own) ?? left.sort((one, other) => other.time_ms - one.time_ms)[0];
    if (!taken) return null;
    this.waiting = left.length - 1;
    localStorage.removeItem(taken.key);
    this.keep(taken.work);
    return taken.work;
  }

  /** Keep {saved, values, labels}, or with null nothing. Return false if the browser has no room for it. */
  keep(work) {
    this.#text = work && JSON.stringify({ ...work, time_ms: Date.now() });
    return this.#store();
  }

  #store() {
    try {
      if (this.#text) localStorage.setItem(this.#key, this.#text);
      else localStorage.removeItem(this.#key);
      return true;
    } catch {
      return false;
    }
  }

  async #leftByClosedTabs() {
    const keys = new Set(Object.keys(localStorage).filter((key) => key.split("\n")[0] === this.#prefix));
    if (keys.size) {
      this.#channel.addEventListener("message", ({ data }) => keys.delete(data));
      this.#channel.postMessage("who");
      await sleep(ANSWER_S);
    }
    return [...keys]
      .filter((key) => key in localStorage)
      .map((key) => {
        const { saved, values, labels, time_ms = 0 } = JSON.parse(localStorage.getItem(key));
        // Work that release 0.2.0 kept has no uids. With no version it is joined with the file at once, which gives it them.
        return {
          key,
          time_ms,
          work: { saved: key === this.#prefix ? { ...saved, version: null } : saved, values, labels },
        };
      });
  }
}
