"""The likelihood of ranges and angles: a path is clear or blocked, or the report is an outlier."""

import math

import numpy as np

from crossfix.locating.likelihood.links import TINY_M2, Links
from crossfix.shared.site import Site
from crossfix.shared.site.calibration import ErrorModel

#: An outlying range is as likely as one drawn evenly from this span.
OUTLIER_SPAN_M = 30.0
#: Longer ranges are absurd, and all alike.
MAX_RANGE_M = 1e5
NO_BLUR = np.zeros((2, 1, 1), np.float32)


class Mixture:
    """Links that all measured the same quantities. A link's range and angles share one state.

    Densities are relative to that of an angle drawn at random. `Evidence` gives the axes.
    """

    def __init__(self, site: Site, links: Links) -> None:
        self.fix, self.anchor, self._model = links.fix, links.anchor, site.error_model
        measured = np.isfinite([links.range_m[0], links.azimuth_deg[0], links.elevation_deg[0]]).tolist()
        self._ranged, self._has_azimuth, self._has_elevation = measured
        self._count = sum(measured)
        self._range_m = np.clip(links.range_m, -MAX_RANGE_M, MAX_RANGE_M)[:, None]
        elevation_rad = np.radians(links.elevation_deg)[:, None]
        self._cos_elevation, self._sin_elevation = np.cos(elevation_rad), np.sin(elevation_rad)
        # The first axis lies along the reported azimuth, so that its error needs no trigonometry in each cell.
        self.axes = np.tile(np.eye(3), (len(links), 1, 1))
        if self._has_azimuth:
            azimuth_rad = np.radians(links.azimuth_deg, dtype=float)
            self.axes[:, 0, 0] = self.axes[:, 1, 1] = np.cos(azimuth_rad)
            self.axes[:, 0, 1] = np.sin(azimuth_rad)
            self.axes[:, 1, 0] = -self.axes[:, 0, 1]
        if self._has_azimuth or self._has_elevation:
            self.axes = self.axes @ site.rotations[links.anchor].mT
        # Errors on a clear path follow a Student t distribution, with degrees of freedom that make its exponent whole.
        # A range and an angle that agree vouch for each other, so their tails are lighter.
        self._exponent = self._count + (4 if self._ranged and self._count > 1 else 1)
        self._dof = 2 * self._exponent - self._count
        self._peak = math.gamma(self._exponent) / math.gamma(self._dof / 2) / math.pi ** (self._count / 2)
        self._peak *= (2 * math.pi) ** self._has_azimuth * math.pi**self._has_elevation

    def densities(self, local_m: np.ndarray, blur_m2: np.ndarray, model: ErrorModel) -> tuple[np.ndarray, np.ndarray]:
        """Return the densities (link, cell) of each report having come by a clear path, and in any other way."""
        dof = self._dof
        along_m, _, up_m = local_m
        along_m2, across_m2, up_m2 = np.square(local_m)
        flat_m2 = along_m2 + across_m2 + TINY_M2
        distance_m2 = flat_m2 + up_m2
        distance_m = np.sqrt(distance_m2)
        halving_m2 = model.clear_distance_m**2
        clear = (1 - model.outlier_share) * model.clear_share * halving_m2 / (halving_m2 + distance_m2)
        wide_m2, tall_m2 = dof * blur_m2
        misfits, variances = [], []
        if self._ranged:
            excess_m = self._range_m - distance_m
            misfits.append(np.square(excess_m))
            variances.append(up_m2 / distance_m2 * tall_m2 + (wide_m2 + dof * model.range_m**2))
            # A blocked path only adds length, by a log-logistic amount.
            median_m2 = blur_m2[0] + model.blocked_excess_m**2
            blocked = (excess_m + np.abs(excess_m)) * median_m2 / np.square(misfits[0] + median_m2)
            other = (1 - model.outlier_share - clear) * blocked + model.outlier_share / OUTLIER_SPAN_M
        else:
            other = 1 - clear
        if self._has_azimuth or self._has_elevation:
            flat_m = np.sqrt(flat_m2)
            to_rad = math.radians(model.ranged_angle_factor if self._ranged else 1)
            if self._has_azimuth:
                misfits.append(2 - 2 * along_m / flat_m)  # The squared chord, which is the squared angle when small.
                variances.append(wide_m2 / flat_m2 + dof * (model.azimuth_deg * to_rad) ** 2)
            if self._has_elevation:
                misfits.append(2 - 2 * (flat_m * self._cos_elevation + up_m * self._sin_elevation) / distance_m)
                variances.append((wide_m2 + tall_m2) / distance_m2 + dof * (model.elevation_deg * to_rad) ** 2)
        misfit, volume = 1 + misfits[0] / variances[0], variances[0]
        for more, variance in zip(misfits[1:], variances[1:], strict=True):
            misfit, volume = misfit + more / variance, volume * variance
        clear *= self._peak
        clear /= np.sqrt(volume)
        for _ in range(self._exponent):
            clear /= misfit
        return clear, other

    def log_likelihood(self, local_m: np.ndarray, blur_m2: np.ndarray) -> np.ndarray:
        """Return (link, cell)."""
        clear, other = self.densities(local_m, blur_m2, self._model)
        return np.log(clear + other)

    def support(self, local_m: np.ndarray) -> np.ndarray:
        """Count (link, cell) the measurements of the links that may well be clear. Any three sane ranges make two."""
        clear, other = self.densities(local_m, NO_BLUR, self._model)
        sane = (self._range_m > 0) & (self._range_m < np.linalg.norm(local_m, axis=0) + OUTLIER_SPAN_M)
        return np.where(clear > other / 10, self._count, 0.7 * sane)

    def bearings(self) -> np.ndarray:
        """Return the reported directions (link, xyz). One without an elevation lies in the anchor's own xy plane."""
        if not self._has_azimuth:
            return np.full((len(self.fix), 3), np.nan)
        if not self._has_elevation:
            return self.axes[:, 0]
        return self._cos_elevation * self.axes[:, 0] + self._sin_elevation * self.axes[:, 2]


def by_kind(links: Links) -> list[Links]:
    """Split links by the quantities that they measured."""
    kind = np.isfinite(links.range_m) + 2 * np.isfinite(links.azimuth_deg) + 4 * np.isfinite(links.elevation_deg)
    return [links[kind == present] for present in np.unique(kind)]
