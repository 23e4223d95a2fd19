"""The editor's routes, rollouts and radios, given requests and messages with slips in them."""

import json
import threading
from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace

import pytest
import tomlkit

from crossfix.fusion_server.api import planning
from crossfix.fusion_server.api.access import Access
from crossfix.fusion_server.api.app import create_app
from crossfix.fusion_server.api.commissioning import add_commissioning
from crossfix.fusion_server.api.editor import add_editor
from crossfix.fusion_server.commissioning.setup_server import create_setup_app
from crossfix.fusion_server.editing.store import SiteStore
from crossfix.importers.drawings.walls import read_walls
from crossfix.shared.site import load_site
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.offer import SITE_FILE, Package, make_offer
from tests.fusion_server.rest import ADMIN, serving
from tests.fuzz import building
from tests.fuzz.mutations import WORDS, altered, fuzz, retyped
from tests.helpers import plane_waves
from tests.shipping import Shipping

ACCESS = Access(admin_token=ADMIN["Authorization"].split()[1])
FLOOR = {"lines_m": [building.SQUARE_M, [[0, 3], [3, 3]]], "box_m": [[0, 0], [8, 6]], "door_m": 2}


@contextmanager
def client_of(app):
    with serving(app) as client:
        client.headers = ADMIN
        yield client


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    store = SiteStore(tmp_path_factory.mktemp("editor") / "site.toml")
    with pytest.MonkeyPatch.context() as patch, client_of(create_setup_app(store, read_walls, ACCESS)) as client:
        patch.setattr(planning, "run_apart", lambda work, _: work())
        for name in ("forecast.PLACES", "proposal.PLACES", "proposal.SPOTS"):
            patch.setattr(f"crossfix.survey.planning.{name}_PER_FLOOR", 20)
        yield client, store


@fuzz
def test_fuzz_editor_routes(editor, random):
    (client, store), values = editor, building.VALUES
    store.site_file.write_text(before := tomlkit.dumps(values))
    method, path, body = random.choice(
        [
            ("PUT", "site", {"values": values, "base": store.read().version, "note": "A note"}),
            ("PUT", "site", {"values": values, "base": store.read().version}),
            ("POST", "check", {"values": values}),
            ("POST", "merge", {"base": values, "mine": values, "theirs": values, "winner": "theirs"}),
            ("POST", "forecast", {"values": values}),
            ("POST", "proposal", {"values": values, "count": 2, "keep": True}),
            ("POST", "rooms", FLOOR),
            ("POST", f"revisions/{random.choice(['1', '0', '-1', '9' * 30])}/restore", {"base": None}),
            ("POST", f"walk/{random.choice(['start', 'here', 'fit', 'save'])}", {"tag": "t", "position_m": [1, 1, 1]}),
        ]
    )
    response = client.request(method, f"editor/{path}", content=json.dumps(altered(random, body)))
    if response.is_success:
        assert load_site(store.site_file) and client.get("editor/site").is_success
    else:
        assert response.is_client_error and response.json()["detail"]
        assert store.site_file.read_text() == before


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    site = Shipping(tmp_path_factory.mktemp("live"))
    app = create_app(site.view, SimpleNamespace(answering=True), ACCESS, threading.Event())
    add_editor(app, site.store, read_walls)
    add_commissioning(app, site.commissioning)
    with client_of(app) as client:
        yield site, client


@fuzz
def test_fuzz_levels_statuses_and_their_routes(live, random):
    site, client = live
    status = {"online": True, "revision": "0" * 16, "offer": "1" * 16, "refusal": "No", "silent_s": 0, "reports": 5}
    kind, payload = random.choice([("levels", {"source": "report", "rssi_dbm": {"t1": -40}}), ("status", status)])
    topic = site.server.topics.of(kind, random.choice(["a1", "spare", "a/b", "x" * 100]))
    site.publish([Message(topic, json.dumps(altered(random, payload)).encode())])
    site.publish()
    word = random.choice(["t1", *WORDS])
    assert client.get("rollout").is_success and client.get("anchors").is_success and client.get("radios").is_success
    assert client.get("radios", params={"tag": word}).status_code in (200, 400, 422)
    assert client.post("rollout/undo", params={"revision": word}).is_client_error
    assert client.get("editor/plans", params={"image": f"{word}.png"}).is_client_error


def test_a_running_server_gives_the_forecast_that_setup_does(editor, live):
    clients, draft = (editor[0], live[1]), {"values": building.VALUES}
    alone, apart = (client.post("editor/forecast", json=draft).json() for client in clients)
    assert apart.keys() == alone.keys() and list(apart["maps_m"]) == ["down", "up"] and apart["mean_m"] > 0


@pytest.fixture(scope="module")
def shipping(tmp_path_factory):
    site = Shipping(tmp_path_factory.mktemp("shipping"))
    for sequence in range(10):  # A new tag's first packets are held back.
        site.hear(plane_waves(site.site, [[5, 4, 1.1]], first_sequence=sequence))
        site.wait(0.2)
    site.sequences = count(10)
    return site


@fuzz
def test_fuzz_offers_leave_the_anchors_on_the_servers_revision(shipping, random):
    site, topics = shipping.site, shipping.server.topics
    offer, files = make_offer(site, None)
    part, offer = files["site"][SITE_FILE], offer.model_dump(mode="json") | {"revision": "0" * 16}
    if random.random() < 0.5:
        offer = altered(random, offer)
    else:  # The digests are right, so the site itself is read.
        part = random.choice([retyped(random, part), json.dumps(altered(random, json.loads(part))).encode()]) or b" "
        offer["packages"]["site"] = Package.of({SITE_FILE: part}).model_dump()
    payloads = {topics.piece("site", 0): part, topics.rollout: json.dumps(offer).encode()}
    shipping.publish([Message(topic, payload, retain=True) for topic, payload in payloads.items()])
    shipping.wait(0.2, 0.05)
    sequence = next(shipping.sequences)
    shipping.hear(plane_waves(site, [[5, 4, 1.1]], first_sequence=sequence))
    position = shipping.server.team.own.by_tag["t1"]
    assert (position["sequence"], position["anchors"]) == (sequence, 4)
