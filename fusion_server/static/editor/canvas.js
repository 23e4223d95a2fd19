// The drawing: the map's two canvases, view and gestures, with the pointer handed to the tool in use.
//
// A tool gets the pointer as {point_m, reach_m, isFree, isAdding}: where it is, how near counts as on something, and
// whether Alt (no snapping) or Shift is held.

import { drawSite } from "../map/draw-site.js";
import { watchGestures, ZOOM_STEP } from "../map/gestures.js";
import { darkScheme, faded, readPalette } from "../map/palette.js";
import { Pen } from "../map/pen.js";
import { showScale } from "../map/scale.js";
import { View } from "../map/view.js";
import { byId, metres, setText } from "../util.js";
import { send } from "./server.js";
import { isAimed, isRough, isTurnable } from "./site/anchors.js";
import { boresightOf } from "./site/building.js";
import { add, boxAround, distance, piecesOf } from "./site/geometry.js";
import { trace } from "./sketch.js";

const REACH_PX = { mouse: 9, touch: 18 };
/** A press becomes a drag once it has moved this far. */
const DRAG_PX = 4;
/** A second tap this soon, on the same place, makes a double click. */
const DOUBLE_CLICK_MS = 500;
/** The view may go this far beyond the site, so that there is room to draw more. */
const SURROUNDINGS_M = 50;
const LEAST_FRAME_M = 10;

export class Canvas {
  view = new View();
  #sitePen = new Pen(byId("site-layer"), this.view);
  #topPen = new Pen(byId("tag-layer"), this.view);
  #palette = readPalette();
  /** By the name of its file, a plan's picture, or null while there is none. */
  #pictures = new Map();
  #at = [NaN, NaN];
  #lastEvent = {};
  #lastTap = null;
  /** The drag that the tool has taken: {move, drop, from, hasMoved}. */
  #drag = null;
  #drawnFrom = [];
  #homeOf = null;
  #isDue = false;
  #editor;

