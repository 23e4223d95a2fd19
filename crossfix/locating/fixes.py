"""What an engine returns."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from crossfix.radio.fix_evidence import FixEvidence
from crossfix.shared.columns import Columns
from crossfix.shared.geometry import norm
from crossfix.shared.site import Site
from crossfix.shared.site.building import Building


@dataclass(frozen=True)
class Estimates(Columns):
    """An engine's answer for each fix that it was given. The position is NaN where it has none."""

    position_m: np.ndarray  # float64 (fix, xyz)
    covariance_m2: np.ndarray  # (fix, xy, xy)
    radius95_m: np.ndarray  # (fix,): the horizontal circle that holds the tag 95 times in 100
    anchors: np.ndarray  # int (fix,): how many were used
    #: float32 (fix, anchor, xyz): world unit vectors towards the tag as each anchor sees it, NaN where it has none.
    #: Unless bearings were asked for, the anchor axis may be empty.
    bearings: np.ndarray
    #: (fix, xyz): the covariances of x, y and z with z, which say how the position would move at another height.
    #: They are 0 from an engine that does not know them.
    with_height_m2: np.ndarray

    @staticmethod
    def unanswered(fixes: int, anchors: int) -> "Estimates":
        """Return fixes with no position, and with room for the bearings of so many anchors."""
        position_m, bearings = np.full((fixes, 3), np.nan), np.full((fixes, anchors, 3), np.nan, np.float32)
        covariance_m2, radius_m = np.zeros((fixes, 2, 2)), np.full(fixes, np.inf)
        return Estimates(position_m, covariance_m2, radius_m, np.zeros(fixes, int), bearings, np.zeros((fixes, 3)))

    @property
    def answered(self) -> np.ndarray:
        """(fix,)."""
        x_m, y_m, z_m = self.position_m.T
        return np.isfinite(x_m + y_m + z_m + self.radius95_m)

    def as_evidence(self, site: Site) -> FixEvidence:
        """Return the positions as evidence of where the tags are."""
        answered = self.answered
        covariance_m2 = np.where(answered[:, None, None], self.covariance_m2, 0) + 1e-6 * np.eye(2)
        factor = np.square(np.where(answered, self.radius95_m, 1) / radius95_m(covariance_m2))
        position_m = np.where(answered[:, None], self.position_m, np.nan)
        return FixEvidence(site, position_m, covariance_m2 * factor[:, None, None])


@dataclass(frozen=True)
class Fixes(Estimates):
    """Estimates with the packets that they belong to."""

    tag: np.ndarray  # str objects (fix,)
    sequence: np.ndarray  # int64 (fix,)
    time_s: np.ndarray  # (fix,)

    @classmethod
    def of(cls, estimates: Estimates, tag: np.ndarray, sequence: np.ndarray, time_s: np.ndarray) -> Self:
        """Label estimates."""
        return cls(**vars(estimates), tag=tag, sequence=sequence, time_s=time_s)

    def table(self, building: Building) -> dict[str, np.ndarray]:
        """Return the columns that `crossfix locate` writes."""
        x_m, y_m, z_m = self.position_m.T
        return {
            "tag": self.tag,
            "sequence": self.sequence,
            "time_s": self.time_s,
            "x_m": x_m,
            "y_m": y_m,
            "z_m": z_m,
            "radius95_m": self.radius95_m,
            "anchors": self.anchors,
            "floor": np.array(building.floor_names, object)[building.floor_at(self.position_m)],
            "inside": building.inside(self.position_m),
        }


def radius95_m(covariance_m2: np.ndarray) -> np.ndarray:
    """Return the radius (fix,) that holds 95% of Gaussians with covariances (fix, xy, xy), to within 1%."""
    mean = (covariance_m2[:, 0, 0] + covariance_m2[:, 1, 1]) / 2
    spread = norm(covariance_m2[:, 0, 0] - mean, covariance_m2[:, 0, 1])
    major, minor = mean + spread, np.maximum(mean - spread, 0)
    flatness = minor / np.maximum(major, 1e-30)
    return np.sqrt(major) * (1.96 + flatness * (0.22 + 0.268 * flatness))
