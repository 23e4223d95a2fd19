"""The anchors' checks on a server: from a knock to an accepted change."""

import logging
import threading
from itertools import groupby
from types import SimpleNamespace

import numpy as np
import pytest

from crossfix.fusion_server.api.access import Access
from crossfix.fusion_server.api.app import create_app
from crossfix.fusion_server.editing.store import SiteStore
from crossfix.joining.rows import join_reports
from crossfix.locating.engines import open_engine
from crossfix.shared.site import load_site
from crossfix.simulator import faults
from tests.bus import Bus
from tests.fusion_server.rest import ADMIN, serving
from tests.helpers import ROOM_TOML, plane_waves
from tests.sightings import altered, stroll, waves


@pytest.fixture
def served(tmp_path, monkeypatch):
    (site_file := tmp_path / "site.toml").write_text("# Mounted in May.\n" + ROOM_TOML)
    site = load_site(site_file)
    bus = Bus(site, open_engine(site))
    bus.wait(0.5)
    for module in ("site", "health"):  # The routes ask the anchors' health on the bus's clock.
        monkeypatch.setattr(f"crossfix.fusion_server.api.{module}.time", SimpleNamespace(monotonic=lambda: bus.now_s))
    app = create_app(bus.view, SimpleNamespace(answering=True), Access(admin_token="changing-token"), threading.Event())
    app.state.site_store = SiteStore(site_file)
    with serving(app) as client:
        yield bus, client, site_file
    bus.server.close()


def play(bus, joined):
    for fix in range(len(joined)):
        bus.now_s += 0.25
        bus.hear(joined[fix : fix + 1].reports)
        bus.server.checks.wait()


def anchors_of(client):
    return {anchor["id"]: anchor for anchor in client.get("/anchors").json()["anchors"]}


@pytest.mark.slow
def test_a_knocked_anchor_is_named_left_out_and_mended_by_one_request(served, caplog):
    bus, client, site_file = served
    knocked = faults.rehung(bus.site, waves(bus.site, stroll(bus.site, 400)[::2]), 1, 0, yaw_deg=160)
    assert client.post("/anchors/a2/accept", headers=ADMIN).status_code == 404
    with caplog.at_level(logging.WARNING):
        play(bus, knocked[:170])
    anchors = anchors_of(client)
    assert [anchor["state"] for anchor in anchors.values()] == ["up", "knocked", "up", "up"]
    assert (anchors["a2"]["up"], anchors["a2"]["trusted"]) == (False, False)
    assert anchors["a2"]["fault"]["change"] == {"a2": {"yaw_deg": pytest.approx(160, abs=1)}}
    assert anchors["a2"]["bearing_residual_deg"] > 15 > 3 > anchors["a1"]["bearing_residual_deg"]
    assert "not trusted: anchor 'a2' has turned by about 25 degrees" in caplog.text
    assert [(alert["anchor"], alert["cause"]) for alert in client.get("/alerts").json()["alerts"]] == [
        ("a2", "knocked")
    ]
    assert 'crossfix_anchor_fault{anchor="a2",kind="knocked"} 1' in client.get(client.root + "/metrics").text
    assert bus.rows("positions")[-1]["anchors"] == 3

    assert client.post("/anchors/a2/accept").status_code == 403
    assert client.post("/anchors/a2/accept", headers=ADMIN).status_code == 200
    assert client.post("/anchors/a2/accept", headers=ADMIN).status_code == 409
    assert site_file.read_text().startswith("# Mounted in May.\n")
    site = load_site(site_file)
    bus.server.reconfigure(site, open_engine(site))
    play(bus, knocked[170:])
    raw = bus.rows("positions")[-1]["raw"]
    assert np.linalg.norm(knocked.truth_m[-3:, :2] - [raw["x_m"], raw["y_m"]], axis=1).min() < 0.15
    assert bus.rows("positions")[-1]["anchors"] == 4
    assert all(anchor["up"] and anchor["fault"] is None for anchor in anchors_of(client).values())


def test_too_few_anchors_are_told_of_but_leave_the_server_ready(served):
    bus, client, _ = served
    play(bus, waves(bus.site, stroll(bus.site, 4)))
    assert client.get(client.root + "/readyz").json()["can_locate"]
    for name in ("a1", "a2", "a3"):
        del bus.nodes[name]
    bus.wait(6, 0.5)
    answer = client.get(client.root + "/readyz")
    assert (answer.status_code, answer.json()["ready"], answer.json()["can_locate"]) == (200, True, False)
    assert "too few anchors" in answer.json()["problem"]


def test_silence_is_evidence_only_from_anchors_that_are_up_and_have_heard_something(room):
    """One anchor hears the tag. Each silent one that counts pushes the fix away from itself."""
    bus, engine = Bus(room, open_engine(room)), open_engine(room)
    del bus.nodes["a4"]
    for sequence, (pause_s, counted) in enumerate([(3, 3), (70, 1)]):
        bus.wait(pause_s, 1)
        reports = plane_waves(room, [[3, 3, 1.2]], first_sequence=sequence)
        bus.hear(reports := reports[reports.anchor == 0])
        bus.wait(1, 0.25)
        raw, joined = bus.rows("positions")[-1]["raw"], join_reports(room, reports)
        fixes_m = {count: engine.locate(joined, up=np.arange(4) < count).position_m[0, :2] for count in (1, 2, 3, 4)}
        same = [count for count, fix_m in fixes_m.items() if np.allclose(fix_m, [raw["x_m"], raw["y_m"]], 0, 1e-4)]
        assert same == [counted]


@pytest.mark.slow
def test_a_knocked_anchor_is_learned_anew_and_taken_back_with_no_help(served):
    bus, client, site_file = served
    points_m = stroll(bus.site, 3200)[::4].reshape(10, -1, 3).swapaxes(0, 1).reshape(-1, 3)  # Ten tags, in turn.
    walk = waves(bus.site, points_m)
    tags = np.array([f"t{n}" for n in range(10)], object)[walk.fix % 10]
    walk = altered(walk, tag=tags, sequence=walk.fix // 10, time_s=walk.fix // 10 * 0.6)
    knocked, states = faults.rehung(bus.site, walk, 1, 3, yaw_deg=165), []
    for start in range(0, len(knocked), 10):
        bus.now_s += 0.6
        bus.hear(knocked[start : start + 10].reports)
        bus.server.checks.wait()
        states.append(anchors_of(client)["a2"]["state"])
    assert [state for state, _ in groupby(states[1:])] == ["up", "knocked", "up"]
    assert bus.server.learning.learned.corrections["a2"].turn_deg[2] == pytest.approx(30, abs=2)
    last = [row for row in bus.rows("positions") if row["tag"] == "t9"][-1]
    assert last["anchors"] == 4
    assert [last["raw"]["x_m"], last["raw"]["y_m"]] == pytest.approx(walk.truth_m[-1, :2], abs=0.2)
    assert load_site(site_file).anchors[1].yaw_deg == 135
