"""The anchors' poses and the tag's path that together best explain a walk.

This is the bundle adjustment with each anchor's x, y, yaw and distortions free, and with one more kind of knowledge:
that a tag moves smoothly.
"""

from dataclasses import dataclass, replace

import numpy as np

from crossfix.radio.heights import usual_height_m, usual_variance_m2
from crossfix.radio.links import medians
from crossfix.shared.site import Site
from crossfix.survey.adjustment import terms as columns
from crossfix.survey.adjustment.solver import Adjustment, Equations
from crossfix.survey.adjustment.terms import Prediction, Priors
from crossfix.survey.calibration.survey import FIXES_PER_PLACE, PLACE_M
from crossfix.survey.layout.poses import CLICK_ERROR_M, YAW, origins_m, poses_of
from crossfix.survey.layout.walk import Walk
from crossfix.survey.points import squares
from crossfix.survey.sightings import AZIMUTH, COSINES, ELEVATION, RANGE, USUAL_ERRORS, inlier_weights, relative_errors

#: How well a surveyed anchor's x, y (m) and yaw (rad) are known, and a position that is given as ground truth.
_SURVEYED_ERRORS, _TRUTH_ERROR_M = np.array([0.02, 0.02, 0.015]), 0.05
#: The yaw of any other is all but free.
_UNKNOWN_YAW_RAD = 10.0
#: The columns of a table of terms that make a pose.
_POSE = [0, 1, columns.TURN]
#: Over one second, a walker's velocity changes by about this much, and the height of the tag that they carry.
_VELOCITY_CHANGE_M_S, _HEIGHT_CHANGE_M = 0.6, 0.04
#: Across a longer gap between fixes, the tag may have gone anywhere.
_LONGEST_GAP_S = 3.0
#: A flat board hears little from behind, so a sighting from there is more likely an echo.
_BEHIND_WEIGHT = 0.2
#: The first steps count errors as this many times smaller, so that a poor start does not make outliers of everything.
_TOLERANCES = (4, 3, 2, 1.5, 1, 1, 1, 1, 1, 1, 1, 1)
#: The most that a step may move a position (m) or a yaw (rad), as the linearised problem holds only so far.
_LONGEST_STEP_M, _LONGEST_TURN_RAD = 1.0, 0.3
#: The fit has converged once no step is longer than this share of those limits.
_SETTLED_SHARE = 0.02
#: Echoes stay alike over squares of this side, so the errors within one are not independent.
_ECHO_SQUARE_M = 2.0
_DRAWS = 200


@dataclass(frozen=True)
class Layout:
    """The unknowns."""

    poses: np.ndarray  # (anchor, x y yaw): in metres and radians
    tags_m: np.ndarray  # (fix, xyz)
    #: A table of terms. Its columns of the pose are not used.
    distortions: np.ndarray
    #: (5,): the errors of `Sightings.values` on a clear path, as the residuals show them.
    errors: np.ndarray

    @staticmethod
    def start(poses: np.ndarray, tags_m: np.ndarray) -> "Layout":
        """Take first guesses."""
        return Layout(poses, tags_m, np.zeros((len(poses) + 1, columns.TERMS)), USUAL_ERRORS)


