"""REST, the stream and access control, on a real HTTP server."""

import csv
import io
import json
import re
import socket
import sqlite3
import struct
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

import pyarrow.parquet as pq
import pytest
from prometheus_client.parser import text_string_to_metric_families

from crossfix.fusion_server.api import download
from crossfix.fusion_server.api.access import Access
from crossfix.fusion_server.history.store import Filter, Store
from crossfix.fusion_server.history.writer import HistoryWriter
from crossfix.locating.engines import open_engine
from crossfix.shared.errors import InputError
from crossfix.shared.transport.drops import Drops
from tests.bus import Bus
from tests.fusion_server.rest import ZONES, client_of
from tests.helpers import plane_waves
from tests.live import wait_for

TOKEN, ADMIN = "reading-token", "deleting-token"
ODD = "=1+1/history %2F<b>"


@contextmanager
def serving(room, folder, access):
    site = room.changed(zones=ZONES, tags={"cart": "Blue Cart"})
    bus = Bus(site, open_engine(site), HistoryWriter(Store(str(folder / "h.db")), site, Drops()), time.time())
    for sequence in range(3):
        for tag, x_m in (("cart", 2), ("bed", 6), (ODD, 3)):
            bus.hear(plane_waves(site, [[x_m, 3, 1.2]], tag=tag, first_sequence=sequence))
        bus.wait(1.1)
    wait_for(lambda: bus.server.history.written == 12)
    with client_of(bus.view, access) as client:
        client.bus = bus
        yield client
    bus.server.close()


@pytest.fixture
def api(room, tmp_path):
    with serving(room, tmp_path, Access()) as client:
        yield client


@pytest.fixture(scope="module")
def guarded(room, tmp_path_factory):
    access = Access("0.0.0.0", TOKEN, ADMIN, ("map.example",), ("https://wms.example",))
    with serving(room, tmp_path_factory.mktemp("guarded"), access) as client:
        yield client


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_tags_with_filters_and_pages(api):
    def ids(**query):
        return [tag["tag"] for tag in api.get("/tags", params=query).json()["tags"]]

    cart = api.get("/tags/cart").json()
    assert (cart["name"], cart["zones"], cart["state"], cart["anchors"]) == ("Blue Cart", ["west"], "fresh", 4)
    assert [cart["x_m"], cart["raw"]["x_m"], cart["vx_m_s"], cart["age_s"]] == pytest.approx([2, 2, 0, 1.1], abs=0.1)
    assert (ids(), ids(zone="west"), ids(search="blue c"), ids(state="stale")) == (
        [ODD, "bed", "cart"],
        [ODD, "cart"],
        ["cart"],
        [],
    )
    page = api.get("/tags?limit=2").json()
    assert (page["total"], ids(after=page["next"])) == (3, ["cart"])
    assert api.get(f"/tags/{quote(ODD, safe='')}").json()["tag"] == ODD
    assert [zone["occupancy"] for zone in api.get("/zones").json()["zones"]] == [2, 1]


def test_a_silent_site_goes_stale_and_then_empty(api):
    assert [anchor["up"] for anchor in api.bus.server.anchors.health(api.bus.now_s)] == [True] * 4
    api.bus.wait(6, 0.5)
    assert api.get("/tags/cart").json()["state"] == "stale"
    assert {(anchor["up"], anchor["state"]) for anchor in api.bus.server.anchors.health(api.bus.now_s)} == {
        (False, "silent")
    }
    api.bus.wait(25, 0.5)
    assert (api.get("/tags/cart").status_code, api.get("/tags").json()["tags"]) == (404, [])
    assert [event["type"] for event in api.get("/events?tag=cart").json()["events"]] == ["enter", "lost"]


def test_a_close_look_at_one_tag(api):
    bearings = api.get("/tags/bed/bearings").json()["bearings"]
    assert bearings[0]["direction"] == pytest.approx([0.880, 0.425, -0.212], abs=0.02)
    found = api.get("/tags/bed/likelihood?cells=2000").json()
    _, row, column = max((p, y, x) for y, line in enumerate(found["probability"]) for x, p in enumerate(line))
    peak_m = [
        corner + (cell + 0.5) * found["cell_m"] for corner, cell in zip(found["min_m"], (column, row), strict=True)
    ]
    assert peak_m == pytest.approx([6, 3], abs=0.2)


