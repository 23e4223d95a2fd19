"""The floor plans as the model reads them: for any place, the lines of the nearest outline and of the nearest walls.

A grid over each floor says which lines those are, so the distance to a straight one is exact however coarse the grid.
The grid is laid from the first anchor along its walls, and so turns with the site.
"""

from typing import NamedTuple

import numpy as np

from crossfix.radio.enclosure import flat, nearest_pieces_m, walls_of
from crossfix.shared.site import Site
from crossfix.shared.site.outline import Outline

#: A square holds three lines: the floor's outline, and a wall along each of the grid's axes. Each is a unit normal
#: (xy) and a constant, which times (x, y, 1) give a signed distance. That of the outline is positive outside.
LINES = 3
#: The side of a square, unless a site would then have more than this many.
_SQUARE_M, _MAX_SQUARES = 0.5, 1 << 19
#: The grid reaches this far beyond the building, and further places take the square at its edge.
_MARGIN_M = 2.0
#: A wall counts as running on this far, across a door. Where there is none, it is put this far away.
_ACROSS_DOOR_M, _NO_WALL_M = 0.6, 20.0


class Plans(NamedTuple):
    """The lines of all floors, for places that count from some origin."""

    lines: np.ndarray  # float32 (floor x column x row, line x 3)
    to_square: np.ndarray  # (column and row, 3): times (x, y, 1), where a place lies in the grid
    squares: np.ndarray  # (column and row,): how many there are


def plans(site: Site, heading: complex, origin_m: np.ndarray) -> Plans:
    """Tabulate a site's lines on a grid with an x axis (a unit complex number), for places from an origin (xyz,)."""
    building, start_m, centre_m = site.building, flat(site.positions_m[0]), flat(origin_m)
    corners_m = (flat(np.concatenate([each.edges_m[:, 0] for each in building.outlines])) - start_m) / heading
    low_m = np.array([corners_m.real.min(), corners_m.imag.min()]) - _MARGIN_M
    size_m = np.array([corners_m.real.max(), corners_m.imag.max()]) + _MARGIN_M - low_m
    # The odd factor keeps the squares' middles off the round numbers at which walls stand.
    step_m = 1.013 * max(_SQUARE_M, np.sqrt(size_m.prod() * len(building.outlines) / _MAX_SQUARES))
    squares, first_m = np.ceil(size_m / step_m), start_m + heading * flat(low_m)
    middles_m = first_m + heading * step_m * flat(np.argwhere(np.ones(squares.astype(int))) + 0.5)

    by_floor = []
    for floor, outline in enumerate(building.outlines):
        pieces_m = np.concatenate([walls_of(building, floor), building.indoors[floor].edges_m])
        along = flat(pieces_m[:, 1] - pieces_m[:, 0]) / heading
        runs_along_x = np.abs(along.real) > 1.001 * np.abs(along.imag)
        found = [_outline_lines(outline, middles_m)]
        found += [_wall_lines(pieces_m[own], middles_m) for own in (runs_along_x, ~runs_along_x)]
        by_floor.append(np.hstack([_line(normal, point_m - centre_m) for normal, point_m in found]))
    axes = heading * np.array([1, 1j]) / step_m
    return Plans(np.concatenate(by_floor, dtype=np.float32), _line(axes, first_m - centre_m), squares)


def _line(normal: np.ndarray, point_m: np.ndarray) -> np.ndarray:
    """Return (line, 3) for lines with complex normals (line,) through complex points."""
    return np.column_stack([normal.real, normal.imag, -(normal.conj() * point_m).real])


def _outline_lines(outline: Outline, places_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the outward normal (place,) and the point (place,) where an outline is nearest to places (place,)."""
    start_m, end_m = nearest_pieces_m(outline.edges_m, places_m)
    nearest_m = start_m + ((places_m - start_m) / (end_m - start_m)).real.clip(0, 1) * (end_m - start_m)
    within = outline.holds(np.column_stack([places_m.real, places_m.imag]))
    return np.sign(places_m - nearest_m) * np.where(within, -1, 1), nearest_m


def _wall_lines(pieces_m: np.ndarray, places_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a normal and a point (place,) of the nearest of some pieces (piece, end, xy), if it faces the place."""
    if not len(pieces_m):
        return np.ones_like(places_m), places_m + _NO_WALL_M
    start_m, end_m = nearest_pieces_m(pieces_m, places_m)
    along = np.sign(end_m - start_m)
    faces = np.abs(((places_m - (start_m + end_m) / 2) / along).real) < np.abs(end_m - start_m) / 2 + _ACROSS_DOOR_M
    return 1j * along, np.where(faces, start_m, places_m + 1j * along * _NO_WALL_M)
