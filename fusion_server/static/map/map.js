// The map: two canvases, one for what stands still and one for what moves. Frames are drawn only when needed.

import { isOutside } from "../floors.js";
import { byId, clamp } from "../util.js";
import { drawEvidence, drawHearing, drawInspection, drawLoupe } from "./draw-evidence.js";
import { drawHeat, drawOrigin, drawWay } from "./draw-heat.js";
import { drawRoute, drawSite } from "./draw-site.js";
import { drawTags } from "./draw-tags.js";
import { watchGestures, ZOOM_STEP } from "./gestures.js";
import { glide, liveMarks, markAt, replayMarks } from "./marks.js";
import { darkScheme, readPalette } from "./palette.js";
import { Pen } from "./pen.js";
import { showScale } from "./scale.js";
import { View } from "./view.js";

/** The count of tags in view is followed this loosely, so that the level of detail does not flicker. */
const CROWD_SLACK = 1.1;
const LEAST_FRAME_M = 6;

export class SiteMap {
  #view = new View();
  #sitePen = new Pen(byId("site-layer"), this.#view);
  #tagPen = new Pen(byId("tag-layer"), this.#view);
  #palette = readPalette();
  #site = null;
  /** The floor that a replay was last on. */
  #replayFloor = null;
  /** What the still layer was last drawn from. */
  #drawnFrom = [];
  #marks = [];
  #crowd = 0;
  #pointer = [NaN, NaN];
  #requested = false;
  #lastFrame_ms = null;
  /** @type {State} */
  #state;
  #changedFloor;

