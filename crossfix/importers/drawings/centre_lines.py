"""From the faces of walls to their centre lines.

An architect draws a wall as two or more parallel lines, and a map of rooms draws each shared wall twice. In a site
file every line that a signal crosses costs a whole wall's loss, so such lines must become one.
"""

from itertools import pairwise

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from crossfix.importers.drawings.curves import curved_walls
from crossfix.importers.drawings.pieces import MAX_THICKNESS_M, SLIP_M, cross, directions_of, lengths_of
from crossfix.shared.errors import InputError

#: Lines are parallel if the sine of their angle is below this (1 degree).
_PARALLEL_SINE = 0.0175
#: More close pairs of lines than this are hatching or furniture, and would take minutes.
_MAX_PAIRS = 5_000_000


def centre_lines(pieces_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the walls (wall, end, xy) that straight pieces (piece, end, xy) draw, and their thickness (wall,)."""
    walls, pieces_m = curved_walls(pieces_m[lengths_of(pieces_m) > SLIP_M / 10])
    pieces_m = pieces_m[lengths_of(pieces_m) > SLIP_M / 10]
    walls += [wall for members in _bundles(pieces_m) for wall in _middle_of(pieces_m[members])]
    walls_m = np.reshape([ends_m for ends_m, _ in walls], (-1, 2, 2))
    thickness_m = np.array([thickness_m for _, thickness_m in walls])
    # The short line across the end of a thick wall is no wall of its own.
    short = lengths_of(walls_m) <= MAX_THICKNESS_M
    thick = (thickness_m > SLIP_M) & (~short | (lengths_of(walls_m) > thickness_m))
    middles = shapely.points(walls_m.mean(axis=1))
    body, cap = shapely.STRtree(middles).query(
        shapely.linestrings(walls_m[thick]), "dwithin", thickness_m[thick] / 2 + SLIP_M
    )
    body = np.flatnonzero(thick)[body]
    across = np.abs(cross(directions_of(walls_m[body]), directions_of(walls_m[cap]))) > 0.5
    caps = cap[across & short[cap] & (np.abs(lengths_of(walls_m[cap]) - thickness_m[body]) < SLIP_M)]
    return np.delete(walls_m, caps, axis=0), np.delete(thickness_m, caps)


def joined(walls_m: np.ndarray, thickness_m: np.ndarray) -> np.ndarray:
    """Move each end of walls (wall, end, xy) to where it meets another, if their thickness is what keeps them apart."""
    ends_m, directions = walls_m.reshape(-1, 2).copy(), directions_of(walls_m)
    end, other = shapely.STRtree(shapely.linestrings(walls_m)).query(shapely.points(ends_m), "dwithin", MAX_THICKNESS_M)
    own = end // 2
    sine = cross(directions[own], directions[other])
    end, own, other, sine = (each[np.abs(sine) > 10 * _PARALLEL_SINE] for each in (end, own, other, sine))
    move_m = cross(walls_m[other, 0] - ends_m[end], directions[other]) / sine
    meeting_m = ends_m[end] + move_m[:, None] * directions[own]
    reach_m = (thickness_m[own] + thickness_m[other]) / 2 / np.abs(sine) + SLIP_M
    off_other_m = shapely.distance(shapely.points(meeting_m), shapely.linestrings(walls_m[other]))
    _, corner, ends_at = np.unique(ends_m.round(4), axis=0, return_inverse=True, return_counts=True)
    is_free = ends_at[corner.ravel()][end] == 1  # The pieces of a curve meet already.
    meets = np.flatnonzero(is_free & (np.abs(move_m) <= reach_m) & (off_other_m <= reach_m))
    nearest_last = meets[np.argsort(-np.abs(move_m[meets]))]
    ends_m[end[nearest_last]] = meeting_m[nearest_last]
    return ends_m.reshape(-1, 2, 2)


def _bundles(pieces_m: np.ndarray) -> list[np.ndarray]:
    """Group the pieces that run side by side, and return the indices in each group."""
    if not len(pieces_m):
        return []
    lines, pairs = shapely.linestrings(pieces_m), []
    tree, directions, lengths_m = shapely.STRtree(lines), directions_of(pieces_m), lengths_of(pieces_m)
    found = 0
    for first in range(0, len(lines), 256):
        one, other = tree.query(lines[first : first + 256], "dwithin", MAX_THICKNESS_M)
        one += first
        if (found := found + len(one)) > _MAX_PAIRS:
            raise InputError("these layers hold too many lines close together to be walls; check the layers and unit")
        along_m = np.einsum("pek,pk->pe", pieces_m[other] - pieces_m[one, :1], directions[one])
        overlap_m = np.minimum(along_m.max(axis=1), lengths_m[one]) - np.maximum(along_m.min(axis=1), 0)
        beside = (np.abs(cross(directions[one], directions[other])) < _PARALLEL_SINE) & (overlap_m > SLIP_M)
        pairs.append(np.array([one[beside], other[beside]]))
    one, other = np.concatenate(pairs, axis=1)
    _, bundle = connected_components(coo_array((np.ones(len(one)), (one, other)), shape=(len(lines),) * 2))
    order = np.argsort(bundle, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(bundle[order])) + 1)


def _middle_of(pieces_m: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """Sweep along a group of parallel pieces, and return the ends (end, xy) and thickness of each stretch of wall."""
    if len(pieces_m) == 1:
        return [(pieces_m[0], 0.0)]
    longest_m = pieces_m[lengths_of(pieces_m).argmax()]
    (ahead,) = directions_of(longest_m[None])
    axes = np.array([ahead, [-ahead[1], ahead[0]]])
    local_m = (pieces_m - longest_m[0]) @ axes.T
    spans_m, offsets_m = np.sort(local_m[..., 0], axis=1), local_m[..., 1].mean(axis=1)
    stretches: list[list[float]] = []  # Each is [start, end, offset, thickness].
    for start_m, end_m in pairwise(np.unique(spans_m.round(3)).tolist()):
        here_m = offsets_m[(spans_m[:, 0] < (start_m + end_m) / 2) & ((start_m + end_m) / 2 < spans_m[:, 1])]
        if len(here_m):
            _extend(stretches, [start_m, end_m, (here_m.min() + here_m.max()) / 2, float(np.ptp(here_m))])
    # At a corner or a junction one face runs on alone, for no more than the other wall's thickness.
    long = [stretch for stretch in stretches if stretch[1] - stretch[0] > MAX_THICKNESS_M]
    merged: list[list[float]] = []
    for start_m, end_m, *shape in stretches:
        if long and end_m - start_m <= MAX_THICKNESS_M:
            shape = min(long, key=lambda other: max(other[0] - end_m, start_m - other[1]))[2:]
        _extend(merged, [start_m, end_m, *shape])
    return [
        (longest_m[0] + np.array([[start_m, offset_m], [end_m, offset_m]]) @ axes, thickness_m)
        for start_m, end_m, offset_m, thickness_m in merged
    ]


def _extend(stretches: list[list[float]], new: list[float]) -> None:
    """Add a stretch, or lengthen the last one if it is in line with it."""
    if stretches and new[0] - stretches[-1][1] < SLIP_M and abs(new[2] - stretches[-1][2]) < SLIP_M:
        stretches[-1][1] = new[1]
    else:
        stretches.append(new)
