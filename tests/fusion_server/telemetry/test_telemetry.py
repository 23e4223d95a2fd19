"""From the topic `telemetry/<node>` to presses, alerts, MQTT, REST and the history."""

import json
import threading
import time

import pytest

from crossfix.fusion_server.history.backup import back_up
from crossfix.fusion_server.history.store import Store
from crossfix.fusion_server.history.telemetry import last_telemetry
from crossfix.fusion_server.telemetry.inbox import TelemetryInbox
from crossfix.ops.demo_telemetry import HospitalTelemetry
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.telemetry import Telemetry, telemetry_messages
from tests.fusion_server.alerts.stage import OUTSIDE, Stage
from tests.fusion_server.rest import ZONES, Served
from tests.live import wait_for

PRESS = {"tag": "p1", "button": "press"}


def published(stage, kind):
    return [row for m in stage.published if m.topic == f"crossfix/room/{kind}" for row in json.loads(m.payload)]


@pytest.mark.parametrize("packets", [[7] * 10, [None] * 10, [None, 7] * 5], ids=["numbered", "unnumbered", "mixed"])
def test_a_press_that_ten_gateways_hear_is_one_event_and_one_alert(room, packets):
    stage = Stage(room)
    stage.wait(2, p1="west")
    for number, packet in enumerate(packets):  # Over five seconds, as the tag repeats itself.
        stage.say(PRESS | {"packet": packet}, node=f"gateway-{number}")
        stage.wait(0.5)
    ((press,), (alert,)) = published(stage, "presses"), stage.sent
    assert (press["zones"], press["name"], press["x_m"], press["time_s"]) == (["west"], "Pump 1", 2, stage.epoch_s + 2)
    assert (alert["message"], alert["time_s"]) == ("Pump 1: button pressed in west", press["time_s"])


@pytest.mark.parametrize(
    ("pause_s", "first", "second", "presses"),
    [
        (0.5, {"packet": 1}, {"packet": 2}, 2),
        (15, {"packet": 1}, {"packet": 1}, 1),
        (25, {"packet": 1}, {"packet": 1}, 2),
        (4, {}, {}, 2),
        (60, {}, {"age_s": 59}, 1),
        (0.5, {}, {"button": "long_press"}, 2),
        (0.5, {}, {"tag": "p2"}, 2),
        (60, {"sent_s": 5}, {"sent_s": 5}, 1),
    ],
)
def test_what_counts_as_another_press(room, pause_s, first, second, presses):
    stage = Stage(room)
    stage.say(PRESS | first)
    stage.wait(pause_s)
    stage.say(PRESS | second)
    assert len({press["id"] for press in published(stage, "presses")}) == len(published(stage, "presses")) == presses


def test_servers_whose_clocks_differ_give_a_press_the_same_id(room):
    stages = [Stage(room, epoch_s=1_800_000_000 + offset_s) for offset_s in (0, 77)]
    (message,) = telemetry_messages(stages[0].node.topics, "gateway", [Telemetry(**PRESS)])
    for stage in stages:
        stage.say(*json.loads(message.payload))
    assert len({published(stage, "presses")[0]["id"] for stage in stages}) == 1


def test_a_press_needs_no_position_and_no_anchor(room):
    stage = Stage(room, {"name": "west", "when": "press", "zone": "west", "button": "long_press"})
    stage.silent_s = {}
    assert stage.say(PRESS) == [("active", "Pump 1: button pressed (place unknown)")]
    assert stage.say({"tag": "x", "button": "long_press"}) == [("active", "x: long press (place unknown)")] * 2


def test_a_press_stays_open_until_it_is_cleared_and_the_next_is_raised_anew(room):
    stage = Stage(room)
    stage.wait(2, p1="west")
    stage.say(PRESS)
    assert stage.wait(30, p1=OUTSIDE) == []
    stage.node.alerts.request(stage.listed()[0], "acknowledged_s", "kim")
    stage.wait(1)
    assert stage.say(PRESS) == [
        ("cleared", "Pump 1: button pressed in west"),
        ("active", "Pump 1: button pressed outside"),
    ]
    stage.node.alerts.request(stage.listed()[0], "cleared_s", "lee")
    stage.wait(1)
    assert [(a["acknowledged_by"], a["cleared_by"], bool(a["ended_s"])) for a in stage.listed()] == [
        (None, "lee", True),
        ("kim", None, True),
    ]


