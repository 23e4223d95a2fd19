// What stands still: the floor, its plan, zones, furniture and anchors.

import { clamp } from "../util.js";
import { darkScheme, faded, zoneColour } from "./palette.js";
import { boundsOf } from "./view.js";

const GRID_PX = 60;
/** An anchor whose boresight has less of a horizontal part than this faces the floor. */
const LEAST_TILT = 0.2;
/** Healthy anchors are named from this scale up. */
const NAMED_PX_PER_M = 22;
const STATE_COLOURS = { up: "ink", silent: "warn", offline: "bad", refused: "bad", unknown: "stale" };

export function drawSite(pen, site, plan, anchors) {
  const { context, view, palette } = pen;
  const floor = view.rectangle(site.area);
  pen.box([floor[0] - 5, floor[1] - 5, floor[2] + 10, floor[3] + 10], 7, faded(palette.wall, 0.13));
  pen.box(floor, 2, palette.floor);
  if (plan) {
    // Plans are dark lines on white. Inverted, they suit a dark page and the marks stay visible.
    Object.assign(context, { globalAlpha: 0.55, filter: darkScheme.matches ? "invert(0.9) hue-rotate(180deg)" : "none" });
    context.drawImage(plan, ...view.rectangle(site.floor_plan));
    Object.assign(context, { globalAlpha: 1, filter: "none" });
  }
  const ticks = [0, 1].map((axis) => ticksOf(view, site.area, axis));
  if (!plan) drawGrid(pen, ticks, floor);
  site.zones.forEach((zone, index) => drawZone(pen, zone, palette[zoneColour(index)]));
  for (const box of site.furniture) pen.box(view.rectangle(box), Math.min(3, view.scale / 15), palette.furniture, faded(palette.wall, 0.4));
  pen.box(floor, 2, null, palette.wall, 1.25);
  drawAnchors(pen, anchors, floor);
  site.zones.forEach((zone, index) => nameZone(pen, zone, palette[zoneColour(index)]));
  numberGrid(pen, ticks, floor);
}

/** The grid's lines that are both in the area and on the screen, in metres. */
function ticksOf(view, area, axis) {
  const step_m = view.roundLength_m(Math.min(GRID_PX, view.width / 9));
  const [low, high] = boundsOf([view.toWorld(0, 0), view.toWorld(view.width, view.height)]);
  const first = Math.ceil(Math.max(low[axis], area.min_m[axis]) / step_m);
  const last = Math.floor(Math.min(high[axis], area.max_m[axis]) / step_m);
  return Array.from({ length: Math.max(last - first + 1, 0) }, (_, index) => Number(((first + index) * step_m).toFixed(3)));
}

function drawGrid(pen, [xs_m, ys_m], [left, top, width, height]) {
  const { context, view } = pen;
  context.fillStyle = pen.palette.grid;
  for (const x_m of xs_m) context.fillRect(Math.round(view.x(x_m)), top, 1, height);
  for (const y_m of ys_m) context.fillRect(left, Math.round(view.y(y_m)), width, 1);
}

function numberGrid(pen, [xs_m, ys_m], [left, top, , height]) {
  const { view } = pen;
  const write = (value_m, place) => pen.label(`${value_m}`, [place], faded(pen.palette.muted, 0.8), { size: 10, weight: 450 });
  for (const x_m of xs_m) write(x_m, [view.x(x_m), top + height + 17, 0]);
  for (const y_m of ys_m) write(y_m, [left - 11, view.y(y_m), -1]);
}

function drawZone(pen, { polygon_m }, colour) {
  const { context, view } = pen;
  context.beginPath();
  for (const [x_m, y_m] of polygon_m) context.lineTo(view.x(x_m), view.y(y_m));
  context.closePath();
  pen.paint(faded(colour, 0.065), faded(colour, 0.4));
}

