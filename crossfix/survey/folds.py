"""Splitting a survey for cross-validation, and sampling it."""

import numpy as np

from crossfix.radio.levels import levels_dbm
from crossfix.shared.columns import factorize, rank_in_run, run_starts
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site
from crossfix.survey.points import points_or_stretches

#: The walks of this many tags or more are a sample of the site's traffic.
MANY_TAGS = 5
#: Calibration holds out this many parts of a survey in turn.
FOLDS = 5


def held_out_groups(site: Site, joined: Joined) -> np.ndarray:
    """Number (fix,) from 0 the sets of labelled fixes that must be held out together.

    Fixes at one point share their echoes, so a group is a point. In the traffic of many tags it is one tag's walk,
    because what a fit must then predict is the next tag on the same paths.
    """
    point, is_walk = points_or_stretches(site, joined.truth_m)
    tags, tag = factorize(joined.tag)
    return tag if is_walk and len(tags) >= MANY_TAGS else point


def deal(group: np.ndarray, folds: int, seed: int = 0) -> np.ndarray:
    """Give each fix (fix,) a fold. Whole groups (fix,) are shuffled, and dealt out like cards."""
    return np.random.default_rng(seed).permutation(int(group.max()) + 1)[group] % folds


def some_of(count: int, most: int) -> np.ndarray:
    """Pick at most so many of `count` indices, in order. They are random: a stride could miss tags that take turns."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def thinned(joined: Joined, group: np.ndarray, max_rows: int) -> np.ndarray:
    """Mark (fix,) fixes that hold about `max_rows` rows, taking a random one from each group (fix,) in turn."""
    shuffled = np.random.default_rng(0).permutation(len(joined))
    order = shuffled[np.argsort(group[shuffled], kind="stable")]
    turn = np.empty(len(joined), int)
    turn[order] = rank_in_run(group[order])
    order = shuffled[np.argsort(turn[shuffled], kind="stable")]
    keep = np.zeros(len(joined), bool)
    keep[order[: 1 + np.searchsorted(np.bincount(joined.fix)[order].cumsum(), max_rows)]] = True
    return keep


def loudness_rank(joined: Joined) -> np.ndarray:
    """Return (row,) how many anchors heard each row's fix better than its own: louder or, failing levels, nearer."""
    reports, starts = joined.reports, run_starts(joined.fix, joined.reports.anchor)
    if not len(starts):
        return np.zeros(0, int)
    level_dbm = np.maximum.reduceat(levels_dbm(reports), np.flatnonzero(starts))
    range_m = np.nan_to_num(np.fmin.reduceat(reports.range_m, np.flatnonzero(starts)), nan=np.inf)
    order = np.lexsort((range_m, -level_dbm, joined.fix[starts]))
    fix, rank = joined.fix[starts], np.empty(len(order), int)
    first_alike = np.arange(len(fix)) * run_starts(fix, level_dbm[order], range_m[order])
    rank[order] = np.maximum.accumulate(first_alike) - fix.searchsorted(fix)
    return rank[starts.cumsum() - 1]


def loudest_anchor(joined: Joined) -> np.ndarray:
    """Return (fix,) the anchor that heard each best."""
    return joined.reports.anchor[np.lexsort((loudness_rank(joined), joined.fix))[joined.first_row]]
