"""The recorded fixes that a layout is fitted to, and how far each of their measurements can be trusted."""

from dataclasses import dataclass

import numpy as np

from crossfix.shared.columns import factorize, run_starts
from crossfix.shared.reports import Joined
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import Site
from crossfix.survey.folds import loudest_anchor, loudness_rank, thinned
from crossfix.survey.points import labelled
from crossfix.survey.sightings import Sightings, sightings_of

#: One fix of a tag is taken from each such interval. Fixes that follow faster share their echoes, and add little.
STEP_S = 0.4
#: A longer recording is thinned to this many links for each anchor, which bounds the time of a fit.
LINKS_PER_ANCHOR = 1000
#: A fix keeps this many links, the loudest. The rest are on other floors or many walls away.
LINKS_PER_FIX = 12


@dataclass(frozen=True)
class Walk:
    """Calibrated fixes, in order of tag and time."""

    joined: Joined
    sightings: Sightings
    tag: np.ndarray  # int (fix,)
    time_s: np.ndarray  # (fix,)
    truth_m: np.ndarray  # (fix, xyz): NaN where there is none

    @staticmethod
    def of(site: Site, joined: Joined) -> "Walk":
        """Take as many uncalibrated fixes as a fit needs. Every anchor of `site` must count as surveyed."""
        joined = joined.where(loudness_rank(joined) < LINKS_PER_FIX)
        unlabelled = joined[~np.isfinite(joined.truth_m[:, :2]).all(axis=1)]
        joined = _spaced(Joined.concat([labelled(site, joined), unlabelled]))
        heard = np.bincount(joined.fix, run_starts(joined.fix, joined.reports.anchor)).sum()
        most_rows = len(joined.fix) * LINKS_PER_ANCHOR * len(np.unique(joined.reports.anchor)) / heard
        # Each anchor keeps its share of the fixes that it heard best, even if most of the time was spent elsewhere.
        joined = joined[thinned(joined, loudest_anchor(joined), int(most_rows))]
        tag = factorize(joined.tag)[1]
        order = np.lexsort((joined.time_s, tag))
        joined = calibrated(site, joined.in_order(order))
        return Walk(joined, sightings_of(site, joined), tag[order], joined.time_s, joined.truth_m)

    @property
    def has_truth(self) -> np.ndarray:
        """(fix,)."""
        return np.isfinite(self.truth_m[:, 0])


def _spaced(joined: Joined) -> Joined:
    """Keep, of each tag's fixes in an interval of `STEP_S`, the one with the most reports.

    Fixes whose ground truth differs by a metre are all kept: in a survey, times may mean nothing.
    """
    keys = [factorize(joined.tag)[1], joined.time_s // STEP_S, *np.nan_to_num(joined.truth_m).round().T]
    order = np.lexsort((-np.bincount(joined.fix), *keys))
    return joined[order[run_starts(*(key[order] for key in keys))]]
