"""How well a window of sightings can be explained, given where the anchors hang and which of them count.

A direction or a range either came by the direct path, with a Student's t error of 4 degrees of freedom, or says
nothing. The tags' positions, and if asked one anchor's pose, are fitted to that mixture by iteratively reweighted
Gauss-Newton steps. Positions are eliminated by the Schur complement, and integrated out by Laplace's method.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from crossfix.locating.fixes import radius95_m
from crossfix.radio.heights import any_variance_m2, usual_height_m
from crossfix.radio.links import medians
from crossfix.radio.propagation import clear_chance, effective_loss_db
from crossfix.radio.ranges import detour_density
from crossfix.shared.site import Site
from crossfix.shared.site.calibration import ErrorModel
from crossfix.survey.checks.samples import Window, by_part
from crossfix.survey.sightings import AZIMUTH, ELEVATION, RANGE, expected, residuals

#: The columns of a change of pose (6,): a rotation vector and a shift, both in the world's frame.
ROTATION, SHIFT = slice(0, 3), slice(3, 6)
#: The least and the usual scale of the errors of sound anchors, for each column of `Sightings.values`. Errors below
#: the least are for calibration to mend.
_LEAST_SCALE, _USUAL_SCALE = np.array([[0.038] * 4 + [0.12], [0.08] * 4 + [0.25]])
#: A fault may make the errors of all anchors seem this many times their usual scale.
_MOST_GROWTH = 2.5
#: A pose is at fault when it puts bearings, elevations or ranges off by this much; less is for calibration. The first
#: is 10 degrees less the error of its estimate. Echoes off the floor can bend a sound anchor's elevations by 20.
LIMITS = np.array([np.radians(7), np.radians(24), 0.5])
#: Where sound anchors err much, they do so alike over whole parts of a site. So it takes this many of their scales too.
LIMIT_SCALES = 2.5
#: This share of an anchor's ranges may be outliers.
_FEW = 0.15
#: A sighting that says nothing falls evenly in a span of this width.
_SPANS = np.array([2, 2, 2, 2, 20])
#: Of the ranges that are not direct, this share have come by a detour. The rest say nothing.
_DETOUR_SHARE = 0.8
#: Walls count this many times over.
_WALL_DOUBT = 4.5
#: Anchors are hung as densely as the clutter demands. So past the few best placed for a tag, each further one has this
#: share of the chance of the one before.
_BEST_PLACED, _PER_RANK = 4, 0.7
#: The anchor that hears a tag best has at least this chance of a clear path, whatever the site file puts between.
_LOUDEST_CLEAR = 0.7
#: Before its sightings, a tag is known to within this much across the floor.
_VAGUE_M = 5.0
#: Echoes bend bearings as a wrong height would, so a tag's height may be this many times further off than usual.
_HEIGHT_DOUBT = 1.8
#: Keeps a step of a pose (6,) finite along what the sightings cannot show, such as the turn of a ranging anchor.
_POSE_DAMPING = np.diag([4.0] * 3 + [0.5] * 3)
_NUDGE_M = 1e-4
#: Tags nearer to each other than this share their echoes, and count as one place.
_PLACE_M = 0.8
#: Errors that are alike everywhere do not average out, so more places than this add no weight.
_MOST_PLACES = 30


class Poses(NamedTuple):
    """Where every anchor hangs. A frame's columns are the axes in which it reports; a mirrored one is left-handed."""

    positions_m: np.ndarray  # (anchor, xyz)
    frames: np.ndarray  # (anchor, 3, 3)

    def with_pose(self, anchors: int | list[int], position_m: np.ndarray, frame: np.ndarray) -> "Poses":
        """Return a copy in which one or more anchors hang otherwise."""
        changed = Poses(self.positions_m.copy(), self.frames.copy())
        changed.positions_m[anchors], changed.frames[anchors] = position_m, frame
        return changed

    def changed(self, anchor: int, change: np.ndarray) -> "Poses":
        """Return a copy in which an anchor's pose has taken a change (6,)."""
        frame = Rotation.from_rotvec(change[ROTATION]).as_matrix() @ self.frames[anchor]
        return self.with_pose(anchor, self.positions_m[anchor] + change[SHIFT], frame)


def usual_scale(model: ErrorModel) -> np.ndarray:
    """Return the scale (5,) of a sound anchor's errors, for each column of `Sightings.values`."""
    return np.maximum(_USUAL_SCALE, [0, 0, *np.radians([model.azimuth_deg, model.elevation_deg]), model.range_m])


