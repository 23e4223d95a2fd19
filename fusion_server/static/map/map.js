// The map: two canvases, one for what stands still and one for what moves. Frames are drawn only when needed.

import { API } from "../api.js";
import { TRAIL_S } from "../model.js";
import { byId, clamp, setText } from "../util.js";
import { drawEvidence } from "./draw-evidence.js";
import { drawRoute, drawSite } from "./draw-site.js";
import { drawTags } from "./draw-tags.js";
import { watchGestures, ZOOM_STEP } from "./gestures.js";
import { darkScheme, readPalette } from "./palette.js";
import { Pen } from "./pen.js";
import { View } from "./view.js";

/** A dot glides to each new position with this time constant. */
const GLIDE_S = 0.12;
/** The count of tags in view is followed this loosely, so that the level of detail does not flicker. */
const CROWD_SLACK = 1.1;
const SCALE_BAR_PX = 56;
const LEAST_FRAME_M = 6;
const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");

export class SiteMap {
  #view = new View();
  #sitePen = new Pen(byId("site-layer"), this.#view);
  #tagPen = new Pen(byId("tag-layer"), this.#view);
  #palette = readPalette();
  #site = null;
  #plan = null;
  /** What the still layer was last drawn from. */
  #drawnFrom = [];
  #marks = [];
  #crowd = 0;
  #pointer = [NaN, NaN];
  #requested = false;
  #lastFrame_ms = null;
  #state;

