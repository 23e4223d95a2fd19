"""Noticing, before a save, that it would stop the locating of tags."""

from collections.abc import Container

from crossfix.shared.site import Anchor, Site


def stoppage(before: Site, after: Site, connected: Container[str] | None) -> str | None:
    """Say on which floors a change leaves too few anchors that give positions, if on any.

    `connected` holds the ids of the radios that run. With None, all count as running.
    """
    had, has = _working(before, connected), _working(after, connected)
    # A floor is known by its name or, if it has been renamed, by its level.
    at_level = dict(zip(after.building.levels_m.tolist(), after.building.floor_names, strict=True))
    stopped = []
    for name, level_m in zip(before.building.floor_names, before.building.levels_m.tolist(), strict=True):
        own = {anchor.id for anchor, floor in had if floor == name}
        successor = name if name in after.building.floor_names else at_level.get(level_m)
        left = [anchor for anchor, floor in has if floor == successor or anchor.id in own]
        needed = 3 if all(anchor.measures == ("range",) for anchor in left) else 2
        needed = 1 if not left or any(anchor.is_gateway for anchor in left) else needed  # One gateway places a tag.
        if len(left) < min(len(own), needed):
            stopped.append(f"{f'On {name}, the' if name else 'The'} anchors in use go from {len(own)} to {len(left)}.")
    if not stopped:
        return None
    rule = "measured" if connected is None else "measured, and its radio is connected under its id"
    return f"{' '.join(stopped)} That is too few to locate tags. An anchor is in use only once it is {rule}."


def _working(site: Site, connected: Container[str] | None) -> list[tuple[Anchor, str]]:
    """Return the anchors that give positions, each with its floor."""
    placed = zip(site.anchors, site.anchor_floors, strict=True)
    return [(each, floor) for each, floor in placed if each.surveyed and (connected is None or each.id in connected)]