  constructor(editor) {
    this.#editor = editor;
    const [{ view }, surface] = [this, byId("tag-layer")];
    const redrawing =
      (change) =>
      (...values) => {
        change(...values);
        this.#redraw();
      };
    const on = {
      pan: redrawing((right, down) => view.pan(right, down)),
      zoom: redrawing((factor, x, y) => view.zoom(factor, x, y)),
      fit: () => this.fit(),
      hover: redrawing((x, y) => this.#hover(x, y)),
      tap: (x, y) => this.#tap(x, y),
    };
    for (const kind of ["pointerdown", "pointermove", "pointerup"])
      surface.addEventListener(kind, (event) => (this.#lastEvent = event));
    surface.addEventListener("pointerdown", (event) => this.#grab(event));
    surface.addEventListener("pointerup", (event) => this.#drop(event));
    surface.addEventListener("pointercancel", () => this.cancelDrag());
    watchGestures(surface, on);
    byId("zoom-in").addEventListener("click", () => on.zoom(ZOOM_STEP));
    byId("zoom-out").addEventListener("click", () => on.zoom(1 / ZOOM_STEP));
    byId("zoom-fit").addEventListener("click", on.fit);
    new ResizeObserver(redrawing(() => view.resize(surface.clientWidth, surface.clientHeight, 0))).observe(byId("map"));
    const restyle = redrawing(() => (this.#palette = readPalette()));
    darkScheme.addEventListener("change", restyle);
    document.fonts.load("12px Inter").then(restyle);
    editor.onChange(() => this.#draw());
  }

  /** Show the whole site and the floor's plan. */
  fit() {
    this.view.fitted = true;
    this.#homeOf = null;
    this.#redraw();
  }

  /** Zoom to some points, unless they are all in view already. */
  reveal(points_m) {
    const { view } = this;
    const box_m = boxAround(points_m);
    view.reach(box_m);
    if (!box_m.every(([x_m, y_m]) => view.contains(view.x(x_m), view.y(y_m), -20))) view.frame(box_m, LEAST_FRAME_M);
    this.#redraw();
  }

  /** The picture of a plan, or null until it has come. */
  pictureOf({ image }) {
    if (!this.#pictures.has(image)) {
      this.#pictures.set(image, null);
      this.#editor.attempt(async () => {
        const response = await send(`editor/plans?${new URLSearchParams({ image })}`);
        this.#pictures.set(image, await decode(await response.blob()));
      });
    }
    return this.#pictures.get(image);
  }

  /** Fetch the plans afresh, since a file may have changed under its name. */
  forgetPlans() {
    this.#pictures.clear();
  }

  cancelDrag() {
    this.#drag = null;
    this.#editor.tool.reset?.();
    this.#editor.refresh();
  }

  get #pointer() {
    const { pointerType, altKey, shiftKey } = this.#lastEvent;
    if (Number.isNaN(this.#at[0])) return null;
    const reach_m = (REACH_PX[pointerType] ?? REACH_PX.mouse) / this.view.scale;
    return { point_m: this.view.toWorld(...this.#at), reach_m, isFree: altKey, isAdding: shiftKey };
  }

  #grab(event) {
    if (event.button || !event.isPrimary) return;
    byId("tag-layer").focus(); // A field that was being typed in is taken first.
    this.#at = [event.offsetX, event.offsetY];
    const drag = this.#editor.tool.grab?.(this.#pointer);
    if (!drag) return;
    this.#drag = { ...drag, from: this.#at, hasMoved: false };
    event.target.setPointerCapture(event.pointerId);
    event.stopImmediatePropagation(); // The gestures, which never see it pressed, report its moves as hovering.
  }

  #hover(x, y) {
    this.#at = [x, y];
    const drag = this.#drag;
    if (!drag || !this.#pointer) return;
    drag.hasMoved ||= distance(drag.from, this.#at) > DRAG_PX;
    if (drag.hasMoved) drag.move(this.#pointer);
  }

  #drop({ offsetX, offsetY, isPrimary }) {
    const drag = this.#drag;
    if (!drag || !isPrimary) return;
    this.#drag = null;
    if (!drag.hasMoved) return this.#tap(offsetX, offsetY);
    this.view.fitted = false;
    drag.drop(this.#pointer);
    this.#editor.refresh();
  }

  #tap(x, y) {
    this.#at = [x, y];
    this.view.fitted = false; // The view must not move under the pointer when the area grows.
    const [last, { tool }, { timeStamp }, pointer] = [this.#lastTap, this.#editor, this.#lastEvent, this.#pointer];
    const isSecond =
      last?.tool === tool &&
      timeStamp - last.timeStamp < DOUBLE_CLICK_MS &&
      distance(last.point_m, pointer.point_m) < pointer.reach_m / 2;
    this.#lastTap = { tool, timeStamp, point_m: pointer.point_m };
    if (!isSecond || tool.takesDoubleClick) tool.tap?.(pointer);
    this.#editor.refresh();
  }

  #redraw() {
    if (!this.#isDue) requestAnimationFrame(() => this.#draw());
    this.#isDue = true;
  }

  #draw() {
    const [editor, pen] = [this.#editor, this.#topPen];
    this.#isDue = false;
    if (!this.view.width) return;
    this.#setHome();
    this.#drawStill();
    const pointer = this.#pointer;
    pen.begin(this.#palette, this.#sitePen.taken);
    for (const draw of editor.layers) draw(pen);
    editor.tool.draw?.(pen, pointer);
    byId("tag-layer").classList.toggle("drawing", editor.tool !== editor.tools[0]);
    setText(byId("pointer"), pointer ? pointer.point_m.map(metres).join(", ") : "");
  }

  #setHome() {
    const [
      {
        floor,
        values: { area },
      },
      { view },
    ] = [this.#editor, this];
    if (this.#homeOf === floor) return;
    this.#homeOf = floor;
    const boxes = [area, floor.plan].filter(Boolean).flatMap(({ min_m, max_m }) => [min_m, max_m]);
    const [low_m, high_m] = boxAround([...boxes, ...floor.anchors.map(({ position_m }) => position_m)]);
    // Room is left above for the tool bar, and as much below.
    const margin_m = [0, (high_m[1] - low_m[1]) * 0.1];
    view.setHome([add(low_m, margin_m, -1), add(high_m, margin_m)]);
    view.reach([add(low_m, [-1, -1], SURROUNDINGS_M), add(high_m, [1, 1], SURROUNDINGS_M)]);
  }

  #drawStill() {
    const [{ floor, floors, outline_m, values, selected, tool, tools }, { view }, pen] = [
      this.#editor,
      this,
      this.#sitePen,
    ];
    const picture = floor.plan && this.pictureOf(floor.plan);
    const turnable = tool === tools[0] && selected.length === 1 && isTurnable(selected[0]) && selected[0];
    const from = [
      view.x(0),
      view.y(0),
      view.scale,
      view.width,
      view.height,
      devicePixelRatio,
      floor,
      outline_m,
      picture,
      this.#palette,
      turnable,
    ];
    if (from.every((value, index) => value === this.#drawnFrom[index])) return;
    this.#drawnFrom = from;
    const anchors = floor.anchors.map((anchor) => ({
      ...anchor,
      id: anchor === turnable ? "" : anchor.id, // Its name would lie under the handle that turns it.
      boresight: boresightOf(anchor),
      aimed: isAimed(anchor),
      state: isRough(anchor) ? "unknown" : "up",
    }));
    pen.begin(this.#palette);
    drawSite(pen, values.area, { ...floor, outline_m }, picture, anchors);
    // Until a floor has walls of its own, those of the floor below show where it lies.
    const below = floor.walls.length ? [] : (floors[floors.indexOf(floor) - 1]?.walls ?? []);
    trace(
      pen,
      below.flatMap(({ line_m }) => piecesOf(line_m)),
      null,
      faded(pen.palette.muted, 0.5),
      1,
      [2, 4],
    );
    showScale(view);
  }
}

/** Resolve to the picture in a file. As an image, an SVG runs no script and fetches nothing. */
export async function decode(blob) {
  const picture = Object.assign(new Image(), { src: URL.createObjectURL(blob) });
  await picture.decode().finally(() => URL.revokeObjectURL(picture.src));
  return picture;
}
