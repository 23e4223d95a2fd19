"""A track's floor, by a sequential test (CUSUM) on the floors of its fixes. Heights are averaged within a floor only.

In some places many fixes stray to the next floor, and a tag may lie there for weeks. So a track learns how often they
stray where it is, and changes floor only on a run that this would hardly ever give.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from crossfix.shared.columns import Columns
from crossfix.shared.site.building import Building

#: The time over which heights are averaged.
SMOOTHING_S = 0.5
#: After a change of floor, this share of the fixes are on the new one.
RIGHT_SHARE = 0.9
#: The bounds of the share that strays. It is averaged over this many fixes, and forgotten over a walk this long.
STRAY_SHARE, STRAY_FIXES, STRAY_M = (0.25, 0.6), 20, 2.0
#: Fixes closer in time than this share their errors, and count for less.
APART_S = 0.5
#: The log odds for its floor that a track starts with, and the most that it gathers while it walks and at rest.
FIRST_LOG_ODDS, WALKING_LOG_ODDS, RESTING_LOG_ODDS = 1.0, 4.0, 14.0
WALKING_M_S = 0.6


@dataclass(frozen=True)
class Floors(Columns):
    """What each track believes of its floor. Every field is (tag,)."""

    height_m: np.ndarray  # The recent mean of the fixes on it.
    log_odds: np.ndarray
    stray_share: np.ndarray
    run: np.ndarray  # How many fixes in a row have been on another floor, each counted by its say.

    @classmethod
    def first(cls, height_m: np.ndarray) -> Self:
        """Start at the heights of single fixes."""
        tags = len(height_m)
        return cls(height_m, np.full(tags, FIRST_LOG_ODDS), np.full(tags, STRAY_SHARE[0]), np.zeros(tags))

    def vote(
        self, building: Building, fix_m: np.ndarray, step_s: np.ndarray, speed_m_s: np.ndarray, voting: np.ndarray
    ) -> tuple["Floors", np.ndarray]:
        """Take the heights of the fixes that are `voting`, a step after the last packet. Every array is (tag,).

        Also mark the strays that are to change nothing: lone fixes on another floor.
        """
        step_s, stray = step_s * voting, self.stray_share.clip(*STRAY_SHARE)
        smoothing = -np.expm1(-step_s / SMOOTHING_S)
        if len(building.levels_m) == 1:
            height_m = self.height_m + smoothing * (fix_m - self.height_m)
            return Floors(height_m, self.log_odds, self.stray_share, self.run), self.run > 0
        elsewhere = voting & (building.floor_of(fix_m) != building.floor_of(self.height_m))
        say = np.minimum(step_s / APART_S, 1)
        evidence = say * np.log(np.where(elsewhere, stray / RIGHT_SHARE, (1 - stray) / (1 - RIGHT_SHARE)))
        most = np.interp(speed_m_s, [WALKING_M_S / 3, WALKING_M_S], [RESTING_LOG_ODDS, WALKING_LOG_ODDS])
        log_odds = np.minimum(self.log_odds + evidence, np.maximum(most, self.log_odds - speed_m_s * step_s * most))
        moves = log_odds < 0
        # A run counts as strays only once it has ended, or a real change would come to look like them.
        stray, run = self.stray_share * np.exp(-speed_m_s * step_s / STRAY_M), self.run + say
        stray += (voting & ~elsewhere) * (self.run - run * stray) / (run + STRAY_FIXES)
        after = Floors(
            self.height_m + np.where(elsewhere, moves, smoothing) * (fix_m - self.height_m),
            np.where(moves, WALKING_LOG_ODDS, log_odds),
            stray,
            run * ((elsewhere & ~moves) | ~voting),
        )
        return after, elsewhere & ~moves & (self.run == 0)
