"""Knowing an anchor, a zone, a wall or a floor again after it has been renamed or moved.

In the editor, each entry of a site file's arrays of tables has one more key, `uid`. The file never holds it: the store
keeps the uids of the last save beside the revisions, and an entry that was written by hand is known by what it holds.
"""

import hashlib
from collections import Counter

from crossfix.files.toml_rewrite import Values, fingerprint, is_entries, recognise

UID = "uid"
#: Begins the uid of an entry that was first met in a file. The page makes up those of the entries that it adds.
_FOUND = "found-"


def entries_of(values: Values) -> dict[str, list[Values]]:
    """Return the arrays of tables, by key."""
    return {key: value for key, value in values.items() if is_entries(value)}


def without_uid(entry: Values) -> Values:
    """Return an entry as the site file holds it."""
    return {key: value for key, value in entry.items() if key != UID}


def without_uids(values: Values) -> Values:
    """Return a site's values as its file holds them."""
    return values | {key: list(map(without_uid, entries)) for key, entries in entries_of(values).items()}


def with_uids(values: Values, earlier: Values) -> Values:
    """Give a uid to each entry that has none: that of the entry of `earlier` that it came from, or else a new one."""
    before = entries_of(earlier)
    return values | {key: _with_uids(entries, before.get(key, [])) for key, entries in entries_of(values).items()}


def _with_uids(entries: list[Values], earlier: list[Values]) -> list[Values]:
    first_with = {entry[UID]: index for index, entry in reversed([*enumerate(entries)]) if _has_uid(entry)}
    uids = {index: uid for uid, index in first_with.items()}
    unknown = [index for index in range(len(entries)) if index not in uids]
    free = [entry for entry in earlier if entry[UID] not in first_with]
    for new, old in recognise(list(map(without_uid, free)), [without_uid(entries[n]) for n in unknown]).items():
        uids[unknown[new]] = free[old][UID]
    used = first_with.keys() | {entry[UID] for entry in earlier}
    copies: Counter[str] = Counter()
    for index in unknown:
        while index not in uids:  # It depends on the contents alone, so every reader of a file finds the same.
            digest = hashlib.sha256(fingerprint(entries[index])).hexdigest()[:12]
            copies[digest] += 1
            if (uid := f"{_FOUND}{digest}-{copies[digest]}") not in used:
                uids[index] = uid
    return [entry | {UID: uids[index]} for index, entry in enumerate(entries)]


def _has_uid(entry: Values) -> bool:
    return isinstance(entry.get(UID), str)


def changed_by_hand(gone: list[Values], come: list[Values]) -> dict[str, str]:
    """Map old uids to new ones, for entries that only seem to have gone because no save recorded their uids."""
    found = [entry for entry in come if entry[UID].startswith(_FOUND)]
    origins = recognise(list(map(without_uid, gone)), list(map(without_uid, found)))
    return {gone[old][UID]: found[new][UID] for new, old in origins.items()}


def origins_by_uid(old: Values, new: Values) -> dict[str, dict[int, int]]:
    """Return, by key and by index into the new entries, the index of the old entry that it came from."""
    origins = {}
    for key, entries in entries_of(new).items():
        if all(map(_has_uid, entries)):
            earlier = entries_of(old).get(key, [])
            places = {entry[UID]: index for index, entry in enumerate(earlier)}
            # The record of uids may have been lost, so an entry with an unknown one can still be an old one.
            known = _with_uids([each if each[UID] in places else without_uid(each) for each in entries], earlier)
            origins[key] = {index: places[each[UID]] for index, each in enumerate(known) if each[UID] in places}
    return origins
