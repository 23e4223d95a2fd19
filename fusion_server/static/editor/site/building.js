// Reading and changing the floors and the area, in the keys of a site file.

import { floorAt, floorsOf } from "../../floors.js";
import { boxAround, depthIn, least, rounded, towards } from "./geometry.js";

const STOREY_M = 3;
/** As in the server, an anchor belongs to the floor of the point this far in front of it. */
const STAND_OFF_M = 0.1;
/** And to the floor below, if it is further than this from that floor's slab. */
const OFF_SLAB_M = 0.5;
/** The keys whose entries name a floor. */
const ON_FLOORS = ["walls", "stairs", "zones"];

export const NEW_SITE = {
  name: "site",
  model: "builtin",
  area: { min_m: [0, 0, 0], max_m: [20, 12, STOREY_M], tag_height_m: [0.5, 1.5] },
  floors: [{ name: "Ground", level_m: 0, uid: "ground" }],
};

/** An edit that cannot be made. Its message is for the user. */
export class Refused extends Error {}

export const cornersOf = (thing) => thing.line_m ?? thing.polygon_m ?? [thing.position_m];
/** The `floor` key of something new. A site that names no floors has none. */
export const onFloor = ({ name }) => (name ? { floor: name } : {});

export function boresightOf({ yaw_deg = 0, pitch_deg = 0 }) {
  const [level, up] = towards(pitch_deg);
  return [...towards(yaw_deg).map((part) => part * level), up];
}

const hasSlabAt = ({ outline_m }, point_m) => !outline_m || depthIn(outline_m, point_m) >= -OFF_SLAB_M;

function servedBy(floors, anchor) {
  const level = floorAt(floors, anchor.position_m[2] + STAND_OFF_M * boresightOf(anchor)[2]);
  const ground = least(floors, ({ level_m }) => Math.abs(level_m));
  return (
    floors
      .slice(floors.indexOf(ground), floors.indexOf(level) + 1)
      .findLast((floor) => hasSlabAt(floor, anchor.position_m)) ?? level
  );
}

/** The height of the next slab, or of the roof, over a point of one of `floorsIn`. */
export const ceilingOver = (floors, floor, point_m) =>
  floors.slice(floors.indexOf(floor) + 1).find((above) => hasSlabAt(above, point_m))?.level_m ??
  floors.at(-1).ceiling_m;

/** The map's `floorsOf`, where each floor also has `anchors`, `ceiling_m` and a plan with both corners. */
export function floorsIn(values) {
  const { area } = values;
  const lowestFirst = (values.floors ?? []).toSorted((one, other) => one.level_m - other.level_m);
  const floors = floorsOf({ walls: [], stairs: [], zones: [], furniture: [], ...values, floors: lowestFirst });
  const anchors = Map.groupBy(values.anchors ?? [], (anchor) => servedBy(floors, anchor));
  return floors.map((floor, index) => {
    const plan = floor.plan ?? values.floor_plan;
    return {
      ...floor,
      anchors: anchors.get(floor) ?? [],
      ceiling_m: floors[index + 1]?.level_m ?? area.max_m[2],
      plan: plan && { min_m: area.min_m.slice(0, 2), max_m: area.max_m.slice(0, 2), ...plan },
    };
  });
}

/** Refuse a name that the site file could not hold, or that is among `taken`. */
export function checkName(name, taken = []) {
  if (!/^[^\p{C}]{1,64}$/u.test(name)) throw new Refused("A name has 1 to 64 printable characters.");
  if (taken.includes(name)) throw new Refused(`“${name}” is in use already.`);
  return name;
}

/** The first of `stem` 1, `stem` 2 and so on that is not among `taken`. */
export function freeName(stem, taken) {
  const used = new Set(taken);
  for (let number = 1; ; number += 1) if (!used.has(`${stem}${number}`)) return `${stem}${number}`;
}

const floorNames = (values) => (values.floors ?? []).map(({ name }) => name);
const viewOf = (values, name) => floorsIn(values).find((floor) => floor.name === name);
export const tableOf = (values, name) => values.floors.find((floor) => floor.name === name);

