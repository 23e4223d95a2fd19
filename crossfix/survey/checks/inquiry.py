"""Trying, on one window, the explanations that blame one anchor or a pair, against blaming none."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from crossfix.locating.likelihood.engine import LikelihoodEngine
from crossfix.shared.geometry import world_from_anchor
from crossfix.survey.checks.explanation import Explanation
from crossfix.survey.checks.faults import Kind
from crossfix.survey.checks.fitting import Fit, Poses
from crossfix.survey.checks.samples import as_reports
from crossfix.survey.checks.screen import COSTS, FROZEN_LOG_ODDS, IN_VIEW, RANGING_COSTS, direct_share, is_constant
from crossfix.survey.diagnosis.agreement import View
from crossfix.survey.diagnosis.guesses import swaps
from crossfix.survey.diagnosis.mistakes import likeliest_mistake
from crossfix.survey.folds import some_of
from crossfix.survey.sightings import expected

#: Rarer changes of pose and their costs, as in `COSTS`. They are tried only on the likeliest suspect.
_FURTHER_COSTS: dict[tuple[int, ...], float] = {(2, 3, 4): 18.0, (0, 1, 2, 3, 4, 5): 26.0}
_FURTHER_RANGING_COSTS: dict[tuple[int, ...], float] = {(3, 4, 5): 5.0}
_TURN_COLUMN, _SHIFT_COLUMN = 2, 3
#: One fix counts for no more than this in log-likelihood, since its fit may have ended on the wrong peak.
_MOST_GAIN = 6.0
#: With less than this share of its sightings direct, an anchor is too far off for small steps to find its pose.
#: A coarse search then looks for it, on so many sightings.
_FAR_OFF, _SEARCHED = 0.6, 24
#: Noise meets the tag by chance no more often than this. An anchor behind racks or a crowd still does better.
#: Under half of that share is rare for any other cause, which adds these log odds.
_NOISE_DIRECT, _NOISE_LOG_ODDS = 0.3, 2.0
#: A crowd can hide far tags from a sound anchor. So it is noise only if it also misses the tags in so many places to
#: which it is among so many nearest anchors.
_NEAR_PLACES, _NEAREST = 4.0, 4
#: A whole site that is askew by this much is for calibration, yet looks like one anchor turned by far more.
_ASKEW_DEG = 5.0


class _Guess(NamedTuple):
    kind: Kind
    anchors: tuple[int, ...]
    fit: Fit
    cost: float


class Findings(NamedTuple):
    """What an inquiry found."""

    explanations: list[Explanation]  # The likeliest first.
    #: The log odds that all anchors are turned a little, and none is to blame.
    askew_log_odds: float


class Inquiry:
    """`given` is a window's fit to the site file, without the `ignored` anchors."""

    def __init__(self, engine: LikelihoodEngine, given: Fit, ignored: list[int], suspects: list[int]) -> None:
        self._engine, self._ignored, self._suspects = engine, ignored, suspects
        self._site, self._sightings = given.site, given.window.sightings
        # A fault may have led the first positions astray, so each tag is also sought without each suspect.
        held_out_m = [self._located(given, [anchor], {}) for anchor in suspects]
        self._given = Fit.best_start(given, given.poses, ignored, [given.position_m, *held_out_m]).refined(2)
        self._without = {
            anchor: self._fit(given.poses, [*ignored, anchor], start_m).refined(2)
            for anchor, start_m in zip(suspects, held_out_m, strict=True)
        }
        self._direct = {
            anchor: direct_share(replace(self._given, position_m=fit.position_m), anchor)
            for anchor, fit in self._without.items()
        }
        self._views = {anchor: self._view(anchor) for anchor in suspects if self._direct[anchor] < _FAR_OFF}

    def findings(self, pair: tuple[int, ...] = ()) -> Findings:
        """Try all explanations that blame a suspect. A `pair` is sure to be tried as a swap."""
        guesses = [*(guess for anchor in self._suspects for guess in self._of_one(anchor)), *self._swaps(pair)]
        best = max(guesses, key=lambda guess: _gain(guess.fit, self._given, self._given.weight) - guess.cost)
        if best.kind in ("knocked", "moved", "noisy"):
            further = _FURTHER_COSTS if self._has_directions(best.anchors[0]) else _FURTHER_RANGING_COSTS
            start = self._fit(best.fit.poses, self._ignored, best.fit.position_m)
            guesses += self._poses(best.anchors[0], start, further)
        # A fault inflates the errors and scatters the tags. So the best guess sets the scales and the places for all.
        scale = best.fit.rescaled().scale
        given, weight = replace(self._given, scale=scale).refined(1), replace(best.fit, scale=scale).weight
        found = []
        for kind, anchors, rough, cost in guesses:
            fit = replace(rough, scale=scale)
            # A frozen bearing can drag the tags onto its own line, and so fit well. That does not speak for it.
            log_odds = max(_gain(fit, given, weight), 0 if kind == "frozen" else -np.inf) - cost
            # An anchor that still meets the tag now and then is not noise, however well the others do without it.
            unlikely = kind == "noisy" and (self._direct[anchors[0]] > _NOISE_DIRECT or not self._misses_near(*anchors))
            found.append(Explanation(kind, anchors, fit, min(log_odds, 0) if unlikely else log_odds))
        askew = (world_from_anchor(turn_deg, 0, 0) @ given.poses.frames for turn_deg in (-_ASKEW_DEG, _ASKEW_DEG))
        turned = (replace(given, poses=given.poses._replace(frames=frames)).refined(2) for frames in askew)
        return Findings(
            sorted(found, key=lambda each: -each.log_odds), max(_gain(fit, given, weight) for fit in turned)
        )

    def _view(self, anchor: int) -> View:
        """Set some of a suspect's sightings against the positions that the other anchors give."""
        links = np.flatnonzero(self._sightings.anchor == anchor)
        links = links[some_of(len(links), _SEARCHED)]
        offset_m = self._without[anchor].position_m[self._sightings.fix[links]] - self._site.positions_m[anchor]
        return View(self._sightings[links], offset_m, self._given.clear[links] > IN_VIEW / 2)

    def _misses_near(self, anchor: int) -> bool:
        """Say whether a suspect has had tags near it, as the other anchors place them, and has missed those too."""
        fit, sightings = replace(self._given, position_m=self._without[anchor].position_m), self._sightings
        to_tag_m = np.linalg.norm(fit.position_m[sightings.fix] - self._site.positions_m[anchor], axis=1)
        length_m = np.linalg.norm(fit.position_m[sightings.fix] - self._site.positions_m[sightings.anchor], axis=1)
        nearer = fit.window.per_fix(((length_m < to_tag_m) & (fit.clear > IN_VIEW)).astype(float))
        links = np.flatnonzero((sightings.anchor == anchor) & (nearer[sightings.fix] < _NEAREST))
        if not len(links):
            return False
        weight = fit.weigh(sightings.fix[links])[sightings.fix[links]]
        direct, clear = weight @ fit.direct[links], weight @ fit.clear[links]
        return bool(weight.sum() >= _NEAR_PLACES and direct <= _NOISE_DIRECT * clear)

    def _has_directions(self, anchor: int) -> bool:
        return bool(self._given.window.dimensions[self._sightings.anchor == anchor, 0].any())

    def _of_one(self, anchor: int) -> Iterator[_Guess]:
        site, without, own = self._site, self._without[anchor], self._sightings[self._sightings.anchor == anchor]
        perfect = expected((without.position_m[own.fix] - site.positions_m[anchor]) @ site.rotations[anchor])
        perfect[np.isnan(own.values)] = np.nan
        if is_constant(own.values) and not is_constant(perfect, slack=4):
            yield _Guess("frozen", (anchor,), without, -FROZEN_LOG_ODDS)
            return
        yield _Guess("noisy", (anchor,), without, -_NOISE_LOG_ODDS * (self._direct[anchor] < _NOISE_DIRECT / 2))
        start = self._given
        if anchor in self._views:
            board = site.anchors[anchor]
            mistake, _ = likeliest_mistake(self._views[anchor], board)
            poses = start.poses.with_pose(anchor, np.add(board.position_m, mistake.shift_m), mistake.frame(board))
            start = self._fit(poses, self._ignored, without.position_m)
        yield from self._poses(anchor, start, COSTS if self._has_directions(anchor) else RANGING_COSTS)

    def _poses(self, anchor: int, start: Fit, costs: dict[tuple[int, ...], float]) -> Iterator[_Guess]:
        """Fit some changes of an anchor's pose. What a change holds fixed stays as the site file has it."""
        for free, cost in costs.items():
            position_m = (start if _SHIFT_COLUMN in free else self._given).poses.positions_m[anchor]
            frame = (start if _TURN_COLUMN in free else self._given).poses.frames[anchor]
            if free == (_TURN_COLUMN,) and not np.allclose(frame[2], self._site.rotations[anchor, 2]):
                frame = self._site.rotations[anchor]
            fit = replace(start, poses=start.poses.with_pose(anchor, position_m, frame)).refined(4, anchor, free)
            yield _Guess("moved" if _SHIFT_COLUMN in free else "knocked", (anchor,), fit, cost)

    def _swaps(self, pair: tuple[int, ...]) -> Iterator[_Guess]:
        site, poses, first = self._site, self._given.poses, self._suspects[0]
        pairs = {tuple(sorted(guess.changes(site))) for guess in swaps(site, self._views, list(self._views), ())}
        # A swap can put the tags in a wrong place that suits the pair, and casts the doubt on a third anchor.
        pairs |= set(combinations(sorted(self._suspects), 2))
        if first in self._views:  # The other of the pair may have been blamed already.
            others = np.intersect1d(self._ignored, self._sightings.anchor).tolist()[:3]
            pairs |= {tuple(sorted((first, other))) for other in others}
        for one, other in sorted(pairs | ({pair} if len(pair) == 2 else set())):
            swapped = poses.with_pose([one, other], poses.positions_m[[other, one]], poses.frames[[other, one]])
            start_m = self._located(self._given, [], {one: other, other: one})
            fit = self._fit(swapped, [anchor for anchor in self._ignored if anchor not in (one, other)], start_m)
            yield _Guess("swapped", (one, other), fit.refined(2), 0)

    def _located(self, given: Fit, left_out: list[int], renamed: dict[int, int]) -> np.ndarray:
        """Search the whole site for the tags (fix, xyz). One that is not found stays where it was."""
        sightings = self._sightings[~np.isin(self._sightings.anchor, list({*self._ignored, *left_out} - {*renamed}))]
        anchor = np.array([renamed.get(each, each) for each in sightings.anchor.tolist()], int)
        position_m = given.position_m.copy()
        if len(sightings):
            estimates = self._engine.locate(as_reports(self._site, replace(sightings, anchor=anchor)))
            position_m[np.unique(sightings.fix)[estimates.answered]] = estimates.position_m[estimates.answered]
        return position_m

    def _fit(self, poses: Poses, ignored: list[int], start_m: np.ndarray) -> Fit:
        return Fit.best_start(self._given, poses, ignored, [start_m, self._given.position_m])


def _gain(fit: Fit, given: Fit, weight: np.ndarray) -> float:
    return float(weight @ (fit.log_likelihood - given.log_likelihood).clip(-_MOST_GAIN, _MOST_GAIN))
