"""Gateways' levels, which share no counter and no rhythm, make fixes."""

import numpy as np
import pytest

from crossfix.files.recording import write_recording
from crossfix.joining.recordings import load_joined
from crossfix.joining.rows import join_reports
from crossfix.shared.reports import Reports
from tests.gateway_sites import HALL
from tests.helpers import plane_waves


def rows(*each, **columns):
    time_s, anchor, level_dbm = zip(*each, strict=True)
    return Reports.build(HALL, len(each), tag="t", time_s=time_s, anchor=anchor, rssi_dbm=level_dbm, **columns)


def test_a_fix_holds_the_last_level_of_each_gateway_and_says_how_old_it_is():
    joined = join_reports(HALL, rows((0, 0, -60), (1.5, 1, -70), (3, 2, -80), (30, 1, -71), mean_of_s=15))
    assert joined.time_s.tolist() == [0, 1.5, 3, 30] and joined.sequence.tolist() == [0, 1, 2, 3]
    third = joined[2:3].reports
    assert third.rssi_dbm == pytest.approx([-60, -70, -80]) and third.mean_of_s.tolist() == [21, 18, 15]
    assert joined[3:4].reports.anchor.tolist() == [1]


def test_one_packet_on_three_channels_gives_its_mean_power_at_the_time_of_its_last_report():
    joined = join_reports(HALL, rows((0, 0, -60), (0.001, 0, -70), (0.002, 0, -70), (0.3, 1, -50)))
    assert joined.time_s.tolist() == [0.3]
    assert joined.reports.rssi_dbm == pytest.approx([10 * np.log10(1.2e-6 / 3), -50], abs=0.02)


def test_gateways_leave_the_arrays_packets_as_they_are(room, tmp_path):
    site = room.changed(anchors=[*room.anchors, {"id": "gateway", "position_m": [7, 5, 2]}])
    packets = plane_waves(room, [[3, 2, 1.2]] * 20, tag="t", first_sequence=500)
    loose = Reports.build(site, 3, tag="t", time_s=[0.05, 0.75, 1.45], anchor=4, rssi_dbm=-60)
    write_recording(site, tmp_path / "mixed.csv", [packets, loose])
    joined = load_joined(site, [tmp_path / "mixed.csv"])
    by_levels = joined.reports.is_level[joined.first_row]
    assert joined.sequence[~by_levels].tolist() == list(range(500, 520))
    assert np.bincount(joined.fix)[~by_levels].tolist() == [12] * 20
    assert joined.time_s[by_levels].tolist() == [0.05, 0.75, 1.45] and (np.diff(joined.time_s) >= 0).all()
