"""Finding the rooms between a floor's walls.

A door is only a gap, so the gaps are bridged first: each free end of a wall is carried on to whatever it faces. The
rooms are then the faces of the planar graph of walls and bridges.
"""

from collections.abc import Sequence

import numpy as np
import shapely
from typing_extensions import TypedDict

from crossfix.shared.site.schema import Point2

#: Coordinates are rounded to this grid, so that walls which nearly meet do.
_GRID_M = 0.001
#: An end that stops this short of another wall, or runs this far past it, was meant to touch it. That wall may also be
#: beside the end: up to 120 degrees from straight ahead.
_NEAR_MISS_M, _BESIDE_COSINE = 0.15, -0.5
#: The two sides of a door may be out of line by this angle, whose cosine this is (20 degrees).
_FACING_COSINE = 0.94
#: Smaller faces are columns and shafts, and narrower ones are the insides of walls.
_LEAST_ROOM_M2, _LEAST_WIDTH_M = 1.0, 0.5
#: The width of the cut that opens a ring-shaped room.
_SLIT_M = 0.01


class RoomOutline(TypedDict):
    """The outline of a room, fit to be a zone's."""

    polygon_m: list[list[float]]
    #: False if the area's edge, and not a wall, bounds part of it. It may then be a yard.
    walled: bool


def find_rooms(lines_m: Sequence[Sequence[Point2]], box_m: tuple[Point2, Point2], door_m: float) -> list[RoomOutline]:
    """Return the rooms between polylines, within an area's corners. Gaps of up to `door_m` count as closed."""
    walls = shapely.union_all([shapely.LineString(line_m) for line_m in lines_m], grid_size=_GRID_M)
    if walls.is_empty:
        return []
    edge = shapely.box(*box_m[0], *box_m[1]).boundary
    closed = shapely.union_all([walls, *_bridges(walls, edge, door_m)], grid_size=_GRID_M)
    unwalled = edge.difference(closed.intersection(edge.buffer(_SLIT_M)).buffer(_SLIT_M))
    graph = shapely.union_all([closed, edge], grid_size=_GRID_M)
    rooms: list[RoomOutline] = []
    for face in shapely.get_parts(shapely.polygonize(shapely.get_parts(graph))):
        if face.area < _LEAST_ROOM_M2 or face.buffer(-_LEAST_WIDTH_M / 2).is_empty:
            continue
        walled = not face.dwithin(unwalled, _GRID_M)
        if walled or not face.interiors:  # Otherwise it is the ground around the building.
            outline = _without_holes(face).simplify(2 * _GRID_M).exterior
            rooms.append({"polygon_m": shapely.get_coordinates(outline)[:-1].round(3).tolist(), "walled": walled})
    return sorted(rooms, key=lambda room: (-max(y_m for _, y_m in room["polygon_m"]), min(room["polygon_m"])))


def _bridges(walls: shapely.Geometry, edge: shapely.Geometry, door_m: float) -> list[shapely.LineString]:
    """Return a line from each free end to a wall that it nearly touches, else to what it faces, else to another end."""
    corners_m, part = shapely.get_coordinates(shapely.get_parts(walls), return_index=True)
    pieces_m = np.stack([corners_m[:-1], corners_m[1:]], axis=1)[part[:-1] == part[1:]]  # (piece, end, xy)
    ends_m, ahead = _free_ends(pieces_m)
    obstacles = shapely.STRtree([*shapely.linestrings(pieces_m), edge])
    other_ends = shapely.STRtree(shapely.points(ends_m))

    bridges = []
    for end_m, direction in zip(ends_m, ahead, strict=True):
        end = shapely.Point(end_m)
        beside = obstacles.geometries[obstacles.query(end, "dwithin", _NEAR_MISS_M)]
        misses_m = shapely.get_coordinates(shapely.shortest_line(end, beside))[1::2] - end_m
        ray = shapely.LineString([end_m + _GRID_M * direction, end_m + (door_m + _GRID_M) * direction])
        hits_m = shapely.get_coordinates(shapely.intersection(obstacles.geometries[obstacles.query(ray)], ray)) - end_m
        others_m = ends_m[other_ends.query(end, "dwithin", door_m)] - end_m
        facing_m = _within(others_m, direction, _FACING_COSINE)
        misses_m = _within(misses_m, direction, _BESIDE_COSINE)
        choices_m = [misses_m, np.concatenate([hits_m, facing_m]), _within(others_m, direction, 0)]
        # A wall that ends on the area's edge has arrived, unless it is one side of an outer door.
        for steps_m in filter(len, [facing_m] if edge.dwithin(end, _GRID_M) else choices_m):
            step_m = steps_m[np.linalg.norm(steps_m, axis=1).argmin()]
            # It goes a little beyond, so that rounding cannot leave it short of a slanting wall.
            beyond_m = step_m * (1 + 3 * _GRID_M / np.linalg.norm(step_m))
            bridges.append(shapely.LineString([end_m, end_m + step_m, end_m + beyond_m]))
            break
    return bridges


def _free_ends(pieces_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ends (end, xy) that no other piece shares, and the unit vectors (end, xy) in which they point."""
    tips_m, tails_m = pieces_m.reshape(-1, 2), pieces_m[:, ::-1].reshape(-1, 2)
    _, corner, pieces_at = np.unique(tips_m, axis=0, return_inverse=True, return_counts=True)
    at_tip = pieces_at[corner.ravel()]
    at_tail = at_tip.reshape(-1, 2)[:, ::-1].ravel()
    lengths_m = np.linalg.norm(tips_m - tails_m, axis=1)
    overshoots = (at_tail > 2) & (lengths_m < _NEAR_MISS_M)
    free = (at_tip == 1) & ~overshoots
    return tips_m[free], (tips_m - tails_m)[free] / lengths_m[free, None]


def _within(steps_m: np.ndarray, direction: np.ndarray, cosine: float) -> np.ndarray:
    """Return those of some steps (step, xy) whose angle with a direction has more than a cosine."""
    return steps_m[steps_m @ direction > cosine * np.linalg.norm(steps_m, axis=1)]


def _without_holes(face: shapely.Polygon) -> shapely.Polygon:
    """A zone has no holes, yet a corridor around a core must not hold the core. So a slit joins each to the outside."""
    holes = [ring for ring in face.interiors if shapely.Polygon(ring).area >= _LEAST_ROOM_M2]
    room = shapely.Polygon(face.exterior, holes)
    for _ in holes:
        if not room.interiors:
            break
        slit = shapely.shortest_line(shapely.MultiLineString(list(room.interiors)), room.exterior)
        cut = room.difference(slit.buffer(_SLIT_M / 2, cap_style="square"), grid_size=_GRID_M)
        room = max(shapely.get_parts(cut), key=shapely.area)
    return room
