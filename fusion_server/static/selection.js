// The selected tag, and what the anchors made of its last packet.

import { get } from "./api.js";
import { sleep } from "./util.js";

const POLL_S = 0.3;
const LIKELIHOOD_CELLS = 10000;

export class Selection {
  id = null;
  following = false;
  #evidence = null;
  #model;

  constructor(model, changed) {
    this.#model = model;
    this.#poll(changed);
  }

  get tag() {
    return this.#model.tags.get(this.id);
  }

  /** {bearings, likelihood}, while the tag is fresh and they are too. The likelihood may be null. */
  get evidence() {
    const { tag } = this, model = this.#model, found = this.#evidence;
    const current = tag && found?.id === tag.id && model.now_s - found.time_s <= model.site.tracking.stale_s;
    return current && model.isFresh(tag) ? found : null;
  }

  choose(id) {
    this.id = id;
    this.following = false;
  }

  async #poll(changed) {
    for (;;) {
      await sleep(POLL_S);
      const { tag } = this;
      if (!tag || !this.#model.isFresh(tag) || this.evidence?.time_s >= tag.position.time_s) continue;
      const ask = (route) => get(`tags/${encodeURIComponent(tag.id)}/${route}`).catch(() => null);
      const [bearings, likelihood] = await Promise.all([
        ask("bearings"),
        this.#model.site.engine === "likelihood" ? ask(`likelihood?cells=${LIKELIHOOD_CELLS}`) : null,
      ]);
      this.#evidence = bearings && { id: tag.id, ...bearings, likelihood };
      changed();
    }
  }
}
