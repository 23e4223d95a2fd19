// Joining two people's changes to one site: a three-way merge, key by key and entry by entry.

const isTable = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
const isEntries = (value) => value === undefined || (Array.isArray(value) && value.every(isTable));
const sortedKeys = (_key, value) => (isTable(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value);
const spelling = (value) => JSON.stringify(value, sortedKeys);

export const same = (one, other) => one === other || spelling(one) === spelling(other);

/**
 * Return {values, clashes}: `mine` and `theirs`, which both began as `base`, and in words what both changed in
 * different ways. There `winner`, "mine" or "theirs", decides.
 */
export function merge(base, mine, theirs, winner = "mine") {
  const clashes = new Set();

  function mergeValue(base, mine, theirs, place) {
    if (same(base, mine)) return theirs;
    if (same(base, theirs) || same(mine, theirs)) return mine;
    // Two entries that were added under one name are two things, which must not be mixed.
    if (isTable(mine) && isTable(theirs) && (base || place.length < 2)) {
      const keys = [...new Set([...Object.keys(theirs), ...Object.keys(mine)])];
      const merged = keys.map((key) => [key, mergeValue(base?.[key], mine[key], theirs[key], [...place, key])]);
      return Object.fromEntries(merged.filter(([, value]) => value !== undefined));
    }
    if ([base, mine, theirs].every(isEntries)) return mergeEntries(...[base, mine, theirs].map(byIdentity), place);
    clashes.add(place.join(" "));
    return { mine, theirs }[winner];
  }

  function mergeEntries(base, mine, theirs, place) {
    const lost = redrawnByBoth(base, { mine, theirs }, place);
    const identities = [...new Set([...theirs.keys(), ...mine.keys()])].filter((identity) => !lost.has(identity));
    const merged = identities.map((identity) => mergeValue(...[base, mine, theirs].map((each) => each.get(identity)), [...place, identity]));
    return merged.some(Boolean) ? merged.filter(Boolean) : undefined;
  }

  /** A wall has no name, so a changed one looks like one removed and another added. Return the loser's new ones. */
  function redrawnByBoth(base, sides, place) {
    const lost = new Set();
    const gone = [...base].filter(([identity, { line_m }]) => line_m && !sides.mine.has(identity) && !sides.theirs.has(identity));
    const corners = new Set(gone.flatMap(([, wall]) => cornersOf(wall)));
    for (const [side, other] of [["mine", "theirs"], ["theirs", "mine"]]) {
      for (const [identity, wall] of sides[side]) {
        if (base.has(identity) || sides[other].has(identity) || !cornersOf(wall).some((corner) => corners.has(corner))) continue;
        clashes.add(place.join(" "));
        if (side !== winner) lost.add(identity);
      }
    }
    return lost;
  }

  return { values: mergeValue(base, mine, theirs, []), clashes: [...clashes] };
}

const cornersOf = ({ floor, line_m = [] }) => line_m.map((corner_m) => `${floor} ${corner_m}`);
const byIdentity = (entries = []) => new Map(entries.map((entry) => [entry.id ?? entry.name ?? spelling(entry), entry]));
