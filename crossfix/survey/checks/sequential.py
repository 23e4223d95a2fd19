"""The sequential test: has an anchor, from some sighting on, been other than it was before and than its prior allows?

This is a window-limited generalised likelihood ratio test for a change point (Willsky and Jones).
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from crossfix.survey.checks.changes import FAULT_LOG_PRIOR, FROZEN, NOISY, SOUND
from crossfix.survey.sightings import DIRECTION

#: The test's one setting: the false alarms that an anchor may have in a year.
FALSE_ALARMS = 0.02
#: Errors belong to the place, so a place that is seen again is no new chance of a false alarm. With all that is moved
#: about in a year, an anchor has at most this many chances.
CHANCES = 10_000
#: The numbers of latest sightings in which a fault is sought. A gross one shows in few, and a slight one takes many.
WINDOWS = np.array([8, 12, 16, 24, 32, 48, 64, 96])
#: The errors of two places this far apart are half alike, and this share is alike everywhere. A vague position
#: widens a place by this share of its own uncertainty.
ALIKE_M, ALIKE_EVERYWHERE, VAGUENESS = 0.35, 0.015, 0.4
#: An echo from beside an anchor bends a whole sector of its view. So this share is alike in directions this close.
ALIKE_IN_SECTOR, SECTOR_RAD = 0.1, 0.25
#: Nothing is concluded until tags have been in this many spots of this size, since one cabinet could be the cause.
LEAST_SPOTS, SPOT_M = 3.5, 0.8
#: An echo can fit a wrong pose perfectly. So one place adds no more than this to its log-likelihood ratio.
MOST_PER_PLACE = 1.8
#: However an anchor has seemed so far, it may be just as it is believed to be, with this logarithm of a chance.
_NO_CHANGE = -2.0
#: Four fifths of a frozen anchor's sightings are within this of each other, in each column of `Sightings.values`.
_FROZEN, _FROZEN_SHARE = np.array([0.02, 0.02, 0.02, 0.02, 0.05]), 0.8


def threshold(chances: int) -> float:
    """Return the log-likelihood ratio that is an alarm, for an anchor that has had so many sightings.

    A sound anchor reaches a ratio of r with a chance of at most 1 / r. The n-th chance spends a share of
    `FALSE_ALARMS` in proportion to 1 / n, so that the shares add up to the whole and a new site gets verdicts soon.
    """
    return float(np.log(min(chances, CHANCES) * np.log(CHANCES) / FALSE_ALARMS))


def likeness(place_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (sighting, sighting) whether two are at one spot, and how alike their errors are.

    `place_m` is x, y, z and the place's width. The scatter of a tag at rest makes one spot. Spots are counted as the
    inverse of the chance of sharing one.
    """
    apart_m2, vague_m2 = cdist(*[place_m[:, :2]] * 2, "sqeuclidean"), np.add.outer(*[place_m[:, 3] ** 2] * 2)
    falling = 1 + (2 ** (1 / 3) - 1) * apart_m2 / (ALIKE_M**2 + VAGUENESS**2 * vague_m2)
    alike = ALIKE_EVERYWHERE + (1 - ALIKE_EVERYWHERE) / (falling * falling * falling)
    return apart_m2 < np.maximum(SPOT_M**2, 2 * vague_m2), alike


class Windows(NamedTuple):
    """One anchor's latest sightings, in windows that all end with the last."""

    lengths: np.ndarray  # (window,)
    weight: np.ndarray  # (window, sighting): how much each says that the others do not. They add up to its places.
    #: (window, sound change): the logarithm of each one's posterior, from the sightings before the window.
    before: np.ndarray
    #: (window, change): the log-likelihood ratio of each change against a sound anchor.
    log_ratio: np.ndarray

    @staticmethod
    def of(evidence: np.ndarray, values: np.ndarray, place_m: np.ndarray, log_prior: np.ndarray) -> "Windows":
        """Test sightings (sighting, ...), the newest first. `place_m` is as in `likeness`."""
        lengths, (together, alike) = np.unique(np.minimum(WINDOWS, len(evidence))), likeness(place_m)
        lengths = lengths[[LEAST_SPOTS * together[:length, :length].sum() <= length**2 for length in lengths]]
        if np.isfinite(values[:, DIRECTION]).any():
            apart = cdist(*[np.nan_to_num(values[:, DIRECTION])] * 2, "sqeuclidean")
            alike = np.maximum(alike, ALIKE_IN_SECTOR * np.exp(-apart / (2 * SECTOR_RAD**2)))
        inside = np.arange(len(evidence)) < lengths[:, None]
        weight, earlier = (each / np.maximum(each @ alike, 1) for each in (inside, ~inside))
        before = log_prior + earlier @ evidence[:, SOUND]
        before -= np.logaddexp.reduce(before, axis=1, keepdims=True)
        before[:, 0] = np.maximum(before[:, 0], _NO_CHANGE)
        log_ratio = weight @ evidence
        after = before + log_ratio[:, SOUND]
        log_ratio -= np.logaddexp.reduce(after, axis=1, keepdims=True)
        repeats = ~(np.abs(values - np.median(values[: WINDOWS[0]], axis=0)) > _FROZEN).any(axis=1)
        for window, length in enumerate(lengths):
            best, ahead = SOUND[after[window].argmax()], np.flatnonzero(log_ratio[window, :NOISY] > 0)
            excess = evidence[:length, ahead] - evidence[:length, best, None] - MOST_PER_PLACE
            log_ratio[window, ahead] -= weight[window, :length] @ np.maximum(excess, 0)
            if repeats[:length].mean() < _FROZEN_SHARE:
                log_ratio[window, FROZEN] = -np.inf
        return Windows(lengths, weight, before, log_ratio)

    @property
    def log_odds(self) -> np.ndarray:
        """(window, change): the ratios, weighed by how rare each fault is."""
        return self.log_ratio + FAULT_LOG_PRIOR

    @property
    def doubt(self) -> float:
        """The test's statistic."""
        return float(self.log_odds.max(initial=-np.inf))

    @property
    def likeliest(self) -> tuple[int, int]:
        """The window and the change that give it."""
        return divmod(int(self.log_odds.argmax()), len(FAULT_LOG_PRIOR))

    @property
    def usual(self) -> tuple[float, int]:
        """The likeliest sound change in the longest window, after its log-likelihood ratio against no change."""
        if not len(self.lengths):
            return 0.0, 0
        change = int(SOUND[(self.before[-1] + self.log_ratio[-1, SOUND]).argmax()])
        return float(self.log_ratio[-1, change] - self.log_ratio[-1, 0]), change
