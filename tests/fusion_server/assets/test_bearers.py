"""Assets that outlive their tags, and tags that pass from one asset to the next."""

import csv
import io

import pytest
import sqlalchemy as sa

from crossfix.fusion_server.history import database, migrations, store
from crossfix.fusion_server.history.changes import Changes
from crossfix.fusion_server.history.schema import positions, present
from crossfix.fusion_server.history.store import Filter, Store
from crossfix.shared.transport.broker import Message
from tests.fusion_server.accounts.people import key
from tests.fusion_server.history.rows import sample
from tests.fusion_server.rest import ADMIN, Served

RULES = [{"name": "In west", "when": "enters", "zone": "west"}]


def times(served, route="/history", **query):
    """Return (name, seconds from the start) of each row."""
    rows = served.get(route, **query)["positions" if route == "/history" else route[1:]]
    return [(row["name"], row["time_s"] - served.epoch_s) for row in rows]


def stays(served, **query):
    visits = served.get("/visits", **query)["visits"]
    return [(v["name"], v["zone"], v["start_s"] - served.epoch_s, v["duration_s"]) for v in visits]


def reissued(served):
    """Ann wears a band for 3 s, and then a nurse does, in the same room. Return their ids."""
    ann = served.describe("band", name="Ann", kind="patient")["id"]
    served.stand(3, band=(2, 3))
    bob = served.change("POST", "/assets", 201, tag="band", name="Bob", kind="nurse")["id"]
    served.stand(2, band=(2, 3))
    return ann, bob


def test_a_reissued_tag_leaves_its_past_with_its_earlier_bearer(site, location, monkeypatch):
    with Served(site.changed(alerts=RULES), location) as served:
        ann, bob = reissued(served)
        past, present = [("Ann", 0), ("Ann", 1), ("Ann", 2)], [("Bob", 3), ("Bob", 4)]
        assert times(served, tag="band") == past + present
        for few in (16, 0):  # Period by period, and sifted.
            monkeypatch.setattr(store, "FEW_PERIODS", few)
            assert times(served, asset=ann) == times(served, kind="Patient") == past
            assert times(served, asset=bob, order="newest") == present[::-1]
        assert stays(served) == [("Ann", "west", 0, 3), ("Bob", "west", 3, 2)]
        assert stays(served, asset=bob) == stays(served, open=True) == stays(served, start=served.epoch_s + 3)
        assert stays(served, cursor=served.get("/visits", limit=1)["next"]) == [("Bob", "west", 3, 2)]
        assert [(each["asset"], each["duration_s"]) for each in served.get("/visits")["totals"]["by_tag"]] == [
            (ann, 3),
            (bob, 2),
        ]
        assert (times(served, "/events", kind="patient"), times(served, "/events", kind="nurse")) == ([("Ann", 0)], [])
        assert len(served.node.history.store.events(Filter(assets=served.choice("patient")), 0, 9)) == 1
        assert served.node.history.store.events(Filter(assets=served.choice("nurse")), 0, 9) == []
        assert served.get("/alerts", state="cleared")["alerts"][0]["message"] == "Ann entered west"
        assert sum(cell["duration_s"] for cell in served.get("/heatmap", kind="nurse")["cells"]) == pytest.approx(1)
        assert [zone["tags"] for zone in served.get("/zones", kind="nurse")["zones"]] == [["band"], []]
        assert [zone["occupancy"] for zone in served.get("/zones", kind="patient")["zones"]] == [0, 0]
    with Served(site, location, served.epoch_s + 6) as again:
        (former,) = again.get("/assets", untagged=True)["assets"]
        assert (former["id"], former["tag"], former["state"]) == (ann, None, "gone")
        assert former["last_seen"]["time_s"] == served.epoch_s + 2
        assert former["periods"] == [{"tag": "band", "start_s": None, "end_s": served.epoch_s + 3}]


def test_a_replaced_tag_keeps_the_assets_history_whole(served):
    served.stand(2, cart=(2, 3), spare=(6, 3))
    cart = served.change("PUT", "/assets/cart/tag", tag="spare")
    assert (cart["name"], cart["tag"], cart["last_seen"]["tag"]) == ("Blue Cart", "spare", "cart")
    served.stand(2, cart=(2, 3), spare=(6, 3))
    served.describe("spare", name="Red Cart")
    rows = served.get("/history", asset=cart["id"])["positions"]
    assert [(row["tag"], row["name"]) for row in rows] == 2 * [("cart", "Red Cart")] + 2 * [("spare", "Red Cart")]
    assert stays(served, asset=cart["id"]) == [("Red Cart", "west", 0, 2), ("Red Cart", "east", 2, 2)]
    assert {tag["tag"]: tag["name"] for tag in served.get("/tags")["tags"]} == {"cart": None, "spare": "Red Cart"}


