"""Mistakes that show in the site file alone: its units, floors, walls and zones, and where its boards face."""

from collections.abc import Iterator

import numpy as np
import shapely
from scipy.spatial import KDTree

from crossfix.shared.site import Site
from crossfix.survey.diagnosis.findings import Finding, listed
from crossfix.survey.points import beyond_area_m, unit_hint

#: Anchors and zones may lie outside the area, but not this far.
_FAR_OUTSIDE_M = 30.0
#: Anchors are not this far apart, and no storey is this high, unless the numbers are centimetres.
_WIDEST_SPACING_M = 150.0
_HIGHEST_STOREY_M = 150.0
#: An outer wall may be drawn this far outside the area, and the end of a flight of stairs this far off its floor.
_WALL_MARGIN_M = 1.0
#: Two walls that run together for this long are one wall drawn twice.
_SHARED_WALL_M = 0.5
#: Places nearer to each other than this are the same, as far as a tape measure can tell.
_SAME_M = 0.05
#: A board that faces down from less than this above a floor is meant for the ceiling below.
_SLAB_M = 0.4
#: A board faces away if less than this share of the tags' space within this reach is in front of it.
_MIN_IN_FRONT, _REACH_M = 0.08, 10.0


def diagnose_layout(site: Site) -> list[Finding]:
    """Name what is wrong with the site file. Wrong units would explain the rest, so they are named alone."""
    checks = (_floors, _unplaced, _twins, _walls, _outlines, _zones)
    return [*wrong_units(site)] or [finding for check in checks for finding in check(site)]


def wrong_units(site: Site) -> Iterator[Finding]:
    """Name positions that cannot be in metres."""
    advice = "give every length in the site file in metres."
    far = beyond_area_m(site, site.positions_m) > _FAR_OUTSIDE_M
    spacing_m = np.median(KDTree(site.positions_m).query(site.positions_m, 2)[0][:, 1]) if len(far) > 1 else 0
    storey_m = (site.building.ceilings_m - site.building.levels_m).min()
    if far.any():
        names, hint = listed("anchor", np.array(site.anchor_ids)[far].tolist()), unit_hint(site, site.positions_m[far])
        yield Finding("units", f"position_m of {names} is far outside the area: {hint}", advice)
    elif spacing_m > _WIDEST_SPACING_M:
        yield Finding("units", f"anchors are {spacing_m:.0f} m apart: their positions look like centimetres", advice)
    elif storey_m > _HIGHEST_STOREY_M:
        yield Finding("units", f"the area is {storey_m:.0f} m high: it looks like centimetres", advice)


def facing_away(site: Site, anchors: list[int]) -> Iterator[Finding]:
    """Name those of some anchors, which see only in front of them, that have the tags of their floor behind them."""
    building, away = site.building, []
    for anchor in anchors:
        own_m, floor = site.positions_m[anchor], building.floor_names.index(site.anchor_floors[anchor])
        centre_m = own_m.clip(*building.tag_box_m)
        low_m, high_m = np.array([centre_m - _REACH_M, centre_m + _REACH_M]).clip(*building.tag_box_m)
        low_m[2], high_m[2] = building.tag_heights_m[floor]
        grid_m = np.stack(np.meshgrid(*np.linspace(low_m, high_m, 15).T), axis=-1).reshape(-1, 3)
        grid_m = grid_m[on_slab] if (on_slab := building.on_slab(grid_m, floor)).any() else grid_m
        # A board at the tags' own height that faces up or down has them at its edge, and not behind it.
        if np.mean((grid_m - own_m) @ site.rotations[anchor, :, 0] > -_SAME_M) < _MIN_IN_FRONT:
            away.append(anchor)
    for anchor in away:
        upward = site.rotations[anchor, 2, 0]
        towards = "the ceiling" if upward > 0.7 else "the floor" if upward < -0.7 else "out of the building"
        yield Finding(
            "poses",
            f"anchor {site.anchor_ids[anchor]!r} faces away from the tags: the site file has it facing {towards}",
            "check its yaw_deg and pitch_deg. A board that faces the floor has pitch_deg = -90, which is "
            "orientation x = 180 in a Silicon Labs configuration.",
        )


def _floors(site: Site) -> Iterator[Finding]:
    heights = "position_m counts from the same zero as level_m, and not from the anchor's own floor."
    if empty := [name for name in site.building.floor_names if name not in set(site.anchor_floors)]:
        message = f"there is no anchor on {listed('floor', empty)}"
        yield Finding("floors", message, f"mount one, or check the anchors' heights: {heights}")
    above_m = site.path_origins_m[:, 2, None] - site.building.levels_m[1:]
    faces_down = site.rotations[:, 2, :1] < -0.5
    slab_there = site.building.on_slab(site.positions_m[:, None], np.arange(1, len(site.building.levels_m)))
    in_slab = (slab_there & (above_m > -_SAME_M) & (above_m < np.where(faces_down, _SLAB_M, _SAME_M))).any(axis=1)
    off_floors = site.positions_m[:, 2] - site.positions_m[:, 2].clip(site.building.levels_m[0], site.area.max_m[2])
    for wrong, where in ((in_slab, "between two floors"), (np.abs(off_floors) > 1, "above or below every floor")):
        if wrong.any() and site.floors:
            names = listed("anchor", np.array(site.anchor_ids)[wrong].tolist())
            yield Finding("floors", f"the site file puts {names} {where}", f"check the height: {heights}")


