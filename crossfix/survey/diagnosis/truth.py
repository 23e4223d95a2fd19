"""Finding the surveyed points whose ground truth was mistyped.

At such a point the anchors agree with each other as well as they do anywhere, but on another place. Echoes can do
the same, so a point is named only if it also stands well apart from the survey's other errors.
"""

from dataclasses import dataclass, replace

import numpy as np

from crossfix.radio.links import medians
from crossfix.shared.columns import factorize
from crossfix.shared.reports import Joined
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import Site
from crossfix.survey.diagnosis.agreement import agreeing
from crossfix.survey.diagnosis.findings import Finding
from crossfix.survey.diagnosis.traffic import Traffic
from crossfix.survey.folds import thinned
from crossfix.survey.points import points_or_stretches
from crossfix.survey.sightings import likely_clear, seen_from, sightings_of

#: The points are judged on a sample of about this many rows.
_MAX_ROWS = 20_000
#: A tag is on the move if this share of its fixes follow one at another point, sooner than anyone could note a point
#: down and at no more than walking speed.
_WALKED_SHARE, _STOP_S, _WALKING_M_S = 1 / 3, 10.0, 2.0
#: A mistyped point is off by this much or more: by this many times the median point's error, and by this many times
#: that of the worst point that is not named.
_MIN_M, _OVER_MEDIAN, _OVER_NEXT = 0.8, 4.0, 1.7
#: At most this share of the points can be named. If more are off, the fault lies elsewhere.
_MAX_NAMED = 1 / 3
#: With this many fixes, a point's noise averages out.
_MANY_FIXES = 4
#: A point with fewer is also judged in metres if it is off by this many of its radii.
_CLEAR_RADII = 1.5
#: The share of the sightings that must agree with the other place: of what is usual in the survey if the point has
#: many fixes, and of all if not. With the typed place, at most the last share of those may agree.
_AGREEING_MANY, _AGREEING_FEW, _AGREEING_TYPED = 0.6, 0.7, 0.85


@dataclass(frozen=True)
class MistypedPoint:
    """What to say of a point, and which of the survey's fixes (fix,) were taken there."""

    finding: Finding
    fixes: np.ndarray


def mistyped_points(traffic: Traffic) -> list[MistypedPoint]:
    """Name the stops of a survey at which the tag was not where the ground truth says. A walk is not judged."""
    if not traffic.has_truth or not len(traffic.joined):
        return []
    site = traffic.site
    point, is_walk = points_or_stretches(site, traffic.joined.truth_m)
    if is_walk or point.max() < 2 or _on_the_move(traffic.joined, point):
        return []
    picked = np.flatnonzero(thinned(traffic.joined, point, _MAX_ROWS))
    joined = calibrated(site, traffic.joined[picked])
    estimates = traffic.engine.locate(joined)
    offset_m = estimates.position_m - joined.truth_m
    # Height is measured poorly, and counts only if it is that of another floor.
    offset_m[:, 2] *= site.building.floor_at(estimates.position_m) != site.building.floor_at(joined.truth_m)
    stop = _stops(point, picked, offset_m)
    own, stops = stop[picked], int(stop.max()) + 1

    shift_m = np.column_stack([medians(column, own, stops) for column in offset_m.T])
    distance_m = np.linalg.norm(shift_m, axis=1)
    radii = np.nan_to_num(distance_m / medians(estimates.radius95_m, own, stops))
    typed, found = (_agreement(site, joined, own, stops, joined.truth_m + moved_m) for moved_m in (0, shift_m[own]))
    many = np.bincount(own, minlength=stops) >= _MANY_FIXES
    suspect = (distance_m > _MIN_M) & (typed < _AGREEING_TYPED * found)
    suspect &= found >= np.where(many, _AGREEING_MANY * np.median(found), _AGREEING_FEW)
    # One fix's radius says how far off it may be. The median of many is better than their radii, and counts in metres.
    in_metres = _standing_apart(np.nan_to_num(distance_m), suspect & (many | (radii > _CLEAR_RADII)))
    named = np.union1d(_standing_apart(radii, suspect), in_metres)
    return [MistypedPoint(_finding(joined.truth_m[own == each][0], shift_m[each]), stop == each) for each in named]