/** Give a floor a plan, or with null take it away. */
export function setPlan(values, name, plan) {
  const [table, key] = name ? [tableOf(values, name), "plan"] : [values, "floor_plan"];
  if (plan) table[key] = plan;
  else if (table[key]) delete table[key];
  else delete values.floor_plan;
}

/** The table that holds a floor's `outline_m`, if any does. */
export const outlineHolder = (values, name) =>
  [name && tableOf(values, name), values.area].find((table) => table?.outline_m);

/** Give a floor its rings, or with none take its outline away. */
export function setOutline(values, name, rings_m) {
  if (rings_m.length) (name ? tableOf(values, name) : values.area).outline_m = rings_m;
  else delete outlineHolder(values, name).outline_m;
}

/** Name the one floor of a site that has none, and tie to it all that stood on it, before another floor comes. */
function settleOnlyFloor(values) {
  if (!values.floors?.length) {
    const level_m = values.area.min_m[2];
    values.floors = [{ name: "Ground", level_m, ...(values.floor_plan && { plan: values.floor_plan }) }];
    values.area.tag_height_m = values.area.tag_height_m.map((height_m) => rounded(height_m - level_m));
    delete values.floor_plan;
  }
  if (values.floors.length > 1) return;
  for (const key of ON_FLOORS) for (const thing of values[key] ?? []) thing.floor ??= values.floors[0].name;
}

/** Add a floor on the roof, or under the lowest. Return its name. */
export function addFloor(values, isBelow) {
  settleOnlyFloor(values);
  const { min_m, max_m } = values.area;
  const floors = floorsIn(values);
  const { level_m, ceiling_m, outline_m } = floors.at(isBelow ? 0 : -1);
  const name = freeName(isBelow ? "Basement " : "Floor ", floorNames(values));
  const height_m = ceiling_m - level_m;
  values.floors.push({
    name,
    level_m: isBelow ? rounded(level_m - height_m) : ceiling_m,
    ...(outline_m && { outline_m: structuredClone(outline_m) }),
  });
  if (isBelow) min_m[2] = Math.min(min_m[2], rounded(level_m - height_m));
  else max_m[2] = rounded(ceiling_m + height_m);
  return name;
}

export function renameFloor(values, name, newName) {
  checkName(newName, floorNames(values));
  if (!name) settleOnlyFloor(values);
  const table = name ? tableOf(values, name) : values.floors[0];
  for (const key of ON_FLOORS)
    for (const thing of values[key] ?? []) if (thing.floor === table.name) thing.floor = newName;
  table.name = newName;
}

/** Set the height from a floor to the next. All that is above moves with it. */
export function setHeight(values, name, height_m) {
  const floors = floorsIn(values);
  const floor = floors.find((each) => each.name === name);
  const isAbove = ({ position_m }) => position_m[2] > floor.ceiling_m; // Such as one on the roof of a tall hall.
  const highest_m = Math.max(
    values.area.tag_height_m[1],
    ...floor.anchors.filter((anchor) => !isAbove(anchor)).map(({ position_m }) => position_m[2] - floor.level_m),
  );
  if (height_m < rounded(highest_m))
    throw new Refused(`The floor has tags or anchors at ${rounded(highest_m)} m. Lower them first.`);
  const rise_m = floor.level_m + height_m - floor.ceiling_m;
  const raise = (point_m) => (point_m[2] = rounded(point_m[2] + rise_m));
  for (const { position_m } of floors
    .slice(0, floors.indexOf(floor) + 1)
    .flatMap(({ anchors }) => anchors)
    .filter(isAbove))
    raise(position_m);
  for (const above of floors.slice(floors.indexOf(floor) + 1)) {
    tableOf(values, above.name).level_m = rounded(above.level_m + rise_m);
    for (const { position_m } of above.anchors) raise(position_m);
    for (const { min_m, max_m } of above.furniture) [min_m, max_m].forEach(raise);
  }
  raise(values.area.max_m);
}

