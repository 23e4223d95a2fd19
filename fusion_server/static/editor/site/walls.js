// Adding walls, and cutting doors into them.

import { floorsIn, onFloor } from "./building.js";
import { between, distance, isSamePoint, least, lengthOf, nearestOn, piecesOf, roundedPoint, shareAlong, stretchOf } from "./geometry.js";

/** Pieces that are this close are in line, and shorter ones are dropped. */
const SLIP_M = 0.02;

/** Add a polyline as walls, but for where a wall already stands: a second one would double the loss. */
export function addWalls(values, floor, line_m, material) {
  const standing = floorsIn(values).find(({ name }) => name === floor.name).walls.flatMap((wall) => piecesOf(wall.line_m));
  const lines_m = [];
  for (const piece of piecesOf(line_m)) {
    for (const [start_m, end_m] of uncovered(piece, standing)) {
      if (lines_m.length && isSamePoint(lines_m.at(-1).at(-1), start_m)) lines_m.at(-1).push(end_m);
      else lines_m.push([start_m, end_m]);
    }
    standing.push(piece);
  }
  (values.walls ??= []).push(...lines_m.map((line_m) => ({ ...onFloor(floor), line_m, material })));
}

/** The parts of a piece along which none of `others` runs. */
function uncovered(piece, others) {
  const isInLine = (point) => distance(point, between(...piece, shareAlong(piece, point))) < SLIP_M;
  const covered = others.filter((other) => other.every(isInLine)).map((other) => other.map((end) => shareAlong(piece, end)).sort((a, b) => a - b));
  const parts = [];
  let reached = 0;
  for (const [from, to] of [...covered.sort(([a], [b]) => a - b), [1, 1]]) {
    if ((Math.min(from, 1) - reached) * distance(...piece) > SLIP_M) parts.push([reached, Math.min(from, 1)]);
    reached = Math.max(reached, to);
  }
  return parts.map((shares) => shares.map((share) => roundedPoint(between(...piece, share))));
}

/** The nearest straight piece of some walls within `reach_m`: {wall, number, piece, point_m}, or undefined. */
export function wallAt(walls, point_m, reach_m) {
  const pieces = walls.flatMap((wall) => piecesOf(wall.line_m).map((piece, number) => ({ wall, number, piece })));
  const found = least(pieces, ({ piece }) => distance(nearestOn(piece, point_m), point_m), reach_m);
  return found && { ...found, point_m: nearestOn(found.piece, point_m) };
}

/** How far along its wall a door starts and ends, if it is centred on a result of `wallAt`. It rounds no corner. */
export function doorAt({ wall, number, piece, point_m }, width_m) {
  const [before_m, length_m] = [lengthOf(wall.line_m.slice(0, number + 1)), distance(...piece)];
  const start_m = Math.max(Math.min(Math.round((distance(piece[0], point_m) - width_m / 2) * 20) / 20, length_m - width_m), 0);
  return [before_m + start_m, before_m + Math.min(start_m + width_m, length_m)];
}

/** Replace the wall at an index by what is left on either side of a door. */
export function cutDoor(values, index, [from_m, to_m]) {
  const wall = values.walls[index];
  const [before_m, after_m] = [stretchOf(wall.line_m, 0, from_m), stretchOf(wall.line_m, to_m, Infinity)];
  const isRing = before_m.length && after_m.length && isSamePoint(before_m[0], after_m.at(-1));
  const sides = (isRing ? [[...after_m, ...before_m.slice(1)]] : [before_m, after_m]).filter((line_m) => lengthOf(line_m) > SLIP_M);
  values.walls.splice(index, 1, ...sides.map((line_m) => ({ ...wall, line_m })));
}