def _on_the_move(joined: Joined, point: np.ndarray) -> bool:
    """Whether the fixes are of a walk all the same, though too far apart for their points (fix,) to touch."""
    tag = factorize(joined.tag)[1]
    order = np.lexsort((joined.time_s, tag))
    step_m = np.linalg.norm(np.diff(joined.truth_m[order], axis=0), axis=1)
    pause_s, same_tag = np.diff(joined.time_s[order]), np.diff(tag[order]) == 0
    walked = (np.diff(point[order]) != 0) & (pause_s < _STOP_S) & (step_m < _WALKING_M_S * pause_s)
    return bool((walked & same_tag).sum() > _WALKED_SHARE * same_tag.sum())


def _standing_apart(error: np.ndarray, suspect: np.ndarray) -> np.ndarray:
    """Return the stops with the largest errors (stop,), as far as all are suspects (stop,) and a gap follows them."""
    suspect = suspect & (error > _OVER_MEDIAN * np.median(error))
    worst = np.argsort(-error)[: int(_MAX_NAMED * len(error)) + 1]
    apart = np.logical_and.accumulate(suspect[worst[:-1]]) & (error[worst[:-1]] > _OVER_NEXT * error[worst[1:]])
    return worst[: np.flatnonzero(apart).max(initial=-1) + 1]


def without_points(traffic: Traffic, points: list[MistypedPoint]) -> Traffic:
    """Leave out the fixes of points that were found in this traffic."""
    return (
        replace(traffic, joined=traffic.joined[~np.any([point.fixes for point in points], axis=0)])
        if points
        else traffic
    )


def _stops(point: np.ndarray, picked: np.ndarray, offset_m: np.ndarray) -> np.ndarray:
    """Split points (fix,) in two where the tag jumps, since a typing error can make one point into another.

    `offset_m` (sample, xyz) holds the errors of the `picked` fixes (sample,). The jump is the CUSUM change point: where
    the running sum of the errors' departures from their mean is largest.
    """
    stop, answered = point.copy(), np.isfinite(offset_m[:, 0])
    for each in np.flatnonzero(np.bincount(point[picked[answered]]) >= 2 * _MANY_FIXES):
        own = answered & (point[picked] == each)
        errors_m = offset_m[own]
        cut = 1 + np.linalg.norm((errors_m - errors_m.mean(axis=0)).cumsum(axis=0), axis=1).argmax()
        if _MANY_FIXES <= cut <= len(errors_m) - _MANY_FIXES:
            before_m, after_m = np.median(errors_m[:cut], axis=0), np.median(errors_m[cut:], axis=0)
            scatter_m = np.median(
                np.linalg.norm(np.vstack([errors_m[:cut] - before_m, errors_m[cut:] - after_m]), axis=1)
            )
            if np.linalg.norm(before_m - after_m) > max(_MIN_M, 2 * scatter_m):
                stop[(point == each) & (np.arange(len(point)) >= picked[own][cut])] = stop.max() + 1
    return stop


def _agreement(site: Site, joined: Joined, stop: np.ndarray, stops: int, position_m: np.ndarray) -> np.ndarray:
    """Return the share (stop,) of the clear sightings that agree with tags at (fix, xyz), for fixes at stops (fix,)."""
    sightings = sightings_of(site, joined)
    position_m, own = position_m[sightings.fix], stop[sightings.fix]
    clear = likely_clear(site, sightings.anchor, position_m)
    agrees = agreeing(sightings, seen_from(site, sightings.anchor, position_m))
    return np.bincount(own, clear * agrees, stops) / np.maximum(np.bincount(own, clear, stops), 1e-9)


def _finding(typed_m: np.ndarray, shift_m: np.ndarray) -> Finding:
    axes = 3 if shift_m[2] else 2
    typed = ", ".join(f"{value:g}" for value in typed_m[:axes].round(3))
    found = ", ".join(f"{value:.1f}" for value in (typed_m + shift_m)[:axes])
    message = (
        f"the survey point ({typed}) seems mistyped: the anchors agree that the tag was at ({found}), "
        f"{np.linalg.norm(shift_m):.1f} m away"
    )
    return Finding("ground truth", message, "measure the point again. Until then, `crossfix calibrate` leaves it out.")
