// The tags' names, kinds and labels.

import { downloadAll } from "./api.js";

const UNKNOWN = { id: null, name: null, kind: null, labels: {} };

export class Assets {
  /** By tag id, its present asset: {id, name, kind, labels, periods, similar}. It is a new map after each change. */
  byTag = new Map();
  #revision = null;
  #loading = false;

  of(id) {
    return this.byTag.get(id) ?? UNKNOWN;
  }

  /** The parameters that ask for the past of a tag's asset, whichever tags it bore, or else for that of the tag. */
  scopeOf(tag) {
    const { id } = this.of(tag);
    return id ? { asset: id } : { tag };
  }

  get kinds() {
    return [...new Set([...this.byTag.values()].map(({ kind }) => kind).filter(Boolean))].sort();
  }

  /** Take records of /tags or /assets. */
  learn(records) {
    this.byTag = new Map(this.byTag);
    for (const { tag, id, name, kind = null, labels = {}, periods, similar } of records) {
      if (name || kind || Object.keys(labels).length) this.byTag.set(tag, { id, name, kind, labels, periods, similar });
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
