// Snapping the pointer: to a corner, else to a wall, else into line with corners, else to round numbers.

import { cornersOf } from "../site/building.js";
import { closed, distance, isSamePoint, least, meeting, nearestOn, piecesOf, roundedPoint } from "../site/geometry.js";

/** A free point is rounded to the largest of these that is only a few pixels long. */
const ROUND_STEPS_M = [0.01, 0.05, 0.1, 0.2, 0.5];

/** By floor, the corners and straight pieces to snap to. */
const targets = new WeakMap();

function targetsOf({ floor, floors, values: { area } }) {
  if (!targets.has(floor)) {
    const walls = floor.walls.length ? floor.walls : (floors[floors.indexOf(floor) - 1]?.walls ?? []);
    const lines_m = [
      ...walls.map(cornersOf),
      ...floor.zones.map((zone) => closed(zone.polygon_m)),
      ...(floor.outline_m ?? []).map(closed),
    ];
    const corners_m = [...lines_m.flat(), ...floor.stairs.flatMap(cornersOf)];
    if (!floor.plan) corners_m.push(area.min_m.slice(0, 2), area.max_m.slice(0, 2));
    targets.set(floor, { corners_m, pieces_m: lines_m.flatMap(piecesOf) });
  }
  return targets.get(floor);
}

/**
 * Return {point_m, guides_m, isOnSomething}. `drawn_m` are the corners of a line being drawn, which come first, and
 * `moving_m` is a corner being dragged, which must not snap to where it was.
 */
export function snap(editor, pointer, { drawn_m = [], moving_m = null } = {}) {
  const { point_m, reach_m, isFree } = pointer;
  if (isFree) return { point_m: roundedPoint(point_m), guides_m: [], isOnSomething: false };
  const isStill = (corner_m) => !moving_m || !isSamePoint(corner_m, moving_m);
  const { corners_m, pieces_m } = targetsOf(editor);
  const others_m = [...drawn_m, ...corners_m.filter(isStill)];
  const corner_m = least(others_m, (each) => distance(each, point_m), reach_m);
  if (corner_m) return { point_m: [...corner_m], guides_m: [], isOnSomething: true };

  const inLine = align(pointer, others_m, drawn_m.at(-1));
  const piece_m = least(
    pieces_m,
    (each) => (each.every(isStill) ? distance(nearestOn(each, point_m), point_m) : Infinity),
    reach_m,
  );
  if (!piece_m) return inLine;
  for (const guide_m of inLine.guides_m) {
    const met_m = meeting(piece_m, guide_m, guide_m[0] === inLine.point_m[0] ? [0, 1] : [1, 0]);
    if (met_m && distance(met_m, point_m) < 2 * reach_m)
      return { point_m: roundedPoint(met_m), guides_m: [guide_m], isOnSomething: true };
  }
  return { point_m: roundedPoint(nearestOn(piece_m, inLine.point_m)), guides_m: [], isOnSomething: true };
}

/** Give the pointer the x and the y of points that it is nearly in line with, and of `first_m` before any other. */
export function align({ point_m, reach_m, isFree }, others_m, first_m) {
  if (isFree) return { point_m: roundedPoint(point_m), guides_m: [], isOnSomething: false };
  const step_m = ROUND_STEPS_M.findLast((each) => each < reach_m / 2) ?? ROUND_STEPS_M[0];
  const guides_m = [0, 1].map((axis) => {
    const off_m = (other_m) => Math.abs(other_m[axis] - point_m[axis]);
    if (first_m && off_m(first_m) < reach_m) return first_m;
    return least(others_m, (other_m) => (off_m(other_m) < reach_m * 0.6 ? distance(other_m, point_m) : Infinity));
  });
  const aligned_m = roundedPoint(point_m.map((value_m) => Math.round(value_m / step_m) * step_m)).map(
    (round_m, axis) => guides_m[axis]?.[axis] ?? round_m,
  );
  return { point_m: aligned_m, guides_m: guides_m.filter(Boolean), isOnSomething: false };
}