@pytest.mark.parametrize("deleted", ["Ann", "Bob"])
def test_deleting_a_person_deletes_just_their_periods(site, location, deleted):
    with Served(site.changed(alerts=RULES), location) as served:
        ids = dict(zip(("Ann", "Bob"), reissued(served), strict=True))
        read = (times, stays, lambda served: times(served, "/events"), lambda served: times(served, "/alerts"))
        expected = [[row for row in each(served) if row[0] != deleted] for each in read]
        served.delete_history(ids[deleted], "assets")
        late = sample("band", served.epoch_s + (1.5 if deleted == "Ann" else 3.5))
        served.node.history.store.write(Changes([late]))  # As from a worker in which it had waited.
        assert [each(served) for each in read] == expected
        assert served.get(f"/assets/{ids[deleted]}")["last_seen"] is None
        assert served.get("/tags")["total"] == (deleted == "Ann")


def test_a_person_whose_tag_has_not_been_heard_since_is_shown_nowhere(served):
    ann = served.describe("band", name="Ann")["id"]
    served.stand(2, band=(2, 3))
    served.change("PUT", "/assets/band/tag", tag=None)
    served.delete_history(ann, "assets")
    assert (served.get("/tags")["tags"], times(served)) == ([], [])


def test_a_tag_that_is_described_anew_after_a_removal_brings_no_past(served):
    served.describe("band", name="Ann")
    served.stand(2, band=(2, 3))
    served.change("DELETE", "/assets/band", 204)
    assert served.describe("band", name="Bob")["last_seen"] is None
    served.stand(1, band=(2, 3))
    assert times(served) == [(None, 0), (None, 1), ("Bob", 2)]


def test_a_handover_can_be_dated_back_and_taken_back(served):
    ann, bob = reissued(served)
    for since, cause in ((served.epoch_s + 1, "cannot be earlier"), (served.epoch_s + 60, "ahead of the server's")):
        assert cause in served.change("PUT", f"/assets/{ann}/tag", 400, tag="band", since=since)["detail"]
    in_use = served.client.put(f"/assets/{ann}/tag", json={"tag": "band"}, headers=ADMIN | {"If-None-Match": "*"})
    assert (in_use.status_code, "Bob" in in_use.text) == (412, True)
    again = served.change("PUT", f"/assets/{ann}/tag", tag="band", since=served.epoch_s + 3)
    assert again["periods"] == [{"tag": "band", "start_s": None, "end_s": None}]
    served.change("PUT", f"/assets/{bob}/tag", tag="band", since=served.epoch_s + 1)
    assert [name for name, _ in times(served)] == ["Ann", "Bob", "Bob", "Bob", "Bob"]
    assert "no asset has" in served.get("/history", 400, asset="band")["detail"]
    assert "needs a name" in served.change("POST", "/assets", 400, tag="band")["detail"]


def test_a_stream_follows_the_kind_as_a_tag_changes_hands(served):
    served.describe("band", kind="patient")
    with served.client.stream("GET", "/stream?kind=nurse") as response:
        served.stand(1, band=(2, 3), other=(3, 3))
        served.change("POST", "/assets", 201, tag="band", name="Bob", kind="nurse")
        served.stand(1, band=(2, 3), other=(3, 3))
        first = next(line for line in response.iter_lines() if line.startswith("data"))
    assert (first.count('"tag"'), "Bob" in first) == (1, True)


def test_spellings_of_one_id_are_pointed_out_and_those_of_one_kind_joined(served):
    served.stand(AABBCCDDEEFF=(2, 3))
    summary = served.upload("tag,kind\naa:bb:cc:dd:ee:ff,Pump\np-1,pump\np1,PUMP\n").json()
    assert summary["similar"] == {"aa:bb:cc:dd:ee:ff": ["AABBCCDDEEFF"]}
    assert served.describe("aa-bb-cc-dd-ee-ff", kind="pump")["similar"] == ["AABBCCDDEEFF", "aa:bb:cc:dd:ee:ff"]
    assert {asset["kind"] for asset in served.get("/assets", kind="pump")["assets"]} == {"Pump"}


def test_a_download_for_people_has_local_times_a_telling_name_and_whole_umlauts(site, tmp_path):
    with Served(site.changed(time_zone="Europe/Berlin"), str(tmp_path / "h.db"), 4_118_076_000.0) as served:
        id = served.describe("p", name='Süd "7"')["id"]
        served.stand(2, p=(2, 3))
        stays(served)
        for route, column in (("history", "time"), ("events", "time"), ("visits", "start")):
            response = served.client.get(f"/{route}/export", params={"format": "excel", "asset": id})
            assert response.content.startswith(b"\xef\xbb\xbf")
            row = next(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))
            assert (row["name"], row[column]) == ('Süd "7"', "2100-07-01 00:00:00")
        assert response.headers["content-disposition"] == (
            'attachment; filename="room_visits_Sud-7_2100-07-01.csv"; '
            "filename*=UTF-8''room_visits_S%C3%BCd-7_2100-07-01.csv"
        )
        assert served.client.get("/visits/export").text.startswith('"tag","name","zone","floor","start_s"')