def test_history_pages_and_exports(api, monkeypatch):
    monkeypatch.setattr(download, "EXPORT_ROWS", 4)
    first = api.get("/history?limit=5").json()
    rest = api.get("/history", params={"cursor": first["next"]}).json()
    rows = first["positions"] + rest["positions"]
    assert (len(rows), rest["next"]) == (9, None)
    later = api.get("/tags/bed/history", params={"start": rows[3]["time_s"], "order": "newest"}).json()
    assert [row["sequence"] for row in later["positions"]] == [2, 1]
    assert api.get("/history?end=2020-01-01T00:00:00Z").json()["positions"] == []
    assert api.get("/history?end=2020-01-01T00:00:00").status_code == 422

    table = pq.read_table(io.BytesIO(api.get("/history/export?format=parquet").content))
    assert table.to_pylist() == [row | {"zones": json.dumps(row["zones"])} for row in rows]
    cells = list(csv.DictReader(io.StringIO(api.get("/history/export?zone=west").text)))
    assert [row["tag"] for row in cells] == ["'" + ODD, "cart"] * 3
    assert len(api.get("/events/export").text.splitlines()) == 4


def read_stream(response, count):
    """Return the first `count` named messages as (id, name, data)."""
    messages, fields = [], {}
    for line in response.iter_lines():
        fields |= dict([line.split(": ", 1)]) if line else {}
        if not line and "event" in fields:
            messages.append((fields.get("id"), fields["event"], json.loads(fields["data"])))
        if len(messages) == count:
            return messages
        fields = fields if line else {}
    raise AssertionError("the stream ended")


def test_the_stream_filters_and_resumes(api):
    first, *others = api.get("/events").json()["events"]
    with api.stream("GET", "/stream", headers={"Last-Event-ID": str(first["id"])}) as response:
        assert [(int(number), data) for number, _, data in read_stream(response, 2)] == [(e["id"], e) for e in others]
    with api.stream("GET", "/stream?zone=east") as response:
        for tag, x_m in (("west one", 1), ("east one", 7)):
            api.bus.hear(plane_waves(api.bus.site, [[x_m, 3, 1.2]], tag=tag))
        api.bus.wait(0.1)
        seen = {name: data for _, name, data in read_stream(response, 2)}
    assert [seen["enter"]["tag"], *(position["tag"] for position in seen["positions"])] == ["east one"] * 2


def test_a_client_that_never_reads_holds_up_nobody(api):
    with socket.create_connection(("127.0.0.1", api.port)) as stuck, api.stream("GET", "/stream?tag=last") as response:
        stuck.sendall(b"GET /api/v1/stream HTTP/1.1\r\nHost: localhost\r\n\r\n")
        stuck.recv(1)
        for _ in range(10):
            api.bus.server.recent.add([api.bus.server.team.own.by_tag["cart"]] * 20_000)
            time.sleep(0.06)
        api.bus.hear(plane_waves(api.bus.site, [[1, 3, 1.2]], tag="last"))
        api.bus.wait(0.1)
        assert {name for _, name, _ in read_stream(response, 2)} == {"enter", "positions"}


def test_metrics_and_readiness(api):
    api.bus.hear(plane_waves(api.bus.site, [[2, 3, 1.2]], tag="cart", first_sequence=2))
    families = text_string_to_metric_families(api.get(api.root + "/metrics").text)
    values = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert (values["crossfix_fixes_total",], values["crossfix_history_up",]) == (9, 1)
    assert values["crossfix_anchor_received_bytes_total", "a1"] > 1000
    assert values["crossfix_anchor_bearing_residual_degrees", "a1"] < 2
    assert values["crossfix_fix_latency_seconds_count",] > 0
    assert api.get(api.root + "/readyz").status_code == 200
    api.link.answering = False
    assert (api.get(api.root + "/readyz").status_code, api.get(api.root + "/healthz").status_code) == (503, 200)


