"""Positions, events, alerts and telemetry on the site's own MQTT topics."""

from collections.abc import Sequence

import orjson

from crossfix.fusion_server.outputs import News, Output
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.topics import Topics
from crossfix.shared.transport.wire import FIXES_PER_MESSAGE


class MqttOutput(Output):
    """Publishes JSON arrays. A lost position is soon outdated and the rest is not, so only positions use QoS 0."""

    def __init__(self, topics: Topics) -> None:
        self._topics = topics

    def send(self, news: News) -> list[Message]:
        """Return the messages."""
        return [
            *_json_arrays(self._topics.positions, news.positions, 0),
            *_json_arrays(self._topics.events, news.events, 1),
            *_json_arrays(self._topics.alerts, news.alerts, 1),
            *_json_arrays(self._topics.telemetry, news.telemetry, 1),
            *_json_arrays(self._topics.presses, news.presses, 1),
        ]


def _json_arrays(topic: str, records: Sequence[object], qos: int) -> list[Message]:
    return [
        Message(topic, orjson.dumps(records[start : start + FIXES_PER_MESSAGE]), qos=qos)
        for start in range(0, len(records), FIXES_PER_MESSAGE)
    ]
