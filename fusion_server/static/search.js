// Which tags a search means.

import { placeOf } from "./floors.js";

/** Letter case and accents do not count. */
const plain = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();

export class Search {
  #wanted;
  #zones;

  constructor(text = "", zoneNames = []) {
    this.text = text.trim();
    this.#wanted = plain(this.text);
    const exact = zoneNames.filter((name) => this.isExactly(name));
    this.#zones = new Set(exact.length ? exact : zoneNames.filter((name) => this.#isPartOfZone(name)));
  }

  isExactly(name) {
    return plain(name) === this.#wanted;
  }

  /** Whether a tag is meant: by part of its id or label, by its zone, or by the whole name of its floor. */
  matches(id, label, position) {
    if (!this.text || plain(`${id}\n${label}`).includes(this.#wanted)) return true;
    return Boolean(position) && placeOf(position).some((name) => this.#zones.has(name) || this.isExactly(name));
  }

  /** A number must be whole: "Bay 1" is part of "Bay 1 north", but not of "Bay 10". */
  #isPartOfZone(name) {
    const following = plain(name).split(this.#wanted).slice(1);
    return following.some((rest) => !(/\d$/.test(this.#wanted) && /^\d/.test(rest)));
  }
}
