"""Keeping what tags have said on the anchor, until a server is sure to have had it.

MQTT's own acknowledgement shows only that the broker has a message. After an outage the broker may be back before the
server is, and then hands it to nobody. So a record is kept until the server's heartbeats have gone on for a while
after it, and is otherwise sent again with its age. The server knows a copy of a press when it sees one.
"""

from collections import OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

from crossfix.shared.transport.broker import BrokerConnection, Message
from crossfix.shared.transport.drops import BadMessageError, Drops
from crossfix.shared.transport.status import Status
from crossfix.shared.transport.topics import SERVER_NODE

#: A server that is still heard this long after a record was sent has stored it.
SETTLED_S = 2.0
#: This many presses wait, and as many other records, for at most this long.
MAX_WAITING, MAX_AGE_S = 20_000, 86_400.0
#: Few enough for a message of 128 kB.
RECORDS_PER_MESSAGE = 200


class _Waiting(NamedTuple):
    topic: str
    record: dict[str, Any]
    heard_s: float


class Courier:
    """Publishes telemetry and advertising data on one connection. Times are monotonic.

    Every press waits, and of the rest each tag's latest readings and each different advertisement.
    """

    def __init__(self, connection: BrokerConnection, drops: Drops) -> None:
        self._connection, self._drops = connection, drops
        #: The oldest comes first. Presses are apart, so that nothing else can push them out.
        self._presses: OrderedDict[Hashable, _Waiting] = OrderedDict()
        self._others: OrderedDict[Hashable, _Waiting] = OrderedDict()
        #: By the topic of a server's status, its `Status.session`.
        self._sessions: dict[str, str] = {}
        self._connections, self._resent_s = connection.connections, 0.0

    def publish(self, message: Message, now_s: float) -> None:
        """Send a message of `Telemetry` records, or an `AdvertsMessage`, and keep what is in it."""
        body = orjson.loads(message.payload)
        if isinstance(body, dict):
            for advert in (each for each in body["adverts"] if not each.get("remembered")):
                self._others.setdefault((advert["address"], advert["data"]), _Waiting(message.topic, advert, now_s))
        else:
            for record in body:
                table = self._presses if "button" in record else self._others
                keys = frozenset(record.keys() - {"packet", "age_s"})
                table.pop(key := (record["tag"], keys, record.get("sent_s")), None)
                table[key] = _Waiting(message.topic, record, now_s)
        for table in (self._presses, self._others):
            while table and (len(table) > MAX_WAITING or next(iter(table.values())).heard_s < now_s - MAX_AGE_S):
                table.popitem(last=False)
                self._drops.count("unsent")
        if self._connection.ready:  # At QoS 1 it might be sent again much later, as if it were new.
            self._connection.publish(message._replace(qos=0))

    def step(self, received: list[Message], now_s: float) -> None:
        """Follow the server's heartbeats among the messages just received, and send again what it may have missed."""
        if not self._connection.ready:
            return
        sessions = dict(_sessions_in(received))
        if self._connections != self._connection.connections or not sessions.items() <= self._sessions.items():
            self._connections, self._resent_s = self._connection.connections, now_s
            self._sessions |= sessions
            for message in self._copies(now_s):
                self._connection.publish(message)
        elif sessions and now_s >= self._resent_s + SETTLED_S:
            for table in (self._presses, self._others):
                while table and next(iter(table.values())).heard_s <= now_s - SETTLED_S:
                    table.popitem(last=False)

    def _copies(self, now_s: float) -> Iterator[Message]:
        by_topic: dict[str, list[dict[str, Any]]] = {}
        for topic, record, heard_s in (*self._presses.values(), *self._others.values()):
            age_s = round(record.get("age_s", 0) + now_s - heard_s, 3)
            by_topic.setdefault(topic, []).append(record | {"age_s": min(age_s, MAX_AGE_S)})
        for topic, records in by_topic.items():
            for start in range(0, len(records), RECORDS_PER_MESSAGE):
                part = records[start : start + RECORDS_PER_MESSAGE]
                yield Message(topic, orjson.dumps({"adverts": part} if "address" in part[0] else part))


def _sessions_in(messages: list[Message]) -> Iterator[tuple[str, str]]:
    ending = f"/status/{SERVER_NODE}"
    for message in [each for each in messages if each.topic.endswith(ending) and not each.retain]:
        with suppress(BadMessageError):  # The node counts that.
            if session := Status.parse(message.payload).session:
                yield message.topic, session
