// The tags' names, kinds and labels.

import { downloadAll } from "./api.js";

const UNKNOWN = { name: null, kind: null, labels: {} };

export class Assets {
  /** By tag id: {name, kind, labels}. It is a new map after each change. */
  byTag = new Map();
  #revision = null;
  #loading = false;

  of(id) {
    return this.byTag.get(id) ?? UNKNOWN;
  }

  get kinds() {
    return [...new Set([...this.byTag.values()].map(({ kind }) => kind).filter(Boolean))].sort();
  }

  /** Take records of /tags or /assets. */
  learn(records) {
    this.byTag = new Map(this.byTag);
    for (const { tag, name, kind = null, labels = {} } of records) {
      if (name || kind || Object.keys(labels).length) this.byTag.set(tag, { name, kind, labels });
      else this.byTag.delete(tag);
    }
  }

  /** Have the next `follow` load them all, whatever their revision. */
  expire() {
    this.#revision = null;
  }

  /** Load them all if the server's revision is new, and resolve to their records. Else, or on a failure, to null. */
  async follow(revision) {
    if (revision === this.#revision || this.#loading) return null;
    this.#loading = true;
    const records = await downloadAll("assets", { described: true }).catch(() => null);
    this.#loading = false;
    if (!records) return null;
    [this.#revision, this.byTag] = [revision, new Map()];
    this.learn(records);
    return records;
  }
}

export const labelTexts = ({ labels }) => Object.entries(labels).map(([key, value]) => `${key}: ${value}`);
