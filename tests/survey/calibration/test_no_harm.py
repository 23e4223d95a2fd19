"""Sound sites whose measurements could pass for a gross mistake."""

import numpy as np
import pytest

from crossfix.shared.reports import join
from crossfix.simulator.channel import Room
from crossfix.survey.calibration.calibrate import calibrate
from crossfix.survey.edits import with_anchors
from tests.sightings import altered, measured, site_of
from tests.survey.faults import house

pytestmark = pytest.mark.slow


def farthest_move_m(site, joined):
    return np.linalg.norm(calibrate(site, joined).fit.site.positions_m - site.positions_m, axis=1).max()


@pytest.mark.parametrize("truth", [True, False])
def test_lasting_detours_along_one_corridor_move_no_anchor(truth):
    """As Wi-Fi ranges are in an office whose walls the site file lacks: each is long by metres, for metres on end."""
    places_m = (1, 9), (1, 3), (12, 9), (19, 9), (26, 9), (36, 8), (40, 9), (45, 12), (38, 16)
    site = site_of([(x, y, 2.5) for x, y in places_m], max_m=(46, 18, 3))
    corners_m = np.array([(1, 4), (43, 4), (43, 15)])
    along_m = np.linspace(0, 53, 200)
    points_m = np.column_stack([*(np.interp(along_m, [0, 42, 53], axis) for axis in corners_m.T), np.ones(200)])
    joined = measured(site, points_m, range_m=0.6)
    reports, shadows = joined.reports, np.random.default_rng(0).exponential(0.35, (9, 5))
    range_m = reports.range_m * (1 + shadows[reports.anchor, joined.fix // 40] * (reports.range_m > 6))
    assert farthest_move_m(site, altered(joined, range_m=range_m, truth_m=reports.truth_m if truth else np.nan)) < 0.5


def test_anchors_above_each_other_on_a_wooden_slab_stay_on_their_floors():
    """Only the lower floor is walked, and the upper anchors hear it well."""
    floors = [{"name": "down", "level_m": 0}, {"name": "up", "level_m": 3, "material": "wood"}]
    real, random = house(floors=floors), np.random.default_rng(0)
    real = real.changed(anchors=[anchor.model_dump() | {"array": "BRD4185A-3x3"} for anchor in real.anchors])
    points_m, count = real.building.anywhere_m(random, 150) * [1, 1, 0] + [0, 0, 1], np.arange(150)
    joined = join(Room(real, 0).hear("t", count, count / 2, points_m, random))
    slips = zip(real.positions_m + random.normal(0, [0.08, 0.08, 0.03], (12, 3)), random.normal(0, 4, 12), strict=True)
    taped = with_anchors(real, {n: {"position_m": at_m, "yaw_deg": yaw} for n, (at_m, yaw) in enumerate(slips)})
    assert farthest_move_m(taped, altered(joined, truth_m=np.nan)) < 0.5
