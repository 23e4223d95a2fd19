"""Run by a Python that has Home Assistant: check a JSON array of [topic, payload] on stdin with its own code.

It prints the state that each entity would show, by its unique id.
"""

import asyncio
import json
import sys
import tempfile

from homeassistant.components.mqtt import binary_sensor, device_tracker, discovery, event, sensor
from homeassistant.components.mqtt.models import MqttValueTemplate
from homeassistant.core import HomeAssistant
from homeassistant.util.dt import parse_datetime

PLATFORMS = {"device_tracker": device_tracker, "sensor": sensor, "binary_sensor": binary_sensor, "event": event}


async def shown_states(messages, folder):
    hass, shown = HomeAssistant(folder), {}
    for topic, payload in messages.items():
        if not topic.endswith("/config"):
            continue
        platform = PLATFORMS[discovery.TOPIC_MATCHER.fullmatch(topic.removeprefix("homeassistant/"))["component"]]
        given = json.loads(payload)
        config = platform.DISCOVERY_SCHEMA(given)
        assert given.keys() <= config.keys(), f"dropped: {given.keys() - config.keys()}"
        template = config.get("value_template")
        if template:
            template.hass = hass
        state = MqttValueTemplate(template).async_render_with_possible_json_value(messages[config["state_topic"]])
        if config.get("device_class") == "timestamp" and state != "None":
            assert parse_datetime(state).tzinfo
        if platform is event:
            state = json.loads(state)["event_type"]
            assert state in config["event_types"]
        if platform is binary_sensor:
            state = {config["payload_on"]: "on", config["payload_off"]: "off"}[state]
        shown[config["unique_id"]] = state
    await hass.async_stop(force=True)
    return shown


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(asyncio.run(shown_states(dict(json.load(sys.stdin)), folder))))
