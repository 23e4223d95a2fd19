"""Putting tags in order of the walk from a point or from another tag, and finding the way."""

import threading
from typing import Annotated, NamedTuple

import numpy as np
from fastapi import Depends, HTTPException, Query
from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from crossfix.fusion_server.api.common import Text, View
from crossfix.fusion_server.tags.records import Position
from crossfix.shared.site import Site
from crossfix.shared.site.schema import Point2
from crossfix.ways.walks import Ways

_POINT = TypeAdapter(Point2)
#: The last building that was asked about, with its ways. Requests wait for one search and do not each begin their own.
_found: list[tuple[object, Ways]] = []
_finding = threading.Lock()


class Corner(TypedDict):
    """A point at which a way turns. One on the stairs has the floor at their foot."""

    x_m: float
    y_m: float
    floor: str


class Origin(NamedTuple):
    """Where distances are measured from. With no floor, all floors count as its own."""

    xy_m: Point2
    floor: str | None
    tag: str | None = None


def _origin(
    server: View,
    near: Annotated[str | None, Query(max_length=100, description="X,Y in metres. Nearest tags come first.")] = None,
    near_floor: Text = None,
    near_tag: Text = None,
) -> Origin | None:
    return _place(server, "near", near, near_floor, near_tag)


def _goal(
    server: View,
    to: Annotated[str | None, Query(max_length=100, description="X,Y in metres.")] = None,
    to_floor: Text = None,
    to_tag: Text = None,
) -> Origin | None:
    return _place(server, "to", to, to_floor, to_tag)


def _place(server: View, key: str, point: str | None, floor: str | None, tag: str | None) -> Origin | None:
    """Read a place from the parameters `key`, `key`_floor and `key`_tag."""
    if point is not None and tag is not None:
        raise HTTPException(400, f"give `{key}` or `{key}_tag`, not both")
    if point is None and floor is not None:
        raise HTTPException(400, f"`{key}_floor` is the floor of the point `{key}`, which is missing")
    if tag is not None:
        if (position := server.team.latest([tag]).get(tag)) is None:
            raise HTTPException(404, f"{key}_tag is {tag!r}, which has no position now")
        return Origin((position["x_m"], position["y_m"]), position["floor"], tag)
    try:
        return None if point is None else Origin(_POINT.validate_python(point.split(",")), floor)
    except ValidationError as error:
        message = f"{key} is {point!r}, but must be X,Y in metres, such as 4.5,2. To name a tag, give `{key}_tag`"
        raise HTTPException(400, message) from error


Near = Annotated[Origin | None, Depends(_origin)]
Goal = Annotated[Origin | None, Depends(_goal)]


class Nearness(NamedTuple):
    """How far a position is from an origin."""

    position: Position
    #: A straight line, through walls. Its vertical part is the difference of the floors' levels, not of the tags'
    #: heights, which are known poorly and make no walk longer.
    distance_m: float
    #: By doors and stairs. None if the site file shows no way.
    walk_m: float | None


def nearest_first(site: Site, origin: Origin, positions: list[Position]) -> list[Nearness]:
    """Sort positions by the walk to each. Those with no way follow by distance, the origin's floor first."""
    goals_m = _places_m(site, [(each["x_m"], each["y_m"], each["floor"]) for each in positions])
    offsets_m = goals_m - _places_m(site, [(*origin.xy_m, origin.floor)])
    distances_m = np.linalg.norm(np.nan_to_num(offsets_m), axis=1).round(4).tolist()
    walks_m, ways = np.full(len(positions), np.inf), _ways_of(site)
    if origin.floor in site.building.floor_names:
        known = np.isfinite(goals_m[:, 2])
        walks_m[known] = ways.walks_m(_places_m(site, [(*origin.xy_m, origin.floor)])[0], goals_m[known])
    else:
        for level_m in np.intersect1d(site.building.levels_m, goals_m[:, 2]):
            own = goals_m[:, 2] == level_m
            walks_m[own] = ways.walks_m(np.array([*origin.xy_m, level_m]), goals_m[own])

    def rank(row: tuple[Position, float, float]) -> tuple[float, bool, float, str]:
        position, distance_m, walk_m = row
        return walk_m, origin.floor not in (None, position["floor"]), distance_m, position["tag"]

    rows = sorted(zip(positions, distances_m, walks_m.round(4).tolist(), strict=True), key=rank)
    return [Nearness(each, distance_m, walk_m if walk_m < np.inf else None) for each, distance_m, walk_m in rows]


def way_between(site: Site, origin: Origin, goal: Origin) -> list[Corner] | None:
    """Return the corners of the shortest walk, if there is one. A place with no floor is on the other's."""
    building = site.building
    either = origin.floor or goal.floor or building.floor_names[building.ground_floor]
    ends_m = _places_m(site, [(*end.xy_m, end.floor or either) for end in (origin, goal)])
    if np.isnan(ends_m).any() or (way_m := _ways_of(site).way_m(*ends_m)) is None:
        return None
    floors = [building.floor_names[floor] for floor in building.floor_of(way_m[:, 2])]
    corners = zip(way_m.round(3).tolist(), floors, strict=True)
    return [{"x_m": x_m, "y_m": y_m, "floor": floor} for (x_m, y_m, _), floor in corners]


def _places_m(site: Site, places: list[tuple[float, float, str | None]]) -> np.ndarray:
    """Return points (place, xyz) on the floors' surfaces. The height of an unknown floor is NaN."""
    levels_m: dict[str | None, float] = dict(zip(site.building.floor_names, site.building.levels_m, strict=True))
    return np.array([(x_m, y_m, levels_m.get(floor, np.nan)) for x_m, y_m, floor in places]).reshape(-1, 3)


def _ways_of(site: Site) -> Ways:
    """Return the ways of the site. They are found when first asked for, and again when its building has changed."""
    shapes = [outline.shape.wkb for outline in site.building.outlines]
    building = (site.area, site.floors, site.walls, site.stairs, site.furniture, shapes)
    with _finding:
        if not _found or _found[0][0] != building:
            _found[:] = [(building, Ways(site))]
        return _found[0][1]
