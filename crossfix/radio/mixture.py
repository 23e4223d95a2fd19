"""The evidence of ranges and angles: a path is clear or blocked (NLOS), or the report is an outlier."""

import math

import numpy as np

from crossfix.radio.cells import TINY_M2, Cells
from crossfix.radio.kind import MOST_SQUARE, Evidence, Kind
from crossfix.radio.links import Links, Readings, links_of
from crossfix.radio.walls import clear_chance
from crossfix.shared.geometry import direction
from crossfix.shared.reports import Joined, Reports
from crossfix.shared.site import Site
from crossfix.shared.site.calibration import ErrorModel

#: An outlying range is as likely as one drawn evenly from this span.
OUTLIER_SPAN_M = 30.0
#: About the density of a range that is blocked, or wrong, by a few metres.
STRAY_DENSITY_PER_M = 0.01
#: Longer ranges are absurd, and all alike.
MAX_RANGE_M = 1e5
#: A plausible range supports a position by this much even if it is blocked, so that three of them give a fix.
BLOCKED_SUPPORT = 0.7
#: The mean of a Student's t error's square, when it is cut off at `MOST_SQUARE`.
USUAL_SQUARE = 1.5


class MixtureKind(Kind):
    """Reads what anchors worked out themselves."""

    def locating_rows(self, reports: Reports) -> np.ndarray:
        """Mark (row,) the rows with a range or an angle."""
        return reports.has_range_or_azimuth | np.isfinite(reports.elevation_deg)

    def read(self, joined: Joined, up: np.ndarray | None = None) -> list[Evidence]:
        """See `Kind`."""
        return [*self.mixtures(joined)]

    def mixtures(self, joined: Joined) -> list["Mixture"]:
        """Split a batch's links by the quantities that they measured."""
        found = links_of(joined)
        kind = np.isfinite(found.range_m) + 2 * np.isfinite(found.azimuth_deg) + 4 * np.isfinite(found.elevation_deg)
        return [Mixture(self.site, found[kind == present], len(joined)) for present in np.unique(kind)]


