"""Calibrating with no ground truth: the site's learner, run over a whole recording at once."""

from collections.abc import Callable

import numpy as np

from crossfix.locating.engines import open_engine
from crossfix.locating.fixes import Fixes
from crossfix.locating.likelihood.engine import LikelihoodEngine
from crossfix.locating.seen import SeenReports, seen_by
from crossfix.locating.tracking import Tracker
from crossfix.locating.trusted import Trusted
from crossfix.shared.columns import factorize
from crossfix.shared.reports import Joined, arrange
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import Site
from crossfix.survey.folds import some_of
from crossfix.survey.learning.learner import Learner
from crossfix.survey.learning.sample import Collector

#: Fixes are located anew under what the round before has learned: a model's bearings and a track both depend on it.
ROUNDS = 2
#: So many fixes are located, or this many for each anchor, up to a bound.
MIN_FIXES, FIXES_PER_ANCHOR, MAX_FIXES = 1500, 60, 6000


def learn_from_traffic(site: Site, joined: Joined, progress: Callable[[str], None]) -> Learner:
    """Learn from uncalibrated fixes, with the site's own model if it has one that takes corrections."""
    engine = open_engine(site) if site.model and joined.reports.has_iq.any() else LikelihoodEngine(site)
    # A tuned model may read the site with its own calibration, which is not the site file's to keep.
    if not engine.takes_corrections or engine.site.geometry != site.geometry:
        engine = LikelihoodEngine(site)
    joined = joined[some_of(len(joined), int(np.clip(FIXES_PER_ANCHOR * len(site.anchors), MIN_FIXES, MAX_FIXES)))]
    order = np.lexsort((factorize(joined.tag)[1], joined.time_s))
    joined, learner = calibrated(site, arrange(joined.reports, np.argsort(order)[joined.fix])), Learner(site)
    for number in range(1, ROUNDS + 1):
        progress(f"Learning from the traffic, round {number} of {ROUNDS}")
        posed, collector = Trusted(engine, learned=learner.learned), Collector(site)
        fixes = _located(posed, joined)
        if not (placed := fixes.answered).any():
            break
        collector.add(collector.sample_of(fixes.position_m[placed], seen_by(posed, joined, fixes)[placed]))
        if sample := collector.sample():
            learner.fit(sample)
    return learner


def _located(engine: Trusted, joined: Joined) -> Fixes:
    """Return the fixes. Those of ranges are at their tracks' positions, unless the tag seems to have jumped."""
    fixes = Fixes.of(engine.locate(joined), joined.tag, joined.sequence, joined.time_s)
    if not engine.distributed and np.isfinite(joined.reports.range_m).any():
        track_m = Tracker(engine.site).update(fixes, SeenReports(joined), engine.learned).position_m
        near = np.linalg.norm(track_m - fixes.position_m, axis=1) < fixes.radius95_m
        fixes.position_m[near] = track_m[near]
    return fixes
