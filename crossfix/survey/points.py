"""Which fixes have ground truth, and at which surveyed points they were taken."""

import logging
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from crossfix.radio.heights import usual_height_m
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site

log = logging.getLogger(__name__)

#: True positions nearer to each other than this are one surveyed point.
POINT_M = 0.15
#: Points that lie edge to edge, as along a walk, share their echoes. They count as one over this distance.
STRETCH_M = 1.0
#: A survey may leave the building. Ground truth that is further from the area than this is taken for a slip.
OUTSIDE_M = 20.0
#: The units in which lengths get typed in place of metres, with their lengths in metres.
WRONG_UNITS_M = {"centimetres": 0.01, "millimetres": 0.001}
_MIN_TYPED_M = 0.8
#: Floors are set this far apart for grouping, so that no distance above reaches from one to the next.
_FLOOR_GAP_M = 1000.0


def beyond_area_m(site: Site, position_m: np.ndarray) -> np.ndarray:
    """Return how far (...) positions (..., xyz) lie outside the site's area. A missing coordinate counts as inside."""
    return np.linalg.norm(np.nan_to_num(position_m - position_m.clip(site.area.min_m, site.area.max_m)), axis=-1)


def unit_hint(site: Site, position_m: np.ndarray) -> str:
    """Say in which unit positions (place, xyz) that lie far outside the area were probably typed."""
    for unit, length_m in WRONG_UNITS_M.items():
        fits = np.median(beyond_area_m(site, position_m * [length_m, length_m, np.nan])) < 1
        # Any place shrinks into an area that holds the origin, so it must not shrink to next to nothing.
        if fits and np.nanmax(np.abs(position_m)) * length_m > _MIN_TYPED_M:
            return f"it looks like {unit}, and must be in metres"
    return "it must be in metres, and in the frame of the site file"


def labelled(site: Site, joined: Joined) -> Joined:
    """Keep the fixes that have ground truth, and give it a height where it has none.

    Truth far outside the area is left out with a warning, and refused if most of it is.
    """
    truth_m = joined.truth_m
    given = np.isfinite(truth_m[:, :2]).all(axis=1)
    far = given & (beyond_area_m(site, truth_m) > OUTSIDE_M)
    if far.any():
        example, hint = truth_m[far][0].tolist(), unit_hint(site, truth_m[far])
        if far.sum() > given.sum() / 2:
            raise InputError(f"most of the ground truth, such as {example}, is far outside the site's area: {hint}")
        log.warning(
            "leaving out %d fixes whose ground truth, such as %s, is far outside the area: %s", far.sum(), example, hint
        )
    joined, truth_m = joined[given & ~far], truth_m[given & ~far]
    if (missing := ~np.isfinite(truth_m[:, 2])).any():
        truth_m[missing, 2] = usual_height_m(site, _loudest_floor(site, joined)[missing])
        joined = Joined(replace(joined.reports, truth_m=truth_m[joined.fix]), joined.fix)
    return joined


def _loudest_floor(site: Site, joined: Joined) -> np.ndarray:
    """Return the floor (fix,) whose anchors received the most power or, without levels, made the most reports."""
    reports, floors = joined.reports, len(site.building.floor_names)
    floor = site.served_floors[reports.anchor]
    power_mw = 10 ** (np.nan_to_num(reports.rssi_dbm.astype(float), nan=-100).clip(-150, 30) / 10)
    return np.bincount(joined.fix * floors + floor, power_mw, len(joined) * floors).reshape(-1, floors).argmax(axis=1)


def on_plan_m(site: Site, position_m: np.ndarray) -> np.ndarray:
    """Return positions (fix, xyz) with only their floors left of their heights."""
    return np.column_stack([position_m[:, :2], _FLOOR_GAP_M * site.building.floor_at(position_m)])


def _gathered(places_m: np.ndarray, radius_m: float) -> tuple[np.ndarray, np.ndarray]:
    """Leader clustering: each place (place, xyz) that is still free takes the free ones within a radius.

    Returns the leaders (cluster, xyz) and each place's cluster (place,).
    """
    tree, leader = KDTree(places_m), np.full(len(places_m), -1)
    for index, place_m in enumerate(places_m):
        if leader[index] < 0:
            near = np.array(tree.query_ball_point(place_m, radius_m))
            leader[near[leader[near] < 0]] = index
    leaders, cluster = np.unique(leader, return_inverse=True)
    return places_m[leaders], cluster


def points_or_stretches(site: Site, truth_m: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return what `point_of` does, and whether the survey is a walk: one whose points mostly touch a neighbour."""
    places_m, place = np.unique(on_plan_m(site, truth_m).round(2), axis=0, return_inverse=True)
    points_m, point = _gathered(places_m, POINT_M)
    # Along an unbroken walk, leaders follow each other within two radii.
    is_walk = bool(np.median(KDTree(points_m).query(points_m, 2)[0][:, 1]) <= 2.2 * POINT_M)
    return (_gathered(places_m, STRETCH_M)[1] if is_walk else point)[place], is_walk


def point_of(site: Site, truth_m: np.ndarray) -> np.ndarray:
    """Number (fix,) from 0 the surveyed points of true positions (fix, xyz). A walk falls into stretches."""
    return points_or_stretches(site, truth_m)[0]


def point_weights(point: np.ndarray) -> np.ndarray:
    """Return weights (fix,) that sum to 1 and give every point (fix,) the same say, however many fixes it has."""
    fixes = np.bincount(point)
    return 1 / fixes[point] / np.count_nonzero(fixes)


def squares(site: Site, position_m: np.ndarray, side_m: float) -> np.ndarray:
    """Number (fix,) from 0 the squares of a grid on each floor in which positions (fix, xyz) lie."""
    return np.unique(np.round(on_plan_m(site, position_m) / side_m), axis=0, return_inverse=True)[1]


def apart_from(site: Site, survey: Joined, validation: Joined) -> Joined:
    """Drop the survey's fixes at the validation's points. They share their echoes, and would leak into its score."""
    validated = KDTree(np.unique(on_plan_m(site, validation.truth_m), axis=0))
    apart = validated.query(on_plan_m(site, survey.truth_m))[0] > POINT_M
    if not apart.any():
        raise InputError("every point of --data is also in --validate; validate on other points, or leave it out")
    return survey[apart]