class WalkFit:
    """The problem for one walk. Each tag stays on the floor of `start`, and each path keeps its walls."""

    def __init__(self, site: Site, walk: Walk, start: Layout) -> None:
        self._site, self._walk, self.start, self.layout, seen = site, walk, start, start, walk.sightings
        self._order: np.ndarray | None = None
        self._floor = site.building.floor_at(start.tags_m)
        self._loss_db = site.building.loss_db(origins_m(site, start.poses)[seen.anchor], start.tags_m[seen.fix])
        self._relative_errors = relative_errors(seen, self._loss_db)
        place = squares(site, start.tags_m, PLACE_M)
        self._place_weight = np.minimum(FIXES_PER_PLACE / np.bincount(place), 1)[place][seen.fix]
        self._priors = priors = Priors.usual(site, columns.RANGE_BIAS, columns.DISTORTIONS)
        clicked = [CLICK_ERROR_M, CLICK_ERROR_M, _UNKNOWN_YAW_RAD]
        priors.scale[:-1, _POSE] = np.where(site.surveyed[:, None], _SURVEYED_ERRORS, clicked)
        # Heavy tails overrule a slip in a click. Surveyed positions and biases stay normal: they keep the layout from
        # shrinking, which a smooth path favours.
        priors.dof[np.flatnonzero(~site.surveyed), :YAW], priors.dof[:, columns.RANGE_BIAS] = 4, columns.NORMAL
        priors.scale[:-1, columns.RANGE_BIAS] /= 2

    def run(self, *, is_near: bool = False) -> Layout:
        """Adjust `layout`, and return it. If it `is_near` its best already, the first, tolerant steps are spared."""
        for tolerance in _TOLERANCES[_TOLERANCES.index(1) * is_near :]:
            if tolerance == 1:
                self.layout = replace(self.layout, errors=self._found_errors())
            adjustment, layout = self._adjustment(tolerance), self.layout
            (move_m, step), self._order = adjustment.solve(), adjustment.order
            limits = np.array([_LONGEST_STEP_M, _LONGEST_STEP_M, _LONGEST_TURN_RAD])
            self.layout = replace(
                layout,
                poses=layout.poses + step[:-1, _POSE].clip(-limits, limits),
                tags_m=layout.tags_m + move_m.clip(-_LONGEST_STEP_M, _LONGEST_STEP_M),
                distortions=layout.distortions + step,
            )
            if tolerance == 1 and (np.abs(step[:-1, _POSE]) < _SETTLED_SHARE * limits).all():
                break
        return self.layout

    def agreement(self) -> np.ndarray:
        """Return (link,) the weight that each sighting has kept: near 1 if it fits the layout, 0 for an outlier."""
        return inlier_weights(self._prediction().residual / (self.layout.errors * self._relative_errors))[:, 0]

    def pose_errors(self) -> np.ndarray:
        """Return (anchor, x y yaw) the standard errors of the poses, by a wild cluster bootstrap.

        The linearised problem is solved again for many made-up sets of errors. In each, the residuals of one anchor
        in one square of the floor change sign together, as its echoes there would in another building. Independent
        noise is added for the errors that the fit has absorbed, and all clicks share an error: however many there are,
        they do not stand in for surveyed anchors.
        """
        rng, seen, adjustment = np.random.default_rng(0), self._walk.sightings, self._adjustment(1)
        square = squares(self._site, self.layout.tags_m, _ECHO_SQUARE_M)[seen.fix]
        cluster = np.unique(square * len(self._site.anchors) + seen.anchor, return_inverse=True)[1][adjustment.link]
        clicks = len(cluster) + adjustment.term_unknowns[:-1][~self._site.surveyed, :YAW]
        squared, own = np.zeros(self.layout.poses.shape), adjustment.residual[: len(cluster)]
        for _ in range(_DRAWS):
            errors = rng.standard_normal(len(adjustment.residual))
            errors[: len(cluster)] += own * rng.choice([-1, 1], cluster.max() + 1)[cluster]
            errors[clicks] += rng.standard_normal(2)
            squared += adjustment.solve(errors)[1][:-1, _POSE] ** 2
        return np.sqrt(squared / _DRAWS)

    def _prediction(self) -> Prediction:
        terms = self.layout.distortions.copy()
        terms[:-1, _POSE] = self.layout.poses - poses_of(self._site)
        return Prediction(self._site, self._walk.sightings, self._loss_db, self.layout.tags_m, terms)

    def _found_errors(self) -> np.ndarray:
        """Estimate the usual errors (5,) from the median residuals, which fitting the tags' places has made smaller."""
        seen = self._walk.sightings
        size = np.abs(self._prediction().residual / self._relative_errors)
        # A line array measures one cosine, and its residual in the other is zero.
        measured = np.isfinite(size)
        measured[:, COSINES] &= np.einsum("lyy->ly", seen.span) > 0.5
        absorbed = min(2 * np.count_nonzero(~self._walk.has_truth) / max(measured.sum(), 1), 0.6)
        part = np.nonzero(measured)[1].clip(min=1)  # The two cosines are pooled.
        usual = np.nan_to_num(medians(size[measured], part, len(USUAL_ERRORS)))[[1, 1, AZIMUTH, ELEVATION, RANGE]]
        # 1.48 times the median size is the standard deviation of normal errors.
        return np.clip(1.48 * usual / np.sqrt(1 - absorbed), USUAL_ERRORS / 4, 3 * USUAL_ERRORS)

    def _adjustment(self, tolerance: float) -> Adjustment:
        at, error = self._prediction(), self.layout.errors * self._relative_errors
        behind = (at.local_m[:, 0] < 0) & np.isfinite(at.residual[:, 0])
        weight = inlier_weights(at.residual / (tolerance * error))[:, 0] * self._place_weight
        precision = (weight * np.where(behind, _BEHIND_WEIGHT, 1))[:, None] / error**2
        adjustment = Adjustment(at, precision, self._priors, *self._tag_priors())
        adjustment.equations += self._motion(tolerance, adjustment.unknowns)
        adjustment.order = self._order
        return adjustment

    def _tag_priors(self) -> tuple[np.ndarray, np.ndarray]:
        """Return their residuals and precisions (fix, xyz). A tag with no ground truth is held loosely where it is."""
        site, walk, tags_m = self._site, self._walk, self.layout.tags_m
        usual_m = np.column_stack([tags_m[:, :2], usual_height_m(site, self._floor)])
        residual_m = np.where(walk.has_truth[:, None], walk.truth_m, usual_m) - tags_m
        # The height is held loosely, since a tag is carried at one height and a tight hold on every fix would add up.
        loose_m = [10.0, 10.0, 4 * np.sqrt(usual_variance_m2(site))]
        error_m = np.where(walk.has_truth[:, None], _TRUTH_ERROR_M, loose_m)
        # Student's t with four degrees of freedom overrules a slip in ground truth.
        return residual_m, 1 / (error_m**2 + residual_m**2 / 4)

    def _motion(self, tolerance: float, unknowns: int) -> list[Equations]:
        """A tag keeps its velocity, and its height, from one fix to the next."""
        walk, tags_m = self._walk, self.layout.tags_m
        gap_s = np.diff(walk.time_s)
        follows = (np.diff(walk.tag) == 0) & (np.diff(self._floor) == 0) & (gap_s < _LONGEST_GAP_S)
        follows &= ~walk.has_truth[1:] & ~walk.has_truth[:-1]
        gap_s = np.maximum(gap_s, 0.05)

        def steady(fixes: np.ndarray, axes: slice, factors: np.ndarray, error: np.ndarray) -> list[Equations]:
            """Ask that factors (row, term) times the positions of some fixes (row, term) add up to zero."""
            residual = -np.einsum("rt,rtx->rx", factors, tags_m[fixes, axes])
            scale = np.sqrt(inlier_weights(residual / (tolerance * error[:, None]))[:, 0]) / error
            numbers = np.moveaxis(np.arange(tags_m.size).reshape(-1, 3)[fixes, axes], -1, 0)
            return [
                Equations.of(each, factors, own, scale, unknowns) for each, own in zip(numbers, residual.T, strict=True)
            ]

        pair, triple = np.flatnonzero(follows)[:, None], np.flatnonzero(follows[1:] & follows[:-1])[:, None]
        before_s, after_s = gap_s[triple], gap_s[triple + 1]
        velocity_change = np.hstack([1 / before_s, -1 / before_s - 1 / after_s, 1 / after_s])
        error_m_s = _VELOCITY_CHANGE_M_S * np.sqrt((before_s + after_s)[:, 0] / 2)
        error_m = _HEIGHT_CHANGE_M * np.sqrt(gap_s[pair[:, 0]])
        return [
            *steady(triple + np.arange(3), slice(0, 2), velocity_change, error_m_s),
            *steady(pair + np.arange(2), slice(2, 3), np.tile([-1.0, 1.0], (len(pair), 1)), error_m),
        ]
