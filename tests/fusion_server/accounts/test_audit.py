import csv
import io
import sqlite3
from contextlib import closing

import pytest

from crossfix.fusion_server.audit import trail
from tests.fusion_server.accounts.people import audit, key, worker
from tests.fusion_server.rest import ADMIN, ZONES, Served
from tests.live import wait_for


@pytest.fixture
def served(room, location):
    with Served(room.changed(zones=ZONES), location) as served:
        served.describe("badge-7", name="Ana Núñez", kind="person")
        served.stand(3, **{"badge-7": (2.37, 3.19), "cart": (6, 3)})
        served.get("/tags")
        yield served


def brief(entries):
    return [(each["who"], each["action"], each["tag"], each["status"]) for each in entries]


def test_it_says_who_read_exported_changed_and_deleted_whose(served):
    api = served.client
    ben, guest = key(api, "Ben", "operator"), key(api, "guest", "viewer", history=False)
    api.get("/tags", headers=ben)
    for _ in range(3):
        page = api.get("/tags/badge-7/history?limit=1", headers=ben).json()
        api.get("/tags/badge-7/history", params={"cursor": page["next"]}, headers=ben)
        api.get("/history?tag=badge-7", headers=guest)
    api.get("/history?tag=badge-7&typo=1", headers=ben)
    api.get("/visits?zone=east", headers=ben)
    api.get("/history/export?tag=cart", headers=ben)
    api.patch("/assets/cart", json={"name": "Blue cart"}, headers=ben)
    api.delete("/tags/badge-7/history", headers=ben)
    served.delete_history("badge-7")
    assert brief(audit(api)[3:]) == [
        ("Ben", "read", "badge-7", 200),
        ("guest", "read", "badge-7", 403),
        ("Ben", "read", None, 200),
        ("Ben", "exported", "cart", 200),
        ("Ben", "changed", "cart", 200),
        ("Ben", "deleted", "badge-7", 403),
        ("admin token", "deleted", "badge-7", 200),
    ]
    assert [each["request"] for each in audit(api, tag="badge-7", who="ben", action="read")] == [
        "GET /api/v1/tags/badge-7/history?limit=1",
        "GET /api/v1/visits?zone=east",
    ]
    assert brief(audit(api, search="NÚÑEZ refused operator")) == [("Ben", "deleted", "badge-7", 403)]
    assert audit(api, search="%") == []
    assert api.get("/audit", params={"search": "word " * 11}, headers=ADMIN).status_code == 400
    assert [each["detail"] for each in audit(api, search="added guest")] == ["added key guest (viewer; no history)"]

    everything, paged, cursor = audit(api), [], None
    while cursor or not paged:
        page = api.get("/audit", params={"limit": 3} | ({"cursor": cursor} if cursor else {}), headers=ADMIN).json()
        paged, cursor = paged + page["entries"], page["next"]
    assert paged[::-1] == everything
    assert audit(api, start=everything[-1]["time_s"] - 1e-4) == everything[-1:]
    text = api.get("/audit/export", headers=ADMIN).content.decode("utf-8-sig")
    assert [row["action"] for row in csv.DictReader(io.StringIO(text))] == [each["action"] for each in paged]
    assert "west" not in text
    assert audit(api)[-1]["request"] == "GET /api/v1/audit/export"
    methods = ("POST", "PUT", "PATCH", "DELETE")
    assert {api.request(method, "/audit", headers=ADMIN).status_code for method in methods} == {405}


def test_entries_outlast_a_locked_database_and_a_stop(room, tmp_path, monkeypatch):
    monkeypatch.setattr("crossfix.fusion_server.history.sqlite_file.TIMEOUT_S", 0.1)
    monkeypatch.setattr(trail, "RETRY_S", 0.1)
    location = str(tmp_path / "h.db")
    with closing(sqlite3.connect(location)) as other:
        with worker(room, location) as api:
            ben = key(api, "ben", "viewer")
            other.execute("BEGIN IMMEDIATE")
            assert api.get("/history/export?tag=cart", headers=ben).status_code == 200
        other.rollback()
    with worker(room, location) as api:
        assert brief(wait_for(lambda: audit(api, who="ben"), 5)) == [("ben", "exported", "cart", 200)]
        wait_for(lambda: not list(tmp_path.glob("*.unwritten-audit/*")), 5)
