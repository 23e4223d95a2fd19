// The floors' plans. Each is fetched when it is first wanted.

import { DOWNLOAD_S, request } from "../api.js";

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
    fetchPlan(floor.name)
      .then(
        (picture) => (load.picture = picture),
        () => (load.failed = true),
      )
      .then(this.#changed);
  }
}

/** The file is fetched first, since an image that is given the address would show the browser's copy of an old plan. */
async function fetchPlan(floor) {
  const response = await request(`site/floor-plan?${new URLSearchParams(floor && { floor })}`, {}, DOWNLOAD_S);
  const picture = Object.assign(new Image(), { src: URL.createObjectURL(await response.blob()) });
  await picture.decode().finally(() => URL.revokeObjectURL(picture.src));
  return picture;
}
