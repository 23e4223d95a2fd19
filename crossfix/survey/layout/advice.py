"""Telling the user what a walk has placed, and where to walk more."""

from collections.abc import Iterator

import numpy as np
import shapely

from crossfix.shared.site import Site
from crossfix.survey.layout.judgement import MAX_RADIUS_M, MAX_YAW_ERROR_DEG, Placement
from crossfix.survey.layout.place import LaidOut

#: More walking is worth it for a placed anchor whose error may be over this share of what is allowed.
_WORTH_MORE = 0.5


def where_to_walk(site: Site, placement: Placement) -> str:
    """Say what would make an anchor of a laid-out site surer, or nothing if it is sure enough."""
    allowed_share = max(placement.radius95_m / MAX_RADIUS_M, (placement.yaw95_deg or 0) / MAX_YAW_ERROR_DEG)
    if placement.placed and allowed_share < _WORTH_MORE:
        return ""
    anchor = site.anchor_index[placement.anchor]
    floor, own_m = site.anchor_floors[anchor], site.positions_m[anchor]
    placed = [
        other for other in np.flatnonzero(site.surveyed) if other != anchor and site.anchor_floors[other] == floor
    ]
    if not placed:
        return "measure three anchors of its floor that stand far apart, and mark them as surveyed"
    nearest = min(placed, key=lambda other: float(np.linalg.norm(site.positions_m[other] - own_m)))
    rooms = [
        zone.name
        for zone in site.zones
        if zone.floor in (None, floor) and shapely.Polygon(zone.polygon_m).contains(shapely.Point(own_m[:2]))
    ]
    place = ", ".join([*rooms[:1], *([f"floor {floor}"] if floor else []), f"near x {own_m[0]:.0f}, y {own_m[1]:.0f}"])
    return f"walk all around it ({place}), and from there to {site.anchor_ids[nearest]}"


def sureness(placement: Placement) -> str:
    """Say how well an anchor is placed, or why it is not."""
    if not placement.placed:
        return f"not placed: {placement.doubt}"
    yaw = "" if placement.yaw95_deg is None else f" and {placement.yaw95_deg:.1f} degrees"
    return f"within {placement.radius95_m:.2f} m{yaw}"


def layout_summary(given: Site, laid_out: LaidOut) -> Iterator[str]:
    """Yield the lines that `crossfix calibrate` prints of a layout."""
    site, placements = laid_out.site, laid_out.placements
    placed = sum(placement.placed for placement in placements)
    yield f"Placed {placed} of the {len(placements)} anchors that were not surveyed. Bounds hold 95 times in 100."
    for placement in placements:
        index = site.anchor_index[placement.anchor]
        anchor, moved_m = site.anchors[index], np.linalg.norm(site.positions_m[index] - given.positions_m[index])
        yaw = "" if placement.yaw95_deg is None else f", yaw {anchor.yaw_deg:.1f}"
        pose = f"x {anchor.position_m[0]:.2f}, y {anchor.position_m[1]:.2f}{yaw}, moved {moved_m:.1f} m; "
        yield f"  {anchor.id}: {pose if placement.placed else ''}{sureness(placement)}"
    if advice := [f"  {each.anchor}: {words}" for each in placements if (words := where_to_walk(site, each))]:
        yield "Where to walk more. Then calibrate the rough site file again, with all the recordings:"
        yield from advice
    else:
        yield "There is no need to walk more."
    yield ""