  constructor(state, { select, measureFrom, changedFloor }) {
    this.#state = state;
    this.#changedFloor = changedFloor;
    const view = this.#view;
    const move =
      (change) =>
      (...values) => {
        change(...values);
        this.redraw();
      };
    const leaving = (change) =>
      move((...values) => {
        state.selection.following = false;
        change(...values);
      });
    const on = {
      pan: move((right, down, isPinch) => {
        state.selection.following &&= isPinch === true;
        view.pan(right, down);
      }),
      fit: leaving(() => view.fit()),
      zoom: move((factor, x, y) => view.zoom(factor, x, y)),
      hover: move((x, y) => (this.#pointer = [x, y])),
      tap: (x, y, isTouch) => {
        const [id, [x_m, y_m]] = [markAt(this.#marks, x, y, isTouch ? 26 : 14)?.id, view.toWorld(x, y)];
        if (state.nearest.picking)
          measureFrom(id === undefined ? { x_m, y_m, floor: state.selection.floor.name } : { id });
        else if (state.replay.id === null) select(id ?? null);
      },
    };
    /** Zoom to some points [x_m, y_m]. */
    this.frame = leaving((points) => view.frame(points, LEAST_FRAME_M));
    /** Show the site and every tag that is outside it. */
    this.frameOutside = leaving(() => {
      view.fitWith(
        [...state.model.tags.values()]
          .map(({ position }) => position)
          .filter(isOutside)
          .flatMap(cornersOf),
      );
    });
    watchGestures(byId("tag-layer"), on);
    byId("zoom-in").addEventListener("click", () => on.zoom(ZOOM_STEP));
    byId("zoom-out").addEventListener("click", () => on.zoom(1 / ZOOM_STEP));
    byId("zoom-fit").addEventListener("click", on.fit);

    const sizes = new ResizeObserver(
      move(() => {
        const { width, height } = byId("tag-layer").getBoundingClientRect();
        view.resize(width, height, byId("replay").offsetHeight + byId("heat").offsetHeight + 16);
      }),
    );
    for (const id of ["map", "replay", "heat"]) sizes.observe(byId(id));
    const restyle = move(() => (this.#palette = readPalette()));
    darkScheme.addEventListener("change", restyle);
    document.fonts.load("12px Inter").then(restyle);
  }

  redraw() {
    if (!this.#requested) requestAnimationFrame((time_ms) => this.#draw(time_ms));
    this.#requested = true;
  }

  /** Bring a position on to the screen, if it is off it or on another floor. */
  reveal(position) {
    const { model, selection } = this.#state;
    const [view, { x_m, y_m }] = [this.#view, position];
    this.#adopt(model.site);
    selection.visit(position);
    view.reach([[x_m, y_m]]);
    const inView = view.contains(view.x(x_m), view.y(y_m), -30);
    if (!inView && !view.fitted) view.centre(x_m, y_m);
    else if (!inView && isOutside(position)) view.fitWith(cornersOf(position));
    this.redraw();
  }

  #draw(time_ms) {
    const { model, selection, replay, nearest, inspection } = this.#state;
    const [view, pen] = [this.#view, this.#tagPen];
    this.#requested = false;
    if (!model.site || !view.width) return;
    this.#adopt(model.site);
    const elapsed_s = Math.min((time_ms - (this.#lastFrame_ms ?? time_ms - 16)) / 1000, 1);
    const replaying = replay.id !== null;
    const moving = replaying ? replay.advance(elapsed_s) : glide(model.tags, elapsed_s, view.scale);
    const moment = replay.moment;
    this.#follow(moment);
    const anchors = model.anchors.filter(({ floor }) => floor === selection.floor.name);
    this.#drawStill(anchors);

    const now_s = replaying ? replay.time_s : model.now_s;
    this.#marks = replaying ? replayMarks(this.#state, view, moment) : liveMarks(this.#state, view, now_s);
    const chosen = this.#marks.find(({ id }) => id === selection.id);
    const hovered = markAt(this.#marks, ...this.#pointer, 14);
    const [, , width, height] = view.rectangle(model.site.area);
    const floor_px2 = Math.min(width, view.width) * Math.min(height, view.height);
    byId("tag-layer").classList.toggle("over-tag", Boolean(hovered));
    byId("tag-layer").classList.toggle("picking", nearest.picking);
    pen.begin(this.#palette, this.#sitePen.taken);
    const inspecting = !replaying && inspection.packet;
    if (inspecting) drawInspection(pen, inspection, anchors, (place) => selection.shows(place));
    const evidence =
      !replaying && !inspecting && selection.evidence && selection.shows(selection.position)
        ? selection.evidence
        : null;
    if (evidence) drawEvidence(pen, evidence, selection.position, anchors);
    const hearing = !replaying && !inspecting && model.hearingOf(selection.id);
    if (hearing) drawHearing(pen, hearing, anchors);
    else if (evidence) drawHearing(pen, { heard: evidence.levels }, anchors);
    if (!replaying && nearest.way) drawWay(pen, nearest.way, selection.floor.name);
    if (!replaying && nearest.place && selection.shows(nearest.place)) drawOrigin(pen, nearest.place);
    const matching = this.#marks.reduce((sum, { matches }) => sum + matches, 0);
    this.#crowd = clamp(this.#crowd, matching / CROWD_SLACK, matching * CROWD_SLACK);
    const loupe = () => chosen && evidence?.likelihood && drawLoupe(pen, evidence.likelihood, chosen);
    drawTags(pen, this.#marks, { chosen, hovered, now_s, crowd: this.#crowd, floor_px2, beforeNames: loupe });

    this.#lastFrame_ms = moving ? time_ms : null;
    if (moving) this.redraw();
  }

  #adopt(site) {
    if (site !== this.#site)
      this.#view.setHome([site.area.min_m, site.area.max_m, ...site.anchors.map(({ position_m }) => position_m)]);
    this.#site = site;
  }

  /** Keep a followed tag in the middle, and on the map's floor. A replay takes the stairs with its tag in any case. */
  #follow(moment) {
    const { model, selection, replay } = this.#state;
    const position = replay.id === null ? selection.position : moment?.position;
    const replayFloor = moment && model.floorOf(moment.position);
    if (
      position &&
      (selection.following || (moment && replayFloor !== this.#replayFloor)) &&
      !selection.shows(position)
    ) {
      selection.visit(position);
      this.#changedFloor();
    }
    this.#replayFloor = replayFloor;
    if (!position || !selection.following) return;
    const { x_m, y_m } = (!moment && selection.tag?.shown) || position;
    this.#view.reach([[x_m, y_m]]);
    this.#view.centre(x_m, y_m);
  }

  #drawStill(anchors) {
    const { model, selection, replay, plans, heat } = this.#state;
    const [view, pen, floor] = [this.#view, this.#sitePen, selection.floor];
    const placed = anchors.map(({ id, position_m, boresight, aimed, state }) => ({
      id,
      position_m,
      boresight,
      aimed,
      state: model.link === "live" ? state : "unknown",
    }));
    const picture = plans.pictureOf(floor);
    /** @type {unknown[]} */
    const from = [view.x(0), view.y(0), view.scale, view.width, view.height, devicePixelRatio];
    from.push(floor, picture, this.#palette, placed.map(({ state }) => state).join(), replay.samples, heat.map);
    if (from.every((value, index) => value === this.#drawnFrom[index])) return;
    this.#drawnFrom = from;
    pen.begin(this.#palette);
    drawSite(
      pen,
      model.site.area,
      floor,
      picture,
      placed,
      () => heat.map && drawHeat(pen, heat.map, model.site.area, floor.name),
    );
    drawRoute(pen, replay.samples, (sample) => selection.shows(sample));
    showScale(view);
  }
}

/** Two corners of the box around a position's 95% circle. */
const cornersOf = ({ x_m, y_m, radius95_m }) =>
  [-1, 1].map((side) => [x_m + side * radius95_m, y_m + side * radius95_m]);
