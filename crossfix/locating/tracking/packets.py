"""What the tracker is given of each packet: its fix, if it has one, and its measurements, if the fix is vague."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from crossfix.locating.fixes import Fixes, radius95_m
from crossfix.locating.tracking.matrices import EYE
from crossfix.locating.tracking.measurements import Measurements
from crossfix.shared.columns import Columns, rank_in_run

#: A fix with a radius up to this has one peak, and a Gaussian describes it well. It is better than its measurements
#: would be in a Kalman filter, since the engine has weighed blocked paths, walls and the prior. A vaguer fix may be
#: an arc or have two peaks, so its measurements take its place.
SHARP_M = 2.0
#: So many anchors leave no mirror image, however vague their fix is.
UNAMBIGUOUS_ANCHORS = 3
#: The radius of a packet with no fix.
_NOWHERE_M = 1e4
#: No fix is taken to be better than 1 cm.
_LEAST_M2 = 1e-4 * EYE


def vague(fixes: Fixes) -> np.ndarray:
    """Mark (fix,) the packets whose measurements the tracker wants."""
    return ~(fixes.answered & (fixes.radius95_m <= SHARP_M))


@dataclass(frozen=True)
class Packets(Columns):
    """Every field is (packet,) unless it says otherwise, and is finite."""

    time_s: np.ndarray
    answered: np.ndarray
    position_m: np.ndarray  # (packet, xyz)
    covariance_m2: np.ndarray  # (packet, xy, xy): scaled to the radius, which knows of heavy tails
    radius95_m: np.ndarray
    unambiguous: np.ndarray  # Whether the fix rules out a second peak.
    first_link: np.ndarray  # Where its rows of the batch's `Measurements` start,
    links: np.ndarray  # and how many they are.
    lone_anchor: np.ndarray  # The anchor of a packet that has one link and no fix, and else -1.

    @classmethod
    def of(cls, fixes: Fixes, measurements: Measurements) -> Self:
        """Take a batch."""
        answered = fixes.answered
        radius_m = np.where(answered, fixes.radius95_m, _NOWHERE_M)
        covariance_m2 = np.where(answered[:, None, None], fixes.covariance_m2, 0) + _LEAST_M2
        covariance_m2 = covariance_m2 * ((radius_m / radius95_m(covariance_m2)) ** 2)[:, None, None] + _LEAST_M2
        unambiguous = (radius_m <= SHARP_M) | (answered & (fixes.anchors >= UNAMBIGUOUS_ANCHORS))
        links = np.bincount(measurements.packet, minlength=len(fixes))
        position_m = np.where(answered[:, None], fixes.position_m, 0.0)
        first = links.cumsum() - links
        lone_anchor = np.where((links == 1) & ~answered, np.append(measurements.anchor, -1)[first], -1)
        return cls(fixes.time_s, answered, position_m, covariance_m2, radius_m, unambiguous, first, links, lone_anchor)

    def links_in(self, measurements: Measurements) -> Measurements:
        """Pick these packets' rows from their batch's measurements, and number the packets anew."""
        packet = np.arange(len(self)).repeat(self.links)
        return replace(measurements[self.first_link[packet] + rank_in_run(packet)], packet=packet)
