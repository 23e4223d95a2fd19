"""Running the fusion loop and the HTTP server side by side."""

import logging
import socket
import sys
import threading
from contextlib import ExitStack

from crossfix.fusion_server.api.access import Access
from crossfix.fusion_server.api.app import create_app
from crossfix.fusion_server.api.commissioning import add_commissioning
from crossfix.fusion_server.api.connections import HttpServer
from crossfix.fusion_server.api.editor import add_editor
from crossfix.fusion_server.assembly import Server
from crossfix.fusion_server.commissioning.task import Commissioning
from crossfix.fusion_server.editing.drawings import ReadWalls
from crossfix.fusion_server.editing.store import SiteStore
from crossfix.fusion_server.gateways.makes import GATEWAY_FILTERS
from crossfix.fusion_server.gateways.reader import REST_S
from crossfix.locating.engine import Engine
from crossfix.shared.errors import InputError
from crossfix.shared.site.watch import SiteWatch
from crossfix.shared.transport.broker import BrokerAddress
from crossfix.shared.transport.node import SERVER_PACE, NodeRunner, run_nodes
from crossfix.shared.transport.task import TaskRunner

log = logging.getLogger(__name__)

#: How long one thread may keep the interpreter from another. The default of 5 ms would show in the fixes' latency.
SWITCH_INTERVAL_S = 0.0002


def listen(host: str, port: int) -> socket.socket:
    """Take the HTTP port."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on {host} port {port}: {error.strerror}. Choose another --port") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener


def run_server(
    server: Server,
    watch: SiteWatch[Engine],
    broker: BrokerAddress,
    listener: socket.socket,
    access: Access,
    read_walls: ReadWalls,
    stop: threading.Event,
) -> None:
    """Serve until `stop` is set."""
    node, view = server
    runner = NodeRunner(node, broker, SERVER_PACE)
    app = create_app(view, runner.connection, access, stop)
    store = SiteStore(watch.site_file, watch.check)
    add_editor(app, store, read_walls)
    commissioning = Commissioning(view, watch, store)
    add_commissioning(app, commissioning)
    http_server = HttpServer(app)

    def serve_http() -> None:
        try:
            http_server.run([listener])
        finally:
            stop.set()

    http = threading.Thread(target=serve_http, name="http", daemon=True)
    http.start()
    log.info(
        "serving site %r with the %s engine on port %d", node.site.name, node.engine.name, listener.getsockname()[1]
    )
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    try:
        with watch, TaskRunner(commissioning, broker, stop, logged=False) as shipper, ExitStack() as stack:
            commissioning.rollout.undelivered = lambda: shipper.retained.problem
            hearing = TaskRunner(node.telemetry.inbox, broker, stop, logged=False, keeps_late=True)
            hearing.on_connection = node.telemetry.inbox.reconnected
            stack.enter_context(hearing)
            reading = TaskRunner(
                view.gateways, broker, stop, logged=False, keeps_late=True, rest_s=REST_S, optional=GATEWAY_FILTERS
            )
            reading.on_connection, reading.on_pause = view.gateways.reconnected, view.gateways.paused
            stack.enter_context(reading)
            if asking := node.team.asking:
                asking.wake = stack.enter_context(TaskRunner(asking, broker, stop, logged=False)).wake
            run_nodes([runner], commissioning.rollout, stop)
    finally:
        http_server.should_exit = True
        node.close()
        http.join(3)
