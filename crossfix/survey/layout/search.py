"""First guesses for the adjustment, which finds only the nearest good layout: where tags were, and each anchor's pose.

An anchor is tried at every place near its click and at every yaw, against where the other anchors put the tag. Its
own directions and ranges have no say in those places, so a wrong pose cannot confirm itself.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import maximum_filter

from crossfix.locating.likelihood.engine import LikelihoodEngine
from crossfix.radio.heights import usual_height_m
from crossfix.radio.levels import levels_dbm
from crossfix.shared.reports import Joined
from crossfix.shared.reports.correction import levels_only
from crossfix.shared.site import Site
from crossfix.survey.layout.poses import CLICK_ERROR_M, YAW, poses_of, turns
from crossfix.survey.layout.walk import Walk
from crossfix.survey.points import squares
from crossfix.survey.sightings import AZIMUTH, RANGE, USUAL_ERRORS, Sightings, expected, relative_errors, residuals

#: The grid of poses: moves from the click along each axis, and turns.
_MOVES_M, _TURNS_RAD = np.linspace(-3.5, 3.5, 15), np.radians(np.arange(0, 360, 10))
#: The true pose lies about this far from the nearest on that grid.
_OFF_GRID_M, _OFF_GRID_RAD = 0.2, 0.06
#: An anchor is tried on at most this many links, each from a square of this side, so that their echoes differ.
_MAX_LINKS, _SQUARE_M = 70, 0.7
#: The error, along each axis, of a place that only the anchors' levels give.
_LEVELS_ERROR_M = 3.0
#: A 95% radius is this many standard errors along one axis.
_RADIUS_IN_ERRORS = 2.45
#: The share of sightings that come by the direct path, and of those from behind a flat board.
_DIRECT_SHARE, _DIRECT_SHARE_BEHIND = 0.8, 0.15
#: The widths over which the `Sightings.values` of an outlier spread.
_OUTLIER_SPREADS = np.array([1.8, 1.8, 4.0, 2.0, 10.0])
#: Two poses that differ by more than this are different answers, and not the same one less well found.
_RIVAL_M, _RIVAL_RAD = 1.5, np.radians(30)


@dataclass(frozen=True)
class TagPlaces:
    """Where tags were, as far as is known."""

    position_m: np.ndarray  # (fix, xyz)
    error_m: np.ndarray  # (fix,): the standard error along each axis


@dataclass(frozen=True)
class Scores:
    """How well each pose of the grid explains one anchor's sightings."""

    poses: np.ndarray  # (pose, x y yaw)
    log_likelihood: np.ndarray  # (pose,): against the sightings' being all outliers

    @property
    def best(self) -> np.ndarray:
        """(x y yaw,)."""
        return self.poses[self.log_likelihood.argmax()]

    @property
    def has_yaw(self) -> bool:
        """Whether the anchor measures directions. If it only ranges, just one yaw is tried."""
        return bool(np.ptp(self.poses[:, YAW]))

    def lead(self, *own_poses: np.ndarray) -> float:
        """Return by how much the log-likelihood near some poses (x y yaw,) exceeds that of any rival.

        A rival is a peak of its own. The slopes of one broad peak are not rivals: the adjustment knows of those.
        """
        near = np.zeros(len(self.poses), bool)
        for pose in own_poses:
            turn_rad = (self.poses[:, YAW] - pose[YAW]) * self.has_yaw
            apart_m = np.linalg.norm(self.poses[:, :YAW] - pose[:YAW], axis=1)
            near |= (apart_m < _RIVAL_M) & (np.cos(turn_rad) > np.cos(_RIVAL_RAD))
        if not near.any():
            return -np.inf
        grid = self.log_likelihood.reshape(-1, len(_MOVES_M), len(_MOVES_M))
        peak = (grid == maximum_filter(grid, 3, mode=["wrap", "nearest", "nearest"])).ravel()
        return float(self.log_likelihood[near].max() - self.log_likelihood[peak & ~near].max(initial=-np.inf))


