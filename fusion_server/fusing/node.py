"""The fusion server as a node: the anchors' messages in, positions and events out."""

import logging
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from functools import partial
from itertools import compress

import numpy as np
from prometheus_client import Histogram
from sqlalchemy.exc import SQLAlchemyError

from crossfix.fusion_server.alerts.book import AlertBook
from crossfix.fusion_server.alerts.desk import AlertDesk
from crossfix.fusion_server.alerts.judge import Judge
from crossfix.fusion_server.anchors.checks import LiveChecks
from crossfix.fusion_server.anchors.health import AnchorWatch
from crossfix.fusion_server.assets.keeper import AssetKeeper
from crossfix.fusion_server.assets.last_seen import RememberedLastSeen, StoredLastSeen
from crossfix.fusion_server.assets.registry import Registry
from crossfix.fusion_server.fusing.clock import ClockSteps
from crossfix.fusion_server.fusing.joins import Joins, Solved
from crossfix.fusion_server.fusing.overload import Overload
from crossfix.fusion_server.fusing.recent import Recent
from crossfix.fusion_server.history.database import describe
from crossfix.fusion_server.history.store import Filter
from crossfix.fusion_server.history.writer import HistoryWriter
from crossfix.fusion_server.outputs import News, Output
from crossfix.fusion_server.outputs.mqtt import MqttOutput
from crossfix.fusion_server.tags.event_log import EventLog
from crossfix.fusion_server.tags.follower import Follower, lost_zone_names
from crossfix.fusion_server.tags.forgotten import Forgotten
from crossfix.fusion_server.tags.heard import HeardTags
from crossfix.fusion_server.tags.records import Position, last_known
from crossfix.fusion_server.workers.team import Team
from crossfix.locating.engine import Engine
from crossfix.locating.fixes import Fixes
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import BadMessageError, Drops
from crossfix.shared.transport.status import Status
from crossfix.shared.transport.topics import Topics
from crossfix.shared.transport.wire import decode_truth

log = logging.getLogger(__name__)

SWEEP_S = 0.25
#: What other threads ask of the node waits for its next step, which comes within this time.
IDLE_STEP_S = 0.1
#: At a start, this many tags' rhythms are read from the history, at a query each. The others' are learnt anew.
MAX_RHYTHMS_RESTORED = 5000
LATENCY_BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5)


