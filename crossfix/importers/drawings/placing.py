"""From a drawing's coordinates to the site's metres, with one origin for every level and every import."""

from typing import NamedTuple

import numpy as np

from crossfix.fusion_server.editing.drawings import Choices
from crossfix.importers.drawings.drawing import Drawing, Transform
from crossfix.importers.drawings.pieces import lengths_of
from crossfix.shared.site.area import MAX_EXTENT_M
from crossfix.shared.site.world import World

#: A drawing that names no unit is in metres if it spans up to the first, in centimetres up to the second, and beyond
#: that in millimetres, which are the commonest. The editor shows the size that results.
_MAX_METRES, _MAX_CENTIMETRES = 400, 5000
#: A drawing that lies further from its origin is on a surveyor's grid, and is moved to the origin.
_FAR_M = 1000.0


class DrawingPlacement(NamedTuple):
    """Where a drawing goes. See `DrawnWalls` for the last three."""

    to_metres: Transform
    unit_m: float | None = None
    world: World | None = None
    origin_m: list[float] | None = None


def place(drawing: Drawing, walls: np.ndarray, choices: Choices) -> DrawingPlacement:
    """Place a drawing, given the pieces (piece, end, xy) of its walls."""
    points, shift_m = walls.reshape(-1, 2), np.array(choices.shift_m)
    if to_degrees := drawing.to_degrees:
        world = choices.world or _world_around(to_degrees(points), choices.x_bearing_deg)
        kept = choices.world or world.with_origin_at(-shift_m)
        return DrawingPlacement(lambda points: world.to_metres(to_degrees(points)) + shift_m, world=kept)
    unit_m = choices.unit_m or drawing.unit_m or _guess_unit_m(np.ptp(points, axis=0).max())
    origin_m = points.min(axis=0) * unit_m
    if np.abs(points * unit_m).min(axis=0).max() <= _FAR_M:
        return DrawingPlacement(lambda points: points * unit_m + shift_m, unit_m)
    if choices.origin_m and np.abs(origin_m - choices.origin_m).max() < MAX_EXTENT_M:
        origin_m = np.array(choices.origin_m)
    origin_m = (origin_m - shift_m).round(4)
    return DrawingPlacement(lambda points: points * unit_m - origin_m, unit_m, origin_m=origin_m.tolist())


def _world_around(corners_deg: np.ndarray, x_bearing_deg: float | None) -> World:
    """Put the origin at the lower left of walls, given their ends (end, longitude and latitude) in pairs.

    Unless it is given, +x runs along most of them, and as nearly east as that allows.
    """
    longitude_deg, latitude_deg = corners_deg[0].tolist()
    world = World(latitude_deg=latitude_deg, longitude_deg=(longitude_deg + 180) % 360 - 180, x_bearing_deg=90)
    if x_bearing_deg is None:
        x_bearing_deg = 90 - _main_heading_deg(world.to_metres(corners_deg).reshape(-1, 2, 2))
    world = world.model_copy(update={"x_bearing_deg": x_bearing_deg})
    return world.with_origin_at(world.to_metres(corners_deg).min(axis=0))


def _main_heading_deg(pieces_m: np.ndarray) -> float:
    """Return the angle, from -45 to 45 degrees, that the greatest length of pieces runs along or square to."""
    turns = np.exp(4j * np.angle((pieces_m[:, 1] - pieces_m[:, 0]) @ [1, 1j]))  # Four right angles make one turn.
    lengths_m, degree = lengths_of(pieces_m), np.rint(np.angle(turns, deg=True) / 4).astype(int) % 90
    near = (degree - np.bincount(degree, lengths_m).argmax() + 1) % 90 <= 2
    return float(np.angle(turns[near] @ lengths_m[near], deg=True) / 4)


def _guess_unit_m(extent: float) -> float:
    if extent <= _MAX_METRES:
        return 1.0
    return 0.01 if extent <= _MAX_CENTIMETRES else 0.001
