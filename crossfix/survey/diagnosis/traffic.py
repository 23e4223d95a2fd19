"""A site with its recorded fixes: the offline driver of the checks' scorer, on which a diagnosis tries its guesses."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from crossfix.locating.likelihood.engine import LikelihoodEngine
from crossfix.radio.iq import IqKind
from crossfix.radio.learned import Learned
from crossfix.shared.columns import run_starts
from crossfix.shared.reports import Joined
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import Site
from crossfix.survey.checks.evidence import Beliefs, Comparison, in_view
from crossfix.survey.diagnosis.agreement import View
from crossfix.survey.edits import with_anchors
from crossfix.survey.folds import loudest_anchor, loudness_rank, some_of
from crossfix.survey.points import labelled
from crossfix.survey.sightings import RANGE, sightings_of

#: An anchor is judged on at most this many of its fixes, and not at all on fewer than the least.
MAX_FIXES = 160
MIN_FIXES = 8
#: A fix counts for an anchor only if that is among this many which hear the tag best.
NEAREST = 8
#: The scale of the errors, for each column of `Sightings.values`. Finer ones are for calibration, and count for little.
SCALE = np.array([0.08, 0.08, 0.12, 0.12, 0.5])

#: By anchor index, keys of the site file.
Changes = Mapping[int, Mapping[str, Any]]


@dataclass(frozen=True)
class Traffic:
    """A site and uncalibrated fixes. Either all of them have ground truth, or it is not used."""

    site: Site
    joined: Joined
    has_truth: bool

    @staticmethod
    def of(site: Site, joined: Joined) -> "Traffic":
        """Keep the fixes that have ground truth, if there are enough. Anchors that are not placed are left out."""
        joined = joined.where(site.surveyed[joined.reports.anchor])
        surveyed = labelled(site, joined)
        has_truth = len(surveyed) >= min(MIN_FIXES, len(joined))
        return Traffic(site, surveyed if has_truth else joined, has_truth)

    @cached_property
    def engine(self) -> LikelihoodEngine:
        """The engine without a prior, which would hide a tag's being placed where none goes."""
        return LikelihoodEngine(self.site.changed(prior=None))

    @cached_property
    def anchors(self) -> list[int]:
        """The anchors that have reports."""
        return np.unique(self.joined.reports.anchor).tolist()

    def changed(self, changes: Changes) -> Self:
        """Return the same fixes under a changed site."""
        return replace(self, site=with_anchors(self.site, changes))

    def without(self, anchors: list[int]) -> Self:
        """Leave some anchors' reports out."""
        return replace(self, joined=self.joined.where(~np.isin(self.joined.reports.anchor, anchors)))

    def sample(self, anchors: Collection[int], least_anchors: int) -> Joined:
        """Return calibrated fixes near some of these anchors. Without ground truth, enough anchors must have heard."""
        return calibrated(self.site, self.joined[self._near(anchors, least_anchors)])

    def view(self, anchor: int, *, afresh: bool) -> View | None:
        """Set an anchor's sightings against ground truth, or else against where two or more others put the tag.

        They seek it near where all anchors put it. That is quick, but for a suspect they must seek it `afresh`.
        """
        if len(fixes := self._near([anchor], least_anchors=3)) < MIN_FIXES:
            return None
        joined = calibrated(self.site, self.joined[fixes])
        if afresh and not self.has_truth:
            position_m = self._positions_m(joined.where(joined.reports.anchor != anchor))
        else:
            if (new := np.isinf(self._found_m[fixes, 0])).any():
                self._found_m[fixes[new]] = self._positions_m(joined[new])
            position_m = self._found_m[fixes]
        if (placed := np.isfinite(position_m[:, 0])).sum() < MIN_FIXES:
            return None
        all_seen = self._compared(joined[placed], position_m[placed])
        own = all_seen.sightings.anchor == anchor
        tags = all_seen
        if not self.has_truth:
            tags = Comparison.fitted(tags.beliefs, tags.sightings[~own], tags.clear[~own], tags.position_m)
        view = View(replace(tags, sightings=all_seen.sightings[own], clear=all_seen.clear[own]))
        return view if own.sum() >= MIN_FIXES else None

    def gain(self, changes: Changes) -> tuple[float, float]:
        """Return by how much a change of the site raises the log-likelihood of the fixes that it concerns.

        Also return in how many places the tags then were. A wrong site scatters even a tag at rest.
        """
        fixes = self._near(changes, least_anchors=2)
        if len(fixes) < MIN_FIXES:
            return 0, 0
        if (key := frozenset(changes)) not in self._before:  # Many guesses concern the same anchors.
            self._before[key] = self._joint(self.joined[fixes])[0]
        after, view = self.changed(changes)._joint(self.joined[fixes])
        return (float(view.weight @ (after - self._before[key])), view.places) if view else (0, 0)

    def _joint(self, joined: Joined) -> tuple[np.ndarray, View | None]:
        """Return the log-likelihoods (fix,) of uncalibrated fixes, at their truth or where all anchors put the tag."""
        joined = calibrated(self.site, joined)
        position_m = self._positions_m(joined)
        if not (placed := np.isfinite(position_m[:, 0])).any():
            return np.zeros(len(joined)), None
        # A fix with no position says nothing, wherever it is put.
        seen = self._compared(joined, np.where(placed[:, None], position_m, position_m[placed][0]))
        return seen.log_likelihood() * placed, View(seen)

    def _compared(self, joined: Joined, position_m: np.ndarray) -> Comparison:
        """Set all sightings of calibrated fixes against tags at (fix, xyz)."""
        beliefs, sightings = self._beliefs, sightings_of(self.site, joined, self._arrays)
        sightings = sightings[np.argsort(sightings.fix, kind="stable")]
        first = np.bincount(joined.fix, run_starts(joined.fix, joined.reports.anchor) & (loudness_rank(joined) == 0))
        clear = beliefs.clear_chances(sightings, position_m, np.where(first == 1, loudest_anchor(joined), -1))
        # Echoes through a door may all come from one wrong side, so a direction that is not in view says nothing.
        clear *= in_view(sightings, clear) | np.isfinite(sightings.values[:, RANGE])
        return Comparison(beliefs, sightings, clear, position_m, np.zeros((len(joined), 3, 3)))

    def _positions_m(self, joined: Joined) -> np.ndarray:
        """Return (fix, xyz). Any two bearings cross somewhere: all that can be asked is that it is in the area."""
        if self.has_truth:
            return joined.truth_m
        found = self.engine.locate(joined)
        in_area_m = found.position_m.clip(*self.site.building.tag_box_m)
        return np.where(found.anchors[:, None] > 2, found.position_m, in_area_m)

    def _near(self, anchors: Collection[int], least_anchors: int) -> np.ndarray:
        """Pick fixes for which one of some anchors is among the `NEAREST`, by index."""
        near, hearing = self._hearing
        fixes = np.flatnonzero(near[:, list(anchors)].any(axis=1) & (self.has_truth | (hearing >= least_anchors)))
        return fixes[some_of(len(fixes), MAX_FIXES)]

    @cached_property
    def _hearing(self) -> tuple[np.ndarray, np.ndarray]:
        """(fix, anchor): who is among the `NEAREST`. And (fix,): how many heard each."""
        joined = self.joined
        near, rows = np.zeros((len(joined), len(self.site.anchors)), bool), loudness_rank(joined) < NEAREST
        near[joined.fix[rows], joined.reports.anchor[rows]] = True
        return near, joined.heard(len(self.site.anchors)).sum(axis=1)

    @cached_property
    def _beliefs(self) -> Beliefs:
        return Beliefs.of(self.site, Learned(self.site.error_model), SCALE)

    @cached_property
    def _arrays(self) -> IqKind:
        return IqKind(self.site)

    @cached_property
    def _found_m(self) -> np.ndarray:
        """(fix, xyz): where all anchors put each tag, or infinity until that is needed."""
        return np.full((len(self.joined), 3), np.inf)

    @cached_property
    def _before(self) -> dict[frozenset[int], np.ndarray]:
        return {}