def test_a_low_battery_raises_one_alert_until_it_is_changed(room):
    stage, low = (
        Stage(room, {"name": "volts", "when": "battery_low", "kind": "bed", "below_v": 2.5}),
        "has a low battery",
    )
    assert stage.say({"tag": "p1", "battery_percent": 15, "battery_v": 2.4}) == []
    assert stage.say({"tag": "p1", "battery_percent": 14}) == [("active", f"Pump 1 {low} (14%, 2.4 V)")]
    assert stage.say({"tag": "p1", "battery_percent": 17}) + stage.wait(60) == []
    assert [state for state, _ in stage.say({"tag": "p1", "battery_percent": 100})] == ["cleared"]
    assert stage.say({"tag": "p2", "battery_low": True}) == [("active", f"Pump 2 {low}")]
    assert stage.say({"tag": "bed", "battery_v": 2.4}) == [("active", f"Bed {low} (2.4 V)")]


def test_a_temperature_must_stay_out_of_range_in_its_zone(room):
    stage = Stage(room, {"name": "cold", "when": "temperature", "zone": "west", "below_c": 2, "above_c": 8, "for_s": 5})
    stage.wait(10, p1="west", p2="east")
    stage.say({"tag": "p1", "temperature_c": 9}, {"tag": "p2", "temperature_c": 30})
    assert stage.wait(3) + stage.say({"tag": "p1", "temperature_c": 5}) + stage.wait(10) == []
    stage.say({"tag": "p1", "temperature_c": 1.5})
    assert stage.wait(7) == [("active", "Pump 1 is at 1.5 °C, below 2 °C")]
    assert stage.say({"tag": "p1", "temperature_c": 2.2}) == []
    assert [state for state, _ in stage.say({"tag": "p1", "temperature_c": 3})] == ["cleared"]


def test_only_changes_are_told_and_a_late_record_undoes_none(room):
    stage = Stage(room)
    for said in ({"temperature_c": 20}, {"temperature_c": 20.1}, {"temperature_c": 20.2}, {"moving": False}):
        stage.say({"tag": "p1"} | said)
        stage.wait(1)
    stage.say({"tag": "p1", "temperature_c": 5, "battery_v": 3, "age_s": 30})
    told = [(row["temperature_c"], row["moving"], row["battery_v"]) for row in published(stage, "telemetry")]
    assert told == [(20, None, None), (20.2, None, None), (20.2, False, None), (20.2, False, 3)]


def test_bad_messages_and_strangers_are_counted_and_limited(room):
    stage = Stage(room)
    stage.change(tracking={"max_tags": 3})
    stage.say({"tag": "p1", "moving": True}, *({"tag": f"s{n}", "moving": True} for n in range(9)))
    assert list(stage.view.telemetry.latest) == ["p1", "s6", "s7", "s8"]
    stage.change(tracking={"only_listed": True})
    topic = stage.node.topics.of("telemetry", "g")
    stage.node.telemetry.inbox.step(
        [Message(topic, b"[1]"), Message(topic, json.dumps(PRESS).encode(), retain=True)], 0
    )
    assert stage.say({"tag": "s1", "button": "press"}) == []
    assert stage.node.drops.counts == {"malformed": 1, "stale": 1, "unlisted_tag": 1}


def test_the_demos_hospital_has_batteries_and_a_press(room):
    stage = Stage(room)
    demo = HospitalTelemetry(stage.node.topics, 0)
    for _ in range(30):
        stage.node.telemetry.inbox.step(demo.step([], stage.now_s), stage.now_s)
        stage.wait(1)
    assert [(alert["type"], alert["tag"]) for alert in stage.sent] == [
        ("battery_low", "wheelchair-1"),
        ("press", "nurse-1"),
    ]


def say(served, *records):
    served.node.telemetry.inbox.step([Message("crossfix/room/telemetry/g", json.dumps(records).encode())], 0)
    served.bus.wait(1, 0.5)


def test_a_press_does_not_have_the_place_of_the_tags_last_bearer(room):
    with Served(room.changed(zones=ZONES)) as served:
        served.describe("band", name="Ann")
        served.stand(2, band=(2, 3))
        served.change("POST", "/assets", 201, tag="band", name="Bob")
        say(served, {"tag": "band", "button": "press"})
        assert [alert["message"] for alert in served.bus.rows("alerts")] == ["Bob: button pressed (place unknown)"]


