"""A model's fix as evidence, so that other receivers' measurements can be weighed with it."""

import numpy as np

from crossfix.radio.cells import Cells
from crossfix.radio.kind import Evidence
from crossfix.radio.links import Links
from crossfix.shared.site import Site

#: The errors of a fix follow a Student's t distribution with this many degrees of freedom.
DOF = 3.0
#: Its scale matrix is this share of the Gaussian covariance that has the same 95% radius.
SCALE_SHARE = 0.31
#: The logarithm of the odds against another floor than the fix's.
OTHER_FLOOR = 4.0


class FixEvidence(Evidence):
    """Positions (fix, xyz), which are NaN where there is none, and covariances (fix, xy, xy) that match their radii."""

    def __init__(self, site: Site, position_m: np.ndarray, covariance_m2: np.ndarray) -> None:
        self._given = np.isfinite(position_m[:, :1])
        self._position_m = np.nan_to_num(position_m)
        self._scale_m2 = np.where(self._given[..., None], SCALE_SHARE * covariance_m2, np.eye(2)).astype(np.float32)
        self._floor = site.building.floor_of(self._position_m[:, 2:])
        self.links = Links(site, np.empty(0, int), np.empty(0, int), len(position_m))

    def log_likelihood(self, cells: Cells) -> np.ndarray:
        """See `Evidence`."""
        offset_m = cells.centre_m + (cells.origin_m - self._position_m).astype(np.float32)[..., None]
        x_m, y_m = offset_m[:, 0], offset_m[:, 1]
        xx, yy = (self._scale_m2[:, axis, axis, None] + cells.wide_m2 + 1e-4 for axis in (0, 1))
        xy = self._scale_m2[:, 0, 1, None]
        determinant = xx * yy - xy * xy
        square = (yy * x_m * x_m - 2 * xy * x_m * y_m + xx * y_m * y_m) / determinant
        across = -0.5 * np.log(determinant) - (DOF / 2 + 1) * np.log(1 + square / DOF)
        return self._given * (across - np.float32(OTHER_FLOOR) * (cells.floor != self._floor))

    def support(self, points: Cells) -> np.ndarray:
        """See `Evidence`."""
        return 2.0 * self._given
