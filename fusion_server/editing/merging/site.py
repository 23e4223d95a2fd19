"""The three-way merge of a site: my draft and their file, which both began as one base.

Entries are matched by uid (see `identities`), so a name is a value like any other.
"""

import re
from collections.abc import Callable
from copy import deepcopy
from itertools import count
from typing import NamedTuple

from crossfix.files.toml_rewrite import Values, fingerprint
from crossfix.fusion_server.editing.identities import UID, changed_by_hand, entries_of, with_uids, without_uid
from crossfix.fusion_server.editing.merging.links import (
    LINKS,
    Entries,
    dependants,
    link,
    name_only_floor,
    unlink,
    with_other_uids,
)
from crossfix.fusion_server.editing.merging.values import Referee, Side
from crossfix.fusion_server.editing.merging.walls import drop_doubles, merge_doors

#: The kinds of entry whose names must differ: what one is called, and the key of its name.
_NAMED = {
    "anchors": ("anchor", "id"),
    "zones": ("zone", "name"),
    "floors": ("floor", "name"),
    "alerts": ("rule", "name"),
}
#: The names that the editor gives.
_NUMBERED = re.compile(r"(anchor-|Room |Floor |Basement )\d+")
#: A name that is given a number is first cut to this length, to stay within the 64 characters of a name.
_MAX_STEM = 58
#: Ways to tell that an entry which both sides have added is one thing. None says nothing.
_TWINS: dict[str, list[Callable[[Values], object]]] = {
    "floors": [lambda floor: floor["level_m"], lambda floor: floor["name"]],
    "zones": [lambda zone: [zone.get("floor"), zone["polygon_m"]]],
    "anchors": [lambda anchor: None if _NUMBERED.fullmatch(anchor["id"]) else anchor["id"]],
}


class Merged(NamedTuple):
    """A site with both sides' changes."""

    values: Values
    #: In words, what both sides have changed in different ways.
    clashes: list[str]
    #: Sentences on those of my entries that had to be given another name.
    renamed: list[str]


def merge(base: Values, mine: Values, theirs: Values, winner: Side = "mine") -> Merged:
    """Return a site with my changes and theirs. Where they clash, the `winner`'s are taken."""
    base = with_uids(deepcopy(base), {})
    mine, theirs = with_uids(deepcopy(mine), base), with_uids(deepcopy(theirs), base)
    referee = Referee(winner)
    # Floors come first, since the other entries are told apart by them.
    for old, new in _same_entries("floors", *(_floors_of(each) for each in (base, mine, theirs))).items():
        for floor in (floor for each in (base, mine) for floor in each.get("floors", ()) if floor[UID] == old):
            floor[UID] = new
    name_only_floor(base, mine, theirs)
    base_entries, my_entries, their_entries = map(link, (base, mine, theirs))
    kinds = list(their_entries | my_entries | base_entries)
    for kind in sorted(kinds, key=lambda kind: kind != "zones"):
        versions = (each.setdefault(kind, {}) for each in (base_entries, my_entries, their_entries))
        if uids := _same_entries(kind, *versions):
            base_entries, my_entries = (with_other_uids(each, kind, uids) for each in (base_entries, my_entries))

    for side, deleter, user, values in (
        ("mine", my_entries, their_entries, mine),
        ("theirs", their_entries, my_entries, theirs),
    ):
        if "floors" in _settle_deletions(base_entries, deleter, user, side == winner, referee):
            for key, outermost in (("min_m", min), ("max_m", max)):
                values["area"][key][2] = outermost(values["area"][key][2], base["area"][key][2])
    if "walls" in kinds:
        walls = base_entries["walls"], my_entries["walls"], their_entries["walls"]
        merge_doors(*walls, referee)
        drop_doubles(*walls)
    _grow_together(base["area"], mine["area"], theirs["area"])

    entries = {
        kind: _merge_entries(kind, base_entries[kind], my_entries[kind], their_entries[kind], referee) for kind in kinds
    }
    renamed = [text for kind in kinds if kind in _NAMED for text in _part_names(kind, entries, their_entries)]
    rest = {
        key: referee.merge(base.get(key), mine.get(key), theirs.get(key), key, key)
        for key in theirs | mine
        if key not in kinds
    }
    values = {key: value for key, value in rest.items() if value is not None} | unlink(entries)
    return Merged(values, referee.clashes, renamed)


def _floors_of(values: Values) -> dict[str, Values]:
    return {floor[UID]: floor for floor in entries_of(values).get("floors", ())}


def _same_entries(
    kind: str, base: dict[str, Values], mine: dict[str, Values], theirs: dict[str, Values]
) -> dict[str, str]:
    """Map my uids to theirs, for the things that we both have under different ones."""
    come = [entry for uid, entry in theirs.items() if uid not in base and uid not in mine]
    gone = [entry for uid, entry in base.items() if uid not in theirs]
    added = [entry for uid, entry in mine.items() if uid not in base and uid not in theirs]
    uids = changed_by_hand(gone, come)
    for own, mark_of in [(gone + added, without_uid), *((added, each) for each in _TWINS.get(kind, ()))]:
        taken = set(uids.values())
        marked = {fingerprint(mark_of(each)): each[UID] for each in come if each[UID] not in taken}
        for entry in own:
            if entry[UID] not in uids and (mark := mark_of(entry)) is not None and fingerprint(mark) in marked:
                uids[entry[UID]] = marked.pop(fingerprint(mark))
    return uids


def _settle_deletions(base: Entries, deleter: Entries, user: Entries, deleter_wins: bool, referee: Referee) -> set[str]:
    """A floor or zone that one side deleted and the other used goes with all that is on it, or comes back with it.

    Return the kinds of which some came back.
    """
    restored = set()
    for kind in LINKS.values():
        for uid in [uid for uid in base.get(kind, ()) if uid not in deleter[kind] and uid in user[kind]]:
            before = set(dependants(base, kind, uid))
            # What the deleter has moved elsewhere, and not deleted, is no longer in the way.
            used = [
                (own, n) for own, n in dependants(user, kind, uid) if (own, n) not in before or n not in deleter[own]
            ]
            if all(user[own][each] == base[own].get(each) for own, each in used):
                continue
            referee.decide(None, None, _title(kind, base[kind][uid]))
            if not deleter_wins:
                restored.add(kind)
                for own, each in dependants(base, kind, uid):
                    deleter[own].setdefault(each, base[own][each])
                continue
            for own, each in used:
                if each in deleter[own]:  # It was moved there, and goes back.
                    user[own][each] = deleter[own][each]
                else:
                    user[own].pop(each, None)
    return restored


def _grow_together(base: Values, mine: Values, theirs: Values) -> None:
    """The area grows with the drawing. Where both sides have widened it, it must hold both drawings."""
    for key, outermost in (("min_m", min), ("max_m", max)):
        for axis in (0, 1):
            edges_m = mine[key][axis], theirs[key][axis]
            if all(outermost(edge_m, base[key][axis]) == edge_m != base[key][axis] for edge_m in edges_m):
                mine[key][axis] = theirs[key][axis] = outermost(edges_m)


def _merge_entries(
    kind: str, base: dict[str, Values], mine: dict[str, Values], theirs: dict[str, Values], referee: Referee
) -> dict[str, Values]:
    merged = {}
    for uid in theirs | mine:
        old, my, their = base.get(uid), mine.get(uid), theirs.get(uid)
        title = _title(kind, old or theirs.get(uid) or mine[uid])
        if my and their and not old and my != their:  # Both have added it.
            if kind == "anchors":  # One's place with the other's angles would be neither's anchor.
                merged[uid] = referee.decide(my, their, title)
                continue
            # A name that somebody typed beats one that the editor gave.
            old = next(
                ({"name": each["name"]} for each in (my, their) if _NUMBERED.fullmatch(each.get("name", ""))), {}
            )
        if entry := referee.merge(old, my, their, title):
            merged[uid] = entry
    return merged


def _part_names(kind: str, merged: Entries, theirs: Entries) -> list[str]:
    """Renumber each of my entries whose name one of theirs has, and say so."""
    (word, key), entries = _NAMED[kind], merged[kind].values()
    is_theirs = {each[UID] for each in entries if theirs[kind].get(each[UID], {}).get(key) == each[key]}
    their_names, used = {each[key] for each in entries if each[UID] in is_theirs}, {each[key] for each in entries}
    sentences = []
    for entry in entries:
        if (name := entry[key]) in their_names and entry[UID] not in is_theirs:
            stem = match[1] if (match := _NUMBERED.fullmatch(name)) else f"{name[:_MAX_STEM]}-"
            entry[key] = next(free for number in count(1 if match else 2) if (free := f"{stem}{number}") not in used)
            used.add(entry[key])
            sentences.append(f"Your {word} “{name}” is now “{entry[key]}”, as someone else used that name.")
    return sentences


def _title(kind: str, entry: Values) -> str:
    if kind not in _NAMED:
        return kind
    word, key = _NAMED[kind]
    return f"{word} “{entry[key]}”"
