// Adding an imported building to the site: its levels as floors, and on each what the floor still lacks.

import {
  addFloor,
  floorsIn,
  freeName,
  isBlank,
  onFloor,
  renameFloor,
  setArea,
  setOutline,
  tableOf,
} from "./building.js";
import { areaOf, boxAround, distance } from "./geometry.js";
import { missingWalls } from "./walls.js";

/** A room is a zone that stands if their boxes' corners are this close, and their sizes within this share. */
const [SAME_PLACE_M, SAME_SIZE] = [0.5, 0.1];
/** Stairs this near to a flight that stands are that flight. */
const SAME_STAIRS_M = 3;
/** The names that the editor gives, which a level's own may replace. */
const UNNAMED = /^(|Ground|Floor \d+|Basement \d+)$/;
const NO_FLOOR = { walls: [], zones: [], stairs: [], anchors: [] };

const isEmpty = ({ walls, anchors }) => !walls.length && !anchors.length;
const overlap = (one, other) => [0, 1].every((axis) => one[0][axis] < other[1][axis] && other[0][axis] < one[1][axis]);
const ownOf = (things, level) => things.filter(({ floor }) => (floor ?? null) === level.name);

/** The box around all that the server has found in a drawing. */
export const boxOf = ({ walls, zones, levels }) =>
  boxAround([
    ...walls.flatMap(({ line_m }) => line_m),
    ...zones.flatMap(({ polygon_m }) => polygon_m),
    ...levels.flatMap(({ outline_m }) => outline_m?.flat() ?? []),
  ]);

/**
 * Guess for each level of a drawing the index of its floor. One below 0 or past the last stands for a new floor.
 * Levels keep their order and distance, and a floor that bears a level's name fixes them all.
 */
export function guessFloors({ levels, walls }, floors, shown) {
  const indexOf = (name) => floors.findIndex((floor) => floor.name === name);
  const nearestZero = (numbers) =>
    numbers.reduce((best, each) => (Math.abs(each) < Math.abs(best) ? each : best), Infinity);
  const ground = floors.findIndex(({ level_m }) => level_m === nearestZero(floors.map((floor) => floor.level_m)));
  const [named, numbered] = [
    levels.find(({ name }) => indexOf(name) >= 0),
    floors.find(({ name }) => /^Level -?\d+$/.test(name)),
  ];
  let offset = ground - (levels.length > 1 ? nearestZero(levels.map(({ storey }) => storey)) : 0);
  if (named) offset = indexOf(named.name) - named.storey;
  else if (
    levels.length === 1 &&
    (!levels[0].name || !shown.walls.length || (!numbered && !missingWalls(shown, walls).length))
  )
    offset = floors.indexOf(shown) - levels[0].storey;
  else if (numbered) offset = floors.indexOf(numbered) - Number(numbered.name.slice("Level ".length));
  return levels.map(({ name, storey }) => (indexOf(name) >= 0 ? indexOf(name) : storey + offset));
}

/** For each level that goes onto a floor, what that lacks: {index, name, walls, zones, stairs, rings_m}, and its whole `outline_m`. */
export function additions(drawing, indices, floors) {
  const standing = new Map(floors.entries());
  return drawing.levels.flatMap((level, number) => {
    const index = indices[number];
    if (index === null) return [];
    const floor = standing.get(index) ?? NO_FLOOR;
    const isNewFlight = ({ line_m }) =>
      !floor.stairs.some(
        (old) => old.floor === floor.name && old.line_m.some((end_m) => distance(end_m, line_m[0]) < SAME_STAIRS_M),
      );
    const walls = floor.walls.length ? missingWalls(floor, ownOf(drawing.walls, level)) : ownOf(drawing.walls, level);
    const zones = missingZones(floor, ownOf(drawing.zones, level));
    const stairs = indices[number + 1] === index + 1 ? ownOf(drawing.stairs, level).filter(isNewFlight) : [];
    const rings_m = missingRings(floor, level.outline_m ?? []);
    const outline_m = rings_m.length ? [...(floor.outline_m ?? []), ...rings_m] : floor.outline_m;
    // Several levels may go onto one floor.
    standing.set(index, { ...floor, walls: [...floor.walls, ...walls], zones: [...floor.zones, ...zones], outline_m });
    return [{ index, name: level.name, walls, zones, stairs, rings_m, outline_m }];
  });
}