def test_by_default_no_other_site_can_read_and_nobody_can_delete(api):
    assert [
        api.get("/tags", headers={"Host": host}).status_code for host in ("evil.example", "10.0.0.1", "[::1]:80")
    ] == [400, 400, 200]
    assert "access-control-allow-origin" not in api.get("/tags", headers={"Origin": "https://evil.example"}).headers
    assert api.delete("/tags/cart/history").status_code == 403


@pytest.mark.parametrize(
    "arguments", [("0.0.0.0",), ("",), ("::1", "short"), ("::1", TOKEN, TOKEN), ("::1", None, None, (), ("*",))]
)
def test_unsafe_settings_are_refused(arguments):
    with pytest.raises(InputError, match="token"):
        Access(*arguments)


def test_the_newest_events_come_first_if_asked(api):
    oldest_first = api.get("/events").json()["events"]
    newest = api.get("/events", params={"order": "newest", "limit": 2}).json()
    assert newest == {"events": oldest_first[:-3:-1], "last_id": oldest_first[-1]["id"], "more": True}
    stored = api.bus.server.history.store.events(Filter(), 0, 2, newest_first=True)
    assert [event["id"] for event in stored] == [event["id"] for event in newest["events"]]


def test_the_token_guards_all_but_health_and_the_page(guarded):
    paths = guarded.get(guarded.root + "/openapi.json", headers=bearer(TOKEN)).json()["paths"]
    assert len(paths) > 15
    for path in [*paths, "/openapi.json", "/static/%2e%2e/node.py", "/", "/static/index.html"]:
        public = path in ("/healthz", "/readyz", "/", "/static/index.html")
        for headers in ({}, bearer("wrong-token")):
            status = guarded.get(guarded.root + path.replace("{id}", "cart"), headers=headers).status_code
            assert status == 200 if public else status in (401, 404 if "%2e" in path else 401), path
    assert guarded.get(guarded.root + "/docs").headers["location"] == "./?then=docs"
    for host, status in (("map.example", 200), ("192.168.1.9:8000", 200), ("evil.example", 400)):
        assert guarded.get("/tags", headers=bearer(TOKEN) | {"Host": host}).status_code == status
    allowed = guarded.get("/tags", headers=bearer(TOKEN) | {"Origin": "https://wms.example"})
    assert allowed.headers["access-control-allow-origin"] == "https://wms.example"


def test_the_cookie_reads_and_only_the_admin_token_deletes(guarded):
    cookie = guarded.post("/session", headers=bearer(TOKEN)).headers["set-cookie"]
    assert ("HttpOnly" in cookie, "SameSite=strict" in cookie, TOKEN in cookie) == (True, True, False)
    assert (guarded.get("/tags/bed").status_code, guarded.delete("/tags/bed/history").status_code) == (200, 401)
    assert guarded.get("/tags/bed", headers=bearer("wrong-token")).status_code == 401
    guarded.cookies.clear()
    assert guarded.get("/tags", headers={"Cookie": cookie.split(";")[0].replace("=", "=9")}).status_code == 401
    assert guarded.delete("/tags/bed/history", headers=bearer(TOKEN)).status_code == 403

    threading.Timer(0.5, guarded.bus.wait, [0.05]).start()  # The fusion loop takes part in a deletion.
    assert guarded.delete("/tags/bed/history", headers=bearer(ADMIN)).json() == {"deleted": 4}
    left = "".join(guarded.get(path, headers=bearer(TOKEN)).text for path in ("/tags", "/history", "/events", "/zones"))
    assert ("bed" in left, "cart" in left) == (False, True)


def test_a_cookie_ends_when_it_expires(guarded, monkeypatch):
    monkeypatch.setattr("crossfix.fusion_server.api.gate.READING_SESSION_S", -1)
    cookie = guarded.post("/session", headers=bearer(TOKEN)).headers["set-cookie"].split(";")[0]
    guarded.cookies.clear()
    assert guarded.get("/tags", headers={"Cookie": cookie}).status_code == 401


