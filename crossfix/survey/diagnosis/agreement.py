"""How well sightings agree with where the tags were. The likelihoods are those of the live checks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crossfix.survey.checks.changes import MIRRORED, SHIFT, AnchorChanges
from crossfix.survey.checks.evidence import BEHIND, Comparison, in_view
from crossfix.survey.checks.sequential import likeness
from crossfix.survey.sightings import COSINES, DIRECTION, RANGE, Sightings, expected, residuals

#: A sighting agrees with a position when it is within about this much of it.
AGREES_RAD, AGREES_M = np.radians(10), 1.0
UNCHANGED = AnchorChanges(np.zeros((1, 8)))


@dataclass(frozen=True)
class View:
    """Sightings against their tags, with each place's say."""

    seen: Comparison

    @property
    def has_directions(self) -> bool:
        """If not, the sightings are ranges alone."""
        return bool(self.seen.sightings.has_direction.any())

    @cached_property
    def clear(self) -> np.ndarray:
        """(link,): whether the path is likely clear. Only such paths can judge a pose."""
        return in_view(self.seen.sightings, self.seen.clear)

    @cached_property
    def places(self) -> float:
        """In how many spots the tags were in clear view."""
        place_m = np.pad(self.seen.position_m[np.unique(self.seen.sightings.fix[self.clear])], ((0, 0), (0, 1)))
        return float(1 / likeness(place_m)[0].mean()) if len(place_m) else 0.0

    @cached_property
    def weight(self) -> np.ndarray:
        """(fix,): how much each says that the others do not."""
        return 1 / likeness(self.seen.place_m)[1].sum(axis=1)

    def log_likelihood(self, changes: AnchorChanges) -> np.ndarray:
        """Return (change,) that of one anchor's sightings, if it had changed."""
        return self.seen.under(changes).sum(axis=0) @ self.weight[self.seen.sightings.fix]

    def agreement(self, change: AnchorChanges = UNCHANGED, slack: float = 1) -> float:
        """Return the share of one anchor's clear sightings that agree, within `slack` times the usual tolerance."""
        sightings, beliefs = self.seen.sightings, self.seen.beliefs
        offset_m = self.seen.position_m[sightings.fix] - beliefs.positions_m[sightings.anchor] - change.values[:, SHIFT]
        local_m = np.vecmat(offset_m @ change.rotations[0], beliefs.rotations[sightings.anchor])
        local_m[:, 1] *= 1 - 2 * change.values[0, MIRRORED]
        return float(agreeing(sightings, local_m, slack) @ self.clear / max(self.clear.sum(), 1))


def agreeing(sightings: Sightings, local_m: np.ndarray, slack: float = 1) -> np.ndarray:
    """Rate (link,) from 0 to 1 how well sightings agree with tags at (link, xyz) in their anchors' frames.

    A sighting is judged by its direction or, if it has none, by its range.
    """
    values = expected(local_m)
    residual = residuals(sightings, values)
    behind = np.isfinite(sightings.values[:, COSINES]).any(axis=1) & (local_m[:, 0] < BEHIND * values[:, RANGE])
    misfit = np.where(
        sightings.has_direction,
        np.nansum(np.square(residual[:, DIRECTION] / AGREES_RAD), axis=1),
        (residual[:, RANGE] / AGREES_M) ** 2,
    )
    return np.where(np.isfinite(local_m[:, 0]) & ~behind, np.exp(-misfit / (2 * slack**2)), 0)
