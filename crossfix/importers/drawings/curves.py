"""The centre lines of curved walls.

The two faces of such a wall are cut into straight pieces at different places, so no two pieces are parallel. Here the
longest face of each is taken as a guide, and the others are known by keeping their distance from it.
"""

import numpy as np
import shapely

from crossfix.importers.drawings.pieces import MAX_THICKNESS_M, SLIP_M, cross, directions_of, pieces_of

#: A line that turns by more than this at one point has a corner there.
_CORNER_DEG = 25.0
#: A line without corners is a curve if it is this long, and turns by this much in all, at this many points or more.
_MIN_LENGTH_M, _MIN_TURN_DEG, _MIN_BENDS = 1.0, 5.0, 3
#: The distance between two faces may vary by this much, and by no more than this share of their length.
_WOBBLE_M, _WOBBLE_SHARE = 0.25, 0.25
#: Where along a line it is looked at.
_SHARES = np.linspace(0.01, 0.99, 25)


def curved_walls(pieces_m: np.ndarray) -> tuple[list[tuple[np.ndarray, float]], np.ndarray]:
    """Return each piece (end, xy) of the curved walls of several faces with its thickness, and the pieces left."""
    if not len(pieces_m):
        return [], pieces_m
    runs, is_curve = _smooth_runs(pieces_m)
    # The opposite chords of a round column would each pair up. As a square, it is two faces each way.
    is_column = shapely.is_closed(runs) & (shapely.minimum_bounding_radius(runs) <= MAX_THICKNESS_M / 2)
    runs[is_column] = shapely.boundary(shapely.envelope(runs[is_column]))
    is_curve &= ~is_column
    tree, free = shapely.STRtree(runs), dict(enumerate(runs))
    walls, lone = [], []
    for index in sorted(np.flatnonzero(is_curve).tolist(), key=lambda index: -runs[index].length):
        for guide in _lines_of(free.pop(index)):
            band = guide.buffer(MAX_THICKNESS_M, cap_style="flat")
            faces = []
            for other in sorted(free.keys() & tree.query(band, "intersects").tolist()):
                for face in _lines_of(free[other].intersection(band)):
                    if (offset_m := _offset_m(face, guide)) is not None:
                        faces.append((face, offset_m))
                        # At a corner one face runs on alone, for no more than the other wall's thickness.
                        rest = _lines_of(free[other].difference(face.buffer(SLIP_M / 100)))
                        free[other] = shapely.MultiLineString([each for each in rest if each.length > MAX_THICKNESS_M])
            if faces:
                middle, thickness_m = _middle_of(guide, faces)
                walls += [(ends_m, thickness_m) for ends_m in pieces_of(middle.simplify(SLIP_M / 10))]
            else:
                lone.append(guide)
    return walls, pieces_of(np.array([*lone, *free.values()], object)) if walls or is_column.any() else pieces_m


def _smooth_runs(pieces_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join pieces into lines (run,) that end at corners and junctions, and mark (run,) those that are curves."""
    once = np.unique(
        shapely.get_coordinates(shapely.normalize(shapely.linestrings(pieces_m.round(4)))).reshape(-1, 4), axis=0
    )
    ordered_m = pieces_of(shapely.line_merge(shapely.multilinestrings(shapely.linestrings(once.reshape(-1, 2, 2)))))
    ahead = directions_of(ordered_m)
    turn_deg = np.degrees(np.arccos(np.vecdot(ahead[:-1], ahead[1:]).clip(-1, 1)))
    goes_on = (ordered_m[:-1, 1] == ordered_m[1:, 0]).all(axis=1) & (turn_deg < _CORNER_DEG)
    run = np.append(0, np.cumsum(~goes_on))
    runs = shapely.remove_repeated_points(shapely.linestrings(ordered_m.reshape(-1, 2), indices=run.repeat(2)))
    bends_deg = np.append(0, turn_deg * goes_on)
    is_bent = (np.bincount(run, bends_deg > 0.05) >= _MIN_BENDS) & (np.bincount(run, bends_deg) >= _MIN_TURN_DEG)
    return runs, is_bent & (shapely.length(runs) >= _MIN_LENGTH_M)


def _lines_of(geometry: shapely.Geometry) -> list[shapely.LineString]:
    return [line for line in shapely.get_parts(shapely.line_merge(geometry)) if line.length > SLIP_M]


def _offset_m(face: shapely.LineString, guide: shapely.LineString) -> float | None:
    """Return how far to the left of a guide a face runs, or None if it does not run along it."""
    points = shapely.line_interpolate_point(face, _SHARES, normalized=True)
    along_m = shapely.line_locate_point(guide, points)
    behind_m, ahead_m = (
        shapely.get_coordinates(shapely.line_interpolate_point(guide, (along_m + step_m).clip(0)))
        for step_m in (-SLIP_M, SLIP_M)
    )
    side = np.sign(cross(ahead_m - behind_m, shapely.get_coordinates(points) - behind_m))
    offsets_m = side * shapely.distance(guide, points)
    return float(np.median(offsets_m)) if np.ptp(offsets_m) < min(_WOBBLE_M, _WOBBLE_SHARE * face.length) else None


def _middle_of(
    guide: shapely.LineString, faces: list[tuple[shapely.LineString, float]]
) -> tuple[shapely.Geometry, float]:
    """Return the centre line and thickness that the wall has along most of its guide, given faces and their offsets."""
    points = shapely.line_interpolate_point(guide, _SHARES, normalized=True)
    # (face, point), and 0 where a face does not reach.
    offsets_m = np.array(
        [offset_m * shapely.dwithin(face, points, abs(offset_m) + _WOBBLE_M) for face, offset_m in faces]
    )
    right_m, left_m = np.median([offsets_m.min(axis=0, initial=0), offsets_m.max(axis=0, initial=0)], axis=1).tolist()
    if left_m - right_m < SLIP_M:
        return guide, 0.0
    return guide.offset_curve((left_m + right_m) / 2, join_style="mitre"), left_m - right_m