@pytest.mark.slow
def test_schemathesis_finds_no_500_and_no_answer_outside_the_spec(guarded, tmp_path):
    command = [Path(sys.executable).with_name("schemathesis"), "run", guarded.root + "/openapi.json"]
    command += ["--header", f"Authorization: Bearer {TOKEN}", "--exclude-path", "/api/v1/stream", "--seed", "1"]
    command += ["--checks", "not_a_server_error,response_schema_conformance", "--phases", "coverage,fuzzing"]
    result = subprocess.run([*command, "--max-examples", "10"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert int(re.search(r"(\d+) generated", result.stdout)[1]) > 200


def test_a_deleted_tag_is_taken_off_streams_even_with_a_packet_under_way(api):
    bus, node = api.bus, api.bus.server
    with api.stream("GET", "/stream?interval_s=1") as response:
        time.sleep(0.1)  # The stream's first turn, after which positions wait for a second.
        bus.hear(plane_waves(bus.site, [[6, 3, 1.2]], tag="bed", first_sequence=3))
        part = plane_waves(bus.site, [[6, 3, 1.2]], tag="bed", first_sequence=4)
        bus.hear(part[part.anchor < 3])
        node.stores.request_deletion("bed")
        bus.wait(0.5)
        bus.hear(plane_waves(bus.site, [[2, 3, 1.2]], tag="cart", first_sequence=3))
        bus.wait(0.1)
        messages = [(name, data) for _, name, data in read_stream(response, 2)]
    assert ("forget", {"tag": "bed"}) in messages
    assert '"bed"' not in json.dumps(messages[messages.index(("forget", {"tag": "bed"})) + 1 :])
    assert (api.get("/tags/bed").status_code, node.recent.last_of("bed")) == (404, None)
    assert {position["tag"] for batch in node.recent.after(0) for position in batch.positions} == {"cart", ODD}


def test_deleting_is_not_called_done_while_a_reader_keeps_the_old_pages(room, tmp_path, monkeypatch):
    def traces():
        """The audit keeps the id, so look for the places. Another process does: closing a file ends SQLite's locks."""
        content = subprocess.run(["cat", *tmp_path.glob("h.db*")], capture_output=True).stdout
        return any(struct.pack(">d", position["x_m"]) in content for position in stored)

    def delete():
        threading.Timer(0.5, api.bus.wait, [0.05]).start()
        return api.delete("/tags/cart/history", headers=bearer(ADMIN))

    monkeypatch.setattr("crossfix.fusion_server.history.sqlite_file.TIMEOUT_S", 1)
    with serving(room, tmp_path, Access(admin_token=ADMIN)) as api:
        stored = api.get("/tags/cart/history").json()["positions"]
        assert traces()
        with closing(sqlite3.connect(tmp_path / "h.db")) as reader:
            reader.execute("BEGIN").execute("SELECT count(*) FROM crossfix_positions")
            answer = delete()
            assert (answer.status_code, "another program is reading" in answer.json()["detail"]) == (503, True)
            assert api.get("/tags/cart/history").json()["positions"] == []
        wait_for(lambda: not traces())
        assert delete().json() == {"deleted": 0}


def test_a_floor_filters_tags_history_events_exports_and_the_stream(room, tmp_path):
    floors = [{"name": "ground", "level_m": 0}, {"name": "first", "level_m": 4}]
    site = room.changed(floors=floors, area={**room.area.model_dump(), "max_m": [8, 6, 8]})
    with serving(site, tmp_path, Access()) as api:
        for path in ("/tags", "/history", "/tags/cart/history", "/events", "/history/export", "/events/export"):
            assert ["cart" in api.get(path, params={"floor": name}).text for name in ("ground", "first")] == [
                True,
                False,
            ]
        row = next(csv.DictReader(io.StringIO(api.get("/history/export").text)))
        assert (row["floor"], row["inside"]) == ("ground", "true")
        with api.stream("GET", "/stream?floor=first") as response:
            cart = api.bus.server.team.own.by_tag["cart"]
            api.bus.server.recent.add([cart, cart | {"floor": "first"}])
            assert [position["floor"] for position in read_stream(response, 1)[0][2]] == ["first"]
