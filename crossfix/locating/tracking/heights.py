"""The height at which each tag is carried.

One fix says little of it, but it hardly changes, so the fixes along a track add up. An anchor above sees a low tag
where it would see a high one nearer by, so a known height also corrects each fix's x and y.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from crossfix.locating.tracking.matrices import outer
from crossfix.locating.tracking.packets import Packets
from crossfix.locating.tracking.reported import Setting
from crossfix.radio.heights import usual_height_m
from crossfix.shared.columns import Columns

#: The error of a fix's height belongs to the place. It is new after a walk this long, or after this time at rest.
PLACE_M, PLACE_S = 1.5, 30.0
#: The time in which what has been learned fades, and that if the fixes contradict it: the tag was dropped or lifted.
MEMORY_S, CHANGE_S = 40.0, 1.0
#: They contradict it when their recent mean is this many of a fix's standard deviations away.
CHANGE_DEVIATIONS = 2.0
#: A fix's height is drawn towards the usual one. It is taken to have gone at least this share of the way to the truth.
LEAST_GAIN = 0.3
#: The share of the correction by which it may itself be wrong.
DOUBT = 0.5


@dataclass(frozen=True)
class Heights(Columns):
    """What each track's fixes have said of its height above the usual one, in information form."""

    information: np.ndarray  # (tag,), in 1 / m^2
    pull: np.ndarray  # (tag,), in 1 / m

    @classmethod
    def none(cls, tags: int) -> Self:
        """Return the heights of new tracks."""
        return cls(*np.zeros((2, tags)))

    def belief(self, setting: Setting) -> tuple[np.ndarray, np.ndarray]:
        """Return (tag,) the height above the usual one that each track has learned, and its variance."""
        variance_m2 = 1 / (self.information + 1 / setting.height_m2)
        return self.pull * variance_m2, variance_m2

    def take(
        self,
        setting: Setting,
        packets: Packets,
        recent_m: np.ndarray,
        step_s: np.ndarray,
        speed_m_s: np.ndarray,
    ) -> tuple["Heights", np.ndarray]:
        """Learn from a packet for each track, given the recent mean of its fixes' heights. Every array is (tag,).

        The packets are moved, in place, to where they would be at the height that is now believed. That is returned
        too, above the usual one; NaN if the fix says nothing of it.
        """
        site, prior_m2 = setting.site, setting.height_m2
        floor = site.building.floor_of(packets.position_m[:, 2])
        usual_m, variance_m2 = usual_height_m(site, floor), packets.with_height_m2[:, 2]
        telling = (variance_m2 > 0) & (floor == site.building.floor_of(recent_m))
        variance_m2 = np.where(telling, variance_m2, 1)
        above_m, gain = packets.position_m[:, 2] - usual_m, np.maximum(1 - variance_m2 / prior_m2, LEAST_GAIN)
        # The prior is in every fix, and must count only once.
        information, pull = telling * gain / variance_m2, telling * above_m / variance_m2

        expected_m = gain * self.belief(setting)[0]
        changed = telling & (np.square(recent_m - usual_m - expected_m) > CHANGE_DEVIATIONS**2 * variance_m2)
        kept = np.exp(-step_s / np.where(changed, CHANGE_S, MEMORY_S))
        new = -np.expm1(-step_s * (speed_m_s / PLACE_M + 1 / PLACE_S))
        learned = Heights(kept * self.information + new * information, kept * self.pull + new * pull)

        total = learned.information + (1 - new) * information + (1 - gain) / variance_m2
        believed_m = (learned.pull + (1 - new) * pull) / np.maximum(total, 1e-9)
        shift_m = packets.with_height_m2[:, :2] * (telling * (believed_m - above_m) / variance_m2)[:, None]
        packets.position_m[:, :2] += shift_m
        packets.covariance_m2[:] += outer(DOUBT * shift_m)
        return learned, np.where(telling, believed_m, np.nan)
