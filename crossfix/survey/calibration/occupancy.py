"""Learning where tags go."""

import numpy as np
from scipy.ndimage import gaussian_filter

from crossfix.locating.likelihood.prior import MAX_CELLS, Occupancy
from crossfix.shared.columns import factorize
from crossfix.shared.site import Site
from crossfix.survey.calibration.survey import Survey
from crossfix.survey.folds import deal

#: Fewer visits of a tag to a place than this show where the survey went, not where tags go.
MIN_VISITS = 500
#: A tag that stays somewhere counts for at most this many fixes.
_FIXES_PER_VISIT = 20
_FINEST_CELL_M = 0.02
_MARGIN_M = 1.0


def _visits(survey: Survey) -> np.ndarray:
    """Number (fix,) the pairs of a tag and a place."""
    tags, tag = factorize(survey.joined.tag)
    return np.unique(survey.place * len(tags) + tag, return_inverse=True)[1]


def shows_habits(survey: Survey, min_tags: int) -> bool:
    """Whether a survey is large enough to learn a prior from."""
    return len(set(survey.joined.tag)) >= min_tags and _visits(survey).max() + 1 >= MIN_VISITS


def fit_occupancy(site: Site, survey: Survey, floor: float) -> Occupancy:
    """Smooth the surveyed positions by the width at which half of the groups best predict the other half."""
    low_m, high_m = site.building.tag_box_m[:, :2]
    xy_m = survey.position_m[:, :2].clip(low_m, high_m)
    min_m = np.maximum(xy_m.min(axis=0) - _MARGIN_M, low_m)
    extent_m = np.minimum(xy_m.max(axis=0) + _MARGIN_M, high_m) - min_m
    cell_m = max(_FINEST_CELL_M, float(np.sqrt(4 * extent_m.prod() / MAX_CELLS)))
    x, y = ((xy_m - min_m) / cell_m).astype(int).T
    visit = _visits(survey)
    counts = np.zeros((2, *(extent_m[::-1] / cell_m + 1).astype(int)), np.float32)
    np.add.at(counts, (deal(survey.group, 2), y, x), np.minimum(_FIXES_PER_VISIT / np.bincount(visit)[visit], 1))
    even = floor * cell_m**2 / (high_m - low_m).prod()

    def smoothed(count: np.ndarray, cells: float) -> np.ndarray:
        return (1 - floor) * gaussian_filter(count, cells) / max(count.sum(), 1)

    cells = max(
        (1, 1.5, 2, 3, 5, 8, 12, 20, 32),
        key=lambda cells: (counts[1] * np.log(smoothed(counts[0], cells) + even)).sum(),
    )
    return Occupancy(min_m, cell_m, smoothed(counts.sum(axis=0), cells))
