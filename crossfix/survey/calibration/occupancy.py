"""Learning where tags go."""

import numpy as np
from scipy.ndimage import distance_transform_edt, gaussian_filter

from crossfix.locating.likelihood.prior import MAX_CELLS, Occupancy
from crossfix.shared.columns import factorize
from crossfix.shared.site import Site
from crossfix.survey.calibration.survey import Survey
from crossfix.survey.coverage import reach_m
from crossfix.survey.folds import deal

#: Fewer visits of a tag to a place than this show where the survey went, not where tags go.
MIN_VISITS = 500
#: A tag that stays somewhere counts for at most this many fixes.
_FIXES_PER_VISIT = 20
_FINEST_CELL_M = 0.02
#: The kernel's standard deviations that are tried.
_WIDTHS_CELLS = (1, 1.5, 2, 3, 5, 8, 12, 20, 32)


def _visits(survey: Survey) -> np.ndarray:
    """Number (fix,) the pairs of a tag and a place."""
    tags, tag = factorize(survey.joined.tag)
    return np.unique(survey.place * len(tags) + tag, return_inverse=True)[1]


def shows_habits(survey: Survey, min_tags: int) -> bool:
    """Whether a survey is large enough to learn a prior from."""
    return len(set(survey.joined.tag)) >= min_tags and _visits(survey).max() + 1 >= MIN_VISITS


def fit_occupancy(site: Site, survey: Survey, even_share: float) -> Occupancy:
    """Estimate the density of the surveyed positions on each floor, with a Gaussian kernel.

    The kernel has the width at which half of the groups best predict the other half. Of places beyond its reach the
    survey says nothing, so they are as likely as the others are on average.
    """
    building = site.building
    low_m, high_m = building.tag_box_m[:, :2]
    xy_m, floors = survey.position_m[:, :2].clip(low_m, high_m), len(building.floor_names)
    min_m, extent_m = low_m, high_m - low_m
    cell_m = max(_FINEST_CELL_M, float(np.sqrt(4 * floors * extent_m.prod() / MAX_CELLS)))
    x, y = ((xy_m - min_m) / cell_m).astype(int).T
    visit = _visits(survey)
    weight = building.inside(survey.position_m) * np.minimum(_FIXES_PER_VISIT / np.bincount(visit)[visit], 1)
    counts = np.zeros((2, floors, *(extent_m[::-1] / cell_m + 1).astype(int)), np.float32)  # (half, floor, y, x)
    np.add.at(counts, (deal(survey.group, 2), building.floor_at(survey.position_m), y, x), weight)
    even = even_share * cell_m**2 / (high_m - low_m).prod()

    def smoothed(count: np.ndarray, cells: float) -> np.ndarray:
        total = np.maximum(count.sum(axis=(1, 2), keepdims=True), 1)
        return (1 - even_share) * gaussian_filter(count, (0, cells, cells)) / total

    cells = max(_WIDTHS_CELLS, key=lambda cells: (counts[1] * np.log(smoothed(counts[0], cells) + even)).sum())
    density = smoothed(counts.sum(axis=0), cells)
    reach_cells = reach_m(site, survey.position_m, survey.group) / cell_m
    for layer, visited in zip(density, counts.sum(axis=0) > 0, strict=True):
        if visited.any():
            reached = distance_transform_edt(~visited) <= reach_cells
            layer[~reached] = np.maximum(layer[~reached], layer[reached].mean())
    if floors == 1:
        return Occupancy(min_m, cell_m, density[0])
    # A floor that few tags visited keeps an even prior.
    floor_of_visit = building.floor_at(survey.position_m[np.unique(visit, return_index=True)[1]])
    visits = np.bincount(floor_of_visit, minlength=floors)
    known = visits >= min(MIN_VISITS / 2, visits.max())
    return Occupancy(min_m, cell_m, density[known], tuple(np.array(building.floor_names)[known].tolist()))
