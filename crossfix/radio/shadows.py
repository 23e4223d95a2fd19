"""The shadows that walls cast on a grid, from one point: `Building.loss_db` for a whole table at once.

The places behind a piece of wall form a convex polygon, so they are one run of squares in each column of the grid.
Marking only the ends of each run, as a scanline fill does, spares a test of every square against every piece.
"""

import numpy as np

from crossfix.shared.columns import even_slices
from crossfix.shared.site.building import Building

#: Corners are turned by this hair, so that a place exactly in line with one falls on the side that `meetings` gives.
_NUDGE = np.exp(-1e-11j)
#: This many shadows at a time stay in the processor's cache.
_SHADOWS_PER_RUN = 256


def shadows_db(
    building: Building, origin_m: np.ndarray, heading: complex, sides_m: np.ndarray, heights_m: np.ndarray
) -> np.ndarray:
    """Add up (height, x, y) the walls' losses on the paths from an origin (xyz,) to a grid at some heights (height,).

    The grid's coordinates (xy, square) rise, and count from the origin along an x axis that is a unit complex number.
    """
    # (height, floor): the shares of a path between which it is on each floor.
    shares = (np.array([building.levels_m, building.ceilings_m])[:, None] - origin_m[2]) / (
        heights_m[:, None] - origin_m[2] + 1e-12
    )
    enters, leaves = np.sort(shares, axis=0).clip(1e-12, 1)
    start_m, end_m = ((building.segments_m - origin_m[:2]) @ [1, 1j] / heading).T
    turn_m2 = (start_m.conj() * end_m).imag
    right_m, left_m = np.where(turn_m2 > 0, [start_m, end_m], [end_m, start_m])
    layer, piece = np.nonzero((enters < leaves)[:, building.segment_floor] & (turn_m2 != 0))

    # Each shadow's four sides (side, shadow): a place p is within one if the dot product of p and `normal` > `least`.
    right_m, left_m, turn_m2, floor = right_m[piece], left_m[piece], abs(turn_m2[piece]), building.segment_floor[piece]
    normal = 1j * np.array([right_m * _NUDGE, -left_m * _NUDGE, right_m - left_m, left_m - right_m])
    least = turn_m2 * np.array([0 * floor, 0 * floor, (1 + 1e-12) / leaves[layer, floor], -1 / enters[layer, floor]])
    normal_y = np.where(normal.imag == 0, 1e-30, normal.imag)
    # As lines y = slope x + offset, some sides bound a shadow from below and the others from above.
    slope, offset_m, from_below = -normal.real / normal_y, (least / normal_y)[..., None], normal_y[..., None] > 0
    lower_m, upper_m = np.where(from_below, offset_m, -np.inf), np.where(from_below, np.inf, offset_m)

    (x_m, y_m), squares = sides_m, sides_m.shape[1]
    steps_db = np.zeros(len(heights_m) * squares * (squares + 1))
    for run in even_slices(len(piece), _SHADOWS_PER_RUN):
        edges_m = slope[:, run, None] * x_m
        low_m, high_m = (edges_m + lower_m[:, run]).max(0).clip(y_m[0]), (edges_m + upper_m[:, run]).min(0)
        shadow, column = np.divmod(covered := np.flatnonzero((low_m < high_m) & (low_m <= y_m[-1])), squares)
        first, loss_db = (layer[run][shadow] * squares + column) * (squares + 1), building.barrier_loss_db[piece[run]]
        for edge_m, step_db in ((low_m, loss_db), (high_m, -loss_db)):
            steps_db += np.bincount(first + y_m.searchsorted(edge_m.take(covered)), step_db[shadow], len(steps_db))
    return steps_db.reshape(-1, squares, squares + 1).cumsum(axis=2)[..., :-1].clip(0)
