"""How much of a site a survey speaks for."""

import numpy as np
from scipy.spatial import KDTree

from crossfix.shared.site import Site
from crossfix.survey.folds import FOLDS, deal
from crossfix.survey.points import on_plan_m

#: Echoes change little over this distance, so a surveyed position always speaks for that much around it.
MIN_REACH_M = 0.5
#: The reach is the distance from the rest of the survey within which this share of the held-out fixes lay.
_REACHED_SHARE = 0.9
_SAMPLES = 2000


def reach_m(site: Site, surveyed_m: np.ndarray, group: np.ndarray) -> float:
    """Return how far from surveyed positions (fix, xyz) a fit is tried, when their groups (fix,) are held out."""
    fold = deal(group, FOLDS)
    gaps_m = np.zeros(len(fold))
    for index in np.unique(fold) if np.ptp(fold) else ():
        gaps_m[fold == index] = _gap_m(site, surveyed_m[fold == index], surveyed_m[fold != index])
    # A longer gap is that of a floor's only point, to another floor.
    gaps_m[gaps_m > np.linalg.norm(np.ptp(site.building.tag_box_m, axis=0))] = 0
    return max(float(np.quantile(gaps_m, _REACHED_SHARE)), MIN_REACH_M)


def covered_share(site: Site, surveyed_m: np.ndarray, group: np.ndarray) -> float:
    """Return the share of all floors' area that lies within `reach_m` of a survey.

    Points strewn at random over all of it leave some gaps by chance, and still count as covering it.
    """
    places_m = site.building.anywhere_m(np.random.default_rng(0), _SAMPLES)
    reached = _gap_m(site, places_m, surveyed_m) <= reach_m(site, surveyed_m, group)
    return min(float(reached.mean()) / _REACHED_SHARE, 1.0)


def _gap_m(site: Site, places_m: np.ndarray, surveyed_m: np.ndarray) -> np.ndarray:
    """Return (place,) the distance, seen from above, to the nearest surveyed position."""
    return KDTree(np.unique(on_plan_m(site, surveyed_m).round(2), axis=0)).query(on_plan_m(site, places_m))[0]
