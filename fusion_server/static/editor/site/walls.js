// Adding walls, and cutting doors into them.

import { clamp } from "../../util.js";
import { floorsIn, onFloor } from "./building.js";
import {
  add,
  between,
  boxAround,
  distance,
  isSamePoint,
  least,
  lengthOf,
  minus,
  nearestOn,
  piecesOf,
  roundedPoint,
  shareAlong,
  stretchOf,
} from "./geometry.js";

/** Pieces that are this close are in line, and shorter ones are dropped. */
const SLIP_M = 0.02;
/** A wall in a drawing is one that stands if it is this close to it, since that may have been traced over a plan. */
const TRACED_M = 0.1;
/** A gap up to this wide is taken for a door. */
export const WIDEST_DOOR_M = 2;
/** Standing pieces are sorted into squares, so many along the longer side of the box around them. */
const SQUARES = 64;

/**
 * Add a polyline as walls, but for where a wall already stands: a second one would double the loss. With `keepDoors`,
 * a door in a standing wall is not closed.
 */
export function addWalls(values, floor, line_m, material, { keepDoors = false } = {}) {
  const standing = floorsIn(values)
    .find(({ name }) => name === floor.name)
    .walls.flatMap((wall) => piecesOf(wall.line_m));
  const pieces = piecesOf(line_m);
  const { gaps } = gapsIn(line_m, (_piece, number) => [...standing, ...pieces.slice(0, number)], SLIP_M);
  const built = gaps.filter((gap) => !(keepDoors && gap.isBetween && lengthOf(gap.line_m) <= WIDEST_DOOR_M));
  (values.walls ??= []).push(...built.map(({ line_m }) => ({ ...onFloor(floor), line_m, material })));
}

/** What a floor lacks of the walls of a drawing. An opening that has been cut into one of them is not lacking. */
export function missingWalls(floor, walls) {
  const near = indexed(floor.walls.flatMap((wall) => piecesOf(wall.line_m)));
  return walls.flatMap((wall) => {
    const { gaps, isPartlyThere } = gapsIn(wall.line_m, near, TRACED_M);
    if (!isPartlyThere) return [wall];
    return gaps
      .filter((gap) => !gap.isBetween && lengthOf(gap.line_m) > WIDEST_DOOR_M)
      .map(({ line_m }) => ({ ...wall, line_m }));
  });
}

/** Return a function that gives those of many pieces which may come near a piece. */
function indexed(pieces) {
  const [low_m, high_m] = boxAround(pieces.flat());
  const side_m = Math.max(...minus(high_m, low_m), 1) / SQUARES;
  function squaresOf(piece) {
    const [from, to] = boxAround(piece).map((corner_m, end) =>
      minus(add(corner_m, [1, 1], end ? TRACED_M : -TRACED_M), low_m).map((along_m) =>
        clamp(Math.floor(along_m / side_m), 0, SQUARES),
      ),
    );
    const found = [];
    for (let x = from[0]; x <= to[0]; x += 1)
      for (let y = from[1]; y <= to[1]; y += 1) found.push(x * (SQUARES + 1) + y);
    return found;
  }
  const squares = Array.from({ length: (SQUARES + 1) ** 2 }, () => []);
  for (const piece of pieces) for (const square of squaresOf(piece)) squares[square].push(piece);
  return (piece) => [...new Set(squaresOf(piece).flatMap((square) => squares[square]))];
}

/**
 * The stretches of a polyline along which no other piece runs within `slip_m`; `near(piece, number)` gives those to try.
 * Return {gaps, isPartlyThere}. A gap is {line_m, isBetween}; the latter says that others run on from both of its ends.
 */
function gapsIn(line_m, near, slip_m) {
  const gaps = [];
  let isPartlyThere = false;
  piecesOf(line_m).forEach((piece, number) => {
    const length_m = distance(...piece);
    const isInLine = (point) => distance(point, between(...piece, shareAlong(piece, point))) < slip_m;
    const covered = near(piece, number)
      .filter((other) => other.every(isInLine))
      .map((other) => other.map((end) => clamp(shareAlong(piece, end), 0, 1)).sort((a, b) => a - b))
      .filter(([from, to]) => (to - from) * length_m > Math.min(SLIP_M, length_m / 2));
    isPartlyThere ||= covered.some(([from, to]) => (to - from) * length_m > Math.min(slip_m, length_m / 2));
    let reached = 0;
    for (const [from, to] of [...covered.sort(([a], [b]) => a - b), [1, 1]]) {
      if ((from - reached) * length_m > SLIP_M) {
        const [start_m, end_m] = [reached, from].map((share) => roundedPoint(between(...piece, share)));
        if (gaps.length && isSamePoint(gaps.at(-1).line_m.at(-1), start_m)) gaps.at(-1).line_m.push(end_m);
        else gaps.push({ line_m: [start_m, end_m], isBetween: reached > 0 && from < 1 });
      }
      reached = Math.max(reached, to);
    }
  });
  return { gaps, isPartlyThere };
}

/** The nearest straight piece of some walls within `reach_m`: {wall, number, piece, point_m}, or undefined. */
export function wallAt(walls, point_m, reach_m) {
  const pieces = walls.flatMap((wall) => piecesOf(wall.line_m).map((piece, number) => ({ wall, number, piece })));
  const found = least(pieces, ({ piece }) => distance(nearestOn(piece, point_m), point_m), reach_m);
  return found && { ...found, point_m: nearestOn(found.piece, point_m) };
}

/**
 * How far along its wall a door starts and ends, if it is centred on a result of `wallAt`. It rounds no corner.
 * @returns {[number, number]}
 */
export function doorAt({ wall, number, piece, point_m }, width_m) {
  const [before_m, length_m] = [lengthOf(wall.line_m.slice(0, number + 1)), distance(...piece)];
  const start_m = Math.max(
    Math.min(Math.round((distance(piece[0], point_m) - width_m / 2) * 20) / 20, length_m - width_m),
    0,
  );
  return [before_m + start_m, before_m + Math.min(start_m + width_m, length_m)];
}

/** Replace the wall at an index by what is left on either side of a door. */
export function cutDoor(values, index, [from_m, to_m]) {
  const wall = values.walls[index];
  const [before_m, after_m] = [stretchOf(wall.line_m, 0, from_m), stretchOf(wall.line_m, to_m, Infinity)];
  const isRing = before_m.length && after_m.length && isSamePoint(before_m[0], after_m.at(-1));
  const sides = (isRing ? [[...after_m, ...before_m.slice(1)]] : [before_m, after_m]).filter(
    (line_m) => lengthOf(line_m) > SLIP_M,
  );
  values.walls.splice(index, 1, ...sides.map((line_m) => ({ ...wall, line_m })));
}
