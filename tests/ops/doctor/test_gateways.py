"""The doctor on sites with gateways."""

from dataclasses import replace

import numpy as np
import pytest

from crossfix.files.recording import write_recording
from crossfix.ops.doctor.data import check_recordings
from crossfix.ops.doctor.listening import Overheard
from crossfix.ops.doctor.live import check_overheard
from crossfix.shared.reports import Reports
from crossfix.shared.transport.status import Status
from crossfix.shared.transport.topics import Topics
from crossfix.simulator.scene import Scene
from tests.fusion_server.gateways.listening import CART, FLAT, Listening, espresense, theengs
from tests.gateway_sites import GATEWAY_HALL, HALL, levels
from tests.hospital import WITH_WING


@pytest.fixture(scope="module")
def walks():
    reports = Scene(GATEWAY_HALL, "walk", 3, 1, 0).reports(range(240))
    return replace(reports, truth_m=reports.truth_m * np.nan)


@pytest.fixture
def problems(tmp_path):
    def found(reports, site=HALL):
        write_recording(site, tmp_path / "r.parquet", [reports])
        return [verdict.finding for verdict in check_recordings(site, [tmp_path / "r.parquet"]) if verdict.advice]

    return found


def moved(**places_m):
    return HALL.changed(anchors=[{"id": a.id, "position_m": places_m.get(a.id, a.position_m)} for a in HALL.anchors])


def test_sound_gateways_that_also_hear_each_other(problems, walks):
    each_other = levels(HALL, range(0, 240, 5), HALL.positions_m[0], anchors=range(1, 9), tag="anchor:g00", error_db=3)
    assert problems(Reports.concat([walks, replace(each_other, truth_m=each_other.truth_m * np.nan)])) == []


@pytest.mark.slow
def test_a_sound_wing_beside_arrays(problems):
    reports = Scene(WITH_WING, "hospital", 5, 0.5, 0).reports(range(30))
    assert problems(reports, WITH_WING) == []
    assert all("no rows" in finding for finding in problems(reports[reports.is_level], WITH_WING))


def test_gateways_that_are_swapped_or_misplaced(problems, walks):
    (swapped,) = problems(walks, moved(g00=[16, 9, 2.5], g21=[2, 2, 2.5]))
    assert swapped.startswith("gateways 'g00', 'g21' seem to be swapped")
    (misplaced,) = problems(walks, moved(g01=[13, 12, 2.5]))
    x_m, y_m = (int(word.strip(",")) for word in misplaced.split()[7:10:2])
    assert np.hypot(x_m - 2, y_m - 9) < 4


@pytest.mark.parametrize(("factor", "fault"), [(-1, "are not negative"), (10, "are below -127"), (0, "never change")])
def test_levels_that_are_not_in_dbm(problems, walks, factor, fault):
    level_dbm = np.where(walks.anchor == 4, factor * walks.rssi_dbm - 59 * (factor == 0), walks.rssi_dbm)
    assert problems(replace(walks, rssi_dbm=level_dbm)) == [f"those of gateway 'g11' {fault}"]


def test_a_gateway_that_rests_between_scans_and_one_that_hears_nothing(problems, walks):
    silent, resting = problems(walks[(walks.anchor != 0) & ((walks.anchor != 4) | (walks.time_s % 65 < 10))])
    assert silent == "silent: no rows"
    assert resting.startswith("at gateway 'g11', reports of a near tag pause for 56 s")


def live_problems(*messages):
    """What is said of two gateways, after each has sent its messages twice."""
    site = FLAT.changed(anchors=[each for each in FLAT.anchors if each.id in ("Kitchen", "hall")])
    gateways, heard = Listening(site), Overheard(position_messages=1)
    server = Status(online=True, revision=site.revision, geometry=site.geometry_id)
    for _ in range(2):
        for message in [*gateways.hear(*messages, after_s=2).sent, server.message(Topics("flat"), "server")]:
            heard.take(Topics("flat"), message._replace(retain=False)) if "/measurement/" not in message.topic else None
        heard.reports += [reports for _, reports in gateways.reports()]
    return [f"{each.finding}; {each.advice}" for each in check_overheard(site, heard) if each.advice]


def test_live_gateways():
    stranger = "AA:BB:CC:DD:EE:FF"
    assert live_problems(espresense("x", CART), theengs(CART), theengs(stranger)) == []
    (found,) = live_problems(espresense("x", stranger), theengs(stranger))
    assert "2 reports, and none was of a known tag" in found
    (found,) = live_problems(espresense("x", CART), theengs(CART, rssi=72))
    assert "gave no level between -127 and 0 dBm" in found
    (found,) = live_problems(espresense("x", CART, room="kitchen_1"), theengs(CART))
    assert "is not heard from" in found and "not in the site: radio 'kitchen_1'" in found
