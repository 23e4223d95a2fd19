"""The evidence of what anchors work out themselves: a path is clear or blocked (NLOS), or the report is an outlier."""

import math
from collections.abc import Collection
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from crossfix.radio.angles import AZIMUTH, ELEVATION
from crossfix.radio.cells import Cells
from crossfix.radio.kind import MOST_SQUARE, Evidence, Kind
from crossfix.radio.links import Links, Readings, links_of
from crossfix.radio.propagation import clear_chance
from crossfix.radio.quantity import Quantity
from crossfix.radio.ranges import RANGE
from crossfix.shared.geometry import direction
from crossfix.shared.reports import Joined, Reports
from crossfix.shared.site import Site
from crossfix.shared.site.calibration import ErrorModel

QUANTITIES: tuple[Quantity, ...] = (RANGE, AZIMUTH, ELEVATION)
#: The keys of `ErrorModel` that hold for all of them.
PATH_KEYS = ("clear_share", "clear_distance_m", "outlier_share")
#: About the density of a range that is blocked, or wrong, by a few metres, against that of one drawn at random.
STRAY_RANGE_DENSITY = 0.3
#: The shortest of this many ranges shows how far the nearest anchor is.
OPEN_ANCHORS = 3
#: See `Mixture.wary`.
WARY_FACTORS = {"clear_distance_m": 0.35, "blocked_growth": 8.0}
#: See `Mixture.repeated`.
LIGHT_TAILS_FACTOR = 1.25
#: Larger values are absurd, and all alike.
MAX_VALUE = 1e5
#: A plausible range supports a position by this much even if it is blocked, so that three of them give a fix.
BLOCKED_SUPPORT = 0.7


class MixtureKind(Kind):
    """Reads ranges and angles."""

    measures = tuple(quantity.name for quantity in QUANTITIES)

    def locating_rows(self, reports: Reports) -> np.ndarray:
        """Mark (row,) the rows with a range or an angle."""
        return np.logical_or.reduce([np.isfinite(getattr(reports, each.column)) for each in QUANTITIES])

    def read(self, joined: Joined, model: ErrorModel, up: np.ndarray | None = None) -> list[Evidence]:
        """See `Kind`."""
        return [mixture.wary() for mixture in mixtures(self.site, model, links_of(joined), len(joined))]

    def clear_chance(self, distance_m2: np.ndarray, loss_db: np.ndarray) -> np.ndarray:
        """See `Kind`."""
        return clear_chance(self.site.error_model, distance_m2, loss_db)

    def forecast(self, anchor: int, measures: Collection[str], local_m: np.ndarray) -> list[tuple[np.ndarray, float]]:
        """See `Kind`."""
        model, ranged = self.site.error_model, RANGE.name in measures
        return [
            (each.jacobian(local_m), each.scale(model, ranged=ranged)) for each in QUANTITIES if each.name in measures
        ]


def mixtures(site: Site, model: ErrorModel, readings: Readings, fixes: int) -> list["Mixture"]:
    """Split a batch's links by the quantities that they measured."""
    code = sum(np.isfinite(getattr(readings, each.column)) << bit for bit, each in enumerate(QUANTITIES))
    return [Mixture(site, model, readings, code == present, fixes) for present in np.unique(code)]


class Linearised(NamedTuple):
    """Links at one place for each fix. Residuals and their Jacobians are in units of the errors' scales."""

    residual: np.ndarray  # (link, quantity)
    jacobian: np.ndarray  # (link, quantity, xyz): of the prediction, along the world's axes
    weight: np.ndarray  # (link,): for iteratively reweighted least squares; near 0 unless the link is clear


