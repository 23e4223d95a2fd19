"""The fusion server as a node: the anchors' messages in, positions and events out."""

import logging
import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from prometheus_client import Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from crossfix.fusion_server.alerts.desk import AlertDesk
from crossfix.fusion_server.anchors.checks import LiveChecks
from crossfix.fusion_server.anchors.health import AnchorWatch
from crossfix.fusion_server.assets.registry import Registry
from crossfix.fusion_server.fusing.clock import ClockSteps
from crossfix.fusion_server.fusing.joins import Joins, Solved
from crossfix.fusion_server.fusing.overload import Overload
from crossfix.fusion_server.fusing.recent import Located, Recent
from crossfix.fusion_server.gateways.reader import GatewayReader
from crossfix.fusion_server.history.writer import HistoryWriter
from crossfix.fusion_server.learning.live import LiveLearning
from crossfix.fusion_server.outputs import News
from crossfix.fusion_server.outputs.dispatch import Dispatch
from crossfix.fusion_server.tags.follower import Follower, lost_zone_names
from crossfix.fusion_server.tags.heard import HeardTags
from crossfix.fusion_server.tags.inspection import Inspections
from crossfix.fusion_server.tags.records import Position
from crossfix.fusion_server.tags.stores import TagStores
from crossfix.fusion_server.telemetry.desk import TelemetryDesk
from crossfix.fusion_server.workers.team import Team
from crossfix.locating.engine import Engine
from crossfix.locating.fixes import Fixes
from crossfix.shared.reports.reports import ANCHOR_TAG
from crossfix.shared.site import Site
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import BadMessageError, Drops, RetainedError
from crossfix.shared.transport.status import RELEASE, Status
from crossfix.shared.transport.topics import Topics
from crossfix.shared.transport.wire import decode_truth

log = logging.getLogger(__name__)

SWEEP_S = 0.25
#: What other threads ask of the node waits for its next step, which comes within this time.
IDLE_STEP_S = 0.1
#: The same while news waits for the history.
EMBARGO_STEP_S = 0.01
LATENCY_BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5)


