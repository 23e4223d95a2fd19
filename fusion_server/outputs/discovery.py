"""The messages by which Home Assistant's MQTT discovery learns of a tag, and of where it is."""

from collections.abc import Collection
from typing import get_args

import orjson

from crossfix.fusion_server.assets.registry import Asset
from crossfix.fusion_server.outputs.endpoint import iso_time
from crossfix.fusion_server.tags.records import Position
from crossfix.fusion_server.telemetry.records import Press, TagTelemetry
from crossfix.shared.site.schema import Button
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.topics import Topics, plain_name

#: Home Assistant refuses a longer state.
MAX_STATE_CHARACTERS = 255
#: By key in a tag's attributes, what sets its sensor apart.
SENSORS = {
    "zone": {"name": "Zone", "icon": "mdi:map-marker-radius"},
    "floor": {"name": "Floor", "icon": "mdi:layers"},
    "last_seen": {"name": "Last seen", "device_class": "timestamp", "entity_category": "diagnostic"},
}
_MEASURED = {"state_class": "measurement"}
#: By key in a tag's telemetry, the platform of its entity and what sets that apart.
TELEMETRY_SENSORS: dict[str, tuple[str, dict[str, str]]] = {
    "battery_percent": (
        "sensor",
        {"name": "Battery", "device_class": "battery", "unit_of_measurement": "%"} | _MEASURED,
    ),
    "battery_v": ("sensor", {"name": "Voltage", "device_class": "voltage", "unit_of_measurement": "V"} | _MEASURED),
    "temperature_c": (
        "sensor",
        {"name": "Temperature", "device_class": "temperature", "unit_of_measurement": "°C"} | _MEASURED,
    ),
    "battery_low": ("binary_sensor", {"name": "Battery low", "device_class": "battery"}),
    "moving": ("binary_sensor", {"name": "Moving", "device_class": "moving"}),
}