  constructor(state, select) {
    this.#state = state;
    const view = this.#view;
    const move = (change) => (...values) => {
      change(...values);
      this.redraw();
    };
    const leaving = (change) => move((...values) => {
      state.selection.following = false;
      change(...values);
    });
    const on = {
      pan: leaving((right, down) => view.pan(right, down)),
      fit: leaving(() => view.fit()),
      zoom: move((factor, x, y) => view.zoom(factor, x, y)),
      hover: move((x, y) => (this.#pointer = [x, y])),
      tap: (x, y, isTouch) => state.replay.id === null && select(this.#markAt(x, y, isTouch ? 26 : 14)?.id ?? null),
    };
    /** Zoom to some points [x_m, y_m]. */
    this.frame = leaving((points) => view.frame(points, LEAST_FRAME_M));
    watchGestures(byId("tag-layer"), on);
    byId("zoom-in").addEventListener("click", () => on.zoom(ZOOM_STEP));
    byId("zoom-out").addEventListener("click", () => on.zoom(1 / ZOOM_STEP));
    byId("zoom-fit").addEventListener("click", on.fit);

    const sizes = new ResizeObserver(move(() => {
      const { width, height } = byId("tag-layer").getBoundingClientRect();
      view.resize(width, height, byId("replay").offsetHeight + 16);
    }));
    for (const id of ["map", "replay"]) sizes.observe(byId(id));
    const restyle = move(() => (this.#palette = readPalette()));
    darkScheme.addEventListener("change", restyle);
    document.fonts.load("12px Inter").then(restyle);
  }

  redraw() {
    if (!this.#requested) requestAnimationFrame((time_ms) => this.#draw(time_ms));
    this.#requested = true;
  }

  /** Bring a position on to the screen, if it is off it. */
  reveal({ x_m, y_m }) {
    const view = this.#view;
    if (!view.fitted && !view.contains(view.x(x_m), view.y(y_m), -30)) view.centre(x_m, y_m);
    this.redraw();
  }

  #draw(time_ms) {
    const { model, selection, replay } = this.#state;
    const [view, pen] = [this.#view, this.#tagPen];
    this.#requested = false;
    if (!model.site || !view.width) return;
    if (model.site !== this.#site) this.#adopt(model.site);
    const elapsed_s = Math.min((time_ms - (this.#lastFrame_ms ?? time_ms - 16)) / 1000, 1);
    const replaying = replay.id !== null;
    const moving = replaying ? replay.advance(elapsed_s) : glide(model.tags, elapsed_s, view.scale);
    const moment = replay.moment;
    const followed = replaying ? moment?.position : selection.tag?.shown;
    if (selection.following && followed) view.centre(followed.x_m, followed.y_m);
    this.#drawStill();

    const now_s = replaying ? replay.time_s : model.now_s;
    this.#marks = replaying ? this.#replayMarks(moment) : this.#liveMarks(now_s);
    const chosen = this.#marks.find(({ id }) => id === selection.id);
    const hovered = this.#markAt(...this.#pointer, 14);
    const [, , width, height] = view.rectangle(model.site.area);
    const floor_px2 = Math.min(width, view.width) * Math.min(height, view.height);
    byId("tag-layer").classList.toggle("over-tag", Boolean(hovered));
    pen.begin(this.#palette, this.#sitePen.taken);
    const evidence = !replaying && selection.evidence;
    if (evidence) pen.within(view.siteRectangle, () => drawEvidence(pen, evidence, selection.tag.position, model));
    const matching = this.#marks.reduce((sum, { matches }) => sum + matches, 0);
    this.#crowd = clamp(this.#crowd, matching / CROWD_SLACK, matching * CROWD_SLACK);
    drawTags(pen, this.#marks, { chosen, hovered, now_s, crowd: this.#crowd, floor_px2 });

    this.#lastFrame_ms = moving ? time_ms : null;
    if (moving) this.redraw();
  }

  #adopt(site) {
    this.#site = site;
    this.#plan = null;
    this.#view.setHome([site.area.min_m, site.area.max_m, ...site.anchors.map(({ position_m }) => position_m)]);
    if (!site.floor_plan) return;
    const plan = Object.assign(new Image(), { src: `${API}/site/floor-plan` });
    plan.addEventListener("load", () => {
      if (site === this.#site) this.#plan = plan;
      this.redraw();
    });
  }

  #drawStill() {
    const { model, replay } = this.#state;
    const [view, pen] = [this.#view, this.#sitePen];
    const states = model.anchors.map(({ state }) => (model.link === "live" ? state : "unknown"));
    const from = [view.x(0), view.y(0), view.scale, view.width, view.height, devicePixelRatio];
    from.push(this.#site, this.#plan, this.#palette, states.join(), replay.samples);
    if (from.every((value, index) => value === this.#drawnFrom[index])) return;
    this.#drawnFrom = from;
    pen.begin(this.#palette);
    drawSite(pen, this.#site, this.#plan, model.anchors.map((anchor, index) => ({ ...anchor, state: states[index] })));
    drawRoute(pen, replay.samples);

    const length_m = view.roundLength_m(SCALE_BAR_PX);
    byId("scale").hidden = false;
    byId("scale").style.width = `${length_m * view.scale}px`;
    setText(byId("scale"), length_m < 1 ? `${Math.round(length_m * 100)} cm` : `${length_m} m`);
  }

  #liveMarks(now_s) {
    const { model } = this.#state;
    const marks = [];
    for (const tag of model.tags.values()) {
      const mark = this.#markOf(tag, tag.shown, model.isFresh(tag, now_s), model.ageOf(tag, now_s));
      if (this.#view.contains(mark.x, mark.y, mark.radius + 20)) marks.push(mark);
    }
    return marks;
  }

  #replayMarks(moment) {
    if (!moment) return [];
    const { model, replay } = this.#state;
    const { index, heard, position } = moment;
    const { id, samples, time_s } = replay;
    let first = index;
    while (samples[first].joined && samples[first].time_s > time_s - TRAIL_S) first -= 1;
    // Doubled points defeat the trail's smoothing, so that it lies on the route.
    const trail = [...samples.slice(first, index + 1).flatMap((sample) => [sample, sample]), position];
    const tag = { id, label: model.labelOf(id), trail, matches: true };
    return [this.#markOf(tag, position, heard, time_s - position.time_s)];
  }

  #markOf({ id, label, trail, matches }, { x_m, y_m, radius95_m, true_x_m, true_y_m }, fresh, age_s) {
    const view = this.#view;
    const truth = Number.isFinite(true_x_m) ? [view.x(true_x_m), view.y(true_y_m)] : null;
    return { id, label, trail, matches, fresh, age_s, truth, x: view.x(x_m), y: view.y(y_m), radius: radius95_m * view.scale };
  }

  #markAt(x, y, reach) {
    let [nearest, least] = [undefined, reach ** 2];
    for (const mark of this.#marks) {
      const squared = (mark.x - x) ** 2 + (mark.y - y) ** 2;
      if (squared < least) [nearest, least] = [mark, squared];
    }
    return nearest;
  }
}

/** Move every tag's dot towards its position, and say whether any has still some way to go. */
function glide(tags, elapsed_s, scale) {
  const share = reducedMotion.matches ? 1 : 1 - Math.exp(-elapsed_s / GLIDE_S);
  const towards = (from, to) => (Number.isFinite(from) ? from + share * (to - from) : to);
  let farthest_m = 0;
  for (const tag of tags.values()) {
    const { position } = tag;
    const shown = (tag.shown ??= { x_m: NaN, y_m: NaN, radius95_m: NaN, true_x_m: NaN, true_y_m: NaN });
    shown.x_m = towards(shown.x_m, position.x_m);
    shown.y_m = towards(shown.y_m, position.y_m);
    shown.radius95_m = towards(shown.radius95_m, position.radius95_m);
    shown.true_x_m = towards(shown.true_x_m, position.true_x_m ?? NaN);
    shown.true_y_m = towards(shown.true_y_m, position.true_y_m ?? NaN);
    const left_m = Math.abs(position.x_m - shown.x_m) + Math.abs(position.y_m - shown.y_m);
    farthest_m = Math.max(farthest_m, left_m + Math.abs(position.radius95_m - shown.radius95_m));
  }
  return farthest_m * scale > 0.2;
}
