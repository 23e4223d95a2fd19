// What the tools, panels and layers share: the draft, the floor on show, the selection and the tool in hand.

import { Cancelled } from "../admin.js";
import { capitalised } from "../util.js";
import { call } from "./server.js";
import { maySendIq, fitModel } from "./site/anchors.js";
import { drawnBox, floorsIn, followDrawing, Refused, removeThings } from "./site/building.js";

const MESSAGE_S = 6;

export class Editor {
  /** Each is {name, label, render(), opened(), tool}; see `addPanel`. */
  panels = [];
  /** Each is a function of the pen, which draws over the floor. */
  layers = [];
  /** The tools of the tool bar; see `useTool`. */
  tools = [];
  panel = null;
  tool = null;
  canvas = null;
  anchorTool = null;
  /** What is selected, each as {key, index}: an entry of the site file, such as `values.walls[3]`. */
  selection = [];
  /** {text, isBad}, or null. */
  message = null;
  /** Why the draft could not be saved as it is, or null. */
  problem = null;
  isSaving = false;
  /** By floor name, the outlines that the server found at its last check of the draft. */
  checkedOutlines_m = {};
  /** By an area that has grown with the drawing, the area that it was before. */
  #ungrown = new WeakMap();
  #floorUid = null;
  #floors = new WeakMap();
  #listeners = [];
  #isDue = false;
  #hiding;

  /** `about` is {file, name, live, boards}. It is `live` if a running server follows the file. */
  constructor(about, draft) {
    this.file = about.file;
    this.name = about.name;
    this.live = about.live;
    this.boards = about.boards;
    this.call = call;
    this.draft = draft;
  }

  /** The keys of the site file, with the unsaved changes. A new object stands for every change. */
  get values() {
    return this.draft.values;
  }

  /** The floors, lowest first; see `floorsIn`. */
  get floors() {
    if (!this.#floors.has(this.values)) this.#floors.set(this.values, floorsIn(this.values));
    return this.#floors.get(this.values);
  }

  get floor() {
    return this.floors.find(({ uid }) => uid === this.#floorUid) ?? this.floors[0];
  }

  /** The rings of the floor on show, as the site file gives them or as they follow from its walls. Null for the whole area. */
  get outline_m() {
    return this.floor.outline_m ?? this.checkedOutlines_m[this.floor.name] ?? null;
  }

  get selected() {
    return this.selectedIn(this.values);
  }

  /** The selected entries, in the values that an edit is handed. */
  selectedIn(values) {
    return this.selection.map(({ key, index }) => values[key][index]);
  }

  /** Add a tab. `render()` returns its contents, made with form.js. Its `tool`, if any, is in hand while it is open. */
  addPanel(panel) {
    this.panels.push(panel);
    this.panel ??= panel;
  }

  addLayer(draw) {
    this.layers.push(draw);
  }

  openPanel(name) {
    const left = this.panel;
    this.panel = this.panels.find((panel) => panel.name === name);
    if (this.panel.tool || this.tool === left?.tool) this.useTool(this.panel.tool);
    this.panel.opened?.();
    this.refresh();
  }

  /**
   * Take a tool in hand, or with none the first. All its parts are optional:
   * `hint()` and `options()` give a line of help and some fields; `tap(pointer)` and `draw(pen, pointer)`;
   * a double click is one tap, unless it `takesDoubleClick`;
   * `grab(pointer)` may return {move(pointer), drop(pointer)} to take a drag; `key(event)` returns true if it took a key;
   * `reset()` drops what is half done, and returns true if there was any; `panel()` takes the open panel's place.
   * For `pointer` see canvas.js.
   */
  useTool(tool = this.tools[0]) {
    this.tool?.reset?.();
    this.tool = tool;
    this.select([]);
  }

  showFloor(name) {
    this.#floorUid = this.floors.find((floor) => floor.name === name)?.uid;
    this.tool.reset?.();
    this.select([]);
  }

  select(selection) {
    this.selection = selection;
    this.refresh();
  }

  /** Make one step that can be undone: `change` alters a copy of `values`. Return false if it was `Refused`. */
  edit(label, change) {
    const [drawn_m, sentIq] = [drawnBox(this.values), maySendIq(this.values)];
    const { area } = this.values;
    let ungrown = this.#ungrown.get(area) ?? area;
    try {
      this.draft.edit(label, (values) => {
        change(values);
        const isSetByHand = ["min_m", "max_m"].some(
          (key) => `${values.area[key].slice(0, 2)}` !== `${area[key].slice(0, 2)}`,
        );
        if (isSetByHand) ungrown = structuredClone(values.area);
        followDrawing(values, drawn_m, ungrown);
        if (maySendIq(values) !== sentIq) fitModel(values, !this.draft.saved.values.anchors);
      });
    } catch (error) {
      if (!(error instanceof Refused)) throw error;
      this.say(error.message, true);
      return false;
    }
    this.#ungrown.set(this.values.area, ungrown);
    this.selection = this.selection.filter(({ key, index }) => this.values[key]?.[index]);
    this.refresh();
    return true;
  }

  removeSelected() {
    const rules = this.values.alerts?.length ?? 0;
    this.edit("Delete", (values) => removeThings(values, this.selectedIn(values)));
    if (rules > (this.values.alerts?.length ?? 0)) this.say("The rules for alerts in that zone went with it.");
    this.select([]);
  }

  /** Show a line of text for a while. */
  say(text, isBad = false) {
    this.message = text && { text, isBad };
    clearTimeout(this.#hiding);
    if (text) this.#hiding = setTimeout(() => this.say(null), MESSAGE_S * 1000 * (isBad ? 2 : 1));
    this.refresh();
  }

  /** Await some work, and show its failure. Resolve to its result, or to undefined. */
  async attempt(work) {
    try {
      return await work();
    } catch (error) {
      this.say(this.explain(error), !(error instanceof Cancelled));
    } finally {
      this.refresh();
    }
  }

  /** An error's message, without the site file's name, with which the server's begin. */
  explain(error) {
    return capitalised(error.message.replace(`${this.name}: `, ""));
  }

  /** Have a function called before each frame in which something has changed. */
  onChange(listener) {
    this.#listeners.push(listener);
  }

  /** Once the page has been shown afresh, put the cursor into the field that a CSS selector finds. */
  focusOn(selector) {
    this.refresh();
    requestAnimationFrame(() => {
      document.querySelector(selector)?.focus();
      document.querySelector(selector)?.select();
    });
  }

  /** Show the panels and draw the layers afresh, at the next frame. */
  refresh() {
    if (this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => {
      this.#isDue = false;
      for (const listener of this.#listeners) listener();
    });
  }
}
