"""The messages by which Home Assistant's MQTT discovery learns of a tag, and of where it is."""

import orjson

from crossfix.fusion_server.assets.registry import Asset
from crossfix.fusion_server.outputs.endpoint import iso_time
from crossfix.fusion_server.tags.records import Position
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


class Discovery:
    """A tag is a device, with a tracker that says home or away, and sensors. Every message is retained.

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
        device = {"identifiers": [unique_id], "name": asset.name, "serial_number": tag}
        common = {
            "availability_topic": self.availability(online=True).topic,
            "device": device | ({"model": asset.kind} if asset.kind else {}),
            "origin": {"name": "Crossfix"},
        }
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

    def removals(self, key: str) -> list[Message]:
        """Remove a device, given its tag's `plain_name`."""
        return [Message(topic, b"", retain=True) for topic in (*self._config_topics(key), *self._state_topics(key))]

    def _config_topics(self, key: str) -> list[str]:
        sensors = (f"{self._prefix}/sensor/{self._node}/{key}_{field}/config" for field in SENSORS)
        return [self.trackers_filter.replace("+", key), *sensors]

    def _state_topics(self, key: str) -> list[str]:
        return [f"{self._states}/{key}/state", f"{self._states}/{key}/attributes"]


def _retained(topics: list[str], payloads: list[bytes]) -> list[Message]:
    return [Message(topic, payload, retain=True) for topic, payload in zip(topics, payloads, strict=True)]
