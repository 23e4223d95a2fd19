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
#: An end that stops this short of another wall was meant to touch it.
_NEAR_MISS_M = 0.15
#: The two sides of a door may be out of line by this angle, whose cosine this is (20 degrees).
_FACING_COSINE = 0.94
#: Smaller faces are columns and shafts, and narrower ones are the insides of walls.
_LEAST_ROOM_M2, _LEAST_WIDTH_M = 1.0, 0.5
#: The width of the cut that opens a ring-shaped room.
_SLIT_M = 0.01


class Room(TypedDict):
    """The outline of a room, fit to be a zone's."""

    polygon_m: list[list[float]]
    #: False if the area's edge, and not a wall, bounds part of it. It may then be a yard.
    walled: bool


def find_rooms(lines_m: Sequence[Sequence[Point2]], box_m: tuple[Point2, Point2], door_m: float) -> list[Room]:
    """Return the rooms between polylines, within an area's corners. Gaps of up to `door_m` count as closed."""
    walls = shapely.union_all([shapely.LineString(line_m) for line_m in lines_m], grid_size=_GRID_M)
    if walls.is_empty:
        return []
    edge = shapely.box(*box_m[0], *box_m[1]).boundary
    closed = shapely.union_all([walls, *_bridges(walls, edge, door_m)], grid_size=_GRID_M)
    unwalled = edge.difference(closed.intersection(edge.buffer(_SLIT_M)).buffer(_SLIT_M))
    graph = shapely.union_all([closed, edge], grid_size=_GRID_M)
    rooms: list[Room] = []
    for face in shapely.get_parts(shapely.polygonize(shapely.get_parts(graph))):
        if face.area < _LEAST_ROOM_M2 or face.buffer(-_LEAST_WIDTH_M / 2).is_empty:
            continue
        walled = not face.dwithin(unwalled, _GRID_M)
        if walled or not face.interiors:  # Otherwise it is the ground around the building.
            outline = _without_holes(face).simplify(2 * _GRID_M).exterior
            rooms.append({"polygon_m": shapely.get_coordinates(outline)[:-1].round(3).tolist(), "walled": walled})
    return sorted(rooms, key=lambda room: (-max(y_m for _, y_m in room["polygon_m"]), min(room["polygon_m"])))


def _bridges(walls: shapely.Geometry, edge: shapely.Geometry, door_m: float) -> list[shapely.LineString]:
    """Return a line from each free end to the first thing ahead of it, or else to the nearest other free end."""
    corners_m, part = shapely.get_coordinates(shapely.get_parts(walls), return_index=True)
    pieces_m = np.stack([corners_m[:-1], corners_m[1:]], axis=1)[part[:-1] == part[1:]]  # (piece, end, xy)
    tips_m, tails_m = pieces_m.reshape(-1, 2), pieces_m[:, ::-1].reshape(-1, 2)
    _, first, pieces_at = np.unique(tips_m, axis=0, return_index=True, return_counts=True)
    free = first[pieces_at == 1]
    ends_m, ahead = tips_m[free], tips_m[free] - tails_m[free]
    ahead /= np.linalg.norm(ahead, axis=1, keepdims=True)
    obstacles = shapely.STRtree([*shapely.linestrings(pieces_m), edge])
    other_ends = shapely.STRtree(shapely.points(ends_m))

    bridges = []
    for end_m, direction in zip(ends_m, ahead, strict=True):
        end = shapely.Point(end_m)
        if edge.dwithin(end, _GRID_M):
            continue
        ray = shapely.LineString([end_m + 2 * _GRID_M * direction, end_m + door_m * direction])
        hits_m = shapely.get_coordinates(shapely.intersection(obstacles.geometries[obstacles.query(ray)], ray))
        others_m = ends_m[other_ends.query(end, "dwithin", door_m)]
        others_m = others_m[(others_m != end_m).any(axis=1)]
        cosines = (others_m - end_m) @ direction / np.linalg.norm(others_m - end_m, axis=1)
        beside = obstacles.geometries[obstacles.query(end, "dwithin", _NEAR_MISS_M)]
        misses_m = shapely.get_coordinates(shapely.shortest_line(end, beside))[1::2]
        misses_m = misses_m[np.linalg.norm(misses_m - end_m, axis=1) > _GRID_M]
        misses_m = misses_m[(misses_m - end_m) @ direction > -0.5 * np.linalg.norm(misses_m - end_m, axis=1)]
        faced_m = np.concatenate([hits_m, others_m[cosines > _FACING_COSINE]])
        for targets_m in (misses_m, faced_m if len(faced_m) else others_m[cosines > 0]):
            if len(targets_m):
                target_m = targets_m[np.linalg.norm(targets_m - end_m, axis=1).argmin()]
                # It goes a little beyond, so that rounding cannot leave it short of a slanting wall.
                beyond_m = target_m + 2 * _GRID_M * (target_m - end_m) / np.linalg.norm(target_m - end_m)
                bridges.append(shapely.LineString([end_m, target_m, beyond_m]))
    return bridges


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
