"""The server's tracks, against those of `locate --track`."""

from dataclasses import replace

import numpy as np
import pytest

from crossfix.cli.options import DEMO_FOLDER
from crossfix.fusion_server.anchors.bearings import bearing_residuals_deg
from crossfix.fusion_server.api.tags import as_tag
from crossfix.locating.engines import open_engine
from crossfix.shared.reports import join
from crossfix.shared.site import load_site
from crossfix.survey.evaluation import located
from tests.bus import EPOCH_S, Bus
from tests.helpers import plane_waves
from tests.sightings import measured

SITE = load_site(DEMO_FOLDER / "site.toml").changed(model=None)
POINTS_M = np.column_stack([np.linspace(2, 10, 23), np.linspace(3, 5, 23), np.full(23, 1.1)])


def play(engine, reports):
    """Send a packet a second, so that each is done with before the next."""
    bus = Bus(SITE, engine)
    for sequence in np.unique(reports.sequence):
        bus.hear(reports[reports.sequence == sequence])
        bus.wait(1, 0.25)
    bus.wait(0.5)
    return bus


@pytest.mark.parametrize("model", [None, DEMO_FOLDER / "bundle"], ids=["ranges", "model"])
def test_packets_of_one_anchor_move_a_track_live_as_they_do_offline(model):
    engine = open_engine(SITE, model)
    reports = plane_waves(SITE, POINTS_M) if model else measured(SITE, POINTS_M, range_m=0.05).reports
    reports = reports[(reports.sequence < 5) | (reports.sequence % 4 == reports.anchor)]
    bus = play(engine, reports)
    rows = bus.rows("positions")
    assert [row["raw"].get("tracked") for row in rows] == [None] * 5 + [True] * 18
    assert all(row["raw"][key] == row[key] for row in rows[5:] for key in row["raw"].keys() - {"tracked"})
    assert as_tag(bus.view, rows[-1], EPOCH_S + bus.now_s)["state"] == "fresh"
    assert not bus.server.drops.counts
    live_m = np.array([[row["x_m"], row["y_m"], row["radius95_m"]] for row in rows])
    assert live_m[-1, :2] == pytest.approx(POINTS_M[-1, :2], abs=0.5)
    time_s = np.array([row["time_s"] for row in rows])[reports.sequence]
    ((tracks, _),) = located(engine, [join(replace(reports, time_s=time_s))], track=True)
    assert live_m == pytest.approx(np.column_stack([tracks.position_m[:, :2], tracks.radius95_m]), abs=2e-3)


def test_perfect_anchors_that_measure_no_elevation_show_no_residual():
    engine = open_engine(SITE)
    server = play(engine, measured(SITE, POINTS_M[8:14], azimuth_deg=0, range_m=0).reports).server
    residuals_deg = bearing_residuals_deg(SITE, engine, server.recent, server.checks, server.utc_s())
    assert len(residuals_deg) == 4 and max(residuals_deg.values()) < 1


def test_positions_say_when_two_tags_share_an_id():
    reports = measured(SITE, [[2, 2, 1.1], [10, 6, 1.1]] * 8, range_m=0.05).reports
    shared = [row["shared_id"] for row in play(open_engine(SITE), reports).rows("positions")]
    assert (shared[:4], shared[-2:]) == ([False] * 4, [True] * 2)
