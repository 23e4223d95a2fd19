"""An HTTP server that stands in for a webhook's receiver or a hub."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Received(NamedTuple):
    method: str
    path: str
    headers: dict[str, str]
    body: bytes
    status: int
    monotonic_s: float


class Receiver(ThreadingHTTPServer):
    """It gives the (status, headers) in `script` first, and then `status`. Clear `awake` to make it hang.

    `pages` holds the (status, JSON) that it answers on some paths. Once `token` is set, any other gets 401.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.script, self.status, self.awake = [], [], 204, threading.Event()
        self.pages, self.token, self.reached = {}, None, False
        self.awake.set()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    @property
    def accepted(self):
        return [json.loads(request.body) for request in self.requests if request.status < 300]

    def __exit__(self, *_):
        self.awake.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body, server = self.rfile.read(int(self.headers["content-length"])), self.server
        server.reached = True
        server.awake.wait()
        status, headers = server.script.pop(0) if server.script else (server.status, {})
        given = {name.lower(): value for name, value in self.headers.items()}
        status, page = self._page(status)
        server.requests.append(Received(self.command, self.path, given, body, status, time.monotonic()))
        self._answer(status, headers, page)

    def do_GET(self):
        status, page = self._page(404)
        self._answer(status, {}, page)

    def _page(self, status):
        if self.server.token and self.headers["authorization"] != f"Bearer {self.server.token}":
            return 401, b""
        status, page = self.server.pages.get(self.path, (status, None))
        return status, b"" if page is None else json.dumps(page).encode()

    def _answer(self, status, headers, page):
        self.send_response(status)
        for name, value in {"content-length": str(len(page)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(page)

    def do_PUT(self):
        self.do_POST()

    def log_message(self, *_):
        pass
