// Which tags a search means.

import { placeOf } from "./floors.js";

/** Letter case and accents do not count. */
const plain = (text) =>
  text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase();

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

  /** Whether a tag is meant: by part of its id, name or kind, by its labels, by its zone, or by its floor's whole name. */
  matches(id, asset, position) {
    if (
      !this.text ||
      plain(`${id}\n${asset.name ?? ""}\n${asset.kind ?? ""}`).includes(this.#wanted) ||
      this.#describes(asset)
    )
      return true;
    return Boolean(position) && placeOf(position).some((name) => this.#zones.has(name) || this.isExactly(name));
  }

  /** Every word must be a word of the kind or of a label, as in "free pump", or a whole label, as in "state=free". */
  #describes({ kind, labels }) {
    const pairs = Object.entries(labels).flatMap(([key, value]) => [value, `${key}=${value}`]);
    const words = plain([kind ?? "", ...pairs].join(" ")).split(" ");
    return this.#wanted.split(/\s+/).every((word) => words.includes(word));
  }

  /** A number must be whole: "Bay 1" is part of "Bay 1 north", but not of "Bay 10". */
  #isPartOfZone(name) {
    const following = plain(name).split(this.#wanted).slice(1);
    return following.some((rest) => !(/\d$/.test(this.#wanted) && /^\d/.test(rest)));
  }
}