def test_a_tags_next_bearer_gets_its_battery_and_not_the_last_ones_temperature(room):
    with Served(room) as served:
        served.describe("band", name="Ann")
        say(served, {"tag": "band", "temperature_c": 39.1, "battery_percent": 80})
        served.stand(2, band=(2, 3))
        assert served.get("/tags/band")["telemetry"]["temperature_c"] == 39.1
        served.change("POST", "/assets", 201, tag="band", name="Bob")
        served.stand(1, band=(2, 3))
        said = served.get("/tags/band")["telemetry"]
        assert (said["temperature_c"], said["battery_percent"]) == (None, 80)


def test_a_press_outlasts_the_deletion_of_an_earlier_bearer(room, tmp_path):
    with Served(room.changed(tracking={"gone_s": 5}), str(tmp_path / "h.db")) as served:
        ann = served.describe("band", name="Ann")["id"]
        served.stand(3, band=(2, 3))
        served.change("POST", "/assets", 201, tag="band", name="Bob")
        served.bus.wait(10, 1)
        assert [event["type"] for event in served.get("/events")["events"]] == ["lost"]  # It holds Ann's last place.
        say(served, {"tag": "band", "button": "press"})
        served.bus.wait(1, 1)
        served.delete_history(ann, of="assets")
        assert served.get("/events")["events"] == served.get("/history")["positions"] == []
        assert served.get("/assets/band")["last_seen"] is None
        alerts = [alert for alert in served.get("/alerts")["alerts"] if alert["type"] == "press"]
        assert [(alert["name"], alert["state"]) for alert in alerts] == [("Bob", "active")]


def test_a_history_that_hangs_holds_no_press_back(room):
    stage, released = Stage(room), threading.Event()
    node = stage.node
    inbox = TelemetryInbox(node.topics, node.team, node.assets, lambda _: released.wait(), Drops(), stage.utc_s)
    inbox.step(telemetry_messages(stage.node.topics, "gateway", [Telemetry(**PRESS)]), 0)
    assert [(each.said.button, each.place) for each in inbox.take()] == [("press", None)]
    released.set()


def test_telemetry_is_served_stored_restored_expired_and_deleted(room, location, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    site = room.changed(zones=ZONES, tags={"t1": "Cart"}, tracking={"gone_s": 5}, joining={"partitions": 1})
    with Served(site, location, time.time() - 100) as served:
        served.stand(3, t1=(2, 3))
        say(served, {"tag": "t1", "battery_percent": 80}, {"tag": "t2", "battery_v": 3.0})
        assert served.get("/tags/t1")["telemetry"]["battery_percent"] == 80
        served.bus.wait(15, 0.5)
        served.get("/tags/t1", 404)
        say(
            served,
            {"tag": "t1", "battery_percent": 9, "button": "press", "packet": 3},
            {"tag": "t2", "button": "press"},
        )
        messages = {alert["message"] for alert in served.get("/alerts", tag="t1")["alerts"]}
        assert messages == {"Cart has a low battery (9%)", "Cart: button pressed (last seen in west 17 s before)"}

    with Served(site, location, served.epoch_s + 25) as served:
        say(served, {"tag": "t1", "button": "press", "packet": 3})
        assert served.bus.rows("presses") == served.bus.rows("alerts") == []
        assert [row["battery_v"] for row in served.get("/telemetry")["telemetry"]] == [None, 3]
        assert served.get("/assets/t1")["telemetry"] == served.get("/tags/t1/telemetry")
        page = served.get("/tags/t1/telemetry/history", limit=2)
        rest = served.get("/tags/t1/telemetry/history", cursor=page["next"])
        assert [row["battery_percent"] for row in page["telemetry"] + rest["telemetry"]] == [9, 9, 80]
        page = served.get("/presses", limit=1)
        assert {row["tag"] for row in page["presses"] + served.get("/presses", cursor=page["next"])["presses"]} == {
            "t1",
            "t2",
        }
        assert [row["name"] for row in served.get("/presses", zone="west")["presses"]] == ["Cart"]

        back_up(location, tmp_path / "copy.db")
        with Store(str(tmp_path / "copy.db")).database.reading() as connection:
            assert {row["tag"] for row in last_telemetry(connection)} == {"t1", "t2"}
        served.delete_history("t1")
        served.get("/tags/t1/telemetry", 404)
        assert served.get("/tags/t1/telemetry/history")["telemetry"] == []
        assert [row["tag"] for row in served.get("/presses")["presses"]] == ["t2"]
        served.node.history.store.expire(time.time())
        wait_for(
            lambda: served.get("/presses")["presses"] == served.get("/tags/t2/telemetry/history")["telemetry"] == []
        )
