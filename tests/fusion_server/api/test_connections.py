"""Idle and slow HTTP clients, against the real server with small limits."""

import asyncio
import socket
import threading
from contextlib import ExitStack, suppress

import httpx
import pytest
from starlette.applications import Starlette
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from crossfix.fusion_server.api import connections
from tests.live import wait_for


async def endless(chunk):
    while True:
        yield chunk
        await asyncio.sleep(0.01)


class Served:
    def __init__(self, stack):
        routes = [Route(path, Response("ok")) for path in ("/healthz", "/api/v1/tags")]
        routes.append(Route("/api/v1/stream", lambda _: StreamingResponse(endless(b"."))))
        routes.append(Route("/export", lambda _: StreamingResponse(endless(bytes(1 << 20)))))
        self.stack, self.server = stack, connections.HttpServer(Starlette(routes=routes))
        listener = socket.create_server(("127.0.0.1", 0))
        self.address = listener.getsockname()
        thread = threading.Thread(target=self.server.run, args=([listener],))
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, self.server, "should_exit", True)
        wait_for(lambda: self.server.started)

    def connect(self, sent=b""):
        client = self.stack.enter_context(socket.create_connection(self.address, timeout=30))
        client.sendall(sent)
        return client

    def ask(self, path):
        client = self.connect(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        return client, int(client.recv(12).split()[1])


@pytest.fixture
def served():
    with ExitStack() as stack:
        yield Served(stack)


def test_idle_sockets_give_way_to_requests_and_not_to_streams(served, monkeypatch):
    monkeypatch.setattr(connections, "HEAD_S", 600)
    monkeypatch.setattr(connections, "MAX_SOCKETS", 20)
    stream, _ = served.ask("/api/v1/stream")
    idle = [served.connect() for _ in range(100)]
    assert [served.ask(path)[1] for path in ("/healthz", "/api/v1/tags")] == [200, 200]
    assert idle[0].recv(1) == b""
    assert len(served.server.server_state.connections) <= 20
    assert all(stream.recv(1) for _ in range(600))


def test_full_streams_leave_room_for_requests_and_full_requests_for_health(served, monkeypatch):
    monkeypatch.setattr(connections, "MAX_STREAMS", 2)
    monkeypatch.setattr(connections, "MAX_REQUESTS", 3)
    streams = [served.ask("/api/v1/stream") for _ in range(3)]
    assert [status for _, status in streams] == [200, 200, 503]
    wait_for(lambda: served.ask("/export")[1] == 200)
    refusal = httpx.get(f"http://127.0.0.1:{served.address[1]}/api/v1/tags")
    assert (refusal.status_code, refusal.headers["retry-after"], served.ask("/healthz")[1]) == (503, "1", 200)
    streams[0][0].close()
    wait_for(lambda: served.ask("/api/v1/stream")[1] == 200)


def test_half_a_request_and_an_unread_answer_are_dropped_but_a_stream_stays(served, monkeypatch):
    stream, _ = served.ask("/api/v1/stream")
    served.ask("/export")
    served.connect(b"GET /healthz HTTP/1.1\r\nHo")
    wait_for(lambda: len(served.server.server_state.connections) == 3)
    monkeypatch.setattr(connections, "HEAD_S", 0.2)
    monkeypatch.setattr(connections, "STALL_S", 0.2)
    wait_for(lambda: len(served.server.server_state.connections) == 1)
    assert [one.client for one in served.server.server_state.connections] == [stream.getsockname()]


def test_headers_without_end_are_refused(served):
    client = served.connect(b"GET /healthz HTTP/1.1\r\nCookie: ")
    with suppress(ConnectionError):
        client.sendall(b"x" * (connections.MAX_HEAD_BYTES + 1))
    assert client.recv(12) == b"HTTP/1.1 400"
