// Each entry of the draft, such as an anchor or a wall, has a `uid` that stays through any change of its name or place.
// The server joins two people's changes by it, and leaves it out of the site file.

export const newUid = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

/** The values of an answer from the server, which gives the uids beside them. */
export function withUids({ values, uids }) {
  return {
    ...values,
    ...Object.fromEntries(
      Object.entries(uids).map(([key, own]) => [
        key,
        values[key].map((entry, index) => ({ ...entry, uid: own[index] })),
      ]),
    ),
  };
}

/** Give a uid to each entry that is new, or is a copy of one before it. */
export function giveUids(values) {
  for (const entries of Object.values(values).filter(Array.isArray)) {
    const used = new Set([undefined]);
    for (const entry of entries) {
      if (used.has(entry.uid)) entry.uid = newUid();
      used.add(entry.uid);
    }
  }
}
