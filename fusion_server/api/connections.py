"""Limits on HTTP clients, so that idle and slow ones cannot shut others out or fail the health checks."""

import asyncio
import heapq
import socket
import time

import uvicorn
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

#: Requests that are being answered at once, and how many of them may be streams. More get 503, but never health checks.
MAX_REQUESTS, MAX_STREAMS = 600, 500
#: Above this many sockets the longest idle are closed. With those just accepted, it stays under the usual limit of
#: 1,024 open files, so the broker and the history can always reconnect.
MAX_SOCKETS = 700
_ACCEPTED_AT_ONCE, _KERNEL_QUEUE = 64, 2048
#: The time and the size that a request's line and headers may take.
HEAD_S, MAX_HEAD_BYTES = 10.0, 64 << 10
#: A client that takes nothing of its answer for this long is dropped. A stream resumes with no event lost.
STALL_S = 60.0


class HttpServer(uvicorn.Server):
    """Uvicorn, within the limits above."""

    def __init__(self, app: ASGIApp) -> None:
        config = uvicorn.Config(
            _RequestLimit(app),
            http=_Connection,
            backlog=_ACCEPTED_AT_ONCE,
            access_log=False,  # Paths name tags.
            log_config=None,
            log_level="warning",
            server_header=False,
            ws="none",
            lifespan="off",
            # A proxy at any address may say that its client speaks HTTPS. No right depends on a forwarded header.
            forwarded_allow_ips="*",
            timeout_graceful_shutdown=1,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """Start listening. asyncio has one number for what it accepts at once and for what may wait, so part them."""
        await super().startup(sockets)
        for listener in sockets or ():
            listener.listen(_KERNEL_QUEUE)

    async def on_tick(self, counter: int) -> bool:
        """Drop overdue clients once a second. Uvicorn calls this ten times as often."""
        if counter % 10 == 0:
            now_s = time.monotonic()
            for connection in list(self.server_state.connections):
                if isinstance(connection, _Connection):
                    connection.drop_if_overdue(now_s)
        return await super().on_tick(counter)


class _Connection(HttpToolsProtocol):
    """One client's socket. Uvicorn alone would wait for ever for a request to arrive or an answer to be taken."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._idle_since_s = self._unsent_since_s = time.monotonic()
        self._head_bytes = self._unsent_bytes = 0
        if len(self.connections) > MAX_SOCKETS:
            idle = (other for other in self.connections if isinstance(other, _Connection) and other._idle)
            # Several go at once, so that a flood does not cost a search for each new socket.
            for oldest in heapq.nsmallest(MAX_SOCKETS // 20, idle, key=lambda other: other._idle_since_s):
                oldest._drop()

    def data_received(self, data: bytes) -> None:
        cycle = self.cycle
        super().data_received(data)
        self._head_bytes = self._head_bytes + len(data) if self.cycle is cycle else 0
        if self._head_bytes > MAX_HEAD_BYTES and self._idle and not self.transport.is_closing():
            self.send_400_response(f"A request may hold at most {MAX_HEAD_BYTES} bytes.")

    def on_response_complete(self) -> None:
        self._idle_since_s = time.monotonic()
        super().on_response_complete()

    def drop_if_overdue(self, now_s: float) -> None:
        """Close the socket if a request is too long in coming, or an answer in being taken."""
        unsent_bytes = self.transport.get_write_buffer_size()
        if unsent_bytes != self._unsent_bytes or not unsent_bytes:
            self._unsent_bytes, self._unsent_since_s = unsent_bytes, now_s
        if now_s - self._unsent_since_s > STALL_S or (self._idle and now_s - self._idle_since_s > HEAD_S):
            self._drop()

    @property
    def _idle(self) -> bool:
        """Whether the client has no whole request in hand, and nothing is left to send to it."""
        return (self.cycle is None or self.cycle.response_complete) and not self.transport.get_write_buffer_size()

    def _drop(self) -> None:
        self.connections.discard(self)
        self.transport.abort()


class _RequestLimit:
    """Middleware that answers 503 above `MAX_REQUESTS` or `MAX_STREAMS`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app, self._requests, self._streams = app, 0, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        stream = scope["path"] == "/api/v1/stream"
        full = self._requests >= MAX_REQUESTS or (stream and self._streams >= MAX_STREAMS)
        if full and scope["path"] not in ("/healthz", "/readyz"):
            detail = f"the server answers {MAX_REQUESTS} requests at once, {MAX_STREAMS} of them streams; try again"
            await JSONResponse({"detail": detail}, 503, {"Retry-After": "1"})(scope, receive, send)
            return
        self._requests, self._streams = self._requests + 1, self._streams + stream
        try:
            await self._app(scope, receive, send)
        finally:
            self._requests, self._streams = self._requests - 1, self._streams - stream