/** Remove a floor and all that is on it. The others keep their levels. */
export function removeFloor(values, name) {
  const floors = floorsIn(values);
  const floor = viewOf(values, name);
  const isTop = floors.at(-1).name === name;
  removeThings(values, [
    ...floor.anchors,
    ...floor.furniture,
    ...ON_FLOORS.flatMap((key) => (values[key] ?? []).filter((thing) => thing.floor === name)),
  ]);
  if (isTop) removeThings(values, floor.stairs);
  values.floors = values.floors.filter((each) => each.name !== name);
  if (isTop)
    values.area.max_m[2] = Math.max(floor.level_m, ...(values.anchors ?? []).map(({ position_m }) => position_m[2]));
  else if (floors[0].name === name) values.area.min_m[2] = floors[1].level_m;
}

/** Remove entries of the site file. The rules for alerts go with the last of their zones. */
export function removeThings(values, things) {
  const removed = new Set(things);
  const zones = new Set((values.zones ?? []).filter((zone) => removed.has(zone)).map(({ name }) => name));
  for (const key of ["anchors", "furniture", ...ON_FLOORS])
    values[key] &&= values[key].filter((thing) => !removed.has(thing));
  const isLeft = (name) => !zones.has(name);
  values.alerts &&= values.alerts.filter((rule) => (rule.zones?.length ? rule.zones : [rule.zone]).some(isLeft));
  for (const rule of values.alerts ?? []) if (rule.zones) rule.zones = rule.zones.filter(isLeft);
}

export function renameZone(values, zone, name) {
  checkName(
    name,
    values.zones.map((each) => each.name),
  );
  for (const rule of values.alerts ?? []) {
    if (rule.zone === zone.name) rule.zone = name;
    if (rule.zones) rule.zones = rule.zones.map((each) => (each === zone.name ? name : each));
  }
  zone.name = name;
}

/** The box [low, high] around all that is drawn. */
export function drawnBox(values) {
  const outlines_m = [values.area, ...(values.floors ?? [])].flatMap(({ outline_m = [] }) => outline_m.flat());
  return boxAround([
    ...["anchors", ...ON_FLOORS].flatMap((key) => values[key] ?? []).flatMap(cornersOf),
    ...outlines_m,
  ]);
}

export const isBlank = (values) => !Number.isFinite(drawnBox(values)[0][0]);

/**
 * Set the area as seen from above. A plan that had no corners of its own stays where it was.
 * @param {any} values
 * @param {Point[]} box_m
 */
export function setArea(values, [low_m, high_m]) {
  const { area } = values;
  if (!(low_m[0] < high_m[0] && low_m[1] < high_m[1])) throw new Refused("The area needs a width and a depth.");
  for (const plan of [values.floor_plan, ...(values.floors ?? []).map((floor) => floor.plan)].filter(Boolean)) {
    for (const key of ["min_m", "max_m"]) plan[key] ??= area[key].slice(0, 2);
  }
  [area.min_m, area.max_m] = [
    [low_m, area.min_m],
    [high_m, area.max_m],
  ].map(([corner_m, old_m]) => [...corner_m.map(rounded), old_m[2]]);
}

/**
 * Widen the area on each side where the drawing has grown beyond it. Where the drawing has drawn back, so does the area,
 * but no further than to what it was before it grew: `ungrown`.
 */
export function followDrawing(values, before_m, ungrown) {
  const [drawn_m, { area }] = [drawnBox(values), values];
  const box_m = ["min_m", "max_m"].map((key, side) =>
    [0, 1].map((axis) => {
      const [outer, inner] = side ? [Math.max, Math.min] : [Math.min, Math.max];
      const [now_m, edge_m] = [drawn_m[side][axis], area[key][axis]];
      const hasGrown = outer(now_m, before_m[side][axis]) !== before_m[side][axis];
      return hasGrown ? outer(now_m, edge_m) : inner(edge_m, outer(now_m, ungrown[key][axis]));
    }),
  );
  if (`${box_m}` !== `${[area.min_m.slice(0, 2), area.max_m.slice(0, 2)]}`) setArea(values, box_m);
}
