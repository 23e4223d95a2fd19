"""Tracks that learn how high their tags are carried."""

from dataclasses import replace

import numpy as np
import pytest

from crossfix.locating.engines import open_engine
from crossfix.locating.fixes import Fixes
from crossfix.locating.seen import SeenReports
from crossfix.locating.tracking import Tracker
from tests.locating.walks import error_m, through
from tests.sightings import measured, site_of

ERRORS = {"azimuth_deg": 3, "elevation_deg": 3}
ROOM = site_of([(3, 4, 3), (9, 4, 3), (6, 7, 3)], heights_m=(0.4, 1.8), error_model=ERRORS)
PATH_M = through(*[(4, 3), (8, 3), (8, 6), (4, 6)] * 3)[::2]


def fixes_of(height_m):
    """All anchors hear the tag for the first 100 packets, and then only the first."""
    points_m = np.column_stack([PATH_M, np.broadcast_to(height_m, len(PATH_M))])
    joined = measured(ROOM, points_m, azimuth_deg=2, elevation_deg=2)
    joined = joined.where((joined.fix < 100) | (joined.reports.anchor == 0))
    fixes = Fixes.of(open_engine(ROOM).locate(joined), joined.tag, joined.sequence, 2 * joined.time_s)
    return fixes, SeenReports(joined)


@pytest.mark.parametrize("height_m", [0.5, 1.7])
def test_a_height_learned_among_three_anchors_places_the_tag_under_one(height_m):
    fixes, seen = fixes_of(height_m)
    tracks = Tracker(ROOM).update(fixes, seen)
    unaware = Tracker(ROOM).update(replace(fixes, with_height_m2=0 * fixes.with_height_m2), seen)
    assert tracks.position_m[110:150, 2] == pytest.approx(height_m, abs=0.25)
    assert error_m(tracks, PATH_M)[110:150].mean() < 0.6 * error_m(unaware, PATH_M)[110:150].mean()


def test_a_tag_that_is_lifted_is_followed_within_seconds():
    tracks = Tracker(ROOM).update(*fixes_of(np.where(np.arange(len(PATH_M)) < 60, 0.5, 1.7)))
    assert tracks.position_m[[55, 85], 2] == pytest.approx([0.5, 1.7], abs=0.3)
    assert (error_m(tracks, PATH_M) < np.maximum(tracks.radius95_m, 0.7))[:100].all()
