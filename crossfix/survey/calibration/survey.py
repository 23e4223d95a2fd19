"""A survey: recorded fixes, thinned, weighed and dealt into folds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from crossfix.shared.columns import factorize, rank_in_run
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Joined
from crossfix.shared.reports.correction import apply_calibration
from crossfix.shared.site import Site

#: Fixes within one such square share their multipath, and together count as at most `FIXES_PER_PLACE`.
PLACE_M = 0.3
FIXES_PER_PLACE = 2
#: Ground truth may lie this far outside the area.
OUTSIDE_M = 10.0
#: A walk by a few tags is cut into this many stretches of time.
STRETCHES = 20
#: More reports than this add time and no accuracy, unless there are many anchors.
MAX_ROWS = 20_000
ROWS_PER_ANCHOR = 1500


def calibrated(site: Site, joined: Joined) -> Joined:
    """Apply a site's calibration to fixes that were read without it."""
    return Joined(apply_calibration(site, joined.reports), joined.fix)


def labelled(site: Site, joined: Joined) -> Joined:
    """Keep the fixes that have horizontal ground truth. Truth far outside the area is a slip, unless most of it is."""
    truth_m = true_positions_m(site, joined)
    given = np.isfinite(truth_m).all(axis=1)
    near = given & (np.abs(truth_m - truth_m.clip(site.area.min_m, site.area.max_m)) < OUTSIDE_M).all(axis=1)
    if near.sum() < given.sum() / 2:
        raise InputError(
            f"most of the ground truth, such as {truth_m[given & ~near][0].tolist()}, is far outside the site's area: "
            "it must be in metres, and in the frame of the site file"
        )
    return joined[near]


def true_positions_m(site: Site, joined: Joined) -> np.ndarray:
    """Return (fix, xyz), with the middle of the site's tag heights where the truth has no height."""
    truth_m = joined.truth_m
    truth_m[~np.isfinite(truth_m[:, 2]), 2] = np.mean(site.area.tag_height_m)
    return truth_m


def squares(position_m: np.ndarray, side_m: float) -> np.ndarray:
    """Number (fix,) from 0 the squares of the floor in which positions (fix, xyz) lie."""
    x, y = np.round(position_m[:, :2] / side_m).T
    return np.unique(x + 1j * y, return_inverse=True)[1]


def held_out_groups(joined: Joined, position_m: np.ndarray) -> np.ndarray:
    """Number (fix,) the sets of fixes that must be held out together: a point, a tag's walk or a stretch of time."""
    square = squares(position_m, 0.1)
    centres_m = np.round(position_m[np.unique(square, return_index=True)[1], :2], 1)
    first, second = KDTree(centres_m).query_pairs(0.15, output_type="ndarray").T
    touching = coo_array((np.ones(len(first)), (first, second)), shape=(len(centres_m),) * 2)
    patch = connected_components(touching, directed=False)[1]
    if np.mean(np.bincount(patch)[patch[square]] <= 12) >= 0.8:
        return patch[square]
    tags, tag = factorize(joined.tag)
    if len(tags) >= STRETCHES // 2:
        return tag
    return np.unique(np.arange(len(joined)) * STRETCHES // len(joined), return_inverse=True)[1]


def deal(group: np.ndarray, folds: int) -> np.ndarray:
    """Give each fix (fix,) a fold. Whole groups are dealt out in a fixed, shuffled order."""
    return np.random.default_rng(0).permutation(int(group.max()) + 1)[group] % folds


def thinned(joined: Joined, group: np.ndarray, max_rows: int) -> np.ndarray:
    """Pick fixes (fix,) that hold about `max_rows` rows, taking from each group in turn."""
    shuffled = np.random.default_rng(0).permutation(len(joined))
    order = shuffled[np.argsort(group[shuffled], kind="stable")]
    turn = np.empty(len(joined), int)
    turn[order] = rank_in_run(group[order])
    order = shuffled[np.argsort(turn[shuffled], kind="stable")]
    keep = np.zeros(len(joined), bool)
    keep[order[: 1 + np.searchsorted(np.bincount(joined.fix)[order].cumsum(), max_rows)]] = True
    return keep


@dataclass(frozen=True)
class Survey:
    """Uncalibrated fixes and where their tags were. Arrays are (fix, ...)."""

    joined: Joined
    position_m: np.ndarray
    group: np.ndarray
    #: If not, the positions are only first guesses.
    has_truth: bool

    def __getitem__(self, fixes: np.ndarray) -> Self:
        """Keep the fixes picked by a mask (fix,)."""
        return replace(self, joined=self.joined[fixes], position_m=self.position_m[fixes], group=self.group[fixes])

    @cached_property
    def sample(self) -> Self:
        """As many of the fixes as a fit needs."""
        anchors = len(np.unique(self.joined.reports.anchor))
        return self[thinned(self.joined, self.group, max(MAX_ROWS, ROWS_PER_ANCHOR * anchors))]

    @cached_property
    def weight(self) -> np.ndarray:
        """How much new each fix says."""
        place = squares(self.position_m, PLACE_M)
        return np.minimum(FIXES_PER_PLACE / np.bincount(place)[place], 1)
