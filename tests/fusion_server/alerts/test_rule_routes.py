"""/rules, on a real site file, and searching the alerts."""

import threading
import time
from types import SimpleNamespace

import pytest

from crossfix.fusion_server.alerts.record import AlertFilter
from crossfix.fusion_server.api.access import Access
from crossfix.fusion_server.api.app import create_app
from crossfix.fusion_server.assets.registry import Asset
from crossfix.fusion_server.editing.store import SiteStore
from crossfix.fusion_server.history.store import Store
from crossfix.fusion_server.history.writer import HistoryWriter
from crossfix.shared.site import load_site
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.status import Status
from tests.fusion_server.accounts.people import audit, key
from tests.fusion_server.alerts.stage import Stage
from tests.fusion_server.rest import ADMIN, client_of, serving
from tests.helpers import ROOM_TOML
from tests.live import wait_for

#: As release 0.2.0 took them.
OWN_RULES = """
[[zones]]
name = "west"
polygon_m = [[0, 0], [4, 0], [4, 6], [0, 6]]

[[zones]]
name = "east"
polygon_m = [[4, 0], [8, 0], [8, 6], [4, 6]]

# Asked for by the ward.
[[alerts]]
name = "Pump in/out"
when = "leaves"   # Of the building.
kind = "pump"
"""
PAR = {
    "name": "Par",
    "when": "too_few",
    "kind": "pump",
    "labels": {"state": "free"},
    "zones": ["west", "east"],
    "limit": 1,
}
NEAR = {"name": "Near", "when": "too_near", "kind": "pump", "other_kind": "bed", "distance_m": 1}
BUILT_IN = ["Anchor in trouble", "Button pressed", "Battery low", "Tag refused"]


@pytest.fixture
def api(room, tmp_path):
    (site_file := tmp_path / "site.toml").write_text(ROOM_TOML + OWN_RULES)
    stage = Stage(room)
    stage.wait(10, p1="west", p2="east", bed="west", stranger=None)
    app = create_app(
        stage.view, SimpleNamespace(answering=True), Access(admin_token="changing-token"), threading.Event()
    )
    app.state.site_store = SiteStore(site_file)
    with serving(app) as client:
        client.headers, client.stage, client.site_file = ADMIN, stage, site_file
        yield client


def names(api, **options):
    return [rule["name"] for rule in api.get("/rules", **options).json()["rules"]]


def test_rules_are_added_changed_and_removed_in_the_site_file(api):
    assert (names(api), api.get("/rules").json()["built_in"]) == ([*BUILT_IN, "Pump in/out"], BUILT_IN)
    assert api.post("/rules", json=PAR).status_code == 201
    assert api.put(
        "/rules/Par", json=api.get("/rules/Par").json() | {"name": "Stock", "hours": "8:00 - 17:00"}
    ).is_success
    assert api.patch("/rules/Pump in%2Fout", json={"enabled": False, "kind": None}).json()["when"] == "leaves"
    assert api.patch("/rules/Battery low", json={"below_percent": 30}).is_success
    pump, stock, battery = load_site(api.site_file).alerts
    assert (pump.enabled, pump.kind, stock.hours, battery.below_percent) == (False, None, "08:00-17:00", 30)
    assert [api.delete(f"/rules/{name}").status_code for name in ("Stock", "Battery low")] == [204, 204]
    assert api.patch("/rules/Pump in%2Fout", json={"enabled": None, "kind": "pump"}).is_success
    assert api.site_file.read_text().split() == (ROOM_TOML + OWN_RULES).split()
    assert "switched off the rule Pump in/out" in [entry["detail"] for entry in audit(api)]


def test_a_change_that_cannot_work_says_why_and_changes_nothing(api):
    for method, path, body, status, cause in [
        ("POST", "", PAR | {"zones": ["wset"]}, 400, "unknown zone 'wset'; the nearest known one is 'west'"),
        ("POST", "", PAR | {"name": "Pump in/out"}, 409, "another rule has the name"),
        ("POST", "", PAR | {"limt": 1}, 400, "unknown key 'limt'"),
        ("POST", "/preview", PAR | {"zones": ["wset"]}, 400, "unknown zone"),
        ("PATCH", "/Pump in%2Fout", {"when": "stays"}, 400, "needs `for_s`"),
        ("PATCH", "/Nothing", {}, 404, "no such rule"),
        ("PATCH", "/Button pressed", {"name": "Help"}, 409, "built-in"),
        ("DELETE", "/Button pressed", None, 409, "switch it off"),
    ]:
        response = api.request(method, f"/rules{path}", json=body)
        assert (response.status_code, cause in response.json()["detail"]) == (status, True), response.text
    assert api.site_file.read_text() == ROOM_TOML + OWN_RULES
    api.site_file.write_text("[[alerts")
    assert (api.post("/rules", json=PAR).status_code, names(api)) == (400, BUILT_IN)