def clear_chances(site: Site, model: ErrorModel, window: Window, poses: Poses, position_m: np.ndarray) -> np.ndarray:
    """Return (link,) the chance that each sighting is of the direct wave, for tags at (fix, xyz)."""
    anchor, fix = window.sightings.anchor, window.sightings.fix
    origin_m = poses.positions_m[anchor] + 0.1 * poses.frames[anchor, :, 0]  # Off the wall that it hangs on.
    loss_db = effective_loss_db(site.building.loss_db(origin_m, position_m[fix]))
    # A link through a wall may well be direct, but it is too often bent to judge an anchor by.
    chance = clear_chance(model, np.square(position_m[fix] - origin_m).sum(axis=1), _WALL_DOUBT * loss_db)
    order, rank = np.lexsort((-chance, fix)), np.empty(len(fix))
    rank[order] = np.arange(len(fix)) - fix[order].searchsorted(fix[order])
    chance = chance * _PER_RANK ** np.maximum(rank + 1 - _BEST_PLACED, 0)
    return np.maximum(chance, _LOUDEST_CLEAR * (window.loudest[fix] == anchor))


class PoseEquations(NamedTuple):
    """The normal equations of one anchor's pose, with the tags' positions eliminated."""

    information: np.ndarray  # (6, 6)
    pull: np.ndarray  # (6,)

    def step(self, free: Sequence[int]) -> tuple[np.ndarray, float]:
        """Return the best change (6,) of the `free` columns, and the gain in log-likelihood to expect of it."""
        columns, change = list(free), np.zeros(6)
        change[columns] = np.linalg.solve((self.information + _POSE_DAMPING)[columns][:, columns], self.pull[columns])
        return change, float(change @ self.pull / 2)