def normal_equations(
    found: list["Mixture"], points: Cells, spread_m2: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[Linearised]]:
    """Linearise links as `Mixture.linearised` does.

    Return the robust least-squares information (fix, xyz, xyz), its pull (fix, xyz) from each point, and the links.
    """
    information, pull = np.zeros_like(spread_m2), np.zeros(spread_m2.shape[:2])
    linearised = [mixture.linearised(points, spread_m2) for mixture in found]
    for mixture, (residual, jacobian, weight) in zip(found, linearised, strict=True):
        weighted = (weight[:, None, None] * jacobian).mT
        information += mixture.links.per_fix(weighted @ jacobian)
        pull += mixture.links.per_fix(np.matvec(weighted, residual))
    return information, pull, linearised


class Mixture(Evidence):
    """Links that all measured the same quantities. A link's range and angles are clear or blocked together.

    Densities are relative to that of values drawn at random.
    """

    def __init__(self, site: Site, model: ErrorModel, readings: Readings, rows: np.ndarray, fixes: int) -> None:
        """Take the `rows` (link,) of some readings that are marked."""
        self.rows, readings = rows, readings if rows.all() else readings[rows]
        self.links, self.readings, self.model = Links(site, readings.fix, readings.anchor, fixes), readings, model
        #: By quantity, (link, 1).
        self.values = {
            each: (each.to_si * column[:, None]).clip(-MAX_VALUE, MAX_VALUE).astype(np.float32)
            for each in QUANTITIES
            if np.isfinite((column := getattr(readings, each.column))[0])
        }
        self._ranged, self._count = RANGE in self.values, len(self.values)
        self._open_m = None
        self._as_fitted: Mixture | None = None
        if self._ranged:
            nearest_m = np.full((fixes, 1), MAX_VALUE, np.float32)
            np.minimum.at(nearest_m, readings.fix, self.values[RANGE])
            self._open_m = (nearest_m[:, 0] * (np.bincount(readings.fix, minlength=fixes) >= OPEN_ANCHORS)).take(
                readings.fix
            )[:, None]
        # A range picks out the first path, so errors have lighter tails where there is one.
        self._set_tails(4 if self._ranged and self._count > 1 else 3 if self._ranged else 1)

    def _set_tails(self, lightness: int) -> None:
        """Errors on a clear path follow a Student's t distribution, whose degrees of freedom make its power whole."""
        self._exponent, self._dof = self._count + lightness, self._count + 2 * lightness
        self._peak = math.gamma(self._exponent) / math.gamma(self._dof / 2) / (math.pi * self._dof) ** (self._count / 2)
        self._peak *= math.prod(each.span for each in self.values)

    def under(self, model: ErrorModel) -> Self:
        """Return the same links under another error model."""
        other = copy(self)
        other.model = model
        return other

    def wary(self) -> Self:
        """Return the links as tags are located by them. Ranges then expect more and longer detours than were fitted.

        Links are taken to be independent, but one obstacle blocks several anchors, for as long as the tag is behind it.
        Counted as separate evidence, their detours would be better explained by a place further from them all.
        """
        if not self._ranged:
            return self
        wider = {key: factor * getattr(self.model, key) for key, factor in WARY_FACTORS.items()}
        other = self.under(self.model.model_copy(update=wider))
        other._as_fitted = self
        return other

    def repeated(self) -> Self:
        """Angles get lighter tails about the same spread.

        With heavy ones, many packets from one place would side with whichever anchors happen to agree best there.
        """
        if self._ranged:
            return self
        wider = {each.column: LIGHT_TAILS_FACTOR * getattr(self.model, each.column) for each in self.values}
        other = self.under(self.model.model_copy(update=wider))
        other._set_tails(3)
        return other

    def scale(self, quantity: Quantity) -> float:
        """Return the scale of a quantity's errors on a clear path."""
        return quantity.scale(self.model, ranged=self._ranged)

    def _errors(self, cells: Cells) -> tuple[np.ndarray, np.ndarray | float]:
        """Return (link, cell) the squared Mahalanobis distance, and the determinant of the errors' scale matrix."""
        lines, squares, determinant = cells.seen_by(self.links), [], 1.0
        for quantity, value in self.values.items():
            variance = self.scale(quantity) ** 2 + (0.0 if cells.are_points else quantity.blur(cells, lines))
            squares.append(quantity.squared_error(value, lines) / variance)
            determinant = determinant * variance
        return sum(squares[1:], squares[0]), determinant

    def _clear_chance(self, cells: Cells) -> np.ndarray:
        lines = cells.seen_by(self.links)
        return clear_chance(self.model, lines.distance_m2, lines.loss_db, self._open_m)

    def _densities(
        self, cells: Cells, square: np.ndarray, determinant: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray]:
        lines, clear, outliers = cells.seen_by(self.links), self._clear_chance(cells), self.model.outlier_share
        other = 1 - outliers - clear
        for quantity, value in self.values.items():
            other *= quantity.blocked_density(value, cells, lines, self.model)
        spread = 1 + square * (1 / self._dof)
        clear *= self._peak / determinant**0.5
        for _ in range(self._exponent):
            clear /= spread
        return clear, other + outliers

    def densities(self, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        """Return the densities (link, cell) of each report having come by a clear path, and in any other way."""
        return self._densities(cells, *self._errors(cells))

    def log_likelihood(self, cells: Cells) -> np.ndarray:
        """See `Evidence`."""
        clear, other = self.densities(cells)
        return self.links.per_fix(np.log(clear + other))

    def linearised(self, points: Cells, spread_m2: np.ndarray) -> Linearised:
        """Set the links against one point for each fix, from which its tag may be off by (fix, xyz, xyz)."""
        local_m = points.seen_by(self.links).local_m[..., 0].astype(float)
        scales = np.array([self.scale(each) for each in self.values])
        residual = np.array(
            [each.residual(value[:, 0], each.predicted(local_m)) for each, value in self.values.items()]
        )
        residual, jacobian = residual.T / scales, np.array([each.jacobian(local_m) for each in self.values])
        jacobian = jacobian.transpose(2, 0, 1) @ self.links.anchor_from_world / scales[:, None]
        growth = 1 + np.vecdot(jacobian @ spread_m2[self.links.fix], jacobian)
        square = (np.square(residual) / growth).sum(axis=1, keepdims=True)
        clear, other = self._densities(points, square, growth.prod(axis=1, keepdims=True) * scales.prod() ** 2)
        weight = clear / (clear + other) * (self._dof + self._count) / (self._dof + square)
        return Linearised(residual, jacobian, weight[:, 0])

    def fit(self, points: Cells) -> np.ndarray:
        """A range that is longer than the distance counts as an outlier, like one that is shorter."""
        clear, other = self.densities(points)
        return self.links.per_fix(np.log(clear + (STRAY_RANGE_DENSITY if self._ranged else other)))

    def support(self, points: Cells) -> np.ndarray:
        """Count the measurements of the links that may well be clear."""
        clear, other = self.densities(points)
        range_m = self.readings.range_m[:, None]
        plausible = (range_m > 0) & (range_m < points.seen_by(self.links).distance_m + RANGE.span)
        return self.links.per_fix(np.where(clear > other / 10, self._count, BLOCKED_SUPPORT * plausible))

    def disagreement(self, points: Cells) -> tuple[np.ndarray, np.ndarray]:
        """See `Evidence`. A link that is not clear is expected to be far off, as often as was fitted."""
        most, clear = MOST_SQUARE * self._count, (self._as_fitted or self)._clear_chance(points)
        found = np.minimum(self._errors(points)[0], most)
        usual = self._count * (1 + 1.5 / self._dof)  # About the mean of a Student's t's square, cut off likewise.
        return self.links.per_fix(found), self.links.per_fix(clear * usual + (1 - clear) * most)

    def bearings(self) -> np.ndarray:
        """Return the reported directions (link, xyz). One without an elevation lies in the anchor's own xy plane."""
        if AZIMUTH not in self.values:
            return super().bearings()
        own = direction(self.readings.azimuth_deg, np.nan_to_num(self.readings.elevation_deg))
        return np.einsum("la,lax->lx", own, self.links.anchor_from_world)
