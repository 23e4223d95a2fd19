"""Going on from just where another server's history ends, so that nothing is lost or repeated.

A server that has a standby tells of nothing before it is stored. So its successor starts from the history, tells of
what is there but was not heard on the broker, and plays the tape of the last seconds on a clock that is set back.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import compress
from typing import Any

import orjson
from sqlalchemy.exc import SQLAlchemyError

from crossfix.fusion_server.alerts.record import states_since
from crossfix.fusion_server.assembly import Server
from crossfix.fusion_server.history.alerts import alerts_changed_since
from crossfix.fusion_server.history.schema import presses
from crossfix.fusion_server.history.store import Filter, Store
from crossfix.fusion_server.history.telemetry import newest_rows
from crossfix.fusion_server.outputs import News
from crossfix.fusion_server.outputs.mqtt import MqttOutput
from crossfix.fusion_server.standby.tape import UNSTORED_S, Frame, Tape
from crossfix.fusion_server.tags.records import Position
from crossfix.fusion_server.workers.moves import Moves
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import BadMessageError, parse_json
from crossfix.shared.transport.task import TaskRunner

#: This long after the claim was taken only telemetry is still played, so that the site goes live. But the fixes get at
#: least this share of the gap as processor time, so a site that needs less loses none however crowded its machine is.
CATCH_UP_S, LEAST_SHARE = 1.2, 0.2
#: Most of a small step's cost is fixed, so one takes this much of the tape.
STEP_S = 0.5
#: The tape begins in the middle of some packets, whose fixes only start the tracks.
RUN_UP_S = 0.3
#: Two servers time one packet alike to within this.
SAME_PACKET_S = 0.05
MAX_RETOLD = 100_000
_BATCHES = ("latent", "measurement")


class Takeover:
    """Make it when the claim is taken, and build the server on its `utc_s`. The `recorder` runs the tape."""

    def __init__(self, tape: Tape, store: Store, recorder: TaskRunner) -> None:
        self._store, self._recorder = store, recorder
        self._tape, self._offset_s = tape, time.time() - time.monotonic()
        #: Where the tape is played from, and where it is while it plays. They are monotonic.
        self._start_s = tape.unstored_since_s
        self._now_s: float | None = self._start_s
        #: Whether the tape begins before the last server ended, so that the site has had no outage.
        self.is_seamless = tape.has_heard_server
        self._live_by_s = time.monotonic() + CATCH_UP_S
        self._statuses: dict[str, Message] = {}
        self._stepped_s, self._used_s, self._skipped = self._start_s, 0.0, 0

    def utc_s(self) -> float:
        """Return the server's time: the tape's while that plays, and then the present."""
        return time.time() if (now_s := self._now_s) is None else now_s + self._offset_s

    def has_broker(self) -> bool:
        """Say whether the tape is being recorded."""
        return self._recorder.ready

    def heard_moves(self) -> list[Position]:
        """Return the positions that other workers have sent the judge. They may not have been able to store them."""
        positions = []
        for message in self._tape.take_moves():
            with suppress(BadMessageError):
                positions += parse_json(Moves.model_validate_json, message.payload).positions
        return positions

    def begin(self, server: Server) -> list[Message]:
        """Play the tape as far as it goes, and return what to publish."""
        start_s, stored = self._start_s + self._offset_s, server.node.team.own.by_tag
        server.node.stored_until_s = defaultdict(
            lambda: start_s + RUN_UP_S,
            {tag: max(each["time_s"] + SAME_PACKET_S, start_s + RUN_UP_S) for tag, each in stored.items()},
        )
        frames, outgoing, server.node.telemetry.inbox.asked = self._tape.take(), [], {}
        with suppress(SQLAlchemyError):  # The history's writer tells of that.
            outgoing = self._untold(server, self._store, frames)
        outgoing += self._play(server, frames)
        outgoing += self._play(server, self._tape.take())
        self._now_s = None
        return outgoing

    def finish(self, server: Server) -> list[Message]:
        """Play what came before the server's own connections were in place, and return what to publish."""
        self._tape.catch_up()
        outgoing, self._now_s = self._play(server, self._tape.take()), None
        server.node.stored_until_s = server.node.telemetry.inbox.asked = None
        self._recorder.close()
        reason = "there was no time to locate all that came during the takeover"
        server.node.drops.count("overflow", self._skipped, reason)
        return outgoing

    def _play(self, server: Server, frames: list[Frame]) -> list[Message]:
        node, outgoing = server.node, []
        for now_s, messages in frames:
            self._now_s, started_s = now_s, time.thread_time()
            by_kind = self._sorted(server, messages, now_s)
            if now_s < self._start_s:
                self._statuses.update((message.topic, message) for message in by_kind["status"])
                node.telemetry.overhear(by_kind["telemetry"], self.utc_s())
                continue
            node.telemetry.inbox.step(by_kind["telemetry"], now_s)
            batches = [message for kind in _BATCHES for message in by_kind[kind]]
            if self._skipped or self._is_out_of_time():
                self._skipped, batches = self._skipped + len(batches), []
            statuses, self._statuses = [*self._statuses.values(), *by_kind["status"]], {}
            node.receive([*statuses, *by_kind["forget"], *by_kind["moves"], *batches], now_s, self.utc_s())
            if now_s >= self._stepped_s + STEP_S or now_s == frames[-1].now_s:
                self._stepped_s, made = now_s, node.step([], now_s)
                # Positions are outdated by now, and the last server has published some of them.
                outgoing += [each for each in made if each.qos or node.topics.parse(each.topic)[0] == "moves"]
            self._used_s += time.thread_time() - started_s
        return outgoing

    def _is_out_of_time(self) -> bool:
        now_s = time.monotonic()
        return now_s > self._live_by_s and self._used_s > LEAST_SHARE * (now_s - self._start_s)

    def _sorted(self, server: Server, messages: list[Message], now_s: float) -> dict[str, list[Message]]:
        """Sort a frame's messages by their kind, with those that the gateways' reader makes of it."""
        node, by_kind = server.node, defaultdict[str, list[Message]](list)
        for message in messages:
            by_kind[node.topics.parse(message.topic)[0]].append(message)
        own_partitions = {str(each) for each in node.team.partition_filters}
        for message in node.gateways.step(by_kind[""] + by_kind["payloads"], now_s):
            kind = node.topics.parse(message.topic)[0]
            is_own = kind != "measurement" or not own_partitions.isdisjoint(("+", message.topic.split("/")[-2]))
            # Until then the last server spoke for the gateways itself. A press is known by its copies.
            if kind == "telemetry" or (is_own and now_s > self._tape.working_s):
                by_kind[kind].append(message._replace(retain=False))
        return by_kind

    def _untold(self, server: Server, store: Store, frames: list[Frame]) -> list[Message]:
        """Return the messages of what the last server stored and then had no time to publish."""
        node, view = server
        since_s = max(self._start_s, self._tape.whole_since_s + UNSTORED_S) + self._offset_s
        if since_s > time.time():
            return []
        heard = {
            topic: set(_keys(frames, topic)) for topic in (view.topics.events, view.topics.alerts, view.topics.presses)
        }

        def unheard(topic: str, records: Sequence[Any]) -> list[Any]:
            return [record for record in records if _key(record) not in heard[topic]]

        events = view.events.read(Filter(start_s=since_s), 0, MAX_RETOLD)
        events = list(compress(events, node.team.owns([event["tag"] for event in events])))
        news = News(since_s, events=unheard(view.topics.events, events))
        if node.team.leads:
            states = [each for _, each in states_since(alerts_changed_since(store.database, since_s), since_s)]
            with store.database.reading() as connection:
                pressed = newest_rows(connection, presses, [presses.c.time_s >= since_s], None, MAX_RETOLD)
            pressed = [press | {"name": view.assets.names.get(press["tag"])} for press in reversed(pressed)]
            alerts = [*map(node.alerts.book.with_name, unheard(view.topics.alerts, states))]
            news = news._replace(alerts=alerts, presses=unheard(view.topics.presses, pressed))
        return MqttOutput(view.topics).send(news)


def _keys(frames: list[Frame], topic: str) -> Iterator[tuple[object, object]]:
    for message in (message for frame in frames for message in frame.messages if message.topic == topic):
        with suppress(ValueError, TypeError, KeyError):  # It is none of a server's.
            yield from map(_key, orjson.loads(message.payload))


def _key(record: Any) -> tuple[object, object]:
    """Tell an event or a press from all others, or one state of an alert."""
    return str(record["id"]), str(record.get("state"))