@dataclass(frozen=True)
class Fit:
    """One explanation of a window."""

    site: Site
    model: ErrorModel
    window: Window
    poses: Poses
    position_m: np.ndarray  # (fix, xyz)
    scale: np.ndarray  # (5,)
    clear: np.ndarray  # (link,): 0 for an anchor that does not count

    @classmethod
    def best_start(cls, like: "Fit", poses: Poses, ignored: Sequence[int], starts_m: list[np.ndarray]) -> Self:
        """Explain the window of another fit anew, each tag from the best of some positions (fix, xyz)."""
        site, model, window = like.site, like.model, like.window
        counts = ~np.isin(window.sightings.anchor, ignored)
        tried = [
            cls(
                site,
                model,
                window,
                poses,
                start_m,
                like.scale,
                counts * clear_chances(site, model, window, poses, start_m),
            )
            for start_m in starts_m
        ]
        best = np.argmax([fit._at_peak for fit in tried], axis=0)
        link_best = best[window.sightings.fix]
        clear = np.array([fit.clear for fit in tried])[link_best, np.arange(len(link_best))]
        return cls(site, model, window, poses, np.array(starts_m)[best, np.arange(len(best))], like.scale, clear)

    def refined(self, steps: int, anchor: int = 0, free: Sequence[int] = ()) -> Self:
        """Improve the tags' positions, and the `free` columns of an anchor's pose."""
        fit, links = self, self.window.sightings.anchor == anchor
        for _ in range(steps):
            poses, pull = fit.poses, fit._pull
            if free:
                change = fit.pose_equations(np.flatnonzero(links), fit.weight).step(free)[0]
                poses = poses.changed(anchor, change)
                pull = pull - fit.window.per_fix(links[:, None] * (fit._link_information @ fit._lever @ change))
            fit = replace(fit, poses=poses, position_m=fit.position_m + np.matvec(fit._covariance_m2, pull))
        return fit

    def pose_equations(self, links: np.ndarray, weight: np.ndarray) -> "PoseEquations":
        """Return what some links of one anchor say of its pose. `weight` (fix,) is as `weigh` gives it."""
        fix = self.window.sightings.fix[links]
        lever, covariance_m2, weight = self._lever[links], self._covariance_m2[fix], weight[fix]
        coupling = self._link_information[links] @ lever
        # What is left of the lever once the tag has moved to make up for the change.
        left = (weight[:, None, None] * (lever - covariance_m2 @ coupling)).reshape(-1, 6)
        pull = np.vecmat(self._link_pull[links], lever) - np.vecmat(np.matvec(covariance_m2, self._pull[fix]), coupling)
        return PoseEquations(coupling.reshape(-1, 6).T @ left, weight @ pull)

    def misdirection(self, links: np.ndarray, poses: Poses) -> float:
        """Say how wrong the site file makes some links of one anchor, if it truly hangs as in `poses`.

        That is the largest of the typical errors in bearing, elevation and range, each as a share of its `LIMITS`.
        """
        sightings, site = self.window.sightings[links], self.site
        anchor, position_m = sightings.anchor[0], self.position_m[sightings.fix]
        as_read_m = (position_m - poses.positions_m[anchor]) @ poses.frames[anchor] @ site.rotations[anchor].T
        errors = (expected(as_read_m) - expected(position_m - site.positions_m[anchor]))[:, AZIMUTH:]
        errors[:, 0] = (errors[:, 0] + np.pi) % (2 * np.pi) - np.pi
        directed, ranged = (self.window.dimensions[links] > 0).any(axis=0)
        typical = np.sort(np.abs(errors), axis=0)[len(links) * 2 // 3]
        reported = np.isfinite(sightings.values[:, AZIMUTH:]).any(axis=0)
        limits = np.maximum(LIMITS, LIMIT_SCALES * reported * self._own_scale)
        return float((typical / limits * [directed, directed, ranged]).max())

    def may_be_blocked(self, anchor: int, share: float = 1) -> bool:
        """Say whether an anchor measures only ranges, which obstacles and a bias could explain where the file puts it.

        Obstacles only ever lengthen a range, and a bias changes all alike. So a fault shows in ranges that are too
        short, by a `share` of the limit, and by more than the tags' positions are
        unsure. They must be so both against the distance and against the anchor's other ranges.
        """
        links = self.window.sightings.anchor == anchor
        if not links.any() or self.window.dimensions[links, 0].any():
            return False
        sightings = self.window.sightings[links]
        distance_m = np.linalg.norm(self.position_m[sightings.fix] - self.site.positions_m[anchor], axis=1)
        short_m, long_m = np.quantile(sightings.values[:, RANGE] - distance_m, [_FEW, 1 - _FEW])
        short_m += np.median(radius95_m(self._covariance_m2[sightings.fix, :2, :2]))
        return bool(short_m > min(long_m, 0) - share * max(LIMITS[-1], LIMIT_SCALES * self.model.range_m))

    @property
    def _own_scale(self) -> np.ndarray:
        return np.array([*np.radians([self.model.azimuth_deg, self.model.elevation_deg]), self.model.range_m])

    def rescaled(self, most: np.ndarray | None = None) -> Self:
        """Take the scales of the errors from the typical anchor's residuals, so that a faulty one has little say."""
        sightings, usable = self.window.sightings, self.clear > 0.4
        anchors, key = np.unique(sightings.anchor[usable], return_inverse=True)
        # Fitting x and y takes two of a fix's errors away, and the median of |t| is 0.74 of its scale.
        errors = self.window.dimensions[usable].sum()
        growth = np.sqrt(errors / max(errors - 2 * len(self.window), errors / 4, 1)) / 0.74
        typical = np.array([medians(column, key, len(anchors)) for column in np.abs(self._residual[usable]).T])
        by_column = medians(typical.ravel(), np.arange(5).repeat(len(anchors)), 5)
        most = _MOST_GROWTH * usual_scale(self.model) if most is None else most
        least = np.maximum(_LEAST_SCALE, [0, 0, *self._own_scale])
        return replace(self, scale=np.fmin(np.maximum(growth * by_column, least), most))

    @cached_property
    def log_likelihood(self) -> np.ndarray:
        """(fix,): against that of sightings made at random."""
        return self._at_peak + np.linalg.slogdet(self._covariance_m2)[1] / 2

    @cached_property
    def weight(self) -> np.ndarray:
        """(fix,): see `weigh`. The sum is the number of places in which the tags were."""
        return self.weigh(np.arange(len(self.window)))

    def weigh(self, fixes: np.ndarray) -> np.ndarray:
        """Return (fix,) how much each of some fixes says that the others at its place do not, and 0 for the rest."""
        position_m, reach_m = self.position_m[fixes], self._reach_m[fixes]
        weight = np.zeros(len(self.window))
        weight[fixes] = 1 / (cdist(position_m, position_m) < np.maximum(reach_m[:, None], reach_m)).sum(axis=1)
        return weight * _MOST_PLACES / max(weight.sum(), _MOST_PLACES)

    @cached_property
    def _reach_m(self) -> np.ndarray:
        """(fix,): a vague position makes a wide place, so that the scatter of a tag at rest makes no more than one."""
        return np.maximum(radius95_m(self._covariance_m2[:, :2, :2]), _PLACE_M)

    @cached_property
    def direct(self) -> np.ndarray:
        """(link,): the chance, now that it has been seen, that each sighting is of the direct wave."""
        direct, total, _ = self._mixture
        given = self.window.dimensions > 0
        return (direct / total * given).sum(axis=1) / given.sum(axis=1)

    @cached_property
    def _offset_m(self) -> np.ndarray:
        sightings = self.window.sightings
        return self.position_m[sightings.fix] - self.poses.positions_m[sightings.anchor]

    def _residual_at(self, offset_m: np.ndarray) -> np.ndarray:
        """Return (..., link, 5). An azimuth's error is taken as an arc, which shrinks towards the pole."""
        sightings = self.window.sightings
        residual = residuals(sightings, expected(np.vecmat(offset_m, self.poses.frames[sightings.anchor])))
        residual[..., AZIMUTH] *= np.cos(np.nan_to_num(sightings.values[:, ELEVATION]))
        return residual

    @cached_property
    def _residual(self) -> np.ndarray:
        return self._residual_at(self._offset_m)

    @cached_property
    def _scaled(self) -> np.ndarray:
        return np.where(np.isnan(self._residual), 0, self._residual / self.scale)

    @cached_property
    def _mixture(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return (link, direction or range) the direct path's part of the likelihood, the whole, and the weight."""
        dimensions, spread = self.window.dimensions, 4 + by_part(np.square(self._scaled))
        peak = np.where(dimensions == 2, 1 / (2 * np.pi), 0.375)
        peak = peak * np.exp(by_part(self.window.measured * np.log(_SPANS / self.scale)))
        direct = self.clear[:, None] * peak * (spread / 4) ** (-2 - dimensions / 2)
        stray = np.repeat(1 - self.clear[:, None], 2, axis=1)
        distance_m = np.linalg.norm(self._offset_m, axis=1)
        detour = detour_density(self._scaled[:, RANGE] * self.scale[RANGE], distance_m, self.model) * _SPANS[RANGE]
        stray[:, 1] *= 1 + (self.clear > 0) * _DETOUR_SHARE * (detour - 1)
        total = np.where(dimensions > 0, direct + stray, 1)
        return direct, total, direct / total * (4 + dimensions) / spread

    @cached_property
    def _height_prior(self) -> tuple[np.ndarray, float]:
        """Return how far (fix,) each tag is below the middle of its floor's usual heights, and the prior's weight."""
        usual_m = usual_height_m(self.site, self.site.building.floor_of(self.position_m[:, 2]))
        return usual_m - self.position_m[:, 2], 1 / (_HEIGHT_DOUBT**2 * any_variance_m2(self.site))

    @cached_property
    def _at_peak(self) -> np.ndarray:
        below_m, weight = self._height_prior
        return self.window.per_fix(np.log(self._mixture[1]).sum(axis=1)) - weight * below_m**2 / 2

    @cached_property
    def _slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return (link, xyz, 5) how the scaled residuals fall as the tag moves, plain and weighted."""
        nudged = self._residual_at(self._offset_m + _NUDGE_M * np.eye(3)[:, None])
        # Clipping tames the jumps of an azimuth at half a turn and right by an anchor.
        slopes = ((self._residual - nudged) / _NUDGE_M).clip(-2, 2).swapaxes(0, 1) / self.scale
        slopes[np.isnan(slopes)] = 0
        return slopes, slopes * self._mixture[2][:, None, [0, 0, 0, 0, 1]]

    @cached_property
    def _link_information(self) -> np.ndarray:
        return self._slopes[1] @ self._slopes[0].mT

    @cached_property
    def _link_pull(self) -> np.ndarray:
        return np.matvec(self._slopes[1], self._scaled)

    @cached_property
    def _lever(self) -> np.ndarray:
        """(link, xyz, 6): the move of the tag that looks the same to the anchor as a change of its pose."""
        lever = np.zeros((len(self.clear), 3, 6))
        lever[..., ROTATION], lever[..., SHIFT] = np.cross(self._offset_m[:, None], np.eye(3)).mT, -np.eye(3)
        return lever

    @cached_property
    def _covariance_m2(self) -> np.ndarray:
        prior = np.diag([_VAGUE_M**-2, _VAGUE_M**-2, self._height_prior[1]])
        return np.linalg.inv(self.window.per_fix(self._link_information) + prior)

    @cached_property
    def _pull(self) -> np.ndarray:
        below_m, weight = self._height_prior
        return self.window.per_fix(self._link_pull) + np.outer(weight * below_m, [0, 0, 1])
