// From tags to the marks that `drawTags` takes, which are in pixels.

import { isOutside } from "../floors.js";
import { TRAIL_S } from "../model.js";
import { clamp } from "../util.js";

/** A dot glides to each new position with this time constant. */
const GLIDE_S = 0.12;
/** A tag that is outside the building and off the screen is marked this far in from the edge. */
const EDGE_PX = 22;
const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");

/**
 * The tags in view, and the selected one's last place if it is gone.
 * @param {State} state
 */
export function liveMarks({ model, selection }, view, now_s) {
  const marks = [];
  const add = (tag, fresh) => {
    const mark = markOf(view, tag, fresh, model.ageOf(tag.position, now_s));
    if (view.contains(mark.x, mark.y, mark.radius + 20) && selection.shows(tag.position)) marks.push(mark);
  };
  for (const tag of model.tags.values()) add(tag, model.isFresh(tag, now_s));
  const { id, tag, position } = selection;
  if (position && !tag) add({ id, label: model.labelOf(id), position, trail: [], matches: true }, false);
  return marks;
}

/** @param {State} state */
export function replayMarks({ model, selection, replay }, view, moment) {
  if (!moment || !selection.shows(moment.position)) return [];
  const { index, heard, position } = moment;
  const { id, samples, time_s } = replay;
  let first = index;
  while (samples[first].joined && samples[first].time_s > time_s - TRAIL_S && selection.shows(samples[first - 1]))
    first -= 1;
  // Doubled points defeat the trail's smoothing, so that it lies on the route.
  const trail = [...samples.slice(first, index + 1).flatMap((sample) => [sample, sample]), position];
  return [
    markOf(view, { id, label: model.labelOf(id), position, trail, matches: true }, heard, time_s - position.time_s),
  ];
}

/**
 * @param {import("./view.js").View} view
 * @param {Tag} tag
 */
function markOf(view, { id, label, position, shown, trail, matches }, fresh, age_s) {
  const { x_m, y_m, radius95_m, true_x_m, true_y_m } = shown ?? position;
  const truth = Number.isFinite(true_x_m) ? [view.x(true_x_m), view.y(true_y_m)] : null;
  const [x, y, outside] = [view.x(x_m), view.y(y_m), isOutside(position)];
  const mark = {
    id,
    label,
    trail,
    matches,
    fresh,
    outside,
    age_s,
    truth,
    x,
    y,
    radius: radius95_m * view.scale,
    beyond: null,
  };
  return outside && !view.contains(x, y, -EDGE_PX) ? atEdge(view, mark) : mark;
}

/** Move a mark to the screen's edge. `beyond` is the angle at which the tag lies from there. */
function atEdge(view, mark) {
  const [x, y] = [clamp(mark.x, EDGE_PX, view.width - EDGE_PX), clamp(mark.y, EDGE_PX, view.height - 3 * EDGE_PX)];
  return { ...mark, x, y, radius: 0, trail: [], truth: null, beyond: Math.atan2(mark.y - y, mark.x - x) };
}

/** The mark nearest to a point, within `reach` pixels. */
export function markAt(marks, x, y, reach) {
  let [nearest, least] = [undefined, reach ** 2];
  for (const mark of marks) {
    const squared = (mark.x - x) ** 2 + (mark.y - y) ** 2;
    if (squared < least) [nearest, least] = [mark, squared];
  }
  return nearest;
}

/** Move every tag's dot towards its position, and say whether any has still some way to go. */
export function glide(tags, elapsed_s, scale) {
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