@dataclass(eq=False, repr=False)
class FusionNode:
    """A `Node`: it takes each step through the parts that `assemble` has built. Only the fusion thread calls it."""

    site: Site
    engine: Engine
    drops: Drops
    utc_s: Callable[[], float]
    team: Team
    # From the anchors' messages to fixes.
    anchors: AnchorWatch
    learning: LiveLearning
    checks: LiveChecks
    overload: Overload
    joins: Joins
    gateways: GatewayReader
    # From fixes to positions, events and alerts.
    assets: Registry
    _follower: Follower
    heard: HeardTags
    recent: Recent
    inspections: Inspections
    telemetry: TelemetryDesk
    alerts: AlertDesk
    stores: TagStores
    # Where those go.
    history: HistoryWriter | None
    dispatch: Dispatch
    #: Stops the parts' threads, after the last step.
    close: Callable[[], None]

    def __post_init__(self) -> None:
        self.name, self.topics, self.fixes = self.team.name, Topics(self.site.name), 0
        self.refusal: str | None = None
        self.lag_s: float | None = None
        #: During a takeover, up to when each tag's fixes only move its track: the last server has stored those.
        self.stored_until_s: Mapping[str, float] | None = None
        self._latency = Histogram(
            "crossfix_fix_latency_seconds",
            "From a fix's first message reaching the server to its position, sampled once a batch.",
            buckets=LATENCY_BUCKETS_S,
            registry=None,
        )
        self._sweep_due_s, self._clock = 0.0, ClockSteps()
        batches = product(("latent", "measurement"), self.team.partition_filters)
        # Even a server that has all partitions may have one with none beside it, which passes deletions on.
        self._inputs = [self.topics.of("status"), self.topics.of("truth"), self.topics.forget]
        self._inputs += [self.topics.of(kind, partition=partition) for kind, partition in batches]

    @property
    def subscriptions(self) -> list[str]:
        """See `Node`."""
        return self._inputs + self.team.subscriptions

    def reconfigure(self, site: Site, model: Engine) -> None:
        """Take another revision of the site, and its engine. Fixes under way, tracks and zones go on."""
        if (site.geometry_id, model.bundle_id) != (self.site.geometry_id, self.engine.bundle_id):
            self.recent.keep_positions_only()
        self.assets.reconfigure(site.tags)
        zone_names = lost_zone_names(self.site, site)
        self._follower.reconfigure(site, zone_names)
        self.team.reconfigure(site, zone_names)
        self.overload.tracking = site.tracking
        self.learning.reconfigure(site, model)
        self.checks.reconfigure(site, model, self.learning.learned)
        self.joins.reconfigure(self.checks.trusted)
        self.anchors.reconfigure(site, self.joins.bundle_id)
        if self.history:
            self.history.site = site
        self.alerts.reconfigure(site, zone_names, self.utc_s())
        self.gateways.site = site
        self.site, self.engine = site, model

    def step(self, messages: list[Message], now_s: float) -> list[Message]:
        """Take all that has arrived, and return what to publish."""
        utc_s, started_s = self.utc_s(), time.perf_counter()
        if step_s := self._clock.step_s(now_s, utc_s):
            log.warning("the clock has been set %s by %.0f s", "ahead" if step_s > 0 else "back", abs(step_s))
            self._follower.latest.excuse_all(utc_s)
            self.alerts.note_clock_step(step_s, utc_s)
        self.receive(messages, now_s, utc_s)
        outgoing: list[Message] = []
        if self.overload.step(self.lag_s, now_s):
            outgoing.append(self.status(now_s).message(self.topics, self.name))
        outgoing += self.team.pass_on_deletions(self.stores.serve_requests(utc_s))
        if self.dispatch.deleted:  # The outputs must drop a tag before any new fix of it comes.
            outgoing += self._tell(utc_s)
        outgoing += self._hear_telemetry(utc_s)
        for solved in self.joins.solve(partial(self.anchors.attendance, now_s=now_s), now_s):
            outgoing += self._follow(solved, now_s, utc_s)
            waited_s = now_s - solved.opened_s[self.fixes % len(solved.opened_s)]
            self._latency.observe(waited_s + time.perf_counter() - started_s)
        if now_s >= self._sweep_due_s:
            self._sweep_due_s = now_s + SWEEP_S
            outgoing += self._sweep(now_s, utc_s)
        return outgoing + self._tell(utc_s)

    def receive(self, messages: list[Message], now_s: float, utc_s: float) -> None:
        """Take messages that have come at some time, and leave the work on them to the next step."""
        for message in messages:
            try:
                self._receive(message, now_s, utc_s)
            except BadMessageError as error:
                self.drops.refuse(message.topic, error)
        if messages:
            self.alerts.note_broker(now_s)

    def due_s(self, now_s: float) -> float:
        """When `step` must run even if nothing arrives."""
        return min(self.joins.deadline_s, now_s + (EMBARGO_STEP_S if self.dispatch.embargo else IDLE_STEP_S))

    def status(self, now_s: float) -> Status:
        """Describe the server."""
        return Status(
            online=True,
            release=RELEASE,
            session=self.telemetry.inbox.session,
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

    def collect(self) -> Iterator[Metric]:
        """From any thread, give the loop's metrics."""
        yield CounterMetricFamily("crossfix_fixes", "Positions made.", self.fixes)
        meaning = "Packets a second that a tag keeps; finite in an overload."
        yield GaugeMetricFamily("crossfix_tag_limit_hertz", meaning, self.overload.limit_hz or math.inf)
        yield from self._latency.collect()

    def _sweep(self, now_s: float, utc_s: float) -> list[Message]:
        """Do what depends on time alone, and return what to publish."""
        self.learning.relearn(self.checks.faults.values())
        if self.checks.take_verdicts(self.learning.learned):
            self.joins.reconfigure(self.checks.trusted)
        if self.history:
            self.history.least_sample_s = self.overload.least_sample_s
        self._follower.sweep(self.anchors.listening(now_s), utc_s)
        self.heard.sweep(self.site.tracking.gone_s, utc_s)
        self.stores.forgotten.sweep(utc_s)
        self.inspections.sweep(utc_s)
        outgoing = self.team.sweep(self.site, self.anchors, now_s)
        self.alerts.sweep(self.site.history.retention_days, now_s, utc_s)
        return outgoing

    def _receive(self, message: Message, now_s: float, utc_s: float) -> None:
        kind, node = self.topics.parse(message.topic)
        if kind == "status":
            self.anchors.update(node, message.payload, now_s)
            if status := self.team.take_status(node, message.payload, now_s) or self.anchors.status(node, now_s):
                self.overload.note(node, status, now_s)
        elif message.retain:
            raise RetainedError()
        elif kind == "forget":
            self.stores.delete(message.payload.decode(errors="replace"), utc_s)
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

    def _hear_telemetry(self, utc_s: float) -> list[Message]:
        """Take what tags have said of themselves, and return its messages."""
        news = self.telemetry.step(self.site, utc_s)
        if not (news.heard and self.team.leads):
            return []
        self.alerts.hear(news, utc_s)
        return self.dispatch.send(News(utc_s, alerts=self.alerts.take(), telemetry=news.changed, presses=news.presses))

    def _follow(self, solved: Solved, now_s: float, utc_s: float) -> list[Message]:
        """Turn solved fixes into positions and events, and return their messages."""
        time_s = utc_s - (now_s - solved.opened_s)
        located = Located(Fixes.of(solved.estimates, solved.tag, solved.counter, time_s), solved.seen)
        if (forgotten := self.stores.forgotten).deleted_s:
            located = located.where(~np.array(list(map(forgotten.covers, solved.tag.tolist(), time_s.tolist()))))
        of_all, located = located.seen, Located(*self.checks.screen(*located))
        admitted, answered = np.ones(len(located.fixes), bool), located.fixes.answered
        admitted[answered] = self._follower.admit(located.fixes.tag[answered])
        located = located.where(admitted)
        trusted, still = self.checks.trusted, self.telemetry.still(located.fixes.tag)
        tracks = self._follower.track(*located, trusted.learned, trusted.site, still)
        if self.inspections:
            self.inspections.take(located.fixes, tracks, of_all[admitted], trusted)
        if not self.shedding:
            self.learning.take(tracks, located.seen, now_s)
        if not (placed := tracks.answered).all():
            lost = ~(placed | tracks.outdone)
            lost[lost] = [not tag.startswith(ANCHOR_TAG) for tag in tracks.tag[lost].tolist()]
            if lost.any():
                self.drops.count("no_fix", int(np.count_nonzero(lost)))
                self.heard.add(self.site, *located.where(lost))
            located, tracks = located.where(placed), tracks[placed]
        if (until_s := self.stored_until_s) is not None:
            placed = tracks.time_s > np.array([until_s[tag] for tag in tracks.tag.tolist()])
            located, tracks = located.where(placed), tracks[placed]
        if not placed.any():
            return []
        tracks, positions, resumed = self._follower.follow(located.fixes, tracks)
        self.fixes += len(positions)
        self.recent.add(positions, located.where(located.fixes.answered))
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
        """Hand positions to the outputs, with the events and alerts since the last call. Return their messages."""
        events, alerts = self._follower.take_events(), self.alerts.take()
        return self.dispatch.send(News(utc_s, positions, tracks, events, alerts=alerts, resumed=resumed))
