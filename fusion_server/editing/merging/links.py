"""A site's entries, tied to each other by uid and not by name or height, so that the ties outlast a merge.

A wall, a zone or stairs name their floor, and a rule names its zone. An anchor is on the floor that its height says.
"""

import math
from decimal import Decimal

from crossfix.files.toml_rewrite import Values
from crossfix.fusion_server.editing.identities import UID, entries_of
from crossfix.shared.site.site import STAND_OFF_M

#: By the site file's key, and then by uid.
Entries = dict[str, dict[str, Values]]

#: The keys with which an entry names another, and the site file's key for that one's kind.
LINKS = {"floor": "floors", "zone": "zones"}
_ON_FLOORS = ("walls", "stairs", "zones")


def name_only_floor(base: Values, mine: Values, theirs: Values) -> None:
    """A site with one floor need not name it. Where another version has more, name it as the editor would have."""
    versions = (base, theirs, mine)
    floors: list[Values] = next((each["floors"] for each in versions if each.get("floors")), [])
    is_named = bool(base.get("floors"))
    has_grown = len(base.get("floors", ())) < 2 and any(len(each.get("floors", ())) > 1 for each in versions)
    for values in versions if floors else ():
        if is_bare := not values.get("floors"):
            area = values["area"]
            level_m = area["min_m"][2]
            same = min(floors, key=lambda floor: abs(floor["level_m"] - level_m))
            floor = {"name": same["name"] if is_named else "Ground", "level_m": level_m, UID: same[UID]}
            values["floors"] = [floor | ({"plan": values.pop("floor_plan")} if "floor_plan" in values else {})]
            area["tag_height_m"] = [round(height_m - level_m, 3) for height_m in area["tag_height_m"]]
        if is_bare or (has_grown and len(values["floors"]) == 1):
            for entry in (entry for key in _ON_FLOORS for entry in values.get(key, ())):
                entry.setdefault("floor", values["floors"][0]["name"])


def link(values: Values) -> Entries:
    """Return a site's entries with uids in place of names. An anchor gains a `floor`, and `height_m` above it."""
    uids = {key: {each["name"]: each[UID] for each in values.get(kind, ())} for key, kind in LINKS.items()}
    entries = {
        kind: {entry[UID]: _translated(entry, uids) for entry in listed} for kind, listed in entries_of(values).items()
    }
    floors = sorted(values.get("floors", ()), key=lambda floor: floor["level_m"])
    for anchor in entries.get("anchors", {}).values():
        x_m, y_m, z_m = anchor["position_m"]
        anchor |= {"position_m": [x_m, y_m], "height_m": _exact(z_m)}
        if floors:
            facing_m = z_m + STAND_OFF_M * math.sin(math.radians(anchor.get("pitch_deg", 0)))
            floor = next((each for each in reversed(floors) if each["level_m"] <= facing_m), floors[0])
            anchor |= {"floor": floor[UID], "height_m": _exact(z_m) - _exact(floor["level_m"])}
    return entries


def unlink(entries: Entries) -> Values:
    """Undo `link`."""
    names = {key: {uid: each["name"] for uid, each in entries.get(kind, {}).items()} for key, kind in LINKS.items()}
    for anchor in entries.get("anchors", {}).values():
        level_m = entries["floors"][anchor.pop("floor")]["level_m"] if "floor" in anchor else 0
        anchor["position_m"] = [*anchor["position_m"], float(_exact(level_m) + anchor.pop("height_m"))]
    for uid, rule in [item for item in entries.get("alerts", {}).items() if item[1].get("zones")]:
        rule["zones"] = [zone for zone in rule["zones"] if zone in names["zone"]]  # It outlasts all but its last.
        if not rule["zones"]:
            del entries["alerts"][uid]
    return {kind: [_translated(each, names) for each in by_uid.values()] for kind, by_uid in entries.items() if by_uid}


def with_other_uids(entries: Entries, kind: str, uids: dict[str, str]) -> Entries:
    """Return entries in which some of one kind have new uids, in the links to them too."""
    links = {key: uids for key, target in LINKS.items() if target == kind}
    return {
        own: {(new := _translated(each, links | {UID: uids} if own == kind else links))[UID]: new for each in listed}
        for own, listed in ((own, by_uid.values()) for own, by_uid in entries.items())
    }


def dependants(entries: Entries, kind: str, uid: str) -> list[tuple[str, str]]:
    """Return the kind and uid of an entry, and of all that cannot be without it."""
    keys = [key for key, target in LINKS.items() if target == kind]
    tied = [
        (own, each[UID]) for key in keys for own in entries for each in entries[own].values() if each.get(key) == uid
    ]
    return [(kind, uid), *(found for each in tied for found in dependants(entries, *each))]


def _translated(entry: Values, by_key: dict[str, dict[str, str]]) -> Values:
    single = {key: words.get(entry[key], entry[key]) for key, words in by_key.items() if key in entry}
    zones = by_key.get("zone", {})
    return entry | single | ({"zones": [zones.get(each, each) for each in entry["zones"]]} if "zones" in entry else {})


def _exact(length_m: float) -> Decimal:
    """In decimals, a height that is taken from its floor's level and added to it again is what it was."""
    return Decimal(repr(length_m))
