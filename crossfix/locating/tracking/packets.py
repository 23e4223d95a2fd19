"""What the tracker is given of each packet: its fix, if it has one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from crossfix.locating.fixes import Fixes, radius95_m
from crossfix.locating.seen import FixRows, Seen
from crossfix.locating.tracking.matrices import EYE
from crossfix.shared.columns import Columns, run_starts

#: A fix with a radius up to this has one peak, and a Gaussian describes it well. It is better than its measurements
#: would be in a Kalman filter, since the engine has weighed blocked paths, walls and the prior. A vaguer fix may be
#: an arc or have two peaks, so its measurements take its place, unless a model made it.
SHARP_M = 2.0
#: This many anchors leave no mirror image, however vague their fix is.
UNAMBIGUOUS_ANCHORS = 3
#: The radius of a packet with no fix.
_NOWHERE_M = 1e4
#: No fix is taken to be better than 1 cm.
_LEAST_M2 = 1e-4 * EYE


@dataclass(frozen=True)
class Packets(Columns):
    """Every field is (packet,) unless it says otherwise, and is finite."""

    index: np.ndarray  # Its place in the batch.
    time_s: np.ndarray
    answered: np.ndarray
    position_m: np.ndarray  # (packet, xyz)
    covariance_m2: np.ndarray  # (packet, xy, xy): scaled to the radius, which knows of heavy tails
    radius95_m: np.ndarray
    with_height_m2: np.ndarray  # (packet, xyz): see `Estimates`
    unambiguous: np.ndarray  # Whether the fix rules out a second peak.
    modelled: np.ndarray  # Whether a model had a part in the fix, which then says more than its measurements do.
    by_levels: np.ndarray  # Whether nothing but levels was measured.
    lag_s: np.ndarray  # How old those are on average.
    still: np.ndarray  # Whether its tag says that it is not moving.

    @classmethod
    def of(cls, fixes: Fixes, seen: Seen, shared_m: float, still: np.ndarray) -> Self:
        """Take a batch, less the error that all anchors share: no filter can see that, so it is added afterwards."""
        answered, shared_m2 = fixes.answered, shared_m**2 * EYE
        own_m2 = np.square(fixes.radius95_m) - radius95_m(shared_m2[None]) ** 2
        radius_m = np.where(answered, np.sqrt(own_m2.clip(0)), _NOWHERE_M)
        covariance_m2 = np.where(answered[:, None, None], fixes.covariance_m2 - shared_m2, 0) + _LEAST_M2
        covariance_m2 = covariance_m2 * ((radius_m / radius95_m(covariance_m2)) ** 2)[:, None, None] + _LEAST_M2
        modelled, (levels, lag_s) = seen.modelled, _levels(seen.reported, len(fixes))
        by_levels = (levels > 0) & (levels >= fixes.anchors) & answered & ~modelled
        unambiguous = (radius_m <= SHARP_M) | by_levels | (answered & (fixes.anchors - levels >= UNAMBIGUOUS_ANCHORS))
        position_m, with_height_m2 = np.where(answered[:, None], [fixes.position_m, fixes.with_height_m2], 0.0)
        with_height_m2[by_levels] = 0
        found = answered, position_m, covariance_m2, radius_m, with_height_m2, unambiguous
        return cls(np.arange(len(fixes)), fixes.time_s, *found, modelled, by_levels, lag_s * by_levels, still)


def _levels(rows: FixRows | None, fixes: int) -> tuple[np.ndarray, np.ndarray]:
    """Count (fix,) the anchors that gave only a level, and return the mean age (fix,) of their levels."""
    if rows is None or not (alone := rows.reports.is_level).any():
        return np.zeros(fixes, int), np.zeros(fixes)
    fix, reports = rows.fix[alone], rows.reports[alone]
    starts = run_starts(fix, reports.anchor)
    count = np.bincount(fix[starts], minlength=fixes)
    return count, np.bincount(
        fix[starts], np.nan_to_num(reports.mean_of_s[starts]).clip(0, 120) / 2, fixes
    ) / count.clip(1)
