"""Home Assistant's discovery: literal messages, its own schemas, and a real broker."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from crossfix.fusion_server.assets.registry import Asset
from crossfix.fusion_server.outputs import home_assistant
from crossfix.fusion_server.outputs.discovery import Discovery
from crossfix.fusion_server.outputs.integrations import start_outputs
from crossfix.fusion_server.outputs.settings import OutputSettings
from crossfix.locating.engines import open_engine
from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.topics import Topics
from tests.bus import Bus
from tests.fusion_server.alerts.stage import OUTSIDE, Stage
from tests.helpers import plane_waves
from tests.live import needs_mosquitto, wait_for

DISCOVERY = Discovery(Topics("ward"), "homeassistant")
POSITION = {"zones": ("Bay 1", "East"), "floor": "First", "inside": True, "x_m": 2.0, "y_m": 3.5, "radius95_m": 0.4}
SEEN_S = 1772359200.12
PYTHON = os.environ.get("HOME_ASSISTANT_PYTHON")


def test_the_messages_of_one_tag():
    configs = {m.topic: json.loads(m.payload) for m in DISCOVERY.configs("t7", Asset("Cart 7", "cart"), floors=True)}
    common = {
        "availability_topic": "crossfix/ward/home-assistant/status",
        "device": {"identifiers": ["crossfix_ward_t7"], "name": "Cart 7", "serial_number": "t7", "model": "cart"},
        "origin": {"name": "Crossfix"},
    }
    assert configs.pop("homeassistant/device_tracker/crossfix_ward/t7/config") == common | {
        "name": None,
        "unique_id": "crossfix_ward_t7",
        "source_type": "bluetooth_le",
        "state_topic": "crossfix/ward/home-assistant/t7/state",
        "json_attributes_topic": "crossfix/ward/home-assistant/t7/attributes",
    }
    assert configs.pop("homeassistant/sensor/crossfix_ward/t7_zone/config") == common | {
        "name": "Zone",
        "icon": "mdi:map-marker-radius",
        "unique_id": "crossfix_ward_t7_zone",
        "state_topic": "crossfix/ward/home-assistant/t7/attributes",
        "value_template": "{{ value_json.zone }}",
    }
    assert [config["name"] for config in configs.values()] == ["Floor", "Last seen"]
    assert [message.payload for message in DISCOVERY.states("t7", POSITION, SEEN_S)] == [
        b"home",
        b'{"zone":"Bay 1, East","floor":"First","last_seen":"2026-03-01T10:00:00.120Z",'
        b'"zones":["Bay 1","East"],"x_m":2.0,"y_m":3.5,"radius95_m":0.4}',
    ]


def test_odd_ids_stay_apart_and_in_one_level():
    tags = ["a/b", "a+b", "a_b", "a#b", "a"]
    topics = [message.topic for tag in tags for message in DISCOVERY.configs(tag, Asset("x"), floors=True)]
    assert len(set(topics)) == 20
    assert all(topic.count("/") == 4 and not {"+", "#"} & set(topic) for topic in topics)


@pytest.mark.skipif(not PYTHON, reason="HOME_ASSISTANT_PYTHON is not set: see docs/internals/development.md")
def test_home_assistants_own_schemas_and_templates_take_every_key():
    odd, messages = "ü/{{ 1 }} #", []
    for tag, position in [("t7", POSITION), (odd, None)]:
        messages += DISCOVERY.configs(tag, Asset("Cart {{ 7 }}", position and "cart"), floors=True)
        messages += DISCOVERY.states(tag, position, position and SEEN_S)
    said = {"battery_percent": 80.0, "battery_v": 2.9, "temperature_c": 4.5, "battery_low": False, "moving": True}
    messages += [*DISCOVERY.telemetry_configs("t7", Asset("Cart"), said), DISCOVERY.telemetry("t7", said)]
    messages.append(DISCOVERY.press({"tag": "t7", "button": "long_press", "zones": (), "floor": None}))
    given = json.dumps([(message.topic, message.payload.decode()) for message in messages])
    script = Path(__file__).with_name("home_assistant_schemas.py")
    checked = subprocess.run([PYTHON, "-I", script], input=given, capture_output=True, text=True, timeout=300)
    assert checked.returncode == 0, checked.stderr
    shown = list(json.loads(checked.stdout).values())
    assert shown[8:] == ["80.0", "2.9", "4.5", "off", "on", "long_press"]
    assert shown[:8] == ["home", "Bay 1, East", "First", "2026-03-01T10:00:00.120Z", "not_home", "None", "None", "None"]


@needs_mosquitto
def test_a_lost_tag_keeps_its_time_until_it_is_deleted(room, lab, monkeypatch):
    monkeypatch.setattr(home_assistant, "INTERVAL_S", 0.05)
    lab.mosquitto()
    site = room.changed(tags={"t1": "Cart"}, tracking={"stale_s": 1, "gone_s": 1})
    bus, client = Bus(site, open_engine(site)), lab.client("crossfix/room/home-assistant/t1/attributes")
    bus.hear(plane_waves(site, [[2, 3, 1.2]]))
    bus.wait(1)
    bus.server.team.own.by_tag.clear()
    (output,) = start_outputs(OutputSettings(home_assistant={}), bus.view, BrokerAddress.parse(lab.broker_url))
    try:
        assert json.loads(wait_for(lambda: client.received)[0][1])["last_seen"].startswith("2027-01-15T08:00:00")
        bus.server.stores.request_deletion("t1")
        bus.wait(0.1)
        assert json.loads(wait_for(lambda: client.received[1:])[0][1])["last_seen"] is None
    finally:
        output.close()


@needs_mosquitto
def test_devices_follow_the_names_and_the_tags(room, lab, monkeypatch):
    monkeypatch.setattr(home_assistant, "INTERVAL_S", 0.05)
    lab.mosquitto()
    trackers, states = "homeassistant/device_tracker/crossfix_room/{}/config", "crossfix/room/home-assistant/"
    client, stage = lab.client("#"), Stage(room)
    client.publish(trackers.format("unnamed-since"), "{}", retain=True).wait_for_publish()
    stage.wait(1, p1="west", stranger="west")
    stage.change(tracking={"stale_s": 1, "gone_s": 1})

    def holds(topic, payload):
        return wait_for(lambda: dict(client.received.copy()).get(topic) == payload)

    (output,) = start_outputs(OutputSettings(home_assistant={}), stage.view, BrokerAddress.parse(lab.broker_url))
    try:
        holds(states + "status", b"online")
        holds(states + "p1/state", b"home")
        holds(states + "p2/state", b"not_home")
        holds(trackers.format("unnamed-since"), b"")
        assert not any("stranger" in topic for topic, _ in client.received)
        stage.wait(1, p1=OUTSIDE)
        holds(states + "p1/state", b"not_home")
        stage.say({"tag": "p2", "battery_percent": 80, "button": "press"}, {"tag": "stranger", "button": "press"})
        holds(states + "p2/button", b'{"event_type":"press","zones":[],"floor":null}')
        assert json.loads(dict(client.received)[states + "p2/telemetry"])["battery_percent"] == 80
        sent = [topic for topic, payload in client.received if payload]
        assert [topic for topic in sent if topic.endswith(("percent/config", "_v/config", "button"))] == [
            "homeassistant/sensor/crossfix_room/p2_battery_percent/config",
            states + "p2/button",
        ]
        stage.node.assets.update({"p2": Asset()})
        holds("homeassistant/event/crossfix_room/p2_button/config", b"")
        holds(trackers.format("p2"), b"")
        holds(states + "p2/attributes", b"")
        client.received.clear()
        client.publish("homeassistant/status", "online")
        holds(states + "p1/state", b"not_home")
        assert trackers.format("p1") in dict(client.received)
    finally:
        output.close()
    holds(states + "status", b"offline")
