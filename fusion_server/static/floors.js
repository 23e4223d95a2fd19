// A site, floor by floor.

/**
 * Return the floors, lowest first, each with what stands on it. A site that names none has one, whose name is "".
 * @param {Site} site
 */
export function floorsOf(site) {
  const named = site.floors.length ? site.floors : [{ name: "", level_m: site.area.min_m[2], plan: site.floor_plan }];
  const zones = site.zones.map((zone, index) => ({ ...zone, index }));
  return named.map((floor, index) => {
    const isHere = (thing) => (thing.floor ?? floor.name) === floor.name;
    return {
      ...floor,
      outline_m: floor.outline_m ?? site.area.outline_m,
      walls: site.walls.filter(isHere),
      stairs: site.stairs.filter((flight) => isHere(flight) || flight.floor === named[index - 1]?.name),
      zones: zones.filter(isHere),
      furniture: site.furniture.filter(({ min_m }) => floorAt(named, min_m[2]) === floor),
    };
  });
}

/** The floor that a height belongs to. */
export const floorAt = (floors, z_m) => floors.findLast(({ level_m }) => level_m <= z_m) ?? floors[0];

/** @param {Position} position */
export const isOutside = (position) => position.inside === false;

/**
 * Where a position is, in words: its zones and its floor.
 * @param {Position} position
 */
export function placeOf(position) {
  return isOutside(position) ? ["Outside", ...position.zones] : [...position.zones, position.floor].filter(Boolean);
}
