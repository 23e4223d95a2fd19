// The choice of tag, zone and floor is kept in the page's address, so that it outlasts a reload and can be sent on.

const KEYS = ["tag", "zone", "floor"];

/** Return {tag, zone, floor}, each of which may be null. */
export function readAddress() {
  const written = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(KEYS.map((key) => [key, written.get(key)]));
}

export function writeAddress(choice) {
  const written = `${new URLSearchParams(KEYS.filter((key) => choice[key]).map((key) => [key, choice[key]]))}`;
  if (written === location.hash.slice(1)) return;
  history.replaceState(null, "", location.pathname + location.search + (written && `#${written}`));
}
