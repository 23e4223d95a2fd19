"""Cutting gaps into walls: for doors, and where a better known wall stands in the same place."""

from collections import defaultdict

import numpy as np
import shapely

from crossfix.importers.drawings.drawing import Shape
from crossfix.importers.drawings.pieces import MAX_THICKNESS_M, SLIP_M, cross, directions_of, lengths_of, pieces_of

#: An opening may be drawn on either face of its wall.
REACH_M = MAX_THICKNESS_M / 2 + SLIP_M
#: A line runs along a wall if the sine of their angle is below this (20 degrees).
_ALONG_SINE = 0.34


def doorways(openings: list[Shape], walls_m: np.ndarray) -> np.ndarray:
    """Return the pieces (piece, end, xy) that openings span. A point lies along the nearest wall (wall, end, xy)."""
    tree, found = shapely.STRtree(shapely.linestrings(walls_m)), [np.empty((0, 2, 2))]
    for opening in openings:
        for part in shapely.get_parts(opening.geometry):
            if isinstance(part, shapely.Point):
                ahead = directions_of(walls_m[tree.query_nearest(part, REACH_M, all_matches=False)])
                found.append(shapely.get_coordinates(part) + ahead[:, None] * [[-0.5], [0.5]] * opening.width_m)
            elif isinstance(part, shapely.Polygon):  # Its short sides would cut the walls beside the door.
                sides_m = pieces_of(part)
                found.append(sides_m[lengths_of(sides_m) > lengths_of(sides_m).max(initial=0) / 2])
            else:
                found.append(pieces_of(part))
    pieces_m = np.concatenate(found)
    return pieces_m[lengths_of(pieces_m) > 0]


def cut(walls_m: np.ndarray, gaps_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Take from walls (wall, end, xy) the stretches along which gaps (gap, end, xy) run.

    Return what is left (piece, end, xy), and the wall (piece,) that each piece is of.
    """
    gap, wall = shapely.STRtree(shapely.linestrings(walls_m)).query(shapely.linestrings(gaps_m), "dwithin", REACH_M)
    ahead, lengths_m = directions_of(walls_m), lengths_of(walls_m)
    along = np.abs(cross(ahead[wall], directions_of(gaps_m)[gap])) < _ALONG_SINE
    gap, wall = gap[along], wall[along]
    spans_m = np.sort(np.einsum("pek,pk->pe", gaps_m[gap] - walls_m[wall, :1], ahead[wall]), axis=1)
    by_wall = defaultdict(list)
    for index, span_m in zip(wall.tolist(), spans_m.clip(0, lengths_m[wall, None]).tolist(), strict=True):
        by_wall[index].append(span_m)
    kept = [(index, ends_m) for index, ends_m in enumerate(walls_m) if index not in by_wall]
    for index, own_m in by_wall.items():
        reached_m = 0.0
        for start_m, end_m in [*sorted(own_m), [lengths_m[index]] * 2]:
            if start_m - reached_m > SLIP_M:
                kept.append((index, walls_m[index, 0] + np.outer([reached_m, start_m], ahead[index])))
            reached_m = max(reached_m, end_m)
    return np.reshape([ends_m for _, ends_m in kept], (-1, 2, 2)), np.array([index for index, _ in kept], int)
