"""Keeping Home Assistant up to date with the named tags."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy.exc import SQLAlchemyError

from crossfix.fusion_server.assets.registry import Asset
from crossfix.fusion_server.outputs import Output
from crossfix.fusion_server.outputs.discovery import TELEMETRY_SENSORS, Discovery
from crossfix.fusion_server.tags.records import Position
from crossfix.fusion_server.telemetry.records import Press, TagTelemetry
from crossfix.fusion_server.view import ServerView
from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.broker import BrokerConnection, Message
from crossfix.shared.transport.topics import plain_name

INTERVAL_S = 1.0
#: Home Assistant records every state, so coordinates are sent this seldom unless the zone or the floor changes.
REFRESH_S = 60.0
#: More messages than this in one interval wait for the next. A broker drops what a slow subscriber cannot take.
MAX_MESSAGES = 500
#: A press that could not be sent for this long is dropped, since it would set off an automation as if it were new.
PRESS_S = 60.0


class _Told(NamedTuple):
    """The state that Home Assistant has of a tag. `place` is None for one that is gone."""

    place: tuple[object, ...] | None
    seen_s: float | None


class _Said(NamedTuple):
    """What Home Assistant has of a tag's telemetry: the asset and the keys that were announced, and the values."""

    announced: tuple[Asset, list[str]] | None
    record: TagTelemetry | None


