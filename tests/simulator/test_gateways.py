"""Simulated gateways, and the hospital's wing of them."""

import numpy as np
import pytest

from crossfix.joining.rows import join_reports
from crossfix.locating.engines import open_engine
from crossfix.locating.zones import Zones
from crossfix.shared.reports.correction import apply_calibration
from crossfix.simulator.channel import Room
from crossfix.simulator.scene import Scene
from crossfix.survey.evaluation import located
from tests.gateway_sites import GATEWAY_HALL
from tests.hospital import WITH_WING


def hear(site, points_m, anchors=None, noise=0):
    packet = np.arange(len(points_m))
    return Room(site, 0).hear("t", packet, packet, np.array(points_m, float), np.random.default_rng(noise), anchors)


def test_levels_fall_and_scatter_as_in_a_measured_office():
    reports = hear(GATEWAY_HALL, GATEWAY_HALL.building.anywhere_m(np.random.default_rng(0), 600))
    assert reports.is_loose_level.all() and 0.8 < len(reports) / (600 * 9) < 0.95
    distance_db = 10 * np.log10(np.linalg.norm(reports.truth_m - GATEWAY_HALL.positions_m[reports.anchor], axis=1))
    line = np.polyfit(distance_db, reports.rssi_dbm, 1)
    assert -line[0] == pytest.approx(1.7, abs=0.3)
    assert np.std(reports.rssi_dbm - np.polyval(line, distance_db)) == pytest.approx(5.3, abs=0.8)


def test_a_shadow_belongs_to_its_place_and_a_wall_weakens():
    circle_m = [[9 + 6 * np.cos(turn), 9 + 6 * np.sin(turn), 1] for turn in range(6)]
    walled = GATEWAY_HALL.changed(walls=[{"material": "brick", "line_m": [[13, 0], [13, 18]]}])
    first, again, behind = (
        np.array([hear(site, [at_m] * 300, [4], noise).rssi_dbm.mean() for at_m in circle_m])
        for site, noise in ((GATEWAY_HALL, 0), (GATEWAY_HALL, 1), (walled, 0))
    )
    assert first.std() > 1 > np.abs(first - again).max()
    assert first[0] - behind[0] > 5 and behind[1:] == pytest.approx(first[1:])


def test_a_gain_in_the_site_file_is_put_in_and_taken_off_again():
    raw, corrected = [], []
    for gain_db in (4, 9):
        site = GATEWAY_HALL.changed(anchors=[{"id": "g", "position_m": [9, 9, 2], "calibration": {"gain_db": gain_db}}])
        raw.append((reports := hear(site, [[5, 5, 1]] * 9)).rssi_dbm)
        corrected.append(apply_calibration(site, reports).rssi_dbm)
    assert (raw[1] - raw[0] == 5).all() and (corrected[0] == corrected[1]).all()


@pytest.mark.slow
def test_the_hospitals_porter_enters_the_rooms_of_the_wing():
    reports = Scene(WITH_WING, "hospital", 5, 1, 0).reports(range(60))
    reports = reports[reports.tag == "porter-1"]
    ((tracks, _),) = located(open_engine(WITH_WING), [join_reports(WITH_WING, reports)], track=True)
    entered = [zone for _, change, zone in Zones(WITH_WING).update(tracks[tracks.answered])[1] if change == "enter"]
    assert [zone for zone in entered if "corridor" not in zone] == ["Pharmacy", "Physiotherapy", "Workshop"]