def _unplaced(site: Site) -> Iterator[Finding]:
    if names := [anchor.id for anchor in site.anchors if not anchor.surveyed]:
        advice = "record a tag that is carried through the rooms, and run `crossfix calibrate` on that recording."
        yield Finding("poses", f"positions do without {listed('anchor', names)}, marked surveyed = false", advice)


def _twins(site: Site) -> Iterator[Finding]:
    """Boards on one mast may share a position, but they then face different ways."""
    pairs = [pair for pair in KDTree(site.positions_m).query_pairs(_SAME_M) if site.surveyed[list(pair)].all()]
    twins = {anchor for pair in pairs if np.allclose(*site.rotations[list(pair)]) for anchor in pair}
    if twins:
        names = listed("anchor", [site.anchor_ids[anchor] for anchor in sorted(twins)])
        yield Finding("positions", f"{names} are in the same place as another", "check their position_m.")


def _area(site: Site) -> shapely.Polygon:
    return shapely.box(*site.area.min_m[:2], *site.area.max_m[:2])


def _walls(site: Site) -> Iterator[Finding]:
    if not site.walls:
        return
    lines = shapely.set_precision([shapely.LineString(wall.line_m) for wall in site.walls], 1e-6, "pointwise")
    if outside := (1 + np.flatnonzero(~shapely.dwithin(lines, _area(site), _WALL_MARGIN_M))).tolist():
        advice = "check that line_m is in metres and in the site's frame, or widen [area]."
        yield Finding("walls", f"{listed('wall', outside)}: outside the area", advice)
    building = site.building
    pieces = np.asarray(shapely.linestrings(building.segments_m))
    wall = np.repeat(np.arange(len(site.walls)), [len(each.line_m) - 1 for each in site.walls])
    doubled: set[int] = set()
    for floor in range(len(building.floor_names)):
        own = np.flatnonzero(building.segment_floor == floor)
        first, second = own[shapely.STRtree(pieces[own]).query(pieces[own], "intersects")]
        shared = (first < second) & (
            shapely.length(shapely.intersection(pieces[first], pieces[second])) > _SHARED_WALL_M
        )
        doubled.update((1 + wall[np.append(first[shared], second[shared])]).tolist())
    if doubled:
        message = f"{listed('wall', sorted(doubled))}: drawn over each other, so their loss counts twice"
        yield Finding("walls", message, "draw a wall that two rooms share only once.")


def _outlines(site: Site) -> Iterator[Finding]:
    building, advice = site.building, "give each floor its outline_m, or draw it with the editor's Shape tool."
    given = [bool(floor.outline_m or site.area.outline_m) for floor in site.floors] or [bool(site.area.outline_m)]
    for floor, (name, outline) in enumerate(zip(building.floor_names, building.outlines, strict=True)):
        overhangs = floor > building.ground_floor and not building.outlines[floor - 1].fills(outline.box_m)
        if not given[floor] and outline.fills(building.tag_box_m[:, :2]) and overhangs:
            message = f"floor {name!r} has no outline, so it is taken to fill the area, which the floor below does not"
            yield Finding("outlines", message, advice)
    reach_m = [
        building.off_slab_m(np.array(stairs.line_m)[[0, -1]], building.floor_names.index(stairs.floor) + np.arange(2))
        for stairs in site.stairs
    ]
    if astray := [number for number, off_m in enumerate(reach_m, 1) if off_m.max() > _WALL_MARGIN_M]:
        message = f"{listed('flight', astray)} of the stairs: one end is where its floor has no slab"
        yield Finding("stairs", message, "check outline_m, and that line_m runs from foot to head.")


def _zones(site: Site) -> Iterator[Finding]:
    area, building = _area(site), site.building
    for zone in site.zones:
        polygon = shapely.Polygon(zone.polygon_m)
        if not polygon.is_valid:
            message = f"its outline crosses itself, so the server will refuse it: {shapely.is_valid_reason(polygon)}"
            yield Finding(f"zone {zone.name}", message, "list its corners in order around the outline.")
        elif not polygon.dwithin(area, _FAR_OUTSIDE_M):
            advice = "check that polygon_m is in metres and in the site's frame, or widen [area]."
            yield Finding(f"zone {zone.name}", "it lies far outside the area, where no tag is heard", advice)
        elif zone.floor is not None:
            floor = building.floor_names.index(zone.floor)
            on_slab_m2 = polygon.intersection(building.outlines[floor].shape).area
            if not on_slab_m2 and polygon.intersection(building.indoors[floor].shape).area:
                message = f"floor {zone.floor!r} has no slab there, so no tag can enter it"
                yield Finding(f"zone {zone.name}", message, "check its floor, and that floor's outline_m.")
