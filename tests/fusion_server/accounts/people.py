"""Servers with accounts, and the browsers and programs that use them."""

from contextlib import ExitStack, contextmanager

import httpx

from crossfix.fusion_server.api.access import Access
from crossfix.fusion_server.assembly import assemble
from crossfix.fusion_server.history.store import Store
from crossfix.fusion_server.history.writer import HistoryWriter
from crossfix.locating.engines import open_engine
from crossfix.shared.transport.drops import Drops
from tests.fusion_server.rest import ADMIN, client_of

PASSWORD = "correct horse"
TOKENS = Access(token="reading-token", admin_token="changing-token")


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


@contextmanager
def worker(site, location, access=TOKENS):
    """Give a client of a server that fuses nothing, so that any number can share a history."""
    history = location and HistoryWriter(Store(location), site, Drops(), [])
    node, view = assemble(site, open_engine(site), Drops(), history, [] if history else None)
    with ExitStack() as stack:
        stack.callback(node.close)
        client = stack.enter_context(client_of(view, access))
        client.view = view
        yield client


def add(api, name, role, **more):
    """Add a user with the usual password, or a key. Return the answer."""
    password = {} if more.get("type") == "key" else {"password": PASSWORD}
    response = api.post("/users", json={"name": name, "role": role, **password, **more}, headers=ADMIN)
    assert response.status_code == 201, response.text
    return response.json()


def key(api, name, role, **limits):
    """Add a key, and return the header that bears it."""
    return bearer(add(api, name, role, type="key", **limits)["secret"])


def try_password(api, name, password=PASSWORD):
    response = api.post("/session", json={"name": name, "password": password})
    api.cookies.clear()
    return response


def cookie_of(response: httpx.Response):
    assert response.status_code == 204, response.text
    return {"Cookie": "; ".join(f"{name}={value}" for name, value in response.cookies.items())}


def sign_in(api, name, password=PASSWORD):
    """Return the header that a browser would send from then on."""
    return cookie_of(try_password(api, name, password))


def audit(api, **query):
    """Return the entries, oldest first."""
    response = api.get("/audit", params=query, headers=ADMIN)
    assert response.status_code == 200, response.text
    return response.json()["entries"][::-1]
