// The site as it is being edited: its undo history, and the copy in the browser that outlasts a reload.

import { giveUids } from "./uids.js";

const MAX_UNDO = 200;

const isTable = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
const sortedKeys = (_key, value) =>
  isTable(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
const same = (one, other) => one === other || JSON.stringify(one, sortedKeys) === JSON.stringify(other, sortedKeys);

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
  #shelf;

  /** Begin with `kept`, the unsaved work that was found on the `shelf`, or else with the file. */
  constructor(shelf, kept, saved) {
    this.#shelf = shelf;
    this.saved = kept?.saved ?? saved;
    this.#set((kept ?? saved).values, kept?.labels ?? []);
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
    giveUids(values);
    // A key that is unchanged keeps its old object, which the history shares and the drawing's caches know.
    for (const key of Object.keys(values)) {
      if (values[key].length === 0 && !(key in this.saved.values && same(values[key], this.saved.values[key])))
        delete values[key];
      else if (JSON.stringify(values[key]) === JSON.stringify(this.values[key])) values[key] = this.values[key];
    }
    if (Object.keys({ ...values, ...this.values }).every((key) => values[key] === this.values[key])) return;
    this.#remember({ label, values: this.values });
    this.#set(values, [...this.labels, label]);
  }

  /** Drop the unsaved changes for the file as it now is. Undoing that also goes back to the file that they were made to. */
  discard(saved) {
    this.#remember({ label: "Discard changes", values: this.values, saved: this.saved });
    this.saved = saved;
    this.#set(saved.values, []);
  }

  undo() {
    const { label, values } = this.#step(this.#past, this.#future);
    this.#set(values, this.labels.at(-1) === label ? this.labels.slice(0, -1) : [...this.labels, `Undo: ${label}`]);
  }

  redo() {
    const { label, values } = this.#step(this.#future, this.#past);
    this.#set(values, [...this.labels, label]);
  }

  /** Note that the file now holds what was sent from here. Edits may have been made meanwhile. */
  markSaved(saved, sent, sentLabels) {
    this.saved = { ...saved, values: sent };
    this.#set(this.values, this.labels.slice(sentLabels.length));
  }

  /** Go on from a newer file, with `values` that hold its changes. The history ends, since its steps would undo those. */
  rebase(saved, values) {
    [this.saved, this.#past, this.#future] = [saved, [], []];
    this.#set(values, this.labels);
  }

  #remember(step) {
    this.#past = [...this.#past.slice(1 - MAX_UNDO), step];
    this.#future = [];
  }

  #step(from, to) {
    const step = from.pop();
    to.push({ label: step.label, values: this.values, saved: step.saved && this.saved });
    this.saved = step.saved ?? this.saved;
    return step;
  }

  #set(values, labels) {
    this.values = values;
    this.isDirty = Object.keys({ ...values, ...this.saved.values }).some(
      (key) => !same(values[key], this.saved.values[key]),
    );
    this.labels = this.isDirty ? labels : [];
    this.isKept = this.#shelf.keep(this.isDirty ? { saved: this.saved, values, labels } : null);
  }
}
