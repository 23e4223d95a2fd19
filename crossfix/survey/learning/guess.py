"""Fixes to learn from, and where their tags are taken to be."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from crossfix.radio.cells import Cells
from crossfix.radio.heights import usual_height_m, usual_variance_m2
from crossfix.radio.learned import Learned
from crossfix.radio.links import Readings
from crossfix.radio.mixture import Mixture, mixtures, normal_equations
from crossfix.radio.walls import WallLosses
from crossfix.shared.site import Site

#: A tag is about this near to where its track was, by a Student's t distribution with two degrees of freedom.
TRACK_ERROR_M = 1.0


@dataclass(frozen=True)
class Sample:
    """Some fixes under one guess of what is to be learned."""

    site: Site
    walls: WallLosses | None
    #: Calibrated, but not corrected by `learned`.
    readings: Readings
    #: (fix,): how much each says that the others do not.
    weight: np.ndarray
    track_m: np.ndarray  # (fix, xyz): where each tag's track was
    learned: Learned
    position_m: np.ndarray  # (fix, xyz)
    spread_m2: np.ndarray  # (fix, xyz, xyz): the covariance of the position

    @cached_property
    def mixtures(self) -> list[Mixture]:
        """The corrected links."""
        range_m = (self.readings.range_m - self.learned.range_bias_m) / self.learned.range_scale
        corrected = replace(self.readings, range_m=range_m)
        return mixtures(self.site, self.learned.error_model, corrected, len(self.weight))

    @cached_property
    def floor(self) -> np.ndarray:
        """(fix,): a tag stays on its track's floor."""
        return self.site.building.floor_of(self.track_m[:, 2])

    def points(self, places_m: np.ndarray) -> Cells:
        """Make points of some places (fix, point, xyz) for each tag."""
        return Cells.at(places_m, np.broadcast_to(self.floor[:, None], places_m.shape[:2]), self.walls)

    @property
    def usual_m(self) -> np.ndarray:
        """(fix, xyz): the middle of each tag's prior."""
        return np.column_stack([self.track_m[:, :2], usual_height_m(self.site, self.floor)])

    def log_prior(self, places_m: np.ndarray) -> np.ndarray:
        """Return (fix, point) for places (fix, point, xyz), up to a constant.

        Alone, a fix often fits best where blocked ranges look clear. Its track has seen more, and holds it back.
        """
        square_m2 = np.square(places_m - self.usual_m[:, None])
        across = np.log1p(square_m2[..., :2].sum(axis=2) / (2 * TRACK_ERROR_M**2))
        return -2 * across - square_m2[..., 2] / (2 * usual_variance_m2(self.site))

    @property
    def firmness(self) -> np.ndarray:
        """(fix, xyz): the weights, in 1 / m^2, with which least squares follows that prior."""
        across = 4 / (2 * TRACK_ERROR_M**2 + np.square(self.position_m - self.track_m)[:, :2].sum(axis=1))
        return np.column_stack([across, across, np.full(len(across), 1 / usual_variance_m2(self.site))])

    def relocated(self) -> Self:
        """Move the tags by one step of iteratively reweighted least squares."""
        information, pull, _ = normal_equations(self.mixtures, self.points(self.position_m[:, None]), self.spread_m2)
        spread_m2 = np.linalg.inv(information + self.firmness[..., None] * np.eye(3))
        step_m = np.matvec(spread_m2, pull + self.firmness * (self.usual_m - self.position_m))
        return replace(self, position_m=self.position_m + step_m, spread_m2=spread_m2)
