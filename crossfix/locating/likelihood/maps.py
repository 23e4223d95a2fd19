"""One fix's posterior on an even grid, for the page to draw."""

import numpy as np

from crossfix.locating.engine import LikelihoodMap
from crossfix.locating.likelihood.posterior import Posterior
from crossfix.locating.likelihood.spaces import BELT_M, FIELDS, FLOOR, SIZE

#: A map's cells are no smaller than this, and are scored this many at a time.
MIN_CELL_M = 0.02
CELLS_PER_RUN = 4096
#: The heights are cut into up to this many layers, each at least so thick.
MAX_LAYERS, MIN_LAYER_M = 8, 0.3


def map_of(posterior: Posterior, position_m: np.ndarray, max_cells: int) -> LikelihoodMap:
    """Map a `Grid` of one fix on the floor of its position (xyz,), which may be NaN or lie outside the area."""
    space, building = posterior.space, posterior.space.site.building
    (low_m,), (high_m,) = space.around.core_m(space.site)
    if ((position_m[:2] < low_m) | (position_m[:2] > high_m)).any():
        low_m, high_m = np.minimum(low_m, position_m[:2] - BELT_M), np.maximum(high_m, position_m[:2] + BELT_M)
    floor = space.around.first_floor[0] if np.isnan(position_m[2]) else building.floor_at(position_m)
    bottom_m, top_m = building.tag_heights_m[floor]
    bottom_m, top_m = np.fmin(bottom_m, position_m[2]), np.fmax(top_m, position_m[2])

    # The smallest cell for which (width / cell + 1) (depth / cell + 1) cells are within the limit.
    width_m, depth_m = (high_m - low_m).tolist()
    spare, half_sum_m = max(max_cells - 1, 1e-3), (width_m + depth_m) / 2
    cell_m = (half_sum_m + np.sqrt(half_sum_m**2 + spare * width_m * depth_m)) / spare
    cell_m = float(np.clip(cell_m, MIN_CELL_M, max(width_m, depth_m, MIN_CELL_M)))
    layers = int(np.clip(np.ceil((top_m - bottom_m) / max(cell_m, MIN_LAYER_M)), 1, MAX_LAYERS))
    shape = (layers, int(np.ceil(depth_m / cell_m)), int(np.ceil(width_m / cell_m)))

    tiles = np.zeros((FIELDS, np.prod(shape)), np.float32)
    tiles[SIZE], tiles[FLOOR] = [[cell_m], [cell_m], [(top_m - bottom_m) / layers]], floor
    corner_m = [*low_m, bottom_m] - space.origin_m[0]
    tiles[:3] = corner_m[:, None] + (np.indices(shape)[::-1].reshape(3, -1) + 0.5) * tiles[SIZE]
    parts = np.array_split(tiles, 1 + tiles.shape[1] // CELLS_PER_RUN, axis=1)
    log_mass = np.hstack([posterior.log_mass(part[None]) for part in parts]).astype(float)
    probability = np.exp(log_mass - log_mass.max()).reshape(shape).sum(axis=0)
    return LikelihoodMap(tuple(low_m.tolist()), cell_m, probability / probability.sum())
