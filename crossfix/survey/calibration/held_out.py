"""Cross-validation of calibration: scoring fits on the fixes that they did not see."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from crossfix.locating.fixes import Fixes
from crossfix.locating.likelihood.engine import LikelihoodEngine
from crossfix.locating.likelihood.prior import Occupancy, Prior
from crossfix.radio.level_map import LevelMap
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import Site
from crossfix.survey.calibration.survey import MAX_ROWS, Survey
from crossfix.survey.folds import FOLDS, deal, thinned
from crossfix.survey.radius import radius_factor
from crossfix.survey.score import Score, horizontal_error_m, score
from crossfix.survey.sightings import expected, residuals, seen_from, sightings_of, typical_errors

#: With fewer points nothing can be checked on points left out.
MIN_POINTS = 3
#: This many held-out groups and fixes, with `MAX_ROWS` reports, judge a fit well enough. More folds only add time.
ENOUGH_GROUPS, ENOUGH_FIXES = 15, 250
#: A fit is kept if it lowers the held-out loss by this share, and by this many standard errors over the groups.
MIN_GAIN = 0.02
MIN_STANDARD_ERRORS = 1.5
#: Without ground truth it takes more, because bending true poses towards the echoes also raises the agreement.
MIN_BLIND_GAIN = 0.08


@dataclass(frozen=True)
class FittedSite:
    """A site, and the contents of its prior's file."""

    site: Site
    occupancy: Occupancy | None
    #: A new map of the gateways' levels, which has no file yet.
    level_map: LevelMap | None = None

    def differs(self, other: "FittedSite") -> bool:
        """Whether anything would be written differently."""
        return self.occupancy is not other.occupancy or self.site.model_dump() != other.site.model_dump()

    def engine(self) -> LikelihoodEngine:
        """Return the engine for this site."""
        if self.site.prior is None or self.occupancy is None:
            return LikelihoodEngine(self.site)
        return LikelihoodEngine(self.site, Prior(self.site, self.occupancy, self.site.prior.floor))


Step = Callable[[FittedSite, Survey], FittedSite]


