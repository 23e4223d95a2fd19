"""Running the fusion loop and the HTTP server side by side."""

import logging
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from crossfix.fusion_server.api.access import Access
from crossfix.fusion_server.api.app import create_app
from crossfix.fusion_server.api.commissioning import add_commissioning
from crossfix.fusion_server.api.connections import HttpServer
from crossfix.fusion_server.api.editor import add_editor
from crossfix.fusion_server.api.standby import StandbyFront
from crossfix.fusion_server.assembly import Server
from crossfix.fusion_server.commissioning.task import Commissioning
from crossfix.fusion_server.editing.drawings import ReadWalls
from crossfix.fusion_server.editing.store import SiteStore
from crossfix.fusion_server.gateways.makes import GATEWAY_FILTERS
from crossfix.fusion_server.gateways.reader import REST_S
from crossfix.fusion_server.standby.pings import Pinger
from crossfix.fusion_server.standby.takeover import Takeover
from crossfix.locating.engine import Engine
from crossfix.shared.errors import InputError
from crossfix.shared.site.watch import SiteWatch
from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.broker import BrokerConnection
from crossfix.shared.transport.node import SERVER_PACE, NodeRunner, run_nodes
from crossfix.shared.transport.task import TaskRunner

log = logging.getLogger(__name__)

#: How long one thread may keep the interpreter from another. The default of 5 ms would show in the fixes' latency.
SWITCH_INTERVAL_S = 0.0002
#: A server that takes over leaves the standby's connection when its own are in place, or else after this long. The
#: second time holds while the standby's is in order, since the others are then only slow to come.
CONNECT_S, SLOW_CONNECT_S = 1.0, 15.0


def listen(host: str, port: int) -> socket.socket:
    """Take the HTTP port."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on {host} port {port}: {error.strerror}. Choose another --port") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener


class Http:
    """The HTTP server, on a thread of its own. Until it is started, requests wait. If it ends, `stop` is set."""

    def __init__(self, listener: socket.socket, stop: threading.Event) -> None:
        self.front, self.port = StandbyFront(), listener.getsockname()[1]
        self._server, self._listener, self._stop = HttpServer(self.front), listener, stop
        self._thread = threading.Thread(target=self._run, name="http", daemon=True)

    def start(self) -> None:
        """Begin to answer, unless it has begun."""
        if self._thread.ident is None:
            self._thread.start()

    @contextmanager
    def closing(self) -> Iterator[None]:
        """Stop taking requests, and after the body wait for those that are under way."""
        self._server.should_exit = True
        yield
        if self._thread.is_alive():
            self._thread.join(3)

    def _run(self) -> None:
        try:
            self._server.run([self._listener])
        finally:
            self._stop.set()


def run_server(
    server: Server,
    watch: SiteWatch[Engine],
    broker: BrokerAddress,
    http: Http,
    access: Access,
    read_walls: ReadWalls,
    stop: threading.Event,
    takeover: Takeover | None = None,
) -> None:
    """Serve until `stop` is set."""
    node, view = server
    runner = NodeRunner(node, broker, SERVER_PACE, seat=view.seat("f"))
    store = SiteStore(watch.site_file, watch.check)
    commissioning = Commissioning(view, watch, store)
    shipper = TaskRunner(commissioning, broker, stop, logged=False, seat=view.seat("c"))
    commissioning.rollout.undelivered = lambda: shipper.retained.problem
    hearing = TaskRunner(node.telemetry.inbox, broker, stop, logged=False, keeps_late=True)
    hearing.on_connection = node.telemetry.inbox.reconnected
    reading = TaskRunner(
        view.gateways,
        broker,
        stop,
        logged=False,
        keeps_late=True,
        rest_s=REST_S,
        optional=GATEWAY_FILTERS,
        seat=view.seat("g"),
    )
    reading.on_connection, reading.on_pause = view.gateways.reconnected, view.gateways.paused
    try:
        with ExitStack() as stack:
            if node.history and (claim := node.history.claim).partitions:
                claim.lease.has_broker = lambda: runner.connection.ready
                pinger = Pinger(node.topics, node.name, claim)
                stack.enter_context(TaskRunner(pinger, broker, stop, logged=False, optional=pinger.subscriptions))
            app = create_app(view, runner.connection, access, stop)
            add_editor(app, store, read_walls)
            add_commissioning(app, commissioning)
            if asking := node.team.asking:
                asker = TaskRunner(asking, broker, stop, logged=False, seat=view.seat("a"))
                asking.wake = stack.enter_context(asker).wake
            overdue = takeover.begin(server) if takeover else []
            for task in (shipper, hearing, reading):
                stack.enter_context(task)
            if takeover:
                _connect(runner.connection, lambda: hearing.ready and reading.ready, takeover.has_broker)
                for message in overdue + takeover.finish(server):
                    runner.connection.publish(message)
            if node.history:
                http.front.leads = node.history.lease.may_answer
            http.front.app = app
            http.start()
            log.info("serving site %r with the %s engine on port %d", node.site.name, node.engine.name, http.port)
            sys.setswitchinterval(SWITCH_INTERVAL_S)
            run_nodes([runner], commissioning.rollout, stop)
    finally:
        with http.closing():
            node.close()


def _connect(
    connection: BrokerConnection, others_are_ready: Callable[[], bool], has_broker: Callable[[], bool]
) -> None:
    """Wait for a connection and for others. What comes meanwhile is on the standby's tape."""
    started_s = time.monotonic()
    while not (connection.ready and others_are_ready()):
        if time.monotonic() > started_s + (SLOW_CONNECT_S if has_broker() else CONNECT_S):
            return
        connection.poll(0.01)