class Mixture(Evidence):
    """Links that all measured the same quantities. A link's range and angles are clear or blocked together.

    Densities are relative to that of an angle drawn at random.
    """

    def __init__(self, site: Site, readings: Readings, fixes: int) -> None:
        self.links, self._readings = Links(site, readings.fix, readings.anchor, fixes), readings
        self._model = site.error_model
        measured = np.isfinite([readings.range_m[0], readings.azimuth_deg[0], readings.elevation_deg[0]]).tolist()
        self._ranged, self._has_azimuth, self._has_elevation = measured
        self._count = sum(measured)
        self._range_m = np.clip(readings.range_m, -MAX_RANGE_M, MAX_RANGE_M)[:, None]
        angles_rad = np.radians([readings.azimuth_deg, readings.elevation_deg], dtype=np.float32)[..., None]
        self._cos_azimuth, self._cos_elevation = np.cos(angles_rad)
        self._sin_azimuth, self._sin_elevation = np.sin(angles_rad)

        # Errors on a clear path follow a Student's t distribution, with degrees of freedom that make its exponent
        # whole. A range and an angle that agree are unlikely both to be echoes, so their tails are lighter.
        self._exponent = self._count + (4 if self._ranged and self._count > 1 else 1)
        self._dof = 2 * self._exponent - self._count
        self._peak = math.gamma(self._exponent) / math.gamma(self._dof / 2) / math.pi ** (self._count / 2)
        self._peak *= (2 * math.pi) ** self._has_azimuth * math.pi**self._has_elevation

    def _errors(self, cells: Cells, model: ErrorModel) -> tuple[np.ndarray, np.ndarray]:
        """Return (link, cell) the squared Mahalanobis distance over the degrees of freedom, and the determinant."""
        lines, fix, dof = cells.seen_by(self.links), self.links.fix, self._dof
        squares, variances = [], []
        if self._ranged:
            squares.append(np.square(self._range_m - lines.distance_m))
            steepness = np.square(lines.offset_m[2]) / lines.distance_m2
            variances.append(steepness * (dof * cells.tall_m2)[fix] + (dof * (cells.deep_m2 + model.range_m**2))[fix])
        if self._has_azimuth or self._has_elevation:
            ahead_m, left_m, up_m = lines.local_m
            flat_m2 = ahead_m * ahead_m + left_m * left_m + TINY_M2
            flat_m, to_rad = np.sqrt(flat_m2), math.radians(model.ranged_angle_factor if self._ranged else 1)
            # The squared chord between two directions is their squared angle when small, and needs no trigonometry.
            if self._has_azimuth:
                squares.append(2 - 2 * (ahead_m * self._cos_azimuth + left_m * self._sin_azimuth) / flat_m)
                variances.append((dof * cells.wide_m2)[fix] / flat_m2 + dof * (model.azimuth_deg * to_rad) ** 2)
            if self._has_elevation:
                squares.append(2 - 2 * (flat_m * self._cos_elevation + up_m * self._sin_elevation) / lines.distance_m)
                blur_m2 = (dof * (cells.wide_m2 + cells.tall_m2))[fix]
                variances.append(blur_m2 / lines.distance_m2 + dof * (model.elevation_deg * to_rad) ** 2)
        distance, determinant = squares[0] / variances[0], variances[0]
        for square, variance in zip(squares[1:], variances[1:], strict=True):
            distance, determinant = distance + square / variance, determinant * variance
        return distance, determinant

    def _clear_chance(self, cells: Cells, model: ErrorModel) -> np.ndarray:
        """Return (link, cell). It falls with the length of the path, and with the walls on it."""
        lines, halving_m2 = cells.seen_by(self.links), model.clear_distance_m**2
        clear = (1 - model.outlier_share) * model.clear_share * halving_m2 / (halving_m2 + lines.distance_m2)
        return clear if lines.loss_db is None else clear * clear_chance(lines.loss_db)

    def densities(self, cells: Cells, model: ErrorModel) -> tuple[np.ndarray, np.ndarray]:
        """Return the densities (link, cell) of each report having come by a clear path, and in any other way."""
        lines, clear = cells.seen_by(self.links), self._clear_chance(cells, model)
        if self._ranged:
            # A blocked path only adds length, by a log-logistic amount.
            excess_m = self._range_m - lines.distance_m
            median_m2 = (cells.deep_m2 + model.blocked_excess_m**2)[self.links.fix]
            blocked = (excess_m + np.abs(excess_m)) * median_m2 / np.square(excess_m * excess_m + median_m2)
            other = (1 - model.outlier_share - clear) * blocked + model.outlier_share / OUTLIER_SPAN_M
        else:
            other = 1 - clear
        distance, determinant = self._errors(cells, model)
        distance += 1
        clear *= self._peak / np.sqrt(determinant)
        for _ in range(self._exponent):
            clear /= distance
        return clear, other

    def log_likelihood(self, cells: Cells) -> np.ndarray:
        """See `Evidence`."""
        clear, other = self.densities(cells, self._model)
        return self.links.per_fix(np.log(clear + other))

    def fit(self, points: Cells) -> np.ndarray:
        """A range that is longer than the distance counts as an outlier, like one that is shorter."""
        clear, other = self.densities(points, self._model)
        return self.links.per_fix(np.log(clear + (STRAY_DENSITY_PER_M if self._ranged else other)))

    def support(self, points: Cells) -> np.ndarray:
        """Count the measurements of the links that may well be clear."""
        clear, other = self.densities(points, self._model)
        plausible = (self._range_m > 0) & (self._range_m < points.seen_by(self.links).distance_m + OUTLIER_SPAN_M)
        return self.links.per_fix(np.where(clear > other / 10, self._count, BLOCKED_SUPPORT * plausible))

    def disagreement(self, points: Cells) -> tuple[np.ndarray, np.ndarray]:
        """See `Evidence`. A link that is not clear is expected to be far off."""
        most, clear = MOST_SQUARE * self._count, self._clear_chance(points, self._model)
        found = np.minimum(self._dof * self._errors(points, self._model)[0], most)
        return self.links.per_fix(found), self.links.per_fix(clear * USUAL_SQUARE * self._count + (1 - clear) * most)

    def bearings(self) -> np.ndarray:
        """Return the reported directions (link, xyz). One without an elevation lies in the anchor's own xy plane."""
        if not self._has_azimuth:
            return super().bearings()
        own = direction(self._readings.azimuth_deg, np.nan_to_num(self._readings.elevation_deg))
        return np.einsum("la,lax->lx", own, self.links.anchor_from_world)
