"""A site with its recorded fixes: what a diagnosis tries its guesses on."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from crossfix.locating.likelihood.engine import LikelihoodEngine
from crossfix.shared.reports import Joined
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import Site
from crossfix.survey.diagnosis.agreement import View
from crossfix.survey.edits import with_anchors
from crossfix.survey.folds import some_of
from crossfix.survey.points import labelled
from crossfix.survey.sightings import sightings_of

#: An anchor is judged on at most this many of its fixes, and not at all on fewer than the least.
MAX_FIXES = 160
MIN_FIXES = 8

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
        """Return calibrated fixes that some of these anchors heard. Without ground truth, enough anchors must have."""
        heard = self.joined.heard(len(self.site.anchors))
        usable = heard[:, list(anchors)].any(axis=1) & (self.has_truth | (heard.sum(axis=1) >= least_anchors))
        fixes = np.flatnonzero(usable)
        return calibrated(self.site, self.joined[fixes[some_of(len(fixes), MAX_FIXES)]])

    def held_out_views(self, anchors: Iterable[int]) -> dict[int, View]:
        """Set each anchor's sightings against ground truth, or else against where two or more others put the tag."""
        views = {}
        for anchor in anchors:
            if len(joined := self.sample([anchor], least_anchors=3)) < MIN_FIXES:
                continue
            own = joined.reports.anchor == anchor
            position_m = joined.truth_m if self.has_truth else self.engine.locate(joined.where(~own)).position_m
            sightings = sightings_of(self.site, joined.where(own))
            sightings = sightings[np.isfinite(position_m[sightings.fix, 0])]
            if len(sightings) >= MIN_FIXES:
                views[anchor] = View.of(self.site, anchor, sightings, position_m[sightings.fix])
        return views

    def joint_views(self, anchors: Collection[int], *, own_only: bool = False) -> dict[int, View]:
        """Set all sightings of some anchors' fixes against ground truth, or else against where all put the tag.

        Any two bearings cross somewhere. All that can be asked of them is to cross in the area.
        `own_only` leaves out the views of the other anchors that heard those fixes.
        """
        if len(joined := self.sample(anchors, least_anchors=2)) < MIN_FIXES:
            return {}
        position_m = joined.truth_m
        if not self.has_truth:
            estimates = self.engine.locate(joined)
            in_area_m = estimates.position_m.clip(*self.site.building.tag_box_m)
            position_m = np.where(estimates.anchors[:, None] > 2, estimates.position_m, in_area_m)
        if own_only:  # Every fix stays, since one of them heard it.
            joined = joined.where(np.isin(joined.reports.anchor, list(anchors)))
        sightings = sightings_of(self.site, joined)
        own = {anchor: sightings[sightings.anchor == anchor] for anchor in np.unique(sightings.anchor).tolist()}
        return {anchor: View.of(self.site, anchor, each, position_m[each.fix]) for anchor, each in own.items()}

    def gain(self, changes: Changes) -> float:
        """Return by how much a change of the site raises the log-likelihood of the fixes that it concerns.

        Ground truth stays where it is, so with it only the changed anchors' own sightings can gain or lose.
        """
        trial = self.changed(changes)
        before = self._log_likelihoods(frozenset(changes))
        return sum(
            view.weight * (float(view.log_likelihood(trial.site.rotations[anchor])) - before.get(anchor, 0))
            for anchor, view in trial.joint_views(changes, own_only=self.has_truth).items()
        )

    @cached_property
    def _known(self) -> dict[frozenset[int], dict[int, float]]:
        return {}

    def _log_likelihoods(self, anchors: frozenset[int]) -> dict[int, float]:
        """By anchor, for `joint_views`. Many guesses concern the same anchors, so the result is kept."""
        if anchors not in self._known:
            views = self.joint_views(anchors, own_only=self.has_truth).items()
            self._known[anchors] = {n: float(view.log_likelihood(self.site.rotations[n])) for n, view in views}
        return self._known[anchors]
