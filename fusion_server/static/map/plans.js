// The floors' plans. Each is fetched when it is first wanted.

import { API } from "../api.js";

export class Plans {
  /** By floor: {picture, failed}. A new revision of the site has new floors, and so fetches its plans afresh. */
  #loads = new WeakMap();
  #changed;

  constructor(changed) {
    this.#changed = changed;
  }

  /** The picture of a floor, or null while there is none. */
  pictureOf(floor) {
    if (floor.plan && !this.#loads.has(floor)) this.#load(floor);
    return this.#loads.get(floor)?.picture ?? null;
  }

  hasFailed(floor) {
    return this.#loads.get(floor)?.failed;
  }

  #load(floor) {
    const load = {};
    this.#loads.set(floor, load);
    const picture = new Image();
    // A browser would reuse the picture that it holds for an address, so each load has an address of its own.
    picture.src = `${API}/site/floor-plan?${new URLSearchParams(floor.name && { floor: floor.name })}#${performance.now()}`;
    picture.decode().then(() => (load.picture = picture), () => (load.failed = true)).then(this.#changed);
  }
}