class Discovery:
    """A tag is a device, with a tracker that says home or away, and sensors. Its messages are retained.

    A zone is a sensor's state and not the tracker's, which Home Assistant takes as "away" unless it is `home`.
    """

    def __init__(self, topics: Topics, prefix: str) -> None:
        self._prefix, self._node, self._states = prefix, topics.discovery_node, topics.home_assistant
        #: Home Assistant says `online` here when it has started.
        self.birth_topic = f"{prefix}/status"
        #: The trackers' configurations, which show what an earlier run has announced.
        self.trackers_filter = f"{prefix}/device_tracker/{self._node}/+/config"

    def availability(self, *, online: bool) -> Message:
        """Say whether the states can be believed."""
        return Message(f"{self._states}/status", b"online" if online else b"offline", retain=True)

    def configs(self, tag: str, asset: Asset, *, floors: bool) -> list[Message]:
        """Announce a named tag. Only a site with `floors` gets the sensor for them."""
        key = plain_name(tag)
        unique_id, (state_topic, attributes_topic) = f"{self._node}_{key}", self._state_topics(key)
        common = self._common(tag, asset)
        tracker = {"name": None, "unique_id": unique_id, "source_type": "bluetooth_le", "state_topic": state_topic}
        payloads = [orjson.dumps({**tracker, "json_attributes_topic": attributes_topic, **common})]
        for field, own in SENSORS.items():
            reading = {"state_topic": attributes_topic, "value_template": f"{{{{ value_json.{field} }}}}"}
            config = {**own, "unique_id": f"{unique_id}_{field}", **reading, **common}
            payloads.append(orjson.dumps(config) if floors or field != "floor" else b"")
        return _retained(self._config_topics(key), payloads)

    def states(self, tag: str, position: Position | None, last_seen_s: float | None) -> list[Message]:
        """Say where a tag is, or with no position that it is gone. A null reads as unknown."""
        attributes = {
            "zone": ", ".join(position["zones"])[:MAX_STATE_CHARACTERS] or None if position else None,
            "floor": position["floor"] or None if position else None,
            "last_seen": None if last_seen_s is None else iso_time(last_seen_s),
        }
        place = {key: dict(position or {}).get(key) for key in ("zones", "x_m", "y_m", "radius95_m")}
        state = b"home" if position and position["inside"] else b"not_home"
        return _retained(self._state_topics(plain_name(tag)), [state, orjson.dumps(attributes | place)])

    def telemetry_configs(self, tag: str, asset: Asset, fields: Collection[str]) -> list[Message]:
        """Announce a sensor for each of some keys of a tag's telemetry, and an event for its button.

        Nobody can tell that a tag has a button before it is pressed, and then the entity would come too late.
        """
        key, common = plain_name(tag), self._common(tag, asset)
        (state_topic, button_topic), messages = self._telemetry_topics(key), []
        for field in fields:
            platform, own = TELEMETRY_SENSORS[field]
            reading = {"state_topic": state_topic, "value_template": f"{{{{ value_json.{field} }}}}"}
            reading |= {"payload_on": "True", "payload_off": "False"} if platform == "binary_sensor" else {}
            config = {**own, "unique_id": f"{self._node}_{key}_{field}", **reading, **common}
            messages.append(Message(self._config_topic(platform, key, field), orjson.dumps(config), retain=True))
        button = {"name": "Button", "device_class": "button", "event_types": get_args(Button)}
        event = {**button, "unique_id": f"{self._node}_{key}_button", "state_topic": button_topic, **common}
        return [*messages, Message(self._config_topic("event", key, "button"), orjson.dumps(event), retain=True)]

    def telemetry(self, tag: str, record: TagTelemetry | None) -> Message:
        """Give a tag's telemetry, or with None say that nothing is known."""
        state = {field: dict(record or {}).get(field) for field in TELEMETRY_SENSORS}
        return Message(self._telemetry_topics(plain_name(tag))[0], orjson.dumps(state), retain=True)

    def press(self, press: Press) -> Message:
        """Tell of a press. This alone is not retained."""
        event = {"event_type": press["button"], "zones": press["zones"], "floor": press["floor"]}
        return Message(self._telemetry_topics(plain_name(press["tag"]))[1], orjson.dumps(event), qos=1)

    def removals(self, key: str) -> list[Message]:
        """Remove a device, given its tag's `plain_name`."""
        topics = [self._config_topic(platform, key, field) for field, (platform, _) in TELEMETRY_SENSORS.items()]
        topics += [self._config_topic("event", key, "button"), *self._config_topics(key)]
        topics += [*self._state_topics(key), self._telemetry_topics(key)[0]]
        return [Message(topic, b"", retain=True) for topic in topics]

    def _common(self, tag: str, asset: Asset) -> dict[str, object]:
        device = {"identifiers": [f"{self._node}_{plain_name(tag)}"], "name": asset.name, "serial_number": tag}
        return {
            "availability_topic": self.availability(online=True).topic,
            "device": device | ({"model": asset.kind} if asset.kind else {}),
            "origin": {"name": "Crossfix"},
        }

    def _config_topic(self, platform: str, key: str, field: str) -> str:
        return f"{self._prefix}/{platform}/{self._node}/{key}_{field}/config"

    def _telemetry_topics(self, key: str) -> tuple[str, str]:
        return f"{self._states}/{key}/telemetry", f"{self._states}/{key}/button"

    def _config_topics(self, key: str) -> list[str]:
        sensors = (self._config_topic("sensor", key, field) for field in SENSORS)
        return [self.trackers_filter.replace("+", key), *sensors]

    def _state_topics(self, key: str) -> list[str]:
        return [f"{self._states}/{key}/state", f"{self._states}/{key}/attributes"]


def _retained(topics: list[str], payloads: list[bytes]) -> list[Message]:
    return [Message(topic, payload, retain=True) for topic, payload in zip(topics, payloads, strict=True)]
