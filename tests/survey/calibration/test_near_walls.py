"""The echoes of the walls beside an anchor measure where it hangs."""

from dataclasses import replace

import numpy as np
import pytest

from crossfix.radio.enclosure import anchor_enclosures
from crossfix.shared.reports import join
from crossfix.survey.calibration.calibrate import calibrate
from crossfix.survey.calibration.near_walls import measured_walls_m
from crossfix.survey.edits import with_anchors
from tests.helpers import plane_waves
from tests.locating.test_builtin import SITE, heard
from tests.sightings import altered, scattered

POINTS_M = scattered(SITE, 150)


def test_walls_are_measured_and_none_is_found_in_free_space(exact):
    really = anchor_enclosures(SITE)[0]
    typed = replace(really, clearance_m=really.clearance_m + np.array([[0.2, -0.05, 0], [0, 0, 0]]))
    measured_m = measured_walls_m(SITE, 0, typed, join(heard(SITE, POINTS_M)), POINTS_M)
    assert measured_m[0, :2] == pytest.approx(really.clearance_m[0, :2], abs=0.011)
    assert np.isfinite(measured_m).sum() == 2
    assert np.isnan(measured_walls_m(SITE, 0, typed, join(plane_waves(SITE, POINTS_M)), POINTS_M)).all()


@pytest.mark.slow
@pytest.mark.parametrize("truth", [True, False])
def test_calibrate_sets_taped_anchors_off_their_walls(exact, truth):
    slips_m, turns_deg = np.array([(0.1, -0.06, 0), (-0.08, 0.12, 0), (0.05, 0.07, 0), (0, -0.1, 0)]), (5, -4, 4, -5)
    keys = zip(SITE.positions_m + slips_m, np.add([anchor.yaw_deg for anchor in SITE.anchors], turns_deg), strict=True)
    taped = with_anchors(SITE, {n: {"position_m": at_m, "yaw_deg": yaw} for n, (at_m, yaw) in enumerate(keys)})
    joined = join(heard(SITE, POINTS_M))
    site = calibrate(taped, joined if truth else altered(joined, truth_m=np.nan)).fit.site
    # Two of the eight walls echo too weakly to be measured.
    assert (np.abs(site.positions_m - SITE.positions_m)[:, :2] < 0.02).sum() >= 6
