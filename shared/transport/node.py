"""The loop that connects a node, an anchor or a server, to the broker."""

import gc
import logging
import math
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from crossfix.shared.site import Site
from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.broker import MAX_BACKLOG_BYTES, BrokerConnection, Message, Seat, wait_for_connections
from crossfix.shared.transport.courier import Courier
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.status import HEARTBEAT_S, NOTABLE_LAG_S, REPORT_S, Status
from crossfix.shared.transport.topics import Topics, is_worker

log = logging.getLogger(__name__)

#: The longest that a loop sleeps, and so the longest that a stop takes to be noticed.
MAX_WAIT_S = 0.1
#: A node that has used its share of a core, and this much more, rests for up to so long. Most of a small batch's cost
#: is fixed, so without a rest the anchors would starve a server on the same machine while getting no more done.
BURST_S, MAX_REST_S = 0.01, 0.035
#: A node that handles fewer packets a second than this may use twice its share, so that a lone fix does not wait.
QUIET_HZ = 200
#: A turn counts as at least this long, since what it sends costs the broker and the readers too. For a node that is
#: not quiet it is longer, or an anchor with no model would swamp the server with tiny messages.
MIN_TURN_S, MIN_BUSY_TURN_S = 0.0008, 0.004
#: After a step this slow, the next takes only as much of the newest input as fits in that time, or else this many
#: bytes. The allowance then grows back by an eighth a step.
SLOW_STEP_S, MIN_STEP_BYTES = 0.2, 256 << 10
#: Shedding packets cannot help a small batch that only waits for the processor. So a lag counts as at most this many
#: times the processor time that the batch took.
MAX_STRETCH = 4
_STDERR = 2


class Node(Protocol):
    """Messages in, messages out. A node never touches the network; times are on the monotonic clock."""

    name: str
    topics: Topics
    drops: Drops
    #: Why its site file and model, as they now are, were refused. It goes into the node's status.
    refusal: str | None
    #: Its `Status.lag_s`, which the loop keeps current.
    lag_s: float | None
    #: How many packets it has handled.
    fixes: int

    @property
    def subscriptions(self) -> list[str]:
        """The topics that it wants now."""

    @property
    def shedding(self) -> bool:
        """Whether the site is overloaded. The node then always rests, since the largest batches are the cheapest."""

    def reconfigure(self, site: Site, model: Any) -> None:
        """Take another revision of the site, and the model that was prepared for it. This is quick."""

    def step(self, messages: list[Message], now_s: float) -> list[Message]:
        """Take all that has arrived by `now_s`, and return what to publish."""

    def due_s(self, now_s: float) -> float:
        """When `step` must run even if nothing arrives."""

    def status(self, now_s: float) -> Status:
        """Describe the node."""


class RevisionSource(Protocol):
    """Where a process gets each new revision of its site from: its own files, or the server."""

    @property
    def refusal(self) -> str | None:
        """Why the newest revision was refused. None if it was taken."""

    def take(self) -> tuple[Site, Any] | None:
        """Return the newest site and the model prepared for it, if they have not been taken yet."""


class Pace(NamedTuple):
    """How a kind of node uses the processor."""

    #: Above this share of a core it rests between turns, and so gathers larger batches.
    core_share: float
    #: This much of a turn is the same for any batch. It is not counted as lag, since shedding would not save it.
    fixed_turn_s: float


ANCHOR_PACE, SERVER_PACE = Pace(0.24, 0.0015), Pace(0.65, 0.006)