def test_a_rule_that_does_not_reach_the_server_that_judges_is_not_called_saved(api, monkeypatch):
    monkeypatch.setattr("crossfix.fusion_server.api.rules.TAKE_UP_S", 0.5)
    team = api.stage.node.team
    team.others = {"server": Status(online=True, revision=load_site(api.site_file).revision)}
    response = api.post("/rules", json=PAR)
    assert (response.status_code, "is not in force" in response.text) == (503, True)

    def follow_the_file():
        wait_for(lambda: "Near" in api.site_file.read_text())
        team.others = {"server": Status(online=True, revision=load_site(api.site_file).revision)}

    monkeypatch.undo()
    threading.Thread(target=follow_the_file).start()
    assert api.post("/rules", json=NEAR).status_code == 201


def test_a_preview_names_the_tags_and_marks_those_that_meet_the_condition(api):
    api.stage.say({"tag": "p2", "battery_percent": 3})

    def marked(**rule):
        answer = api.post("/rules/preview", json={"name": "r"} | rule).json()
        return {tag["tag"]: tag["now"] for tag in answer["tags"]}

    assert marked(when="enters", zone="east", kind="Pump") == {"p2": True, "p1": False}
    assert marked(when="leaves") == {"stranger": True, "bed": False, "p1": False, "p2": False}
    assert marked(when="battery_low", kind="pump") == {"p2": True, "p1": False}
    assert marked(**NEAR) == {"p1": True, "p2": False}
    assert marked(**NEAR | {"when": "too_far"}) == {"p2": True, "p1": False}
    assert api.post("/rules/preview", json=PAR).json()["counts"] == [
        {"zone": "west", "count": 1, "now": False},
        {"zone": "east", "count": 0, "now": True},
    ]


def test_someone_who_sees_only_pumps_learns_nothing_of_the_rest(api):
    pumps = {"headers": key(api, "porter", "operator", kinds=["pump"])}
    crowd = {"name": "Crowd", "when": "too_many", "limit": 0}
    assert api.post("/rules", json=PAR, **pumps).is_success
    for rule in (NEAR, crowd):
        assert [api.post(path, json=rule, **pumps).status_code for path in ("/rules", "/rules/preview")] == [403, 403]
        assert api.post("/rules", json=rule).is_success
        assert api.delete(f"/rules/{rule['name']}", **pumps).status_code == 404
    assert names(api, **pumps) == ["Pump in/out", "Par"]

    api.stage.change(alerts=[PAR, NEAR, crowd])
    api.stage.wait(5)
    api.stage.say(*({"tag": tag, "button": "press", "battery_v": 3} for tag in ("p1", "bed", "stranger")))
    assert len(api.get("/alerts").json()["alerts"]) == 6
    seen = [(alert["rule"], alert["tag"]) for alert in api.get("/alerts", **pumps).json()["alerts"]]
    assert seen == [("Button pressed", "p1"), ("Par", None)]
    for name in ("telemetry", "presses"):
        assert [row["tag"] for row in api.get(f"/{name}", **pumps).json()[name]] == ["p1"]
    assert api.get("/tags/bed/telemetry", **pumps).status_code == 404


def test_a_search_takes_words_in_any_order_from_memory_and_from_the_history(room, location, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def start():
        history = HistoryWriter(Store(location), room.changed(joining={"partitions": 64}), Drops(), [0])
        stage = Stage(room, {"name": "Überall 100%", "when": "enters"}, history=history, epoch_s=time.time())
        stage.node.assets.update({"p1": Asset("Große Pumpe")})
        return stage

    def check(stage):
        wait_for(lambda: not stage.node.history.backlog)
        with client_of(stage.view, Access()) as client:
            for search, tags in {
                "WEST pumpe": ["p1"],
                "kim east": ["p2"],
                "überall 0%": ["bed", "p2", "p1"],
                "1%": [],
                "pumpe east": [],
            }.items():
                assert [
                    each["tag"] for each in client.get("/alerts", params={"search": search}).json()["alerts"]
                ] == tags
            assert [each["tag"] for each in client.get("/alerts?kind=Bed").json()["alerts"]] == ["bed"]
        stage.node.close()

    stage = start()
    stage.wait(1, p1="west", p2="east", bed="east")
    stage.node.alerts.request(stage.view.alerts.read(AlertFilter(tag="p2"), 1)[0], "cleared_s", "Kim")
    stage.wait(1)
    stage.wait(1, p1=None, p2=None, bed=None)
    check(stage)
    check(start())
