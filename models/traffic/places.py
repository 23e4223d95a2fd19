"""Where traffic was, by a model's own account, and which of it is held out."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crossfix.locating.engine import Engine
from crossfix.models.traffic.smoothing import smoothed_m
from crossfix.shared.columns import rank_in_run
from crossfix.shared.reports import Joined
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import Site
from crossfix.survey.folds import FOLDS, deal, some_of
from crossfix.survey.points import squares

#: A place is a square of this side. It gives no more than this many fixes, however long a tag was parked there.
PLACE_M, FIXES_PER_PLACE = 1.0, 10
#: With fewer anchors, a fix agrees with itself wherever the tag was.
MIN_ANCHORS = 3
#: Of a longer recording, runs of consecutive fixes of a tag are taken, up to this many in all.
MAX_FIXES, _RUN_FIXES = 100_000, 100


class Placed(NamedTuple):
    """Some of the traffic's fixes, and where they were."""

    fix: np.ndarray  # (fix,): indices into the traffic, in order
    position_m: np.ndarray  # (fix, xyz)

    def where(self, keep: np.ndarray) -> "Placed":
        """Keep the fixes picked by a mask (fix,)."""
        return Placed(self.fix[keep], self.position_m[keep])

    def place(self, site: Site) -> np.ndarray:
        """Number (fix,) the places from 0."""
        return squares(site, self.position_m, PLACE_M)

    def spread(self, site: Site) -> "Placed":
        """Keep a few fixes of each place, at random."""
        place = self.place(site)
        order = np.lexsort((np.random.default_rng(0).random(len(place)), place))
        return self.where((rank_in_run(place[order]) < FIXES_PER_PLACE)[np.argsort(order)])

    def away_from(self, site: Site, position_m: np.ndarray) -> "Placed":
        """Keep the fixes at places that hold none of some positions (position, xyz)."""
        place = squares(site, np.concatenate([self.position_m, position_m]), PLACE_M)
        return self.where(~np.isin(place[: len(self.fix)], place[len(self.fix) :]))

    def held_out(self, site: Site, seed: int) -> np.ndarray:
        """Mark (fix,) the fixes of one place in `FOLDS`."""
        return deal(self.place(site), FOLDS, seed) == 0

    def as_survey(self, site: Site, raw: Joined) -> Joined:
        """Return the fixes, calibrated, with their positions in the place of ground truth."""
        joined = calibrated(site, raw[self.fix])
        return Joined(replace(joined.reports, truth_m=self.position_m[joined.fix]), joined.fix)


def bounded(raw: Joined) -> Joined:
    """Cut traffic down to `MAX_FIXES`, in runs that can still be smoothed."""
    if len(raw) <= MAX_FIXES:
        return raw
    run = np.argsort(np.lexsort((raw.time_s, raw.tag))) // _RUN_FIXES
    return raw[np.isin(run, some_of(run.max() + 1, MAX_FIXES // _RUN_FIXES))]


def placed_by(engine: Engine, raw: Joined) -> Placed:
    """Locate uncalibrated traffic and smooth its tracks. Keep the fixes indoors that enough anchors heard."""
    building, found = engine.site.building, engine.locate(calibrated(engine.site, raw))
    fix = np.flatnonzero(found.answered)
    if not len(fix):
        return Placed(fix, found.position_m[fix])
    found = found[fix]
    position_m = smoothed_m(found, raw.tag[fix], raw.time_s[fix], building.floor_at(found.position_m))
    return Placed(fix, position_m).where((found.anchors >= MIN_ANCHORS) & building.inside(position_m))