@dataclass(frozen=True)
class HeldOut:
    """A sequence of fitting steps, run once without each fold (to score it) and once on the whole survey (to keep)."""

    survey: Survey
    #: The survey's sample by fold, and the rest of the survey for each.
    folds: list[tuple[Survey, Survey]]
    fold_fits: list[FittedSite]
    #: Makes the fit to the whole survey, which is only needed if these steps are kept.
    make: Callable[[], FittedSite]
    #: The state before any step, which sets the scale of the losses.
    first: "HeldOut | None" = None
    #: The steps since then.
    steps: tuple[Step, ...] = ()

    @staticmethod
    def start(fit: FittedSite, survey: Survey) -> "HeldOut":
        """Deal a survey into folds. Of a large one, only the first few are held out."""
        fold = deal(np.arange(survey.group.max() + 1), FOLDS)
        own, folds = fold[survey.sample.group], []
        for index in np.unique(own):
            folds.append((survey.sample[own == index], survey[fold[survey.group] != index]))
            group = survey.sample.group[own <= index]
            rows = sum(len(part.joined.fix) for part, _ in folds)
            if len(np.unique(group)) >= ENOUGH_GROUPS and len(group) >= ENOUGH_FIXES and rows >= MAX_ROWS:
                break
        return HeldOut(survey, folds, [fit] * len(folds), lambda: fit)

    def after(self, step: Step) -> "HeldOut":
        """Add one more fit."""
        fold_fits = [step(fit, rest) for fit, (_, rest) in zip(self.fold_fits, self.folds, strict=True)]
        make, steps = lambda: step(self.fit, self.survey), (*self.steps, step)
        return replace(self, fold_fits=fold_fits, make=make, first=self.first or self, steps=steps)

    def across_halves(self) -> "HeldOut | None":
        """Make the same fits on each half of the surveyed ground (west, east, south, north), and hold out the other.

        None if no half has enough groups to fit to.
        """
        survey, given, folds = self.survey, (self.first or self).fit, []
        sample = survey[thinned(survey.joined, survey.group, 2 * MAX_ROWS)]
        for axis, middle_m in enumerate(np.median(sample.position_m[:, :2], axis=0)):
            for side in (np.less, np.greater_equal):
                half, other = side(survey.position_m[:, axis], middle_m), ~side(sample.position_m[:, axis], middle_m)
                if other.any() and len(np.unique(survey.group[half])) >= MIN_POINTS:
                    folds.append((sample[other], survey[half]))
        if not folds:
            return None
        # What walls take is the same in both halves, and each new set of losses needs new tables.
        losses = {key: getattr(self.fold_fits[0].site, key) for key in ("materials", "walls", "floors")}
        steps = (*self.steps, lambda fit, _: replace(fit, site=fit.site.changed(**losses)))
        return reduce(HeldOut.after, steps, HeldOut(survey, folds, [given] * len(folds), lambda: given))

    @cached_property
    def fit(self) -> FittedSite:
        """The fit to the whole survey."""
        return self.make()

    @cached_property
    def group(self) -> np.ndarray:
        """(fix,): the groups of the held-out fixes, numbered from 0."""
        return np.unique(np.concatenate([part.group for part, _ in self.folds]), return_inverse=True)[1]

    @property
    def groups(self) -> int:
        """How many points, tags or stretches are held out in turn."""
        return int(self.group.max()) + 1

    @cached_property
    def _located(self) -> list[tuple[Fixes, np.ndarray]]:
        located = []
        for fit, (part, _) in zip(self.fold_fits, self.folds, strict=True):
            estimates = fit.engine().locate(calibrated(fit.site, part.joined))
            fixes = Fixes.of(estimates, part.joined.tag, part.joined.sequence, part.joined.time_s)
            located.append((fixes, part.position_m))
        return located

    @cached_property
    def _error_m(self) -> np.ndarray:
        return np.concatenate([horizontal_error_m(fixes.position_m, truth_m) for fixes, truth_m in self._located])

    @cached_property
    def _residuals(self) -> tuple[np.ndarray, np.ndarray]:
        """Each held-out sighting's fix (link,), and how far (link, 5) it is from that fix's estimate."""
        fix, residual, done = [], [], 0
        for fit, (part, _), (fixes, _) in zip(self.fold_fits, self.folds, self._located, strict=True):
            sightings = sightings_of(fit.site, calibrated(fit.site, part.joined))
            position_m = np.where(fixes.answered[:, None], fixes.position_m, part.position_m)[sightings.fix]
            residual.append(residuals(sightings, expected(seen_from(fit.site, sightings.anchor, position_m))))
            fix.append(done + sightings.fix)
            done += len(fixes)
        return np.concatenate(fix), np.concatenate(residual)

    @cached_property
    def _losses(self) -> np.ndarray:
        """(fix,): each held-out fix's loss.

        With ground truth it is the error in metres, capped at ten times the median error before any step. A wrong floor
        or no answer counts as the cap. Without, it is a Cauchy loss on the residuals of the fix's sightings.
        """
        first = self.first or self
        if self.survey.has_truth:
            answered_m = first._error_m[np.isfinite(first._error_m)]
            most_m = max(10 * np.median(answered_m) if len(answered_m) else 0, 2)
            floor_at = self.fold_fits[0].site.building.floor_at
            wrong_floor = [floor_at(fixes.position_m) != floor_at(truth_m) for fixes, truth_m in self._located]
            return np.where(np.concatenate(wrong_floor), most_m, np.fmin(self._error_m, most_m))
        fix, residual = self._residuals
        misfit = np.nansum(np.square(residual / typical_errors(first._residuals[1], np.zeros_like(fix))), axis=1)
        return np.bincount(fix, np.log1p(misfit / 4)) / np.bincount(fix)

    @property
    def loss(self) -> float:
        """The mean error in metres or, without ground truth, how much the anchors disagree."""
        return float(self._losses.mean())

    def beats(self, other: "HeldOut", *, clearly: bool) -> bool:
        """Whether these steps do better than others: at all, or `clearly`, by more than luck would."""
        gain = other._losses - self._losses
        scatter = np.linalg.norm(np.bincount(self.group, gain - gain.mean())) / len(gain)
        standard_error = scatter * np.sqrt(self.groups / (self.groups - 1))
        least = (MIN_GAIN if self.survey.has_truth else MIN_BLIND_GAIN) * other.loss
        # A tenth of a millimetre is rounding.
        return bool(gain.mean() > 1e-4 + clearly * max(least, MIN_STANDARD_ERRORS * standard_error))

    def score(self) -> Score:
        """Sum up the held-out errors."""
        return score(self.fold_fits[0].site.changed(zones=(), alerts=()), self._located)

    @property
    def radius95_m(self) -> np.ndarray:
        """(fix,): the radii of the held-out fixes."""
        return np.concatenate([fixes.radius95_m for fixes, _ in self._located])

    def radius_factor(self) -> float:
        """Return the factor on the radii at which they would hold 95% of the held-out fixes."""
        return radius_factor(self._error_m, self.radius95_m, self.group)
