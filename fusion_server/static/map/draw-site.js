// What stands still: the floor, its plan, zones, walls, furniture and anchors.

import { clamp } from "../util.js";
import { drawStairs, drawWalls } from "./draw-walls.js";
import { darkScheme, faded, zoneColour } from "./palette.js";
import { boundsOf } from "./view.js";

const GRID_PX = 60;
/** An anchor whose boresight has less of a horizontal part than this faces the floor. */
const LEAST_TILT = 0.2;
/** Healthy anchors are named from this scale up. */
const NAMED_PX_PER_M = 22;
const MAX_FAN_PX = 72;
const STATE_COLOURS = { up: "ink", silent: "warn", offline: "bad", refused: "bad", unknown: "stale" };
/** Any other state is a fault that the anchors' checks have found. */
const colourOf = (state) => STATE_COLOURS[state] ?? "bad";

/**
 * Draw one of `floorsOf`, with the picture of its plan or null, and its anchors. `underWalls` may draw more.
 * @param {import("./pen.js").Pen} pen
 * @param {Area} area
 * @param {FurnishedFloor} floor
 */
export function drawSite(
  pen,
  area,
  { plan, outline_m, zones, walls, stairs, furniture },
  picture,
  anchors,
  underWalls = () => {},
) {
  const { context, view, palette } = pen;
  const floor = view.rectangle(area);
  const traceSlab = () => traceRings(pen, outline_m ?? [cornersOf(area)]);
  traceSlab();
  pen.paint(null, faded(palette.wall, 0.13), 10);
  context.fillStyle = palette.floor;
  context.fill("evenodd");
  if (picture) {
    // Plans are dark lines on white. Inverted, they suit a dark page and the marks stay visible.
    Object.assign(context, {
      globalAlpha: 0.55,
      filter: darkScheme.matches ? "invert(0.9) hue-rotate(180deg)" : "none",
    });
    context.drawImage(picture, ...view.rectangle(plan));
    Object.assign(context, { globalAlpha: 1, filter: "none" });
  }
  /** @type {[number[], number[]]} */
  const ticks = [ticksOf(view, area, 0), ticksOf(view, area, 1)];
  if (!picture && !walls.length) drawGrid(pen, ticks, floor);
  for (const zone of zones) drawZone(pen, zone, palette[zoneColour(zone.index)], walls.length > 0);
  for (const box of furniture)
    pen.box(view.rectangle(box), Math.min(3, view.scale / 15), palette.furniture, faded(palette.wall, 0.4));
  underWalls();
  for (const flight of stairs) drawStairs(pen, flight);
  // Among walls, lines are faint unless they are walls, or they would seem to close the doors.
  traceSlab();
  pen.paint(null, faded(palette.wall, walls.length ? 0.3 : 1), 1.25);
  drawWalls(pen, walls);
  const placed = anchors
    .map((anchor) => ({ ...anchor, x: view.x(anchor.position_m[0]), y: view.y(anchor.position_m[1]) }))
    .filter(({ x, y }) => view.contains(x, y, MAX_FAN_PX));
  drawAnchors(pen, placed);
  for (const zone of zones) nameZone(pen, zone, palette[zoneColour(zone.index)]);
  nameAnchors(pen, placed, floor);
  numberGrid(pen, ticks, floor);
}

/** @param {Box} box */
const cornersOf = ({ min_m: [left, bottom], max_m: [right, top] }) => [
  [left, bottom],
  [right, bottom],
  [right, top],
  [left, top],
];

function traceRings({ context, view }, rings_m) {
  context.beginPath();
  for (const ring_m of rings_m) {
    ring_m.forEach(([x_m, y_m], index) => context[index ? "lineTo" : "moveTo"](view.x(x_m), view.y(y_m)));
    context.closePath();
  }
}