class NodeRunner:
    """A node and its connection. Each turn takes all that came during the last, so batches grow with the load."""

    def __init__(
        self, node: Node, broker: BrokerAddress, pace: Pace, health_file: Path | None = None, seat: Seat | None = None
    ) -> None:
        self.node, self.pace, self._health_file = node, pace, health_file
        self.connection = BrokerConnection(
            broker, node.subscriptions, node.drops, Status(online=False).message(node.topics, node.name), seat=seat
        )
        #: What an anchor passes on of what tags say goes by the courier.
        self._courier = None if is_worker(node.name) else Courier(self.connection, node.drops)
        self._couriered = {node.topics.of(kind, node.name) for kind in ("telemetry", "payloads")}
        #: When the next turn must come even if nothing arrives, and until when none may come.
        self.due_s = self.rested_s = 0.0
        self._reported_s = self._heartbeat_s = 0.0
        self._announcing = False
        #: When the processor time used so far would have been earned, at the node's share of a core.
        self._earned_s = 0.0
        #: A time, the node's `fixes` then, and whether it was quiet up to then.
        self._counted, self._quiet = (0.0, 0), True
        self._most_bytes = MAX_BACKLOG_BYTES

    def turn(self) -> None:
        """Read, step and publish, without waiting."""
        node, connection = self.node, self.connection
        started_s, used_s = time.monotonic(), time.thread_time()
        connection.subscribe(node.subscriptions)
        messages = connection.poll(0, self._most_bytes)
        now_s = time.monotonic()
        if not connection.ready:
            self._heartbeat_s = 0
        elif now_s >= self._heartbeat_s or (node.lag_s and now_s >= self._reported_s + REPORT_S):
            connection.publish((status := node.status(now_s)).message(node.topics, node.name))
            self._reported_s, self._heartbeat_s = now_s, now_s + (REPORT_S if status.lag_s else HEARTBEAT_S)
            if self._health_file:
                with suppress(OSError):  # The health check then fails, as it should.
                    self._health_file.touch()
        if self._courier:
            self._courier.step(messages, now_s)
        outgoing = self._step(messages, now_s)
        if self._courier:
            for message in outgoing:
                if message.topic in self._couriered:
                    self._courier.publish(message, now_s)
            outgoing = [message for message in outgoing if message.topic not in self._couriered]
        connection.publish_all(outgoing)
        if self._announcing and connection.ready:
            connection.publish(node.status(now_s).message(node.topics, node.name))
        self._announcing = False

        ended_s, self._most_bytes = time.monotonic(), min(self._most_bytes * 9 // 8, MAX_BACKLOG_BYTES)
        used_s = max(time.thread_time() - used_s, MIN_TURN_S)
        # A step that only waited for the processor is no reason to drop input.
        if (took_s := min(ended_s - now_s, MAX_STRETCH * used_s)) > SLOW_STEP_S:
            bytes_per_s = sum(len(message.payload) for message in messages) / took_s
            self._most_bytes = max(int(bytes_per_s * SLOW_STEP_S), MIN_STEP_BYTES)
        # Time spent waiting for the processor counts too, so that a busy node gives way on a crowded machine.
        self._plan_rest(started_s, used_s if self._quiet else max(used_s, ended_s - started_s, MIN_BUSY_TURN_S))
        latest_s = self._heartbeat_s if connection.ready else ended_s + MAX_WAIT_S
        self.due_s = max(min(node.due_s(ended_s), latest_s), self.rested_s)

    def announce(self) -> None:
        """Have the node take a turn now and then send its status, without waiting for the next heartbeat."""
        self._announcing, self.due_s = True, 0.0

    def _plan_rest(self, started_s: float, used_s: float) -> None:
        """Set `rested_s` after a turn that took so long."""
        counted_s, fixes = self._counted
        if started_s >= counted_s + HEARTBEAT_S:
            self._quiet = self.node.fixes - fixes < QUIET_HZ * (started_s - counted_s)
            self._counted = started_s, self.node.fixes
        share = self.pace.core_share * (2 if self._quiet else 1)
        earned_s = max(self._earned_s, started_s) + used_s / share
        self.rested_s = min(math.inf if self.node.shedding else earned_s - BURST_S / share, started_s + MAX_REST_S)
        self._earned_s = self.rested_s + BURST_S / share

    def _step(self, messages: list[Message], now_s: float) -> list[Message]:
        try:
            return self.node.step(messages, now_s)
        except Exception as error:  # One batch that trips a fault must not take the site down.
            if not self.node.drops.counts["internal_error"]:
                log.exception("a step failed; please report this")
            self.node.drops.count("internal_error", reason=f"a batch was lost to {error!r}")
            time.sleep(0.01)
            return []


def run_nodes(runners: list[NodeRunner], watch: RevisionSource, stop: threading.Event) -> None:
    """Run one or more nodes in this thread, on each revision that the watch prepares, until `stop` is set."""
    relax_collector()
    lag_s = 0.0
    try:
        while not stop.is_set():
            _follow(watch, runners)
            now_s = time.monotonic()
            awake = [runner.connection for runner in runners if runner.rested_s <= now_s]
            wake_s = min(runner.due_s if runner.rested_s <= now_s else runner.rested_s for runner in runners)
            busy = wait_for_connections(awake, min(wake_s - now_s, MAX_WAIT_S))
            started_s, used_s, fixed_s = time.monotonic(), time.thread_time(), 0.0
            for runner in runners:
                if runner.connection in busy or runner.due_s <= time.monotonic():
                    runner.turn()
                    fixed_s += runner.pace.fixed_turn_s
            if fixed_s:
                before_s, lag_s = lag_s, lag_of(time.monotonic() - started_s, time.thread_time() - used_s, fixed_s)
                lasting_s = min(before_s, lag_s)  # One slow round is a hiccup.
                for runner in runners:
                    notable_s = NOTABLE_LAG_S / 2 if runner.node.shedding else NOTABLE_LAG_S  # The limit follows it.
                    runner.node.lag_s = lasting_s if lasting_s >= notable_s else None
    finally:
        for runner in runners:
            runner.connection.close()


def lag_of(took_s: float, used_s: float, fixed_s: float) -> float:
    """Return the lag that shedding could lessen, given the time, processor time and fixed cost of a round of turns."""
    return round(min(took_s - fixed_s, MAX_STRETCH * (used_s - fixed_s)), 4)


def relax_collector() -> None:
    """What a fix allocates is short-lived and holds no cycles, so the collector's usual pace only adds pauses."""
    gc.freeze()
    gc.set_threshold(100_000)


def _follow(watch: RevisionSource, runners: list[NodeRunner]) -> None:
    if prepared := watch.take():
        log.info("taking revision %s of the site", prepared[0].revision)
        for runner in runners:
            runner.node.reconfigure(*prepared)
            runner.announce()
    if watch.refusal != runners[0].node.refusal:
        for runner in runners:
            runner.node.refusal = watch.refusal


def reload_on_hangup(request: Callable[[], None], stop: threading.Event) -> None:
    """Have SIGHUP ask for the site to be read again, or stop the process if it comes from a closing terminal."""
    on_terminal = os.isatty(_STDERR)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: stop.set() if on_terminal and not os.isatty(_STDERR) else request())


def start_service(name: str) -> threading.Event:
    """Set up a long-running process: send logs to stderr, and return an event that Ctrl-C and SIGTERM set."""
    level = logging.getLevelNamesMapping().get(os.environ.get("CROSSFIX_LOG_LEVEL", "").upper(), logging.INFO)
    logging.basicConfig(level=level, format=f"%(asctime)s {name.replace('%', '%%')} %(levelname)s %(message)s")
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop
