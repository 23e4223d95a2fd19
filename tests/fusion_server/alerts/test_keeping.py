"""Alerts through restarts, outages of the history, deletion, expiry and several workers."""

import json
import time
from contextlib import closing

import pytest
from sqlalchemy.exc import OperationalError

from crossfix.fusion_server.alerts import desk
from crossfix.fusion_server.alerts.record import AlertFilter
from crossfix.fusion_server.assets.edits import Edit
from crossfix.fusion_server.history.alerts import read_alerts, unended_alerts
from crossfix.fusion_server.history.changes import Changes
from crossfix.fusion_server.history.store import Store
from crossfix.fusion_server.history.writer import HistoryWriter
from crossfix.locating.engines import open_engine
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops
from tests.bus import Bus
from tests.fusion_server.alerts.stage import OUTSIDE, ZONES, Stage
from tests.fusion_server.rest import Served
from tests.helpers import plane_waves
from tests.live import wait_for

pytestmark = pytest.mark.slow

ENTERS = {"name": "in", "when": "enters", "zone": "west"}
RULES = [ENTERS, {"name": "long", "when": "stays", "zone": "west", "for_s": 400, "kind": "pump"}]


@pytest.fixture
def start(room, tmp_path, monkeypatch):
    """Stop the server if there is one, and start one whose clock reads some seconds after the first's start."""
    monkeypatch.chdir(tmp_path)
    site, epoch_s, buses = room.changed(zones=ZONES, alerts=RULES, tracking={"gone_s": 500}), time.time(), []

    def start(location, after_s=0):
        if buses:
            buses[-1].server.close()
        history = HistoryWriter(Store(location), site, Drops())
        buses.append(Bus(site, open_engine(site), history, epoch_s + after_s))
        return buses[-1]

    yield start
    buses[-1].server.close()


def hear(bus, x_m=2, tag="t1"):
    for _ in range(8):
        bus.hear(plane_waves(bus.site, [[x_m, 3, 1.2]], tag=tag, first_sequence=round(bus.now_s * 10) + 1))
        bus.wait(0.5, 0.25)


def told(bus):
    return [(alert["rule"], alert["state"]) for alert in bus.rows("alerts")]


def stamp(node, alert, action, step):
    done = node.alerts.request(alert, action, "kim")
    step()
    return done.result(0)


def test_a_restart_doubles_no_alert_and_resets_no_timer(start, location):
    bus = start(location)
    bus.view.asset_keeper.edit({"t1": Edit(kind="pump")})
    hear(bus)
    stamp(bus.server, bus.rows("alerts")[0], "acknowledged_s", lambda: bus.wait(0.5))
    assert told(bus) == [("in", "active"), ("in", "acknowledged")]
    first = bus.rows("alerts")[-1]

    bus = start(location, 90)
    hear(bus)
    assert (told(bus), bus.server.alerts.read(AlertFilter(), 10)) == ([], [first | {"zones": ("west",)}])
    bus.wait(300, 1)
    assert told(bus) == []
    bus.wait(10, 1)
    assert told(bus) == [("long", "active")]
    hear(bus, 6)
    assert sorted(told(bus)[1:]) == [("in", "cleared"), ("long", "cleared")]

    bus = start(location, 500)
    assert [alert["state"] for alert in bus.server.alerts.read(AlertFilter(), 10)] == ["cleared"] * 2
    assert unended_alerts(bus.server.history.store.database) == []


def staged(room, location, rule, after_s):
    """Start a stage that keeps a history. It stores nothing of its tags, which no anchor reports."""
    writer = HistoryWriter(Store(location), Stage(room).site, Drops())
    return Stage(room, rule, history=writer, partitions=None, epoch_s=time.time() + after_s)


def test_a_tag_that_was_lost_before_a_restart_is_seen_to_have_left(room, location):
    site = room.changed(zones=ZONES, alerts=[{"name": "out", "when": "leaves", "zone": "west"}])
    with Served(site, location) as served:
        served.stand(2, t1=(2, 3), t2=(2, 2))
        served.stand(33)
        assert served.get("/tags")["tags"] == []
    with Served(site, location, served.epoch_s + 100) as served:
        served.stand(2, t1=(6, 3), t2=(2, 2), t3=(6, 2))
        assert [alert["message"] for alert in served.bus.rows("alerts")] == ["t1 left west"]


@pytest.mark.parametrize("lost", [False, True])
def test_a_vague_first_fix_after_a_restart_clears_no_alert(room, tmp_path, lost):
    rule, location = {"name": "out", "when": "leaves"}, str(tmp_path / "h.db")
    with closing((stage := staged(room, location, rule, 0)).node):
        assert len(stage.wait(1, p1="west") + stage.wait(1, p1=OUTSIDE)) == 1
        stage.node.history.store.write(Changes([stage.node.team.own.by_tag["p1"]], presence={"p1": not lost}))
    with closing((stage := staged(room, location, rule, 20)).node):
        stage.radius_m = 50
        assert stage.wait(1, p1="east") == []
        stage.radius_m = 0.3
        assert stage.wait(10, p1=OUTSIDE) == []
        assert stage.wait(1, p1="east") == [("cleared", "Pump 1 left the building")]