/** The grid's lines that are both in the area and on the screen, in metres. */
function ticksOf(view, area, axis) {
  const step_m = view.roundLength_m(Math.min(GRID_PX, view.width / 9));
  const [low, high] = boundsOf([view.toWorld(0, 0), view.toWorld(view.width, view.height)]);
  const first = Math.ceil(Math.max(low[axis], area.min_m[axis]) / step_m);
  const last = Math.floor(Math.min(high[axis], area.max_m[axis]) / step_m);
  return Array.from({ length: Math.max(last - first + 1, 0) }, (_, index) =>
    Number(((first + index) * step_m).toFixed(3)),
  );
}

function drawGrid(pen, [xs_m, ys_m], [left, top, width, height]) {
  const { context, view } = pen;
  context.fillStyle = pen.palette.grid;
  for (const x_m of xs_m) context.fillRect(Math.round(view.x(x_m)), top, 1, height);
  for (const y_m of ys_m) context.fillRect(left, Math.round(view.y(y_m)), width, 1);
}

function numberGrid(pen, [xs_m, ys_m], [left, top, , height]) {
  const { view } = pen;
  const write = (value_m, place) =>
    pen.label(`${value_m}`, [place], faded(pen.palette.muted, 0.8), { size: 10, weight: 450 });
  for (const x_m of xs_m) write(x_m, [view.x(x_m), top + height + 17, 0]);
  for (const y_m of ys_m) write(y_m, [left - 11, view.y(y_m), -1]);
}

function drawZone(pen, { polygon_m }, colour, amongWalls) {
  traceRings(pen, [polygon_m]);
  pen.paint(faded(colour, 0.065), faded(colour, amongWalls ? 0.14 : 0.4));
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
    if (
      pen.label(name, [[(left + right) / 2, y, 0, y === rows[1] ? 0 : 1]], colour, {
        weight: 580,
        halo: faded(pen.palette.floor, 0.5),
        maxWidth: right - left - 4,
      })
    )
      return;
  }
}

const anchorSize = (view) => clamp(view.scale * 0.2, 3.5, 5.5);

function drawAnchors(pen, placed) {
  const { context, view, palette } = pen;
  const [reach, size] = [clamp(view.scale * 1.1, 15, MAX_FAN_PX), anchorSize(view)];
  for (const { x, y, state, boresight, aimed } of placed) {
    const colour = palette[colourOf(state)];
    if (!aimed) {
      pen.circle(x, y, size * 2.3, null, faded(colour, 0.45), 1, [2, 3]);
    } else if (Math.hypot(boresight[0], boresight[1]) < LEAST_TILT) {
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
}

function nameAnchors(pen, placed, floor) {
  const { view, palette } = pen;
  const size = anchorSize(view);
  for (const { id, x, y, state, boresight } of placed) {
    const ailing = state !== "up" && state !== "unknown";
    if (!ailing && view.scale < NAMED_PX_PER_M) continue;
    const inwards = x < floor[0] + floor[2] / 2 ? 1 : -1;
    // The name leans away from the fan, and keeps off a wall that the anchor hangs on.
    const row = clamp(y + 5 * boresight[1], Math.min(floor[1], y) + 10, Math.max(floor[1] + floor[3], y) - 10);
    const places = [inwards, -inwards].map((side) => [x + side * (size + 8), row, side]);
    const suffix = ailing && placed.length <= 24 ? ` · ${state}` : "";
    pen.label(id, places, palette[ailing ? colourOf(state) : "muted"], { size: 11, weight: 560, suffix });
  }
}

/** The part of a replay's route that `isShown`. It is drawn with the site because it may hold a day of samples. */
export function drawRoute(pen, samples, isShown) {
  const { view } = pen;
  const colour = faded(pen.palette.chosen, 0.3);
  let last = null;
  for (const sample of samples) {
    const point = isShown(sample) ? [view.x(sample.x_m), view.y(sample.y_m)] : null;
    if (point && last && Math.hypot(point[0] - last[0], point[1] - last[1]) < 3) continue;
    if (point && last && sample.joined) pen.line(...last, ...point, colour, 1.25);
    else if (point) pen.circle(...point, 2.5, colour);
    last = point;
  }
}
