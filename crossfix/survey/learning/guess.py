"""A sample under one guess of the site and of where its tags were, and the steps that improve that guess."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from crossfix.radio.cells import Cells
from crossfix.radio.heights import usual_height_m, usual_variance_m2
from crossfix.radio.links import Sums, medians
from crossfix.radio.mixture import QUANTITIES, Mixture, mixtures
from crossfix.radio.walls import WallLosses
from crossfix.shared.site.calibration import ErrorModel
from crossfix.survey.adjustment.solver import Adjustment
from crossfix.survey.adjustment.terms import Prediction, Priors, stepped
from crossfix.survey.sightings import (
    AZIMUTH,
    COSINES,
    ELEVATION,
    RANGE,
    expected,
    from_above,
    relative_errors,
    seen_from,
)

#: A tag is about this near to where its track was, by a Student's t distribution with two degrees of freedom.
TRACK_ERROR_M = 1.0
#: A wrong site has shifted the tracks too, so while the site is fitted they hold the tags (xyz) much more loosely.
_TRACK_SAY = np.array([0.03, 0.03, 1])
#: The errors of direction cosines follow a Student's t distribution with this many degrees of freedom.
_COSINE_DOF = 1.5
_MIN_COSINE_ERROR = 0.003
#: Cosines that have come through this much wall count 1 / e.
_BENDING_LOSS_DB = 15.0
_PARTS = dict(zip(QUANTITIES, (RANGE, AZIMUTH, ELEVATION), strict=True))
_LONGEST_STEP_M = 2.0


@dataclass(frozen=True)
class Guess:
    """Each method returns a better one."""

    at: Prediction
    walls: WallLosses | None
    #: (fix,): how much each says that the others do not.
    weight: np.ndarray
    track_m: np.ndarray  # (fix, xyz): where each tag's track was
    spread_m2: np.ndarray  # (fix, xyz, xyz): the covariance of each tag's position
    model: ErrorModel
    #: (anchor,): the scale of the errors of direction cosines.
    cosine_error: np.ndarray

    def of_fixes(self, fixes: np.ndarray) -> Self:
        """Keep the fixes of a mask (fix,)."""
        at, links = self.at, fixes[self.at.seen.fix]
        seen = replace(at.seen[links], fix=fixes.cumsum()[at.seen.fix[links]] - 1)
        at = replace(at, seen=seen, loss_db=at.loss_db[links], tags_m=at.tags_m[fixes])
        return replace(
            self, at=at, weight=self.weight[fixes], track_m=self.track_m[fixes], spread_m2=self.spread_m2[fixes]
        )

    @cached_property
    def reported(self) -> np.ndarray:
        """The indices of the links that hold ranges or reported angles."""
        return np.flatnonzero(np.isfinite(self.at.seen.values[:, AZIMUTH:]).any(axis=1))

    @cached_property
    def mixtures(self) -> list[Mixture]:
        """Those links, as the site file's anchors would have measured them with the same residuals."""
        if not len(self.reported):
            return []
        at, seen = self.at, self.at.seen[self.reported]
        values = expected(seen_from(at.site, seen.anchor, at.tags_m[seen.fix])) + at.residual[self.reported]
        return mixtures(at.site, self.model, replace(seen, values=values).readings, len(self.weight))

    @cached_property
    def floor(self) -> np.ndarray:
        """(fix,): a tag stays on its track's floor."""
        return self.at.site.building.floor_of(self.track_m[:, 2])

    def points(self, places_m: np.ndarray) -> Cells:
        """Make points of some places (fix, point, xyz) for each tag."""
        return Cells.at(places_m, np.broadcast_to(self.floor[:, None], places_m.shape[:2]), self.walls)

    @cached_property
    def usual_m(self) -> np.ndarray:
        """(fix, xyz): the middle of each tag's prior."""
        return np.column_stack([self.track_m[:, :2], usual_height_m(self.at.site, self.floor)])

    def log_prior(self, places_m: np.ndarray) -> np.ndarray:
        """Return (fix, point) for places (fix, point, xyz), up to a constant.

        Alone, a fix often fits best where blocked ranges look clear. Its track has seen more, and holds it back.
        """
        square_m2 = np.square(places_m - self.usual_m[:, None])
        across = np.log1p(square_m2[..., :2].sum(axis=2) / (2 * TRACK_ERROR_M**2))
        return -2 * across - square_m2[..., 2] / (2 * usual_variance_m2(self.at.site))

    @cached_property
    def _firmness(self) -> np.ndarray:
        """(fix, xyz): the weights, in 1 / m^2, with which least squares follows that prior."""
        across = 4 / (2 * TRACK_ERROR_M**2 + np.square(self.at.tags_m - self.track_m)[:, :2].sum(axis=1))
        return np.column_stack([across, across, np.full(len(across), 1 / usual_variance_m2(self.at.site))])

    @cached_property
    def _cosines(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(link,): how many cosines each has, the scale of their errors, and their squared residuals in units of it."""
        seen = self.at.seen
        error = self.cosine_error[seen.anchor] * relative_errors(seen, self.at.loss_db)[:, 0]
        square = np.nan_to_num(np.square(self.at.residual[:, COSINES]).sum(axis=1)) / error**2
        return np.trace(seen.span, axis1=1, axis2=2), error, square

    @cached_property
    def say(self) -> np.ndarray:
        """(link,): the share with which each counts.

        IQ that has come through much wall, or down through a slab, is bent alike for all the tags beyond. No number
        of such sightings averages that out, and they would pass for a tilt.
        """
        seen, loss_db = self.at.seen, self.at.loss_db
        unbent = np.exp(-np.square(loss_db / _BENDING_LOSS_DB))
        unbent[from_above(self.at.site, seen.anchor, self.track_m[seen.fix], loss_db)] = 0
        return np.where(np.isfinite(seen.values[:, 0]), unbent, 1)

    @cached_property
    def precision(self) -> np.ndarray:
        """(link, 5): the weights of the measurements. They are near 0 unless a link is clear."""
        precision, (count, error, square) = np.zeros(self.at.seen.values.shape), self._cosines
        say = self.say * (count > 0)
        precision[:, COSINES] = (say * (_COSINE_DOF + count) / (_COSINE_DOF + square) / error**2)[:, None]
        points = self.points(self.at.tags_m[:, None])
        for mixture in self.mixtures:
            weight = mixture.linearised(points, self.spread_m2).weight
            for quantity in mixture.values:
                precision[self.reported[mixture.rows], _PARTS[quantity]] = weight / mixture.scale(quantity) ** 2
        return precision

    @property
    def disagreement(self) -> np.ndarray:
        """(fix,): the negative log-likelihood of each, up to a constant that depends on the sizes of the errors."""
        (count, _, square), points = self._cosines, self.points(self.at.tags_m[:, None])
        total = np.bincount(self.at.seen.fix, self.say * (_COSINE_DOF + count) / 2 * np.log1p(square / _COSINE_DOF))
        return total - sum(mixture.log_likelihood(points)[:, 0] for mixture in self.mixtures)

    @cached_property
    def _per_fix(self) -> Sums:
        return Sums(self.at.seen.fix, len(self.weight))

    @cached_property
    def _weighted(self) -> np.ndarray:
        return (self.precision[..., None] * self.at.by_tag).mT

    @cached_property
    def covariance_m2(self) -> np.ndarray:
        """(fix, xyz, xyz): of each tag's position, if the site is as guessed."""
        return np.linalg.inv(self._per_fix(self._weighted @ self.at.by_tag) + self._firmness[..., None] * np.eye(3))

    def relocated(self) -> Self:
        """Move the tags alone, by one step."""
        at = self.at
        pull = self._per_fix(np.matvec(self._weighted, np.nan_to_num(at.residual)))
        step_m = np.matvec(self.covariance_m2, pull + self._firmness * (self.usual_m - at.tags_m))
        tags_m = at.tags_m + step_m.clip(-_LONGEST_STEP_M, _LONGEST_STEP_M)
        return replace(self, at=replace(at, tags_m=tags_m), spread_m2=self.covariance_m2)

    def response_m(self, step: np.ndarray) -> np.ndarray:
        """Return (fix, xyz) how far the tags' best positions move with a step of the table of terms."""
        change = np.einsum("lvt,lt->lv", self.at.by_term, (step[:-1] + step[-1])[self.at.seen.anchor])
        return -np.matvec(self.covariance_m2, self._per_fix(np.matvec(self._weighted, change)))

    def with_terms(self, terms: np.ndarray) -> Self:
        """Take another table of terms, and let the tags follow."""
        move_m = self.response_m(terms - self.at.terms).clip(-_LONGEST_STEP_M, _LONGEST_STEP_M)
        return replace(self, at=replace(self.at, tags_m=self.at.tags_m + move_m, terms=terms))

    def adjustment(self, priors: Priors, counted: np.ndarray | bool = True) -> Adjustment:
        """Return the problem of the tags and the terms together. Only the fixes of a mask (fix,) are `counted`."""
        at, weight = self.at, (self.weight * counted)[self.at.seen.fix, None]
        firmness = self.weight[:, None] * self._firmness * _TRACK_SAY
        return Adjustment(at, self.precision * weight, priors, self.usual_m - at.tags_m, firmness)

    def adjusted_terms(self, priors: Priors, counted: np.ndarray | bool = True) -> np.ndarray:
        """Return the table of terms after one step of that problem."""
        return stepped(self.at.terms, self.adjustment(priors, counted).solve()[1])

    def with_cosine_errors(self) -> Self:
        """Estimate the errors of cosines from the median residuals, which fitting the tags has made smaller.

        An anchor's own count if they are the larger. Otherwise all sightings of one that is badly placed would be
        outliers, and its pose would never move.
        """
        seen, (count, _, square) = self.at.seen, self._cosines
        if not count.any():
            return self
        absorbed = min(2.5 * len(self.weight) / seen.dimensions.sum(), 0.8)
        # The medians of the length of one such error and of two are about 0.77 and 1.33 times their scale.
        size = self.cosine_error[seen.anchor] * np.sqrt(square / (1 - absorbed)) / (0.21 + 0.56 * count)
        size[count == 0] = np.nan
        own = medians(size, seen.anchor, len(self.cosine_error))
        return replace(self, cosine_error=np.fmax(own, max(np.nanmedian(size), _MIN_COSINE_ERROR)))