class HomeAssistantOutput(Output):
    """It has a connection of its own, since Home Assistant may have another broker, and needs a last will."""

    def __init__(self, broker: BrokerAddress, prefix: str, server: ServerView) -> None:
        self._server, self._discovery = server, Discovery(server.topics, prefix)
        topics = [self._discovery.birth_topic, self._discovery.trackers_filter]
        will = self._discovery.availability(online=False)
        self._connection = BrokerConnection(broker, topics, server.drops, will, seat=server.seat("h"))
        #: By tag, what has been sent since the connection or Home Assistant started.
        self._announced: dict[str, tuple[Asset, bool]] = {}
        self._told: dict[str, _Told] = {}
        self._said: dict[str, _Said] = {}
        self._presses: list[Press] = []
        self._press_number = server.telemetry.presses.number
        self._latest: dict[str, Position] = {}
        #: The `plain_name` of each tag that the broker holds a device for.
        self._devices: set[str] = set()
        self._named: tuple[object, set[str]] = (None, set())
        self._started_s, self._stop = time.monotonic(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="home assistant", daemon=True)
        self._thread.start()

    def problems(self) -> dict[str, str | None]:
        """Say how the connection is doing."""
        return {f"Home Assistant at {self._connection.address}": self._connection.problem}

    def close(self) -> None:
        """Mark every entity as unavailable, and stop."""
        self._stop.set()
        self._thread.join(2)

    def _run(self) -> None:
        connection, due_s, afresh = self._connection, 0.0, True
        while not self._stop.is_set():
            for message in connection.poll(0.1):
                if message.topic == self._discovery.birth_topic:
                    afresh |= message.payload == b"online" and not message.retain
                elif message.payload:
                    self._devices.add(message.topic.split("/")[-2])
            if not connection.ready:
                afresh = True
                continue
            self._publish_presses()
            if time.monotonic() >= due_s:
                if afresh:
                    self._announced, self._told, self._said, afresh = {}, {}, {}, False
                    connection.publish(self._discovery.availability(online=True))
                self._publish_some()
                due_s = time.monotonic() + INTERVAL_S
        connection.close()

    def _publish_presses(self) -> None:
        """Send the presses of the tags whose buttons have been announced. The others wait for that."""
        server = self._server
        new, self._press_number = server.telemetry.presses.after(self._press_number)
        waiting, self._presses = self._presses + new, []
        for press in waiting:
            if server.utc_s() - press["time_s"] < PRESS_S and not server.forgotten.covers(
                press["tag"], press["time_s"]
            ):
                if press["tag"] in self._said:
                    self._connection.publish(self._discovery.press(press))
                elif press["tag"] in server.assets.names:
                    self._presses.append(press)

    def _publish_some(self) -> None:
        sent = 0
        for messages in self._updates():
            sent += sum(map(self._connection.publish, messages))
            if sent >= MAX_MESSAGES:
                return

    def _updates(self) -> Iterator[list[Message]]:
        """Give what Home Assistant lacks, a tag at a time and the most urgent first. Each counts as sent once given."""
        server = self._server
        assets, floors = server.assets.by_tag, bool(server.site.floors)
        named = [tag for tag, asset in assets.items() if asset.name]
        self._latest = server.team.latest(named)
        # Just after a start, a tag may not have been heard yet, or the names not have been read from the history.
        settled = time.monotonic() >= self._started_s + server.site.tracking.gone_s
        for tag in named:
            if tag in self._announced:
                yield self._states(tag, settled=settled, refresh=False)
        for tag in named:
            if self._announced.get(tag) != (assets[tag], floors):
                self._announced[tag] = (assets[tag], floors)
                yield self._discovery.configs(tag, assets[tag], floors=floors) + self._states(tag, settled=settled)
        for tag in named:
            yield self._telemetry(tag, assets[tag])
        for tag in self._announced.keys() - named:
            del self._announced[tag]
            self._said.pop(tag, None)
            self._told.pop(tag, None)
            yield self._remove(plain_name(tag))
        if self._named[0] is not assets:
            self._named = (assets, set(map(plain_name, named)))
        if settled and (server.history is None or server.history.healthy):
            yield from map(self._remove, self._devices - self._named[1])
        for tag in named:
            yield self._states(tag, settled=settled)

    def _states(self, tag: str, *, settled: bool, refresh: bool = True) -> list[Message]:
        """Return a tag's state if its place has changed, or with `refresh` also if only its coordinates are old."""
        position, told = self._latest.get(tag), self._told.get(tag)
        if position is None:
            deleted = tag in self._server.forgotten.deleted_s
            known = told is not None and told.place is None and not (deleted and told.seen_s)
            if known or not (told or settled):
                return []
            now = _Told(None, None if deleted else self._last_seen_s(tag))
        else:
            now = _Told((position["zones"], position["floor"], position["inside"]), position["time_s"])
            old = refresh and told and abs(position["time_s"] - (told.seen_s or 0)) >= REFRESH_S
            if told and told.place == now.place and not old:
                return []
        self._told[tag] = now
        return self._discovery.states(tag, position, now.seen_s)

    def _telemetry(self, tag: str, asset: Asset) -> list[Message]:
        """Return a tag's new sensors, and its telemetry if a flag has changed or the rest is old."""
        record, (announced, told) = self._server.telemetry.latest.get(tag), self._said.get(tag, (None, None))
        if record is told and (record is None or (announced and announced[0] == asset)):
            return []
        if record is None:  # It was deleted, or has expired.
            del self._said[tag]
            return [self._discovery.telemetry(tag, None)]
        fields = [field for field in TELEMETRY_SENSORS if record.get(field) is not None]
        configs = [] if announced == (asset, fields) else self._discovery.telemetry_configs(tag, asset, fields)
        same_flags = told and (told["battery_low"], told["moving"]) == (record["battery_low"], record["moving"])
        if told and same_flags and not configs and abs(self._server.utc_s() - told["time_s"]) < REFRESH_S:
            return []
        self._said[tag] = _Said((asset, fields), record)
        return [*configs, self._discovery.telemetry(tag, record)]

    def _last_seen_s(self, tag: str) -> float | None:
        if self._server.history is None or self._server.history.healthy:
            with suppress(SQLAlchemyError):
                last = self._server.last_seen.of([tag]).get(tag)
                return last["time_s"] if last else None
        return None

    def _remove(self, key: str) -> list[Message]:
        self._devices.discard(key)
        return self._discovery.removals(key)
