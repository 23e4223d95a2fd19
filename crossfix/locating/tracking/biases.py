"""The errors of single links that last for seconds.

While the same anchors hear a tag, their errors add up to one error of position, which `motion` models. But whenever
an anchor misses a packet the sum changes, and the position would jump. So each track keeps, for each anchor, the
recent mean of what the anchor measured beyond the place that all of them agreed on, and takes it off.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from crossfix.radio.mixture import QUANTITIES
from crossfix.shared.columns import Columns

#: A track has room for this many anchors. An anchor's place is its index modulo this, and the last one heard keeps it.
ANCHORS_PER_TRACK = 8
#: The time over which residuals are averaged, and that in which a bias fades if nothing renews it.
AVERAGING_S = 2.0
FADING_S = 20.0


@dataclass(frozen=True)
class Biases(Columns):
    """The lasting errors of each track's links."""

    anchor: np.ndarray  # (tag, place): -1 for none
    errors: np.ndarray  # float32 (tag, place, quantity): in the units of the reports

    @classmethod
    def none(cls, tags: int) -> Self:
        """Return the biases of new tracks."""
        return cls(
            np.full((tags, ANCHORS_PER_TRACK), -1, np.int16),
            np.zeros((tags, ANCHORS_PER_TRACK, len(QUANTITIES)), np.float32),
        )

    def of(self, tag: np.ndarray, anchor: np.ndarray) -> np.ndarray:
        """Return the biases (link, quantity) of links between tags (link,) and anchors (link,)."""
        place = anchor % ANCHORS_PER_TRACK
        return self.errors[tag, place] * (self.anchor[tag, place] == anchor)[:, None]

    def learn(self, tag: np.ndarray, anchor: np.ndarray, residuals: np.ndarray, step_s: np.ndarray) -> "Biases":
        """Take what is left (link, quantity) of links' errors after their biases and the fit, a step (tag,) later."""
        learnt = Biases(self.anchor.copy(), self.errors.copy())
        share, place = -np.expm1(-step_s[tag, None] / AVERAGING_S), anchor % ANCHORS_PER_TRACK
        learnt.anchor[tag, place], learnt.errors[tag, place] = anchor, self.of(tag, anchor) + share * residuals
        learnt.errors[:] *= np.exp(-step_s / FADING_S)[:, None, None]
        return learnt
