"""Where straight paths meet straight pieces of wall, seen from above.

A path's line passes between a piece's corners if one of them lies to its left and the other does not. A corner that is
exactly on the line thus counts as to its right, so two pieces that meet there count once.
"""

from collections.abc import Iterator

import numpy as np

#: Paths are set against pieces in about this many pairs at a time, which keeps the work in the processor's cache.
_PAIRS_PER_RUN = 1 << 15
#: From this many paths on, sorting them by direction is quicker than trying every pair.
_MIN_IN_FAN = 64

#: Each (meeting,): the path, the piece, and the share of the path's length at which its line meets the piece.
Meetings = tuple[np.ndarray, np.ndarray, np.ndarray]


def meetings(start_m: np.ndarray, span_m: np.ndarray, pieces_m: np.ndarray) -> Iterator[Meetings]:
    """Yield in runs all meetings of paths with pieces (piece, end, xy), and some that lie beyond a path's ends.

    A path goes from `start_m` (path, xy) to that plus `span_m` (path, xy).
    """
    pieces_m = pieces_m - start_m[0]
    if len(start_m) >= _MIN_IN_FAN and (start_m == start_m[0]).all():
        return _in_a_fan(span_m, pieces_m)
    return _of_every_pair(start_m - start_m[0], span_m, pieces_m)


def _of_every_pair(start_m: np.ndarray, span_m: np.ndarray, pieces_m: np.ndarray) -> Iterator[Meetings]:
    left, along_m = span_m[:, ::-1] * [-1, 1], pieces_m[:, 1] - pieces_m[:, 0]
    offset = np.vecdot(left, start_m)[:, None]
    step = _PAIRS_PER_RUN // len(pieces_m) + 1
    for first in range(0, len(start_m), step):
        run = slice(first, first + step)
        is_left = [left[run] @ pieces_m[:, end].T > offset[run] for end in (0, 1)]
        path, piece = np.divmod(np.flatnonzero(is_left[0] != is_left[1]), len(pieces_m))
        path += first
        its_along_m, to_corner_m = along_m.take(piece, 0).T, (pieces_m[:, 0].take(piece, 0) - start_m.take(path, 0)).T
        yield path, piece, _cross(to_corner_m, its_along_m) / _cross(span_m.take(path, 0).T, its_along_m)


def _in_a_fan(span_m: np.ndarray, pieces_m: np.ndarray) -> Iterator[Meetings]:
    """All paths start at the origin. In order of direction, those that pass between two corners follow each other."""
    direction_rad = _direction_rad(span_m)
    order = direction_rad.argsort()
    along_m = (pieces_m[:, 1] - pieces_m[:, 0]).T
    turn = _cross(pieces_m[:, 0].T, along_m)  # It is positive if a piece runs anticlockwise about the origin.
    corners_rad = _direction_rad(pieces_m).T
    right_rad, left_rad = np.where(turn > 0, corners_rad, corners_rad[::-1])
    first, stop = direction_rad[order].searchsorted([right_rad, left_rad])
    # A piece spans less than half a turn. So if its angles fall, it lies across the seam at 180 degrees.
    counts = np.maximum(stop - first + len(order) * (left_rad < right_rad - np.pi / 2), 0)
    order = np.tile(order, 2)
    sorted_m = span_m.T.take(order, 1)
    runs = np.flatnonzero(np.diff(counts.cumsum() // _PAIRS_PER_RUN)) + 1
    for pieces in np.split(np.arange(len(counts)), runs):
        own = counts[pieces]
        place = np.arange(own.sum()) + (first[pieces] + own - own.cumsum()).repeat(own)
        share = turn[pieces].repeat(own) / _cross(sorted_m.take(place, 1), along_m[:, pieces].repeat(own, 1))
        yield order.take(place), pieces.repeat(own), share


def _direction_rad(vector_m: np.ndarray) -> np.ndarray:
    """Adding zero makes -0.0 into 0.0, so that a direction has one angle."""
    return np.arctan2(vector_m[..., 1] + 0.0, vector_m[..., 0] + 0.0)


def _cross(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the cross products (...) of vectors (xy, ...)."""
    return one[0] * other[1] - one[1] * other[0]