def test_time_outside_is_kept_and_found_in_an_older_history(site, location):
    inside = {0: True, 10: False, 20: False, 30: True, 40: False, 50: False, 900: False, 910: False}
    old = Store(location).database
    with database.write_transaction(old.engine) as connection:
        migrations.migrate(connection, 6)
        connection.execute(positions.insert(), [sample("a", time_s, inside=is_in) for time_s, is_in in inside.items()])
        connection.execute(present.insert().values(tag="a"))
        rows = "('a', 'Pump', '{}'), ('b', 'pump', '{}'), ('c', 'pump', '{\"k\": \"v\"}')"
        connection.execute(sa.text(f"INSERT INTO crossfix_assets (tag, kind, labels) VALUES {rows}"))
    old.close()
    with Served(site.changed(history={"retention_days": 36_500}), location, 920.0) as served:
        back = sample("a", 915, ("west",))
        served.node.history.store.write(Changes([back], moved=[back]))
        found = served.get("/visits", outside=True)["visits"]
        assert [(v["zone"], v["start_s"], v["end_s"]) for v in found] == [
            (None, 10, 30),
            (None, 40, 50),
            (None, 900, 915),
            ("west", 915, None),
        ]
        assert len(served.get("/visits")["visits"]) == 1
        described = served.get("/assets", kind="pump")["assets"]
        assert [(each["kind"], each["labels"]) for each in described] == [("pump", {})] * 2 + [("pump", {"k": "v"})]


def test_a_limited_operator_cannot_take_a_colleagues_tag_under_another_spelling(served):
    served.describe("AABBCCDDEE01", name="Dr Quill", kind="person")
    served.stand(AABBCCDDEE02=(2, 3))
    said = Message(served.node.topics.of("telemetry", "g"), b'[{"tag": "pendant", "button": "press"}]')
    served.node.telemetry.inbox.step([said], 0)
    served.stand()
    porter = key(served.client, "porter", "operator", kinds=["pump"])
    statuses = {"AA:BB:CC:DD:EE:01": 403, "ble-pd-aabbccddee02": 403, "pendant": 403, "aa:bb:cc:dd:ee:03": 201}
    for tag, status in statuses.items():
        assert served.client.post("/assets", json={"kind": "pump", "tag": tag}, headers=porter).status_code == status


@pytest.mark.parametrize("unheard_s", [1, 9])
def test_a_new_bearer_has_neither_left_nor_gone_silent_where_the_last_one_was(site, unheard_s):
    rules = [
        {"name": "Left", "when": "leaves", "zone": "west", "kind": "patient"},
        {"name": "Quiet", "when": "silent", "zone": "west", "kind": "patient"},
    ]
    with Served(site.changed(alerts=rules, tracking={"stale_s": 3, "gone_s": 5})) as served:
        served.describe("band", name="Ann", kind="visitor")
        served.describe("own", name="Cy", kind="patient")
        served.stand(3, band=(2, 3), own=(2, 3))
        served.stand(unheard_s)
        served.change("POST", "/assets", 201, tag="band", name="Bob", kind="patient")
        served.stand(8)
        served.stand(4, band=(6, 3), own=(6, 3))
        messages = [alert["message"] for alert in served.get("/alerts")["alerts"]]
        assert messages == ["Cy left west", "Cy is no longer heard"]


def test_a_deleted_persons_phone_can_no_longer_be_told_but_a_button_keeps_its_key(served):
    for tag in ("phone", "mistake"):
        served.describe(tag, name="Ann")
        served.change("PATCH", f"/tags/{tag}/keys", irk="11" * 16, bthome_key="22" * 16)
    served.delete_history("phone", "assets")
    for tag, has_irk in (("phone", False), ("mistake", True)):  # A mere removal can be undone.
        served.change("DELETE", f"/assets/{tag}", 204)
        assert served.change("GET", f"/tags/{tag}/keys") == {"irk": has_irk, "bthome_key": True, "problem": None}


def test_a_reissued_tag_keeps_its_battery_and_loses_its_last_bearers_temperature(served):
    def say(record):
        served.node.telemetry.inbox.step([Message(served.node.topics.of("telemetry", "g"), b"[%s]" % record)], 0)
        served.stand()
        return [served.get("/tags/band/telemetry")[key] for key in ("battery_percent", "temperature_c")]

    served.describe("band", name="Ann")
    assert say(b'{"tag": "band", "battery_percent": 80, "temperature_c": 38.5}') == [80, 38.5]
    served.change("POST", "/assets", 201, tag="band", name="Bob")
    assert say(b'{"tag": "band", "button": "press"}') == [80, None]
    assert served.get("/alerts")["alerts"][0]["message"].startswith("Bob: button pressed")
