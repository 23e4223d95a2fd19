// Where and when the tags that are gone were last seen.

import { get } from "./api.js";

const MAX_KEPT = 100000;

/** Ask the server for a tag's last position. It is null for a tag that the server knows nothing of. */
export async function fetchLastPosition(id) {
  const unknown = (error) => (error.status === 404 ? { last_seen: null } : Promise.reject(error));
  return (await get(`assets/${encodeURIComponent(id)}`).catch(unknown)).last_seen;
}

export class LastSeen {
  /** By id, oldest first: {position, answered}. The position is undefined while the server is being asked. */
  #entries = new Map();

  get ids() {
    return [...this.#entries.keys()].filter((id) => this.of(id));
  }

  /**
   * A position; null if there is none; undefined if that is not known yet.
   * @returns {Position | null | undefined}
   */
  of(id) {
    return this.#entries.get(id)?.position;
  }

  /** Resolve once `of` can answer for a tag. */
  lookUp(id) {
    if (!this.#entries.has(id)) {
      const entry = {};
      // A refusal (this is no id) is an answer. After any other failure, the next call asks again.
      const failed = ({ status }) => (status < 500 ? (entry.position = null) : this.forget(id));
      entry.answered = fetchLastPosition(id).then((position) => (entry.position = position), failed);
      this.#put(id, entry);
    }
    return this.#entries.get(id).answered;
  }

  /**
   * Note where a tag was seen, unless a later place is known.
   * @param {Position} position
   */
  keep(position) {
    if (!(this.of(position.tag)?.time_s > position.time_s)) this.#put(position.tag, { position });
  }

  forget(id) {
    this.#entries.delete(id);
  }

  #put(id, entry) {
    this.forget(id);
    this.#entries.set(id, entry);
    if (this.#entries.size > MAX_KEPT) this.forget(this.#entries.keys().next().value);
  }
}
