// What moves: tags, with their trails, 95% circles, true positions and names.

import { TRAIL_S } from "../model.js";
import { ago, clamp } from "../util.js";
import { faded } from "./palette.js";
import { stamp } from "./stamps.js";

/** With more tags than these in view, the detail would hide the tags themselves. */
const MAX_NAMED = 40;
const MAX_NAMED_OUTSIDE = 10;
const MAX_TRAILED = 250;
/** Names also need this many square pixels of floor to a tag. */
const ROOM_TO_NAME = 5000;
const TRAIL_BANDS = 4;

/**
 * Draw marks {label, x, y, radius, fresh, outside, beyond, age_s, trail, truth, matches}, in pixels but for their trails.
 * `chosen` and `hovered` are among them, or undefined. `crowd` is about how many match, and sets the detail.
 * `beforeNames` draws what goes over the tags and under their names.
 */
export function drawTags(pen, marks, { chosen, hovered, now_s, crowd, floor_px2, beforeNames }) {
  const { palette } = pen;
  const others = marks.filter((mark) => mark !== chosen && mark.matches);
  const crowded = crowd > MAX_TRAILED;
  const roomy = floor_px2 / crowd > ROOM_TO_NAME;
  const size = crowded ? 2.5 : roomy ? 5 : 3.5;
  const [fresh, stale] = [true, false].map((wanted) => others.filter((mark) => mark.fresh === wanted && !mark.outside));
  const outside = others.filter((mark) => mark.outside);
  const dot = (fill, stroke) => ({ size, fill, stroke });
  const wash = faded(palette.tag, 0.1);

  const passedOver = marks.filter((mark) => mark !== chosen && !mark.matches);
  stamp(pen, passedOver, { size: 2.5, fill: faded(palette.stale, 0.3) });
  if (crowded) {
    stamp(pen, stale, dot(palette.floor, palette.stale));
    stamp(pen, fresh, dot(palette.tag, palette.floor), wash);
  } else {
    for (const { x, y, radius } of stale) pen.circle(x, y, radius, null, faded(palette.stale, 0.6), 1, [2, 4]);
    for (const { x, y, radius } of fresh) pen.circle(x, y, radius, wash, roomy ? faded(palette.tag, 0.3) : null);
    for (const mark of fresh) drawTrail(pen, mark, palette.tag, roomy ? 2 : 1.25, now_s);
    for (const { x, y } of stale) pen.circle(x, y, size, palette.floor, palette.stale, 1.5);
    for (const { x, y } of fresh) pen.circle(x, y, size + 0.5, palette.tag, palette.floor, 1.25);
    for (const mark of fresh) drawTruth(pen, mark, roomy ? 4 : 2.5);
  }
  for (const mark of outside) drawOutside(pen, mark, outside.length <= MAX_NAMED, now_s);

  if (chosen) drawChosen(pen, chosen, now_s);
  beforeNames();
  if (hovered && hovered !== chosen) name(pen, hovered, palette.floor, { plate: palette.ink });
  // A tag that is outside matters most, so it has its name even in a crowd.
  for (const mark of outside.length > MAX_NAMED_OUTSIDE ? [] : outside) {
    if (mark !== hovered)
      name(pen, mark, palette.floor, { plate: mark.fresh ? palette.outside : palette.muted, size: 11.5 });
  }
  if (crowd > MAX_NAMED || !roomy) return;
  for (const { x, y } of others) pen.reserve(x, y, size);
  for (const mark of [...fresh, ...stale]) {
    if (mark !== hovered)
      name(pen, mark, mark.fresh ? palette.ink : palette.muted, { halo: faded(palette.floor, 0.7), size: 11.5 });
  }
}

