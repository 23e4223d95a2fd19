// Which tags a search means. The server's `search` keeps the same rules: see assets/search.py.

import { placeOf } from "./floors.js";

const FILLERS = ["a", "at", "in", "on", "the"];
/** The endings of plurals in English and German, with those of their singulars. */
const PLURALS = Object.entries({ s: "", es: "", ies: "y", ves: "f", people: "person", n: "", en: "", ten: "" });

/** Letter case and accents do not count. */
const plain = (text) =>
  text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase();
const wordsOf = (text) => [...text.split(/\s+/), ...text.split(/[^\p{L}\p{N}]+/u)];
const isNumber = (word) => /^\d+$/.test(word);

/** A word, with what may be its singular or its plural. */
function formsOf(word) {
  const endings = /^\p{L}{3,}$/u.test(word) ? PLURALS.flatMap((pair) => [pair, [pair[1], pair[0]]]) : [];
  const others = endings.filter(([old]) => word.endsWith(old));
  return new Set([word, ...others.map(([old, ending]) => word.slice(0, word.length - old.length) + ending)]);
}

/** Whether a word is among some, or begins one. A number must be whole: "Bay 1" is not "Bay 10". */
const names = ({ word, forms }, words) =>
  words.some((each) => forms.has(each) || (each.startsWith(word) && !/\d$/.test(word)));

export class Search {
  #wanted;
  #words;
  /** By id: {asset, places, matches}. A tag is judged again only when its asset or its rooms change. */
  #judged = new Map();

  constructor(text = "") {
    this.text = text.trim();
    this.#wanted = plain(this.text);
    const words = this.#wanted.split(/[\s,]+/).filter(Boolean);
    this.#words = words
      .filter((word) => words.length === 1 || !FILLERS.includes(word))
      .map((word) => ({ word, forms: formsOf(word) }));
  }

  isExactly(name) {
    return plain(name) === this.#wanted;
  }

  /** Whether the whole text is part of a tag's id, name or kind, or each word tells of it or of where it is. */
  matches(id, asset, position) {
    if (!this.text) return true;
    const [known, places] = [this.#judged.get(id), position ? placeOf(position).join("\n") : ""];
    if (known?.asset === asset && known.places === places) return known.matches;
    const matches = this.#judge(id, asset, places);
    this.#judged.set(id, { asset, places, matches });
    return matches;
  }

  #judge(id, { name, kind, labels }, places) {
    const own = plain(`${id}\n${name ?? ""}\n${kind ?? ""}`);
    if (own.includes(this.#wanted)) return true;
    const pairs = Object.entries(labels).map(([key, value]) => `${value} ${key}=${value}`);
    const [ownWords, labelWords] = [wordsOf(own), plain(pairs.join(" ")).split(" ")];
    const rooms = plain(places).split("\n").map(wordsOf);
    /** The rooms that the word before has named. A number after it is theirs. */
    let named = [];
    for (const each of this.#words) {
      const isTheirs = named.length > 0 && isNumber(each.word);
      const isOwn = !isTheirs && (names(each, ownWords) || labelWords.some((word) => each.forms.has(word)));
      named = (isTheirs ? named : rooms).filter((room) => names(each, room));
      if (!isOwn && !named.length) return false;
      if (isOwn || isNumber(each.word)) named = [];
    }
    return this.#words.length > 0;
  }
}
