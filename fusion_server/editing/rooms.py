"""Finding the rooms between a floor's walls: the faces of their planar graph, once the doors are closed."""

from collections.abc import Sequence

import shapely
from typing_extensions import TypedDict

from crossfix.shared.site.doors import GRID_M, with_doors_closed
from crossfix.shared.site.schema import Point2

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
    walls = shapely.union_all([shapely.LineString(line_m) for line_m in lines_m], grid_size=GRID_M)
    if walls.is_empty:
        return []
    edge = shapely.box(*box_m[0], *box_m[1]).boundary
    closed = with_doors_closed(walls, door_m, edge)
    unwalled = edge.difference(closed.intersection(edge.buffer(_SLIT_M)).buffer(_SLIT_M))
    graph = shapely.union_all([closed, edge], grid_size=GRID_M)
    rooms: list[RoomOutline] = []
    for face in shapely.get_parts(shapely.polygonize(shapely.get_parts(graph))):
        if face.area < _LEAST_ROOM_M2 or face.buffer(-_LEAST_WIDTH_M / 2).is_empty:
            continue
        walled = not face.dwithin(unwalled, GRID_M)
        if walled or not face.interiors:  # Otherwise it is the ground around the building.
            rooms.append({"polygon_m": zone_corners_m(face), "walled": walled})
    return sorted(rooms, key=lambda room: (-max(y_m for _, y_m in room["polygon_m"]), min(room["polygon_m"])))


def zone_corners_m(room: shapely.Polygon) -> list[list[float]]:
    """Return the `polygon_m` of a zone that fills a room."""
    outline = _without_holes(room).simplify(2 * GRID_M).exterior
    return (shapely.get_coordinates(outline)[:-1].round(3) + 0.0).tolist()


def _without_holes(face: shapely.Polygon) -> shapely.Polygon:
    """A zone has no holes, yet a corridor around a core must not hold the core. So a slit joins each to the outside."""
    holes = [ring for ring in face.interiors if shapely.Polygon(ring).area >= _LEAST_ROOM_M2]
    room = shapely.Polygon(face.exterior, holes)
    for _ in holes:
        if not room.interiors:
            break
        slit = shapely.shortest_line(shapely.MultiLineString(list(room.interiors)), room.exterior)
        cut = room.difference(slit.buffer(_SLIT_M / 2, cap_style="square"), grid_size=GRID_M)
        room = max(shapely.get_parts(cut), key=shapely.area)
    return room