class FusionNode:
    """A `Node`. Given only some of the site's partitions, it is one worker of a `Team`."""

    def __init__(
        self,
        site: Site,
        engine: Engine,
        drops: Drops,
        history: HistoryWriter | None = None,
        partitions: Sequence[int] | None = None,
        utc_s: Callable[[], float] = time.time,
    ) -> None:
        self.site, self.engine, self.drops, self.history, self.utc_s = site, engine, drops, history, utc_s
        self.topics = topics = Topics(site.name)
        self.refusal: str | None = None
        self.lag_s: float | None = None
        self.assets, store = Registry(site.tags), history.store if history else None
        database = store.database if store else None
        self.asset_keeper = AssetKeeper(self.assets, database)
        self.last_seen = StoredLastSeen(database) if database else RememberedLastSeen(self.assets)
        self.recent, self.heard, self.forgotten = Recent(), HeardTags(self.assets), Forgotten()
        self._follower = Follower(site, self.assets, drops, utc_s())
        #: The tags of this server's partitions. `team.latest` gives those of the whole site.
        self.latest = self._follower.latest
        self.team = team = Team(site, partitions, self.latest, store, self.forgotten, drops, utc_s)
        self.name, self._shared = team.name, team.shared
        self.overload = Overload(site.tracking, drops, leads=team.leads)
        self.checks = LiveChecks(site, engine)
        self.joins = Joins(self.checks.trusted, drops, self.overload)
        self.anchors = AnchorWatch(site, self.joins.bundle_id, self.checks)
        self.fixes = self.events_made = 0
        self.latency = Histogram(
            "crossfix_fix_latency_seconds",
            "From a fix's first message reaching the server to its position, sampled once a batch.",
            buckets=LATENCY_BUCKETS_S,
            registry=None,
        )
        #: Where news goes after the history, which comes first because it may number the events.
        self.outputs: list[Output] = [MqttOutput(topics)]
        if isinstance(self.last_seen, Output):
            self.outputs.append(self.last_seen)
        last_id = max(self._restore(), int(utc_s() * 1e6))
        self.events = EventLog(store, self.assets, last_id, shared=self._shared)
        book = AlertBook(drops, self.assets)
        judge = Judge(book, site, self.anchors, team, self.assets, utc_s()) if team.leads else None
        self.alerts = AlertDesk(book, judge, history, self.forgotten, utc_s())
        self._forgetting: deque[tuple[str, Future[float]]] = deque()
        self._untold_deletions: list[str] = []
        self._sweep_due_s, self._clock = 0.0, ClockSteps()
        own: Sequence[int | str] = team.partitions if self._shared else ["+"]
        inputs = [topics.of(kind, partition=partition) for kind in ("latent", "measurement") for partition in own]
        self._inputs = [topics.of("status"), topics.of("truth"), *inputs]

    @property
    def subscriptions(self) -> list[str]:
        """See `Node`."""
        return self._inputs + self.team.subscriptions if self._shared else self._inputs

    def reconfigure(self, site: Site, model: Engine) -> None:
        """Take another revision of the site, and its engine. Fixes under way, tracks and zones go on."""
        if (site.geometry_id, model.bundle_id) != (self.site.geometry_id, self.engine.bundle_id):
            self.recent.keep_positions_only()
        self.assets.reconfigure(site.tags)
        zone_names = lost_zone_names(self.site, site)
        self._follower.reconfigure(site, zone_names)
        self.team.reconfigure(site, zone_names)
        self.overload.tracking = site.tracking
        self.checks.reconfigure(site, model)
        self.joins.reconfigure(self.checks.trusted)
        self.anchors.reconfigure(site, self.joins.bundle_id)
        if self.history:
            self.history.site = site
        self.alerts.reconfigure(site, zone_names, self.utc_s())
        self.site, self.engine = site, model

    def step(self, messages: list[Message], now_s: float) -> list[Message]:
        """Take all that has arrived, and return what to publish."""
        utc_s, started_s = self.utc_s(), time.perf_counter()
        if step_s := self._clock.step_s(now_s, utc_s):
            log.warning("the clock has been set %s by %.0f s", "ahead" if step_s > 0 else "back", abs(step_s))
            self.latest.excuse_all(utc_s)
            self.alerts.note_clock_step(step_s, utc_s)
        for message in messages:
            try:
                self._receive(message, now_s, utc_s)
            except BadMessageError as error:
                self.drops.refuse(message.topic, error)
        if messages:
            self.alerts.note_broker(now_s)
        outgoing: list[Message] = []
        if self.overload.step(self.lag_s, now_s):
            outgoing.append(self.status(now_s).message(self.topics, self.name))
        while self._forgetting:
            tag, done = self._forgetting.popleft()
            self._drop(tag, utc_s)
            if self._shared:
                outgoing.append(Message(self.topics.forget, tag.encode(), qos=1))
            done.set_result(utc_s)
        if self._untold_deletions:
            outgoing += self._tell(utc_s)
        for solved in self.joins.solve(partial(self.anchors.attendance, now_s=now_s), now_s):
            outgoing += self._follow(solved, now_s, utc_s)
            waited_s = now_s - solved.opened_s[self.fixes % len(solved.opened_s)]
            self.latency.observe(waited_s + time.perf_counter() - started_s)
        if now_s >= self._sweep_due_s:
            self._sweep_due_s = now_s + SWEEP_S
            if self.checks.take_verdicts():
                self.joins.reconfigure(self.checks.trusted)
            if self.history:
                self.history.least_sample_s = self.overload.least_sample_s
            listening = self.anchors.listening(now_s)
            self._follower.sweep(listening, utc_s)
            self.heard.sweep(self.site.tracking.gone_s, utc_s)
            self.forgotten.sweep(utc_s)
            outgoing += self.team.sweep(self.site, self.anchors, now_s)
            self.alerts.sweep(self.site.history.retention_days, now_s, utc_s)
            outgoing += self._tell(utc_s)
        elif self._shared:  # The history may have numbered some events.
            outgoing += self._tell(utc_s)
        return outgoing

    def due_s(self, now_s: float) -> float:
        """When `step` must run even if nothing arrives."""
        return min(self.joins.deadline_s, now_s + IDLE_STEP_S)

    def status(self, now_s: float) -> Status:
        """Describe the server."""
        return Status(
            online=True,
            bundle=self.joins.bundle_id,
            geometry=self.site.geometry_id,
            revision=self.site.revision,
            refusal=self.refusal,
            lag_s=self.lag_s,
            tag_limit_hz=self.overload.limit_hz,
            drops=self.drops.counts.copy(),
            drop_reasons=self.drops.reasons.copy(),
            **self.team.status(),
        )

    @property
    def shedding(self) -> bool:
        """See `Node`."""
        return self.overload.limit_hz is not None

    def forget(self, tag: str) -> "Future[float]":
        """From any thread, have the next step drop all that is in memory of a tag. It gives the time, in UTC."""
        done: Future[float] = Future()
        self._forgetting.append((tag, done))
        return done

    def close(self) -> None:
        """Let the outputs finish, after the last step."""
        self.asset_keeper.close()
        self.checks.close()
        for output in filter(None, [self.history, *self.outputs]):
            output.close()

    def _drop(self, tag: str, utc_s: float) -> None:
        self.forgotten.add(tag, utc_s)
        self._untold_deletions.append(tag)
        self._follower.forget(tag)
        self.joins.forget(tag)
        self.checks.forget(tag)
        self.team.forget(tag)
        self.heard.by_tag.pop(tag, None)
        self.recent.erase(tag)
        self.events.erase(tag)
        self.alerts.forget(tag)

    def _restore(self) -> int:
        """Take up the tags of the last run, and return its last event's id."""
        if self.history is None:
            return 0
        try:
            stored, last_id = self.history.store.last_known(), self.history.store.last_event_id()
            known = [last_known(each) for each in compress(stored, self.team.owns([each["tag"] for each in stored]))]
            earlier = {each["tag"]: _before(self.history, each) for each in known[:MAX_RHYTHMS_RESTORED]}
        except SQLAlchemyError as error:
            log.error("starting without the last known positions, as the history cannot be read: %s", describe(error))
            return 0
        self._follower.restore(known, earlier)
        return last_id

    def _receive(self, message: Message, now_s: float, utc_s: float) -> None:
        kind, node = self.topics.parse(message.topic)
        if kind == "status":
            self.anchors.update(node, message.payload, now_s)
            if status := self.team.take_status(node, message.payload, now_s) or self.anchors.status(node, now_s):
                self.overload.note(node, status, now_s)
        elif message.retain:
            raise BadMessageError("it was retained by the broker, so its age is unknown", "stale")
        elif kind == "forget":
            self._drop(message.payload.decode(errors="replace"), utc_s)
        elif kind == "alerts":
            self.alerts.receive(message.payload, utc_s)
        elif kind == "positions":
            self.recent.add(self.team.take_positions(message.payload))
        elif kind == "moves":
            self.alerts.follow(self.team.take_moves(node, message.payload), utc_s)
        elif node not in self.site.anchor_index:
            raise BadMessageError("the site has no such anchor", "unknown_anchor")
        elif kind == "truth":
            self._follower.learn_truth(decode_truth(message.payload))
        else:
            try:
                self.joins.receive(kind, node, message.payload, now_s)
            except BadMessageError as error:
                self.anchors.received(node, len(message.payload), error, now_s)
                raise
            self.anchors.received(node, len(message.payload), None, now_s)

    def _follow(self, solved: Solved, now_s: float, utc_s: float) -> list[Message]:
        """Turn solved fixes into positions and events, and return their messages."""
        time_s = utc_s - (now_s - solved.opened_s)
        fixes, joined = Fixes.of(solved.estimates, solved.tag, solved.counter, time_s), solved.joined
        if self.forgotten.deleted_s:
            deleted = np.array(list(map(self.forgotten.covers, fixes.tag.tolist(), time_s.tolist())))
            fixes, joined = _pick(fixes, joined, ~deleted)
        fixes, joined = self.checks.screen(fixes, joined)
        admitted, answered = np.ones(len(fixes), bool), fixes.answered
        admitted[answered] = self._follower.admit(fixes.tag[answered])
        fixes, joined = _pick(fixes, joined, admitted)
        tracks = self._follower.track(fixes, joined)
        if not (placed := tracks.answered).all():
            self.drops.count("no_fix", int(np.count_nonzero(~placed)))
            self.heard.add(self.site, *_pick(fixes, joined, ~placed))
            (fixes, joined), tracks = _pick(fixes, joined, placed), tracks[placed]
        if not placed.any():
            return []
        tracks, positions, resumed = self._follower.follow(fixes, tracks)
        self.fixes += len(positions)
        self.recent.add(positions, *_pick(fixes, joined, fixes.answered))
        self.alerts.follow(positions, utc_s)
        self.team.follow(positions)
        return self._tell(utc_s, positions, tracks, resumed)

    def _tell(
        self,
        utc_s: float,
        positions: Sequence[Position] = (),
        tracks: Fixes | None = None,
        resumed: Collection[str] = (),
    ) -> list[Message]:
        """Hand positions to the outputs, with the events and deletions since the last call. Return their messages."""
        events = self._follower.take_events()
        self.events_made += len(events)
        if events and not self._shared:
            self.events.number(events)
        news = News(utc_s, positions, tracks, events, self._untold_deletions, self.alerts.take(), resumed)
        self._untold_deletions = []
        if self.history:
            self.history.send(news)
            if self._shared:  # Events of several workers get their ids from the database, and go out with those.
                stored = self.history.take_numbered()
                news = news._replace(events=[e for e in stored if not self.forgotten.covers(e["tag"], e["time_s"])])
        return [message for output in self.outputs for message in output.send(news)]


def _before(history: HistoryWriter, position: Position) -> list[Position]:
    """Read the few positions of a tag that came before one, the oldest first."""
    wanted = Filter(position["tag"], end_s=position["time_s"])
    return [last_known(sample) for sample in history.store.positions(wanted, None, 3, newest_first=True)][::-1]


def _pick(fixes: Fixes, joined: Joined | None, kept: np.ndarray) -> tuple[Fixes, Joined | None]:
    """Keep the marked (fix,) fixes and their reports."""
    return (fixes, joined) if kept.all() else (fixes[kept], None if joined is None else joined[kept])
