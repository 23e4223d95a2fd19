"""Weighing a model's fixes with what other receivers reported of the same packets: angles, ranges and levels."""

import numpy as np

from crossfix.locating.fixes import Estimates
from crossfix.locating.likelihood.engine import LikelihoodEngine
from crossfix.shared.reports import Joined

#: Levels cannot improve a fix with a radius under this.
SHARPER_THAN_LEVELS_M = 0.8


def with_other_receivers(
    engine: LikelihoodEngine, joined: Joined, others: np.ndarray, estimates: Estimates, up: np.ndarray | None
) -> Estimates:
    """Revise a model's estimates, in place, by the rows (row,) that it has left to `others`."""
    reports, answered = joined.reports, estimates.answered
    vague = ~(answered & (estimates.radius95_m < SHARPER_THAN_LEVELS_M))
    telling = others & (reports.has_range_or_azimuth | vague[joined.fix])
    fixes = np.flatnonzero(np.bincount(joined.fix, telling))
    # Arrays' rows stay, blank, so that the search covers the places near them too.
    blanked = Joined(reports.only_rows(others), joined.fix)
    for own, given in ((fixes[answered[fixes]], True), (fixes[~answered[fixes]], False)):
        if len(own):
            before = estimates[own]
            found = engine.locate_given(blanked[own], before if given else None, up=up)
            found.anchors[:] += before.anchors * given
            for name in ("position_m", "covariance_m2", "radius95_m", "anchors", "with_height_m2"):
                getattr(estimates, name)[own] = getattr(found, name)
            estimates.with_height_m2[own] *= not given  # The search knew nothing of the model's height.
    return estimates