/** A zone that has been renamed is known by its place, and one that has been reshaped by its name. */
function missingZones(floor, rooms) {
  const measured = ({ name, polygon_m }) => ({ name, box_m: boxAround(polygon_m), area_m2: areaOf(polygon_m) });
  const zones = floor.zones.map(measured);
  const isSame = (room, zone) =>
    overlap(room.box_m, zone.box_m) &&
    (zone.name === room.name ||
      (room.box_m.every((corner_m, end) => distance(corner_m, zone.box_m[end]) < SAME_PLACE_M) &&
        Math.abs(zone.area_m2 / room.area_m2 - 1) < SAME_SIZE));
  return rooms.filter((room) => !zones.some(isSame.bind(null, measured(room))));
}

/** An outline that stands is kept, and gains other buildings. None is taken that would leave a floor's walls outdoors. */
function missingRings(floor, rings_m) {
  if (floor.outline_m) {
    const boxes_m = floor.outline_m.map(boxAround);
    const clashes_m = rings_m.map(boxAround).filter((box_m) => boxes_m.some((old_m) => overlap(box_m, old_m)));
    return rings_m.filter((ring_m) => !clashes_m.some((box_m) => overlap(box_m, boxAround(ring_m))));
  }
  const [low_m, high_m] = boxAround(rings_m.flat());
  const isWithin = (corner_m) =>
    [0, 1].every((axis) => corner_m[axis] > low_m[axis] - SAME_PLACE_M && corner_m[axis] < high_m[axis] + SAME_PLACE_M);
  return floor.walls.every(({ line_m }) => line_m.every(isWithin)) ? rings_m : [];
}

/** Add a result of `additions`, with the floors that it needs. Return the names of the floors that it went onto. */
export function addBuilding(values, drawing, added) {
  if (isBlank(values)) setArea(values, boxOf(drawing));
  if (drawing.world) values.world ??= drawing.world;
  if (drawing.origin_m) values.area.drawing_origin_m = drawing.origin_m;

  const indices = added.map(({ index }) => index);
  const [below, above] = [Math.max(0, -Math.min(...indices)), Math.max(...indices) + 1 - floorsIn(values).length];
  // A new floor takes its neighbour's outline, but these have their own shapes.
  for (let made = 0; made < below + Math.max(above, 0); made += 1)
    delete tableOf(values, addFloor(values, made < below)).outline_m;
  for (const { index, name } of added) {
    const floors = floorsIn(values);
    const floor = floors[index + below];
    if (name && isEmpty(floor) && UNNAMED.test(floor.name) && floors.every((other) => other.name !== name))
      renameFloor(values, floor.name, name);
  }

  const floors = floorsIn(values);
  const taken = new Set(values.zones?.map(({ name }) => name));
  return added.map(({ index, rings_m, outline_m, ...things }) => {
    const floor = floors[index + below];
    for (const key of ["walls", "zones", "stairs"]) {
      const placed = structuredClone(things[key]).map(({ floor: _level, ...thing }) => ({
        ...onFloor(floor),
        ...thing,
      }));
      for (const zone of key === "zones" ? placed : [])
        taken.add((zone.name = taken.has(zone.name) ? freeName(zone.name.replace(/( \d+)?$/, " "), taken) : zone.name));
      values[key] = [...(values[key] ?? []), ...placed];
    }
    if (rings_m.length) setOutline(values, floor.name, structuredClone(outline_m));
    return floor.name;
  });
}
