"""Calibrating with no ground truth: the site's learner, run over a whole recording at once."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from crossfix.locating.engine import Engine
from crossfix.locating.engines import open_engine
from crossfix.locating.fixes import Fixes
from crossfix.locating.likelihood.engine import LikelihoodEngine
from crossfix.locating.seen import SeenReports, seen_by
from crossfix.locating.tracking import Tracker
from crossfix.locating.trusted import Trusted
from crossfix.shared.columns import factorize
from crossfix.shared.reports import Joined
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import BUILTIN, Site
from crossfix.survey.calibration.near_walls import set_off_walls
from crossfix.survey.edits import with_anchors
from crossfix.survey.folds import some_of
from crossfix.survey.learning.learner import Learner
from crossfix.survey.learning.sample import Collector

#: Fixes are located anew under what the round before has learned: a model's bearings and a track both depend on it.
#: Anchors that are set off their walls give better bearings, and earn one round more.
ROUNDS = 2
#: How many fixes are located: `FIXES_PER_ANCHOR` for each anchor, within the two bounds.
MIN_FIXES, FIXES_PER_ANCHOR, MAX_FIXES = 1500, 60, 6000


def learn_from_traffic(site: Site, joined: Joined, progress: Callable[[str], None]) -> Learner:
    """Learn from uncalibrated fixes. The learner's site is this one, with anchors set off the walls beside them."""
    joined = joined[some_of(len(joined), int(np.clip(FIXES_PER_ANCHOR * len(site.anchors), MIN_FIXES, MAX_FIXES)))]
    order = np.lexsort((factorize(joined.tag)[1], joined.time_s))
    joined, learner = calibrated(site, joined.in_order(order)), Learner(site)
    engine = _engine(site, joined)
    for number in range(ROUNDS + 1):
        if number == ROUNDS and not learner.is_rough:
            break
        progress(f"Learning from the traffic, round {number + 1}")
        posed = Trusted(engine, learned=learner.learned)
        fixes = _located(posed, joined)
        if number and _set_off_walls(learner, joined, fixes.position_m):
            # A model's anchors must allow for their walls' echoes, which only a new engine makes them do.
            posed = Trusted(_engine(learner.learned.applied(learner.site), joined))
            engine, fixes = _engine(learner.site, joined), _located(posed, joined)
        if not (placed := fixes.answered).any():
            break
        collector = Collector(learner.site)
        collector.add(collector.sample_of(fixes.position_m[placed], seen_by(posed, joined, fixes)[placed]))
        if sample := collector.sample():
            learner.fit(sample)
    return learner


def _engine(site: Site, joined: Joined) -> Engine:
    """Return the site's own model for IQ, or else `builtin`, whose bearings are better than a plain beamformer's."""
    reports = joined.reports
    if not reports.has_iq.any() or (reports.has_range_or_azimuth.any() and not site.model):
        return LikelihoodEngine(site)
    engine = open_engine(site, site.model_path or BUILTIN)
    # A tuned model may read the site with its own calibration, which is not the site file's to keep.
    return engine if engine.takes_corrections and engine.site.geometry == site.geometry else open_engine(site, BUILTIN)


def _set_off_walls(learner: Learner, joined: Joined, tag_m: np.ndarray) -> bool:
    """Settle in a learner's site where the anchors beside walls are, and say whether any has moved."""
    site, learned = learner.site, learner.learned
    # The shifts that traffic gave are rougher than the site file, as a start.
    unshifted = {name: replace(each, shift_m=(0, 0, each.shift_m[2])) for name, each in learned.corrections.items()}
    before = replace(learned, corrections=unshifted).posed(site)
    after, settled = set_off_walls(before, joined, tag_m)
    move_m = after.positions_m - before.positions_m
    moved = np.flatnonzero(move_m.any(axis=1)).tolist()
    learner.site = with_anchors(site, {n: {"position_m": site.positions_m[n] + move_m[n]} for n in moved})
    learner.settled |= settled
    learner.is_rough |= bool(moved)
    own = {site.anchor_ids[anchor] for anchor in np.flatnonzero(settled.any(axis=1))} & unshifted.keys()
    learner.learned = replace(learned, corrections=learned.corrections | {name: unshifted[name] for name in own})
    return bool(moved)


def _located(engine: Trusted, joined: Joined) -> Fixes:
    """Return the fixes. Those of ranges are at their tracks' positions, unless the tag seems to have jumped."""
    fixes = Fixes.of(engine.locate(joined), joined.tag, joined.sequence, joined.time_s)
    if not engine.distributed and np.isfinite(joined.reports.range_m).any():
        track_m = Tracker(engine.site).update(fixes, SeenReports(joined), engine.learned).position_m
        near = np.linalg.norm(track_m - fixes.position_m, axis=1) < fixes.radius95_m
        fixes.position_m[near] = track_m[near]
    return fixes
