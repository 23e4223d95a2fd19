"""Judging a model with no ground truth, by how well it predicts an anchor that it was not shown.

Each fix is located without one of its anchors, and the position is set against the direction that a plain beamformer
finds in that anchor's IQ. The model neither sees that IQ nor has a say in the beamformer. So it gains nothing by making
its own links agree, by giving one answer everywhere or by giving none.
"""

from dataclasses import dataclass

import numpy as np

from crossfix.locating.engine import NeuralEngine
from crossfix.radio.levels import levels_dbm
from crossfix.shared.reports import Joined
from crossfix.shared.reports.correction import calibrated
from crossfix.survey.sightings import COSINES, expected, residuals, seen_from, sightings_of

#: This many of a fix's anchors are left out in turn, the loudest. The others mostly hear echoes.
LEFT_OUT = 4
#: The loss is the log of the angle plus this, which is about what a beamformer can resolve.
SOFT_DEG = 2.0
#: A fix with no answer is this far off, and none is further.
WORST_DEG = 60.0
#: A model is better if it lowers the loss by this many standard errors over the places.
MIN_STANDARD_ERRORS = 1.5


@dataclass(frozen=True)
class Disagreement:
    """How far from a model's positions the anchors that were left out point. Every place has the same say."""

    losses: np.ndarray  # (place,)

    @staticmethod
    def of(engine: NeuralEngine, raw: Joined, place: np.ndarray) -> "Disagreement":
        """Score uncalibrated fixes with IQ, which were taken at numbered places (fix,)."""
        site, joined = engine.site, calibrated(engine.site, raw)
        level_dbm = np.full((len(raw), len(site.anchors)), -np.inf)
        np.maximum.at(level_dbm, (raw.fix, raw.reports.anchor), levels_dbm(raw.reports))
        rank = np.argsort(np.argsort(-level_dbm, kind="stable"))
        seen = sightings_of(site, joined)
        seen = seen[(rank[seen.fix, seen.anchor] < LEFT_OUT) & np.isfinite(seen.values[:, COSINES]).all(axis=1)]
        position_m = np.empty((len(seen), 3))
        for anchor in np.unique(seen.anchor):
            own = seen.anchor == anchor
            fixes, link = np.unique(seen.fix[own], return_inverse=True)
            position_m[own] = engine.locate(joined[fixes], up=np.arange(len(site.anchors)) != anchor).position_m[link]
        apart = residuals(seen, expected(seen_from(site, seen.anchor, position_m)))[:, COSINES]
        losses = np.log(np.fmin(np.degrees(np.linalg.norm(apart, axis=1)), WORST_DEG) + SOFT_DEG)
        place = np.unique(place[seen.fix], return_inverse=True)[1]
        return Disagreement(np.bincount(place, losses) / np.bincount(place))

    @property
    def typical_deg(self) -> float:
        """The angle whose loss is the mean one."""
        return float(np.exp(self.losses.mean()) - SOFT_DEG)

    def beats(self, other: "Disagreement") -> bool:
        """Whether it is less than another model's on the same fixes, by more than luck would make it."""
        gain = other.losses - self.losses
        return bool(gain.mean() > MIN_STANDARD_ERRORS * gain.std(ddof=1) / np.sqrt(len(gain)))
