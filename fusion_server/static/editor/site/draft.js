// The site as it is being edited: its undo history, and the copy in the browser that outlasts a reload.

import { merge, same } from "./merge.js";

const MAX_UNDO = 200;

export class Draft {
  /** The site file as last read or written: {values, version}. */
  saved;
  /** The keys of the site file, with the unsaved changes. They are never changed in place. */
  values;
  /** What has been done since the last save, in words. */
  labels = [];
  isDirty = false;
  /** False if the browser has no room for the unsaved changes. */
  isKept = true;
  #past = [];
  #future = [];
  #key;
  /** What this draft last put into the browser's storage. */
  #text;

  /** Begin with whatever this tab, or else this browser, has left unsaved of `file`. */
  constructor(file, saved) {
    this.#key = `crossfix-draft ${file}`;
    this.#text = sessionStorage.getItem(this.#key) ?? localStorage.getItem(this.#key);
    const kept = JSON.parse(this.#text);
    Object.assign(this, kept ?? { saved, values: saved.values });
    this.isDirty = Boolean(kept);
  }

  get undoLabel() {
    return this.#past.at(-1)?.label;
  }

  get redoLabel() {
    return this.#future.at(-1)?.label;
  }

  /** Let `change` alter a copy of the values. If it throws, nothing has changed. */
  edit(label, change) {
    const values = structuredClone(this.values);
    change(values);
    // A key that is unchanged keeps its old object, which the history shares and the drawing's caches know.
    for (const key of Object.keys(values)) {
      if (values[key].length === 0 && !(key in this.saved.values && same(values[key], this.saved.values[key]))) delete values[key];
      else if (JSON.stringify(values[key]) === JSON.stringify(this.values[key])) values[key] = this.values[key];
    }
    if (Object.keys({ ...values, ...this.values }).every((key) => values[key] === this.values[key])) return;
    this.#past = [...this.#past.slice(1 - MAX_UNDO), { label, values: this.values }];
    this.#future = [];
    this.#set(values, [...this.labels, label]);
  }

  undo() {
    const { label, values } = this.#past.pop();
    this.#future.push({ label, values: this.values });
    this.#set(values, this.labels.at(-1) === label ? this.labels.slice(0, -1) : [...this.labels, `Undo: ${label}`]);
  }

  redo() {
    const { label, values } = this.#future.pop();
    this.#past.push({ label, values: this.values });
    this.#set(values, [...this.labels, label]);
  }

  /** Note that the file now holds what was sent from here. Edits may have been made meanwhile. */
  markSaved(saved, sent, sentLabels) {
    this.saved = { ...saved, values: sent };
    this.#set(this.values, this.labels.slice(sentLabels.length));
  }

  /** What both this draft and a newer file have changed, in different ways. */
  clashesWith(saved) {
    return merge(this.saved.values, this.values, saved.values).clashes;
  }

  /** Carry the unsaved changes over to a newer file. The history ends, since its steps would undo the other's work. */
  rebase(saved, winner) {
    const { values } = merge(this.saved.values, this.values, saved.values, winner);
    [this.saved, this.#past, this.#future] = [saved, [], []];
    this.#set(values, this.labels);
  }

  #set(values, labels) {
    this.values = values;
    this.isDirty = Object.keys({ ...values, ...this.saved.values }).some((key) => !same(values[key], this.saved.values[key]));
    this.labels = this.isDirty ? labels : [];
    this.#keep();
  }

  /** Each tab keeps its own draft. The browser also keeps the latest of any tab, in case that tab is closed. */
  #keep() {
    if (localStorage.getItem(this.#key) === this.#text) localStorage.removeItem(this.#key);
    sessionStorage.removeItem(this.#key);
    try {
      this.#text = this.isDirty ? JSON.stringify({ saved: this.saved, values: this.values, labels: this.labels }) : null;
      for (const storage of this.isDirty ? [sessionStorage, localStorage] : []) storage.setItem(this.#key, this.#text);
      this.isKept = true;
    } catch {
      this.isKept = false;
    }
  }
}
