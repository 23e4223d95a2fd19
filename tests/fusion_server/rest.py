"""A site in one process, on a clock that the test turns, with a client for its REST routes."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import httpx
import uvicorn

from crossfix.fusion_server.api.access import Access
from crossfix.fusion_server.api.app import create_app
from crossfix.fusion_server.assets.choice import Choice
from crossfix.fusion_server.history.store import Store
from crossfix.fusion_server.history.writer import HistoryWriter
from crossfix.fusion_server.server import listen
from crossfix.locating.engines import open_engine
from crossfix.shared.transport.drops import Drops
from tests.bus import Bus
from tests.helpers import plane_waves
from tests.live import wait_for

ADMIN = {"Authorization": "Bearer changing-token"}
ZONES = [
    {"name": "west", "polygon_m": [[0, 0], [4, 0], [4, 6], [0, 6]]},
    {"name": "east", "polygon_m": [[4, 0], [8, 0], [8, 6], [4, 6]]},
]


@contextmanager
def serving(app):
    """Serve an application on a real HTTP server, and give a client for its routes."""
    listener = listen("127.0.0.1", 0)
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", ws="none", lifespan="off"))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    port = listener.getsockname()[1]
    with httpx.Client(base_url=f"http://127.0.0.1:{port}/api/v1", timeout=60, trust_env=False) as client:
        client.root, client.port = f"http://127.0.0.1:{port}", port
        try:
            yield client
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


@contextmanager
def client_of(view, access):
    """Serve a server's routes."""
    stop, link = threading.Event(), SimpleNamespace(answering=True)
    with serving(create_app(view, link, access, stop)) as client:
        client.link = link
        try:
            yield client
        finally:
            stop.set()


class Served:
    """A context manager. With no location it keeps no history."""

    def __init__(self, site, location=None, epoch_s=None):
        self.epoch_s = epoch_s or float(int(time.time()))
        self.bus = Bus(
            site, open_engine(site), location and HistoryWriter(Store(location), site, Drops()), self.epoch_s
        )
        self.bus.now_s = -0.5  # An anchor that has just started holds packets for a step, so the first fixes are at 0.
        self.node, self._stack = self.bus.server, ExitStack()
        self._stack.callback(self.node.close)
        self.client = self._stack.enter_context(client_of(self.bus.view, Access(admin_token="changing-token")))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()

    def stand(self, seconds=1, **places_m):
        """Have tags send once a second from (x, y)."""
        for _ in range(seconds):
            for tag, place_m in places_m.items():
                self.bus.hear(
                    plane_waves(self.bus.site, [[*place_m, 1.2]], tag=tag, first_sequence=round(self.bus.now_s))
                )
            self.bus.wait(round(self.bus.now_s) + 1 - self.bus.now_s, 0.5)

    def get(self, path, status=200, **query):
        """Ask, once the history has caught up."""
        wait_for(lambda: not self.node.history or not self.node.history.backlog)
        response = self.client.get(path, params=query or None)
        assert response.status_code == status, response.text
        return response.json()

    def describe(self, tag, **edit):
        response = self.client.patch(f"/assets/{tag}", json=edit, headers=ADMIN)
        assert response.status_code == 200, response.text
        return response.json()

    def change(self, method, path, status=200, **body):
        response = self.client.request(method, path, json=body, headers=ADMIN)
        assert response.status_code == status, response.text
        return response.content and response.json()

    def choice(self, kind):
        return Choice(self.node.assets, frozenset([kind]))

    def upload(self, content):
        return self.client.post("/assets.csv", content=content, headers=ADMIN)

    def delete_history(self, id, of="tags"):
        with ThreadPoolExecutor() as pool:
            answer = pool.submit(self.client.delete, f"/{of}/{id}/history", headers=ADMIN)
            wait_for(lambda: self.bus.publish() or answer.done())
        assert answer.result().status_code == 200
