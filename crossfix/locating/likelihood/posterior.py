"""The posterior of a batch of fixes: the prior times the likelihood of all evidence."""

import numpy as np

from crossfix.locating.likelihood.prior import Prior
from crossfix.locating.likelihood.spaces import FLOOR, LOG_CHANCE, Space
from crossfix.radio.cells import Cells
from crossfix.radio.kind import Evidence
from crossfix.radio.walls import WallLosses

#: Before any measurement, a place just outside the building is this likely against one inside. It halves over
#: `OUTSIDE_M`, and it is less again beside an upper floor, where there is seldom anything to stand on.
OUTSIDE_DENSITY = 0.06
OUTSIDE_M = 3.0
#: Where walls are drawn they weigh against a place outside by themselves, and the prior may fall more slowly.
OUTSIDE_WALLS_M = 6.0
UPSTAIRS_OUTSIDE = 0.1
#: Likewise a place indoors with no slab under it, as beside a mezzanine. Only stairs and lifts take a tag there.
ALOFT_DENSITY = 0.003


class Posterior:
    """Scores the tiles of a space."""

    def __init__(self, space: Space, evidence: list[Evidence], prior: Prior | None, walls: WallLosses | None) -> None:
        self.space, self.evidence, self._prior, self._walls = space, evidence, prior, walls
        self._near_m2 = np.square(space.around.near_m, dtype=np.float32)[:, None]
        corners_m = space.site.building.tag_box_m[:, None, :2] - space.origin_m[:, :2]
        self._low_m, self._high_m = corners_m.astype(np.float32)[..., None]

    def beyond_m(self, centre_m: np.ndarray) -> np.ndarray:
        """Return how far (fix, tile) places (fix, xyz, tile) lie outside the building. It is negative indoors."""
        if not (building := self.space.site.building).is_box:
            return building.outside_m(self._in_world_m(centre_m)).astype(np.float32)
        beyond_m = np.maximum(self._low_m - centre_m[:, :2], centre_m[:, :2] - self._high_m)
        return np.maximum(beyond_m[:, 0], beyond_m[:, 1])

    def log_mass(self, tiles: np.ndarray) -> np.ndarray:
        """Return (fix, tile): the logarithm of the chance that the tag is in each, up to a constant for each fix."""
        space = self.space
        centre_m, sides_m, blur_m = space.centres_m(tiles), space.sides_m(tiles), space.blur_m(tiles)
        floor = tiles[:, FLOOR].astype(np.int32)
        # A point spread evenly along a side has a twelfth of its squared length as its variance.
        wide_m2, deep_m2 = (np.square(np.maximum(each[:, 0], each[:, 1])) / 12 for each in (sides_m, blur_m))
        cells = Cells(space.origin_m, centre_m, wide_m2, deep_m2, np.square(sides_m[:, 2]) / 12, floor, self._walls)

        density = np.ones(floor.shape, np.float32)
        if self._prior is not None:
            density = self._prior.density(space.origin_m[:, :2], centre_m[:, :2], sides_m[:, :2], floor)
        density = self._in_building(density, centre_m, sides_m, floor)
        density /= 1 + np.square((np.square(centre_m[:, 0]) + np.square(centre_m[:, 1])) / self._near_m2)
        total = tiles[:, LOG_CHANCE] + np.log(density * sides_m[:, 0] * sides_m[:, 1] + 1e-30)
        for evidence in self.evidence:
            total += evidence.log_likelihood(cells)
        return total

    def _in_building(
        self, density: np.ndarray, centre_m: np.ndarray, sides_m: np.ndarray, floor: np.ndarray
    ) -> np.ndarray:
        """Lower the prior's density (fix, tile) where there is no floor to stand on."""
        building, beyond_m = self.space.site.building, self.beyond_m(centre_m)
        outside = np.where(floor != building.ground_floor, np.float32(UPSTAIRS_OUTSIDE), 1) * OUTSIDE_DENSITY
        outside /= 1 + np.square(np.maximum(beyond_m, 0) / (OUTSIDE_WALLS_M if self.space.site.walls else OUTSIDE_M))
        if building.is_box:  # The tiles then end at its sides.
            return np.where(beyond_m > 0, outside, density)
        width_m = np.maximum(sides_m[:, 0], sides_m[:, 1]) + 1e-6
        indoors = on_slab = (0.5 - beyond_m / width_m).clip(0, 1)  # About that share of each tile is.
        if building.outlines != building.indoors:
            on_slab = (0.5 - building.off_slab_m(self._in_world_m(centre_m), floor) / width_m).clip(0, indoors)
        return (on_slab * density + (indoors - on_slab) * ALOFT_DENSITY + (1 - indoors) * outside).astype(np.float32)

    def _in_world_m(self, centre_m: np.ndarray) -> np.ndarray:
        """Turn places (fix, xyz, tile) from the space's origins into positions (fix, tile, xyz)."""
        return (centre_m + self.space.origin_m[..., None]).mT

    def points(self, position_m: np.ndarray) -> Cells:
        """Make points of positions (fix, point, xyz) in the world, for the evidence to judge."""
        return Cells.at(position_m, self.space.site.building.floor_of(position_m[..., 2]), self._walls)