def test_an_alert_has_the_name_that_its_tag_has_now_and_stores_none(start, tmp_path):
    bus = start(str(tmp_path / "h.db"))
    bus.view.asset_keeper.edit({"t1": Edit(name="Ms Secret")})
    hear(bus)
    assert bus.rows("alerts")[0]["message"] == "Ms Secret entered west"
    (stored,) = wait_for(lambda: read_alerts(bus.server.history.store.database, AlertFilter(), 10))
    assert "Secret" not in str(stored)
    for edit, name in ((Edit(name="Bed"), "Bed"), (None, None)):
        bus.view.asset_keeper.edit({"t1": edit})
        (listed,), (change,) = bus.server.alerts.read(AlertFilter(), 10), bus.server.alerts.book.changes_after(0)
        assert (listed["name"], listed["message"], listed) == (name, f"{name or 't1'} entered west", change.alert)
    hear(bus, 6)
    assert bus.rows("alerts")[-1]["message"] == "t1 entered west"


def test_ids_rise_over_a_restart_with_the_clock_set_back(start, tmp_path):
    hear(bus := start(str(tmp_path / "h.db")))
    hear(bus, 6)
    hear(again := start(str(tmp_path / "h.db"), -3600))
    assert again.rows("alerts")[0]["id"] > bus.rows("alerts")[0]["id"]


def test_an_alert_cleared_by_hand_comes_back_only_with_a_new_occasion(start, tmp_path):
    bus = start(str(tmp_path / "h.db"))
    hear(bus)
    cleared = stamp(bus.server, bus.rows("alerts")[0], "cleared_s", lambda: bus.wait(0.5))
    assert (cleared["state"], cleared["ended_s"]) == ("cleared", None)
    bus = start(str(tmp_path / "h.db"), 10)
    hear(bus)
    hear(bus, 6)
    assert told(bus) == []
    hear(bus)
    assert told(bus) == [("in", "active")]


def test_open_alerts_are_taken_up_once_the_history_can_be_read(start, tmp_path, monkeypatch):
    hear(start(str(tmp_path / "h.db")))

    def away(_database):
        raise OperationalError("", None, Exception("away"))

    with monkeypatch.context() as patch:
        patch.setattr(desk, "unended_alerts", away)
        bus = start(str(tmp_path / "h.db"), 10)
        hear(bus)
    bus.wait(1)
    hear(bus, 6)
    assert told(bus) == [("in", "cleared")]


def test_deleting_a_tag_deletes_its_alerts(start, location):
    bus = start(location)
    hear(bus, tag="private")
    hear(bus, tag="other")
    history, copy = bus.server.history, bus.rows("alerts")[0]
    done = bus.server.stores.request_deletion("private")
    bus.wait(0.5)
    history.erase("private", done.result(0))
    history.keep_alerts([copy])  # As from a worker that has not heard of the deletion.
    bus = start(location, 20)
    assert [alert["tag"] for alert in bus.server.alerts.read(AlertFilter(), 10)] == ["other"]
    assert {alert["tag"] for alert in unended_alerts(bus.server.history.store.database)} == {"other"}


def test_old_alerts_expire_from_the_history_and_from_memory(start, room, tmp_path):
    bus = start(str(tmp_path / "h.db"))
    hear(bus)
    store = bus.server.history.store
    (alert,) = wait_for(lambda: read_alerts(store.database, AlertFilter(), 10))
    store.expire(alert["time_s"] + 1)
    assert read_alerts(store.database, AlertFilter(), 10) == []

    stage = Stage(room, ENTERS)
    stage.change(history={"retention_days": 100 / 86_400})
    assert [state for state, _ in stage.wait(130, p1="west")] == ["active", "cleared"]
    assert stage.listed() == []


def test_any_worker_lists_and_acknowledges_and_only_one_raises(room, location, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    site, epoch_s = Stage(room, ENTERS).site, time.time()
    first, second = (
        Stage(room, ENTERS, history=HistoryWriter(Store(location), site, Drops(), own), partitions=own, epoch_s=epoch_s)
        for own in ([0], [1])
    )
    try:
        assert (len(first.wait(1, p1="west")), second.wait(1, p1="west")) == (1, [])
        (alert,) = wait_for(second.listed)  # It has missed the message.
        assert alert == first.sent[0] | {"zones": ("west",)}
        stamp(second.node, alert, "acknowledged_s", lambda: second.wait(0.5))
        assert [alert["state"] for alert in second.listed()] == ["acknowledged"]
        first.step([Message(first.node.topics.alerts, json.dumps([*second.sent, alert]).encode())])
        first.wait(1, p1="east")
        changes = first.node.alerts.book.changes_after(0)
        assert [change.alert["state"] for change in changes] == ["active", "acknowledged", "cleared"]
        assert [alert["state"] for alert in first.sent] == ["active", "cleared"]
        wait_for(lambda: second.listed(states=("cleared",)) == [first.sent[-1] | {"zones": ("west",)}])
        assert second.listed(states=("active", "acknowledged")) == []
        first.step([Message(first.node.topics.alerts, b'[{"id": 1}]')])
        assert first.node.drops.counts["malformed"] == 1
    finally:
        first.node.close()
        second.node.close()
