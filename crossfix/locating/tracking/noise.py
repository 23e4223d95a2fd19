"""What each track has learnt of its observations' errors.

An engine's covariance describes a fix's whole error. How much of that is new with each packet differs widely: a
half for IQ on a channel that hops, a hundredth for UWB ranges in the open. Each track learns this share from its
innovations, by gradient ascent on their likelihood. The share sets how hard the filter smooths, and how far the
radius may shrink: what is not new with each packet cannot be averaged away.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from crossfix.locating.tracking.matrices import inverse
from crossfix.shared.columns import Columns

#: The fresh share of a new track, and its bounds.
FIRST_FRESH_SHARE = 0.3
FRESH_SHARE = (0.005, 2.0)
#: The step of the gradient ascent, and the most that one packet's slope counts.
LEARNING_RATE = 0.05
STEEPEST_SLOPE = 4.0
#: The error that lasts for seconds is as large as the fresh one, if the whole leaves room for that.
LEAST_LASTING_SHARE = 0.05
#: A tag that has stood for long is seldom moved, so a wandering of its fixes is put down to an error this many times
#: larger. `REST_S` is how long that takes.
RESTING_FACTOR = 8.0
REST_S = 20.0
#: The time over which the observations' information is averaged. Along an axis that nothing measures it fades so
#: fast that the radius keeps ahead of a walking tag.
USUAL_S = 0.6
#: The share of the usual covariance that stays in a track's, less the fresh share: it belongs to the place.
FIXED_SHARE = (0.35, 0.9)


@dataclass(frozen=True)
class Noise(Columns):
    """The errors of each track's recent observations."""

    #: (tag, xy, xy): the mean of their inverse covariances, in 1 / m^2. Single ranges add up in it.
    information: np.ndarray
    usual_m2: np.ndarray  # (tag, xy, xy): its inverse
    fresh_share: np.ndarray  # (tag,)
    rest: np.ndarray  # (tag,): the recent share of time for which the tag has stood

    @classmethod
    def first(cls, covariance_m2: np.ndarray) -> Self:
        """Start from single fixes' covariances (tag, xy, xy)."""
        tags = len(covariance_m2)
        return cls(inverse(covariance_m2), covariance_m2, np.full(tags, FIRST_FRESH_SHARE), np.zeros(tags))

    @property
    def lasting_m2(self) -> np.ndarray:
        """(tag, mode, xy, xy): the covariance of the error that lasts for seconds."""
        moving, standing = self.fresh_share, self.fresh_share * (1 + RESTING_FACTOR * self.rest**2)
        room = np.maximum(1 - FIXED_SHARE[0] - self.fresh_share, LEAST_LASTING_SHARE)
        shares = np.minimum([standing, moving, moving], room)
        return (shares * self.usual_m2.T[:, :, None]).T

    @property
    def fixed_m2(self) -> np.ndarray:
        """(tag, xy, xy): the covariance of the error that no filter can see."""
        least, most = FIXED_SHARE
        return np.maximum(most - self.fresh_share, least)[:, None, None] * self.usual_m2

    def learn(self, information: np.ndarray, slope: np.ndarray, standing: np.ndarray, step_s: np.ndarray) -> "Noise":
        """Take an observation's information (tag, xy, xy) and slope (tag,), and the chance (tag,) of standing."""
        mean = self.information - np.expm1(-step_s / USUAL_S)[:, None, None] * (information - self.information)
        fresh_share = self.fresh_share * np.exp(LEARNING_RATE * np.minimum(slope, STEEPEST_SLOPE))
        rest = self.rest - np.expm1(-step_s / REST_S) * (standing - self.rest)
        return Noise(mean, inverse(mean), fresh_share.clip(*FRESH_SHARE), rest)