/** The name goes just under the zone's top, in the widest stretch that is inside it. */
function nameZone(pen, { name, polygon_m }, colour) {
  const { view } = pen;
  const corners = polygon_m.map(([x_m, y_m]) => [view.x(x_m), view.y(y_m)]);
  const [[, top], [, bottom]] = boundsOf(corners);
  const rows = [Math.min(Math.max(top, 0) + 17, (top + bottom) / 2), (top + bottom) / 2];
  for (const y of rows) {
    const crossings = corners.flatMap(([x0, y0], index) => {
      const [x1, y1] = corners.at(index - 1);
      return y0 > y === y1 > y ? [] : [clamp(x0 + ((y - y0) / (y1 - y0)) * (x1 - x0), 0, view.width)];
    });
    crossings.sort((a, b) => a - b);
    const stretches = crossings.flatMap((x, index) => (index % 2 ? [[crossings[index - 1], x]] : []));
    const [left, right] = stretches.sort((a, b) => b[1] - b[0] - (a[1] - a[0]))[0] ?? [0, 0];
    if (pen.label(name, [[(left + right) / 2, y, 0]], colour, { weight: 580, maxWidth: right - left - 4 })) return;
  }
}

function drawAnchors(pen, anchors, floor) {
  const { context, view, palette } = pen;
  const reach = clamp(view.scale * 1.1, 15, 72);
  const size = clamp(view.scale * 0.2, 3.5, 5.5);
  const placed = anchors
    .map((anchor) => ({ ...anchor, x: view.x(anchor.position_m[0]), y: view.y(anchor.position_m[1]) }))
    .filter(({ x, y }) => view.contains(x, y, reach));
  for (const { x, y, state, boresight } of placed) {
    const colour = palette[STATE_COLOURS[state]];
    if (Math.hypot(boresight[0], boresight[1]) < LEAST_TILT) {
      pen.circle(x, y, size * 2.3, faded(colour, 0.07), faded(colour, 0.25));
    } else {
      const facing = Math.atan2(-boresight[1], boresight[0]);
      const fan = context.createRadialGradient(x, y, 0, x, y, reach);
      fan.addColorStop(0, faded(colour, 0.3));
      fan.addColorStop(1, faded(colour, 0));
      context.beginPath();
      context.moveTo(x, y);
      context.arc(x, y, reach, facing - 0.6, facing + 0.6);
      pen.paint(fan);
    }
    context.save();
    context.translate(x, y);
    context.rotate(Math.PI / 4);
    const square = [-size, -size, 2 * size, 2 * size];
    pen.box(square, 2, null, palette.floor, 3);
    pen.box(square, 2, state === "up" ? colour : palette.floor, state === "up" ? null : colour, 2);
    context.restore();
    pen.reserve(x, y, size);
  }
  for (const { id, x, y, state, boresight } of placed) {
    const ailing = state !== "up" && state !== "unknown";
    if (!ailing && view.scale < NAMED_PX_PER_M) continue;
    const inwards = x < floor[0] + floor[2] / 2 ? 1 : -1;
    // The name leans away from the fan, and keeps off a wall that the anchor hangs on.
    const row = clamp(y + 5 * boresight[1], Math.min(floor[1], y) + 10, Math.max(floor[1] + floor[3], y) - 10);
    const places = [inwards, -inwards].map((side) => [x + side * (size + 8), row, side]);
    const text = ailing && placed.length <= 24 ? `${id} · ${state}` : id;
    pen.label(text, places, palette[ailing ? STATE_COLOURS[state] : "muted"], { size: 11, weight: 560 });
  }
}

/** The whole of a replay's route. It is drawn with the site because it may hold a day of samples. */
export function drawRoute(pen, samples) {
  const { view } = pen;
  const colour = faded(pen.palette.chosen, 0.3);
  let [x0, y0] = [NaN, NaN];
  for (const { x_m, y_m, joined } of samples) {
    const [x, y] = [view.x(x_m), view.y(y_m)];
    if (joined && Math.hypot(x - x0, y - y0) < 3) continue;
    if (joined) pen.line(x0, y0, x, y, colour, 1.25);
    [x0, y0] = [x, y];
  }
}