function drawOutside(pen, mark, inFull, now_s) {
  const { palette } = pen;
  const { x, y, radius, fresh } = mark;
  const colour = fresh ? palette.outside : palette.stale;
  if (inFull) pen.circle(x, y, radius, fresh ? faded(colour, 0.06) : null, faded(colour, 0.45), 1, [5, 4]);
  if (inFull && fresh) drawTrail(pen, mark, colour, 2, now_s);
  pen.circle(x, y, 5.5, fresh ? colour : palette.ground, fresh ? palette.ground : colour, 1.5);
  if (inFull && fresh) drawTruth(pen, mark, 4);
  drawPointer(pen, mark, colour);
}

/** An arrowhead beside a mark at the screen's edge, towards where its tag is. */
function drawPointer(pen, { x, y, beyond }, colour) {
  if (beyond === null) return;
  pen.context.beginPath();
  for (const [length, turn] of [
    [11, -0.55],
    [18, 0],
    [11, 0.55],
  ]) {
    pen.context.lineTo(x + length * Math.cos(beyond + turn), y + length * Math.sin(beyond + turn));
  }
  pen.paint(colour);
}

function drawChosen(pen, mark, now_s) {
  const { palette } = pen;
  const { x, y, radius, fresh } = mark;
  if (fresh) {
    pen.circle(x, y, radius, faded(palette.chosen, 0.12), faded(palette.chosen, 0.7), 1.25);
    drawTrail(pen, mark, palette.chosen, 3, now_s);
    pen.circle(x, y, 7, palette.chosen, palette.floor, 2);
    drawTruth(pen, mark, 5);
  } else {
    pen.circle(x, y, radius, null, palette.stale, 1.25, [2, 4]);
    pen.circle(x, y, 6, palette.floor, palette.stale, 2);
  }
  drawPointer(pen, mark, fresh ? palette.chosen : palette.stale);
  pen.reserve(x, y, 8);
  const above = [x, Math.max(y - clamp(radius, 8, 70) - 16, 12), 0, -1];
  name(pen, mark, palette.floor, { plate: fresh ? palette.chosen : palette.muted, weight: 620 }, [above]);
}

function name(pen, { label, x, y, fresh, outside, age_s }, colour, style, preferred = []) {
  const places = [...preferred, [x + 11, y, 1], [x - 11, y, -1], [x, y - 16, 0, -1], [x, y + 16, 0, 1]];
  pen.label(label, places, colour, {
    ...style,
    suffix: (outside ? " · outside" : "") + (fresh ? "" : ` · ${ago(age_s)}`),
  });
}

/** A smoothed line that thins and fades with age, in a few bands. It ends at the dot, which trails the last fix. */
function drawTrail(pen, { trail, x, y }, colour, width, now_s) {
  const { context, view } = pen;
  const points = trail
    .slice(0, -1)
    .map(({ x_m, y_m, time_s }) => [view.x(x_m), view.y(y_m), 1 - (now_s - time_s) / TRAIL_S]);
  points.push([x, y, 1], [x, y, 1]);
  const halfway = (index) => [0, 1].map((axis) => (points[index][axis] + points[Math.max(index - 1, 0)][axis]) / 2);
  context.lineCap = "butt";
  let index = 0;
  for (let band = 0; band <= TRAIL_BANDS; band++) {
    const youth = band / TRAIL_BANDS;
    context.beginPath();
    context.moveTo(...halfway(index));
    for (; index < points.length - 1 && Math.min(points[index][2], 1) <= youth; index++) {
      context.quadraticCurveTo(points[index][0], points[index][1], ...halfway(index + 1));
    }
    if (band) pen.paint(null, faded(colour, 0.55 * youth), width * (0.5 + youth / 2));
  }
  context.lineCap = "round";
}

function drawTruth(pen, { truth, x, y }, arm) {
  if (!truth) return;
  const { ink } = pen.palette;
  const [trueX, trueY] = truth;
  if (Math.hypot(trueX - x, trueY - y) > 12) pen.line(x, y, trueX, trueY, faded(ink, 0.25));
  pen.line(trueX - arm, trueY, trueX + arm, trueY, faded(ink, 0.85), 1.25);
  pen.line(trueX, trueY - arm, trueX, trueY + arm, faded(ink, 0.85), 1.25);
}
