"""A track's height and floor. Heights are averaged within a floor only, and a change of floor takes a vote."""

import numpy as np

from crossfix.shared.site.building import Building

#: The time over which heights are averaged.
SMOOTHING_S = 0.5
#: The time over which fixes vote on the floor, and the most that one fix counts.
VOTING_S = 1.0
LARGEST_VOTE = 0.6
#: The share of the vote that takes a track to another floor. On stairs the fixes go back and forth, and stay below it.
MAJORITY = 0.8
#: Below this dissent a track is settled on its floor.
SETTLED = 0.05


def climb(
    building: Building,
    height_m: np.ndarray,
    dissent: np.ndarray,
    fix_height_m: np.ndarray,
    step_s: np.ndarray,
    voting: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Take the heights of the fixes that are `voting` into those of their tracks. Every array is (tag,).

    `dissent` is the recent share of fixes on other floors, and `step_s` is the time since the last packet. Return the
    new heights and dissents, and mark the strays: first fixes on another floor, which are to change nothing.
    """
    step_s = step_s * voting
    elsewhere = voting & (building.floor_of(fix_height_m) != building.floor_of(height_m))
    strays = elsewhere & (dissent < SETTLED)
    dissent = dissent + np.minimum(-np.expm1(-step_s / VOTING_S), LARGEST_VOTE) * (elsewhere - dissent)
    moves = dissent > MAJORITY
    share = np.where(elsewhere, moves, -np.expm1(-step_s / SMOOTHING_S))
    return height_m + share * (fix_height_m - height_m), dissent * ~moves, strays
