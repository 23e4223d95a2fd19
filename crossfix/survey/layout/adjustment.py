"""Bundle adjustment: the anchors' poses and the tag's path that together best explain a walk.

It is Gauss-Newton on one sparse system, with iteratively reweighted least squares against outliers. The unknowns are
each anchor's x, y and yaw, each fix's x, y and z, and the anchors' distortions. Each kind of
knowledge gives `Equations`: the sightings, what is known of each unknown by itself, and that a tag moves smoothly.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array, vstack
from scipy.sparse.linalg import SuperLU, splu

from crossfix.radio.heights import usual_height_m, usual_variance_m2
from crossfix.radio.links import medians
from crossfix.shared.site import Site
from crossfix.survey.calibration.survey import FIXES_PER_PLACE, PLACE_M
from crossfix.survey.layout.distortions import OWN_SIZES, SHARED_SIZES, distortion_jacobian
from crossfix.survey.layout.poses import CLICK_ERROR_M, YAW, origins_m, poses_of, rotations_of
from crossfix.survey.layout.walk import USUAL_ERRORS, Walk, relative_errors
from crossfix.survey.points import squares
from crossfix.survey.sightings import AZIMUTH, COSINES, ELEVATION, RANGE, expected, inlier_weights, residuals

#: How well a surveyed anchor's x, y (m) and yaw (rad) are known, and a position that is given as ground truth.
_SURVEYED_ERRORS, _TRUTH_ERROR_M = np.array([0.02, 0.02, 0.015]), 0.05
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
_NUDGE_M = 1e-5
#: Echoes stay alike over squares of this side, so the errors within one are not independent.
_ECHO_SQUARE_M = 2.0
_DRAWS = 200


@dataclass(frozen=True)
class Layout:
    """The unknowns."""

    poses: np.ndarray  # (anchor, x y yaw): in metres and radians
    tags_m: np.ndarray  # (fix, xyz)
    distortions: np.ndarray  # (anchor + 1, term): each anchor's own, and last those that all share
    #: (5,): the errors of `Sightings.values` on a clear path, as the residuals show them.
    errors: np.ndarray

    @staticmethod
    def start(poses: np.ndarray, tags_m: np.ndarray) -> "Layout":
        """Take first guesses."""
        return Layout(poses, tags_m, np.zeros((len(poses) + 1, len(OWN_SIZES))), USUAL_ERRORS)


class Equations(NamedTuple):
    """`jacobian @ step = residual`, each row divided by its error."""

    jacobian: csr_array  # (row, unknown)
    residual: np.ndarray  # (row,)


class Adjustment:
    """The problem for one walk. Each tag stays on the floor of `start`, and each path keeps its walls."""

    def __init__(self, site: Site, walk: Walk, start: Layout) -> None:
        self._site, self._walk, self.start, self.layout = site, walk, start, start
        anchors, fixes, seen = len(site.anchors), len(walk.tag), walk.sightings
        self._unknowns = 3 * (anchors + fixes) + start.distortions.size
        places, terms = np.split(np.arange(self._unknowns), [3 * (anchors + fixes)])
        self._pose_columns, self._tag_columns = np.split(places.reshape(-1, 3), [anchors])
        self._term_columns = terms.reshape(start.distortions.shape)
        self._floor = site.building.floor_at(start.tags_m)
        self._loss_db = site.building.loss_db(origins_m(site, start.poses)[seen.anchor], start.tags_m[seen.fix])
        self._relative_errors = relative_errors(seen, self._loss_db)
        place = squares(site, start.tags_m, PLACE_M)
        self._place_weight = np.minimum(FIXES_PER_PLACE / np.bincount(place), 1)[place][seen.fix]
        #: The link and the column of `Sightings.values` (row,) of each measurement.
        self._link, self._part = np.nonzero(np.isfinite(seen.values))

    def run(self) -> Layout:
        """Adjust `layout`, and return it."""
        for tolerance in _TOLERANCES:
            if tolerance == 1:
                self.layout = replace(self.layout, errors=self._found_errors())
            equations = _stacked(self._sightings(tolerance), self._priors(), self._motion(tolerance))
            step, layout = _factorised(equations).solve(equations.jacobian.T @ equations.residual), self.layout
            limits = np.array([_LONGEST_STEP_M, _LONGEST_STEP_M, _LONGEST_TURN_RAD])
            self.layout = replace(
                layout,
                poses=layout.poses + step[self._pose_columns].clip(-limits, limits),
                tags_m=layout.tags_m + step[self._tag_columns].clip(-_LONGEST_STEP_M, _LONGEST_STEP_M),
                distortions=layout.distortions + step[self._term_columns],
            )
        return self.layout

    def agreement(self) -> np.ndarray:
        """Return (link,) the weight that each sighting has kept: near 1 if it fits the layout, 0 for an outlier."""
        residual = self._residuals(self._offsets_m())
        return inlier_weights(residual / (self.layout.errors * self._relative_errors))[:, 0]

    def pose_errors(self) -> np.ndarray:
        """Return (anchor, x y yaw) the standard errors of the poses, by a wild cluster bootstrap.

        The linearised problem is solved again for many made-up sets of errors. In each, the residuals of one anchor
        in one square of the floor change sign together, as its echoes there would in another building. Independent
        noise is added for the errors that the fit has absorbed, and all clicks share an error: however many there are,
        they do not stand in for surveyed anchors.
        """
        rng, seen, sightings = np.random.default_rng(0), self._walk.sightings, self._sightings(1)
        equations = _stacked(sightings, self._priors(), self._motion(1))
        square = squares(self._site, self.layout.tags_m, _ECHO_SQUARE_M)[seen.fix]
        cluster = np.unique(square * len(self._site.anchors) + seen.anchor, return_inverse=True)[1][self._link]
        clicks = len(cluster) + self._pose_columns[~self._site.surveyed, :YAW]
        factors, squared = _factorised(equations), np.zeros(self._pose_columns.shape)
        for _ in range(_DRAWS):
            errors = rng.standard_normal(len(equations.residual))
            errors[: len(cluster)] += sightings.residual * rng.choice([-1, 1], cluster.max() + 1)[cluster]
            errors[clicks] += rng.standard_normal(2)
            squared += factors.solve(equations.jacobian.T @ errors)[self._pose_columns] ** 2
        return np.sqrt(squared / _DRAWS)

    def _offsets_m(self) -> np.ndarray:
        """Return (link, xyz) the way from each anchor to its tag, in the world's frame."""
        anchors_m = np.column_stack([self.layout.poses[:, :YAW], self._site.positions_m[:, 2]])
        return self.layout.tags_m[self._walk.sightings.fix] - anchors_m[self._walk.sightings.anchor]

    def _local_m(self, offset_m: np.ndarray) -> np.ndarray:
        rotations = rotations_of(self._site, self.layout.poses)[self._walk.sightings.anchor]
        return np.einsum("lxa,lx->la", rotations, offset_m)

    def _residuals(self, offset_m: np.ndarray) -> np.ndarray:
        """Return (link, 5) what was measured, less what tags at these offsets (link, xyz) would give."""
        seen, distortions, values = self._walk.sightings, self.layout.distortions, expected(self._local_m(offset_m))
        terms = distortions[seen.anchor] + distortions[-1]
        return residuals(
            seen, values + np.einsum("lvt,lt->lv", distortion_jacobian(seen, values, self._loss_db), terms)
        )

    def _found_errors(self) -> np.ndarray:
        """Estimate the usual errors (5,) from the median residuals, which fitting the tags' places has made smaller."""
        seen = self._walk.sightings
        size = np.abs(self._residuals(self._offsets_m()) / self._relative_errors)
        # A line array measures one cosine, and its residual in the other is zero.
        measured = np.isfinite(size)
        measured[:, COSINES] &= np.einsum("lyy->ly", seen.span) > 0.5
        absorbed = min(2 * np.count_nonzero(~self._walk.has_truth) / max(measured.sum(), 1), 0.6)
        part = np.nonzero(measured)[1].clip(min=1)  # The two cosines are pooled.
        usual = np.nan_to_num(medians(size[measured], part, len(USUAL_ERRORS)))[[1, 1, AZIMUTH, ELEVATION, RANGE]]
        # 1.48 times the median size is the standard deviation of normal errors.
        return np.clip(1.48 * usual / np.sqrt(1 - absorbed), USUAL_ERRORS / 4, 3 * USUAL_ERRORS)

    def _sightings(self, tolerance: float) -> Equations:
        seen, offset_m = self._walk.sightings, self._offsets_m()
        residual, local_m = self._residuals(offset_m), self._local_m(offset_m)
        by_tag = np.stack([residual - self._residuals(offset_m + nudge_m) for nudge_m in _NUDGE_M * np.eye(3)], axis=-1)
        by_tag = np.clip(by_tag / _NUDGE_M, -3, 3)  # An azimuth jumps at half a turn, and right by its anchor.
        # To move or turn an anchor is to move or turn its tag the other way.
        by_yaw = by_tag[..., 0] * offset_m[:, 1:2] - by_tag[..., 1] * offset_m[:, :1]
        by_term = distortion_jacobian(seen, expected(local_m), self._loss_db)
        jacobian = np.dstack([-by_tag[..., :2], by_yaw, by_tag, by_term, by_term])
        own, shared = self._term_columns[seen.anchor], np.tile(self._term_columns[-1], (len(seen), 1))
        columns = np.hstack([self._pose_columns[seen.anchor], self._tag_columns[seen.fix], own, shared])

        error = self.layout.errors * self._relative_errors
        behind = (local_m[:, 0] < 0) & np.isfinite(residual[:, 0])
        weight = inlier_weights(residual / (tolerance * error))[:, 0] * self._place_weight
        scale = (np.sqrt(weight * np.where(behind, _BEHIND_WEIGHT, 1))[:, None] / error)[self._link, self._part]
        return self._equations(
            columns[self._link], jacobian[self._link, self._part], residual[self._link, self._part], scale
        )

    def _priors(self) -> Equations:
        """One row to each unknown, in their order. What is barely known is held loosely where it is."""
        site, walk, layout = self._site, self._walk, self.layout
        pose_residual = poses_of(site) - layout.poses
        pose_residual[~site.surveyed, YAW] = 0
        pose_error = np.where(site.surveyed[:, None], _SURVEYED_ERRORS, [CLICK_ERROR_M, CLICK_ERROR_M, 1.0])
        usual_m = np.column_stack([layout.tags_m[:, :2], usual_height_m(site, self._floor)])
        tag_residual_m = np.where(walk.has_truth[:, None], walk.truth_m, usual_m) - layout.tags_m
        # The height is held loosely, since a tag is carried at one height and a tight hold on every fix would add up.
        loose_m = [10.0, 10.0, 4 * np.sqrt(usual_variance_m2(site))]
        tag_error_m = np.where(walk.has_truth[:, None], _TRUTH_ERROR_M, loose_m)
        residual = np.concatenate([pose_residual.ravel(), tag_residual_m.ravel(), -layout.distortions.ravel()])
        error = np.concatenate(
            [pose_error.ravel(), tag_error_m.ravel(), np.tile(OWN_SIZES, len(site.anchors)), SHARED_SIZES]
        )
        # Student's t with four degrees of freedom overrules a slip in a click, a yaw or ground truth. Surveyed
        # positions and distortions stay normal: they keep the layout from shrinking, which a smooth path favours.
        may_slip = np.ones(self._unknowns, bool)
        may_slip[self._pose_columns[site.surveyed, :YAW]] = may_slip[self._term_columns] = False
        scale = 1 / np.sqrt(error**2 + may_slip * residual**2 / 4)
        return self._equations(np.arange(self._unknowns)[:, None], np.ones((len(residual), 1)), residual, scale)

    def _motion(self, tolerance: float) -> Equations:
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
            columns = np.moveaxis(self._tag_columns[fixes, axes], -1, 0)
            return [self._equations(each, factors, own, scale) for each, own in zip(columns, residual.T, strict=True)]

        pair, triple = np.flatnonzero(follows)[:, None], np.flatnonzero(follows[1:] & follows[:-1])[:, None]
        before_s, after_s = gap_s[triple], gap_s[triple + 1]
        velocity_change = np.hstack([1 / before_s, -1 / before_s - 1 / after_s, 1 / after_s])
        error_m_s = _VELOCITY_CHANGE_M_S * np.sqrt((before_s + after_s)[:, 0] / 2)
        error_m = _HEIGHT_CHANGE_M * np.sqrt(gap_s[pair[:, 0]])
        return _stacked(
            *steady(triple + np.arange(3), slice(0, 2), velocity_change, error_m_s),
            *steady(pair + np.arange(2), slice(2, 3), np.tile([-1.0, 1.0], (len(pair), 1)), error_m),
        )

    def _equations(
        self, columns: np.ndarray, jacobian: np.ndarray, residual: np.ndarray, scale: np.ndarray
    ) -> Equations:
        """Take some rows' unknowns and derivatives (row, term), their residuals (row,), and 1 over their errors."""
        places = np.arange(len(residual)).repeat(columns.shape[1]), columns.ravel()
        matrix = coo_array(((scale[:, None] * jacobian).ravel(), places), shape=(len(residual), self._unknowns)).tocsr()
        matrix.eliminate_zeros()
        return Equations(matrix, scale * residual)


def _stacked(*parts: Equations) -> Equations:
    return Equations(
        vstack([part.jacobian for part in parts], "csr"), np.concatenate([part.residual for part in parts])
    )


def _factorised(equations: Equations) -> SuperLU:
    """Factorise the normal equations. They are positive definite, so they need no pivoting, which would fill them."""
    normal = (equations.jacobian.T @ equations.jacobian).tocsc()
    return splu(normal, "COLAMD", diag_pivot_thresh=0, options={"SymmetricMode": True})