class Search:
    """Locates the fixes of a walk with the anchors that are trusted so far. Of the others, only the levels count."""

    def __init__(self, site: Site, placed: Site, walk: Walk, trusted: np.ndarray) -> None:
        """`site` has the clicks, `placed` the present poses with every anchor surveyed. `trusted` is (anchor,)."""
        self._site, self._placed, self._walk = site, placed, walk
        self._engine = LikelihoodEngine(placed.changed(prior=None))
        reports = walk.joined.reports
        self._joined = replace(walk.joined, reports=levels_only(reports, ~trusted[reports.anchor]))
        self.places = self._locate(self._joined, walk.truth_m)
        self._square = squares(site, self.places.position_m, _SQUARE_M)

    def scores(self, anchor: int) -> Scores:
        """Try every pose for an anchor that has sightings."""
        site, seen = self._site, self._chosen(anchor)
        joined = self._joined[seen.fix]
        joined = replace(joined, reports=levels_only(joined.reports, joined.reports.anchor == anchor))
        places = self._locate(joined, self._walk.truth_m[seen.fix])
        loss_db = site.building.loss_db(self._placed.path_origins_m[anchor], places.position_m)

        directed = np.isfinite(seen.values[:, :RANGE]).any()
        turns_rad = _TURNS_RAD if directed else _TURNS_RAD[:1]
        moves_m = np.stack(np.meshgrid(_MOVES_M, _MOVES_M, [0.0]), axis=-1).reshape(-1, 3)
        offset_m = places.position_m - site.positions_m[anchor] - moves_m[:, None]
        local_m = offset_m.astype(np.float32) @ (turns(turns_rad) @ site.rotations[anchor]).astype(np.float32)[:, None]
        fit = _log_likelihood(seen, local_m, USUAL_ERRORS * relative_errors(seen, loss_db), places.error_m)
        fit -= 3 * np.log1p(np.square(moves_m).sum(axis=1) / (4 * CLICK_ERROR_M**2))  # Student's t around the click.
        changes = np.column_stack([np.tile(moves_m[:, :2], (len(turns_rad), 1)), turns_rad.repeat(len(moves_m))])
        return Scores(poses_of(site)[anchor] + changes, fit.ravel())

    def _chosen(self, anchor: int) -> Sightings:
        """Pick an anchor's sightings from different squares, in order of fix. Clear and near ones are preferred."""
        seen = self._walk.sightings[self._walk.sightings.anchor == anchor]
        origin_m, tags_m = self._placed.path_origins_m[anchor], self.places.position_m[seen.fix]
        # A metre of distance counts as much as a decibel of wall.
        doubt = self._site.building.loss_db(origin_m, tags_m) + np.linalg.norm(tags_m - origin_m, axis=1)
        distinct = np.unique(self._square[seen.fix], return_index=True)[1]
        nearest = distinct[doubt[distinct].argsort()[: 2 * _MAX_LINKS]]
        seen = seen[nearest[:: 1 + (len(nearest) > _MAX_LINKS)]]
        return seen[seen.fix.argsort()]

    def _locate(self, joined: Joined, truth_m: np.ndarray) -> TagPlaces:
        """Take the ground truth (fix, xyz), or else the engine's answer, or else the place that the levels give."""
        places = TagPlaces(_among_loudest_m(self._placed, joined), np.full(len(joined), _LEVELS_ERROR_M))
        known = np.isfinite(truth_m[:, 0])
        places.position_m[known], places.error_m[known] = truth_m[known], 0
        if len(fix := np.flatnonzero(~known)):
            estimates = self._engine.locate(joined[fix])
            error_m = estimates.radius95_m / _RADIUS_IN_ERRORS
            better = estimates.answered & (error_m < _LEVELS_ERROR_M)
            places.position_m[fix[better]], places.error_m[fix[better]] = estimates.position_m[better], error_m[better]
        return places


def _among_loudest_m(site: Site, joined: Joined) -> np.ndarray:
    """Return (fix, xyz) the mean place of the anchors that heard each fix, weighed by amplitude or by nearness."""
    reports = joined.reports
    weight = 10 ** (levels_dbm(reports) / 20) / np.fmax(reports.range_m, 1) ** 2
    sums_m = [np.bincount(joined.fix, weight * axis_m) for axis_m in site.positions_m[reports.anchor, :2].T]
    loudest = reports.anchor[np.lexsort((-weight, joined.fix))[joined.first_row]]
    floor = site.served_floors[loudest]
    height_m = usual_height_m(site, floor)
    return np.column_stack([*(sums_m / np.bincount(joined.fix, weight)), height_m])


def _log_likelihood(seen: Sightings, local_m: np.ndarray, errors: np.ndarray, tag_error_m: np.ndarray) -> np.ndarray:
    """Score (...) tags at (..., link, xyz) in an anchor's frame, given the errors of links (link, 5) and tags (link,).

    Each sighting is either direct, with a normal error, or an outlier that could have any value.
    """
    values = expected(local_m)
    miss, place_m2 = residuals(seen, values), tag_error_m**2 + _OFF_GRID_M**2
    direction_rad2 = place_m2 / values[..., RANGE] ** 2 + _OFF_GRID_RAD**2
    log_ratio = np.zeros(local_m.shape[:-1])
    for part in np.flatnonzero(np.isfinite(seen.values).any(axis=0)).tolist():
        variance = errors[:, part] ** 2 + (place_m2 if part == RANGE else direction_rad2)
        width = np.log(np.minimum(2 * np.pi * variance / _OUTLIER_SPREADS[part] ** 2, 1))
        # A line array measures only one of the two cosines, so its sighting is no narrower in the other.
        measured = seen.span[:, part, part] if part < AZIMUTH else 1
        log_ratio -= np.nan_to_num(miss[..., part] ** 2 / variance + measured * width) / 2
    behind = (local_m[..., 0] < 0) & np.isfinite(seen.values[:, 0])
    direct = np.where(behind, _DIRECT_SHARE_BEHIND, _DIRECT_SHARE)
    return np.log(direct * np.exp(log_ratio) + 1 - _DIRECT_SHARE).sum(axis=-1)
