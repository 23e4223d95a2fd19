// Points [x, y] and straight pieces [start, end], in the plane of a floor.

/** @type {(point: Point, step: Point, times?: number) => Point} */
export const add = ([x, y], [u, v], times = 1) => [x + times * u, y + times * v];
export const minus = (point, other) => add(point, other, -1);
export const distance = (point, other) => Math.hypot(...minus(point, other));
export const between = (start, end, share) => add(start, minus(end, start), share);
/** @type {(one: Point, other: Point) => number} */
export const cross = ([x, y], [u, v]) => x * v - y * u;
export const isSamePoint = (point, other) => distance(point, other) < 0.002;
/** Lengths are kept to the millimetre. */
export const rounded = (length_m) => Math.round(length_m * 1000) / 1000 + 0;
export const roundedPoint = (point_m) => point_m.map(rounded);
export const piecesOf = (line) => line.slice(1).map((end, index) => [line[index], end]);
export const lengthOf = (line) => piecesOf(line).reduce((sum, piece) => sum + distance(...piece), 0);
export const closed = (polygon) => [...polygon, polygon[0]];
export const areaOf = (polygon) =>
  Math.abs(piecesOf(closed(polygon)).reduce((sum, [start, end]) => sum + cross(start, end), 0)) / 2;
/** @type {(direction: Point) => number} */
export const headingOf = ([x, y]) => (Math.atan2(y, x) * 180) / Math.PI;
export const towards = (heading_deg) => [Math.cos, Math.sin].map((part) => part((heading_deg * Math.PI) / 180));

/** How far along a piece the foot of a point lies: 0 at its start, 1 at its end, and beyond them outside. */
export function shareAlong([start, end], point) {
  const [[x, y], [u, v]] = [minus(point, start), minus(end, start)];
  return (x * u + y * v) / (u * u + v * v || 1);
}

export const nearestOn = (piece, point) => between(...piece, Math.min(Math.max(shareAlong(piece, point), 0), 1));

/** Where a piece meets the endless line through a point in a direction, or null. */
export function meeting([start, end], point, direction) {
  const share = cross(minus(point, start), direction) / cross(minus(end, start), direction);
  return share >= 0 && share <= 1 ? between(start, end, share) : null;
}

/** The x, in order, of each place where a polygon's outline crosses the level line at `y`. */
export function crossingsAt(polygon, y) {
  const crossing = piecesOf(closed(polygon)).filter(([[, y0], [, y1]]) => y0 > y !== y1 > y);
  return crossing.map(([[x0, y0], [x1, y1]]) => x0 + ((y - y0) / (y1 - y0)) * (x1 - x0)).sort((a, b) => a - b);
}

/**
 * Whether a polygon holds a point, by the even-odd rule.
 * @type {(polygon: Point[], point: Point) => boolean}
 */
export const holds = (polygon, [x, y]) => crossingsAt(polygon, y).filter((crossing) => crossing > x).length % 2 === 1;

/** How far a point lies within some rings, by the even-odd rule. It is negative outside them. */
export function depthIn(rings, point) {
  const apart = rings
    .flatMap((ring) => piecesOf(closed(ring)))
    .reduce((most, piece) => Math.min(most, distance(nearestOn(piece, point), point)), Infinity);
  return rings.filter((ring) => holds(ring, point)).length % 2 ? apart : -apart;
}

/** The item with the least `cost`, if that is under `limit`. */
export function least(items, cost, limit = Infinity) {
  let best;
  for (const item of items) {
    const own = cost(item);
    if (own < limit) [best, limit] = [item, own];
  }
  return best;
}

/** The corners [low, high] of the box around any number of points. With none, low is above high. */
export function boxAround(points) {
  return [Math.min, Math.max].map((pick) =>
    [0, 1].map((axis) => points.reduce((most, point) => pick(most, point[axis]), pick())),
  );
}

/** The part of a polyline between two distances from its start. */
export function stretchOf(line, from, to) {
  let before = 0;
  const corners = piecesOf(line).flatMap((piece) => {
    const [start, length] = [before, distance(...piece)];
    before += length;
    if (before <= from || start >= to || !length) return [];
    return [from, to].map((along) =>
      roundedPoint(between(...piece, Math.min(Math.max((along - start) / length, 0), 1))),
    );
  });
  return corners.filter((corner, index) => !index || !isSamePoint(corner, corners[index - 1]));
}
