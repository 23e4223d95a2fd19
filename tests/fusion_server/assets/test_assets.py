import csv
import io

import numpy as np
import pytest

from crossfix.fusion_server.assets import keeper, last_seen
from crossfix.fusion_server.assets.edits import Edit
from crossfix.fusion_server.assets.registry import Asset, Registry
from crossfix.fusion_server.history.database import Database
from crossfix.fusion_server.outputs import News
from crossfix.fusion_server.tags import stores
from crossfix.locating.engines import open_engine
from crossfix.shared.reports import Joined
from crossfix.survey.evaluation import answers, located
from tests.fusion_server.history.rows import sample
from tests.fusion_server.rest import ADMIN, Served
from tests.helpers import plane_waves
from tests.live import wait_for


def test_an_edit_changes_only_what_it_names(served):
    served.describe("cart", kind="trolley", labels={"State": "free", "Next service": 2027})
    assert served.describe("cart", labels={"state": None, "owner": " ICU "}) == {
        "id": "asset-1c42ddc0285b9c25",
        "tag": "cart",
        "name": "Blue Cart",
        "kind": "trolley",
        "labels": {"next_service": "2027", "owner": "ICU"},
        "state": "unseen",
        "last_seen": None,
        "telemetry": None,
        "periods": [{"tag": "cart", "start_s": None, "end_s": None}],
        "similar": [],
    }
    assert served.describe("cart", name="👩‍⚕️ عربة")["name"] == "👩‍⚕️ عربة"
    assert served.client.delete("/assets/cart", headers=ADMIN).status_code == 204
    assert served.node.assets.by_tag == {"cart": Asset("Blue Cart")}
    served.get("/assets/typo", 404)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"nmae": "x"}, "nmae: Extra inputs"),
        ({"name": "a\x00b"}, "control character"),
        ({"name": "x" * 201}, "at most 200"),
        ({"labels": {"Kind": "x"}}, "cannot be a label's key"),
        ({"labels": {f"k{n}": "x" for n in range(51)}}, "may have 50"),
    ],
)
def test_a_bad_edit_is_refused_with_its_cause(site, edit, cause):
    with Served(site) as served:
        response = served.client.patch("/assets/a", json=edit, headers=ADMIN)
    assert (response.status_code, served.node.assets.entered) == (400, {})
    assert cause in response.json()["detail"]


def test_changes_need_the_admin_token(served):
    for method, path in (("PATCH", "/assets/cart"), ("DELETE", "/assets/cart"), ("POST", "/assets.csv")):
        assert served.client.request(method, path, json={"name": "x"}).status_code == 403


def test_names_travel_with_positions_events_and_exports(served):
    served.describe("p", name="=Pump 7", kind="pump")
    served.stand(2, p=(2, 3), cart=(6, 3), other=(3, 3))
    names = {"p": "=Pump 7", "cart": "Blue Cart", "other": None}
    for rows in (
        served.bus.rows("positions"),
        served.bus.rows("events"),
        served.get("/tags")["tags"],
        served.get("/history")["positions"],
        served.get("/events")["events"],
        served.get("/visits")["visits"],
    ):
        assert {row["tag"]: row["name"] for row in rows} == names
    for path in ("/history/export", "/events/export", "/visits/export"):
        rows = csv.DictReader(io.StringIO(served.client.get(path).text))
        assert {row["name"] for row in rows} == {"'=Pump 7", "Blue Cart", ""}


def test_an_asset_counts_as_listed(site):
    with Served(site.changed(tracking={"only_listed": True})) as served:
        served.describe("p", kind="pump")
        served.stand(p=(2, 3), cart=(6, 3), other=(3, 3))
        assert [tag["tag"] for tag in served.get("/tags")["tags"]] == ["cart", "p"]


def test_assets_and_last_places_outlast_a_restart_until_the_history_is_deleted(site, location):
    with Served(site, location) as first:
        first.describe("p", name="Pump 7", labels={"state": "free"})
        first.stand(3, p=(2, 3), stray=(6, 3))
        first.bus.wait(40, 5)
    with Served(site, location, first.epoch_s + 100) as served:
        served.get("/tags/p", 404)
        pump = served.get("/assets/p")
        assert (pump["name"], pump["labels"], pump["state"]) == ("Pump 7", {"state": "free"}, "gone")
        seen = pump["last_seen"]
        assert (seen["time_s"] - first.epoch_s, seen["x_m"], seen["zones"]) == (2, pytest.approx(2, abs=0.1), ["west"])
        assert [(a["tag"], a["state"]) for a in served.get("/assets")["assets"]] == [
            ("cart", "unseen"),
            ("p", "gone"),
            ("stray", "gone"),
        ]
        assert served.get("/assets", search="pump", label="State=FREE", heard=False)["total"] == 1
        assert [served.get("/assets", described=wanted)["total"] for wanted in (True, False)] == [2, 1]
        served.delete_history("p")
        served.delete_history("stray")
        assert served.get("/assets/p") == pump | {"state": "unseen", "last_seen": None}
        served.get("/assets/stray", 404)
        assert served.get("/visits")["visits"] == []


def test_with_no_history_all_lasts_as_long_as_the_server(site):
    with Served(site) as served:
        served.describe("p", name="Pump 7")
        served.stand(p=(2, 3))
        served.bus.wait(160, 5)  # A tag with one fix has shown no rhythm, and is given 150 s.
        pump = served.get("/assets/p")
        assert (pump["name"], pump["state"], pump["last_seen"]["zones"]) == ("Pump 7", "gone", ["west"])
        served.delete_history("p")
        assert served.get("/assets/p")["last_seen"] is None
        assert "keeps no history" in served.get("/visits", 404)["detail"]


def test_a_flood_of_strangers_pushes_no_asset_out_of_memory(monkeypatch):
    monkeypatch.setattr(stores, "MAX_STRANGERS", 2)
    memory = last_seen.RememberedLastSeen(Registry({"p": "Pump"}))
    memory.send(News(0, [sample(tag, 1) for tag in "pabcd"]))
    assert sorted(memory.tags()) == ["c", "d", "p"]


def test_servers_share_assets_and_lose_no_edit_of_each_other(location, monkeypatch):
    monkeypatch.setattr(keeper, "POLL_S", 0.05)
    registries, databases = (Registry({}), Registry({})), (Database(location), Database(location))
    one, other = map(keeper.AssetKeeper, registries, databases)
    one.edit({"p": Edit(name="Pump"), "q": Edit(name="Q")})
    other.edit({"p": Edit(labels={"state": "free"}), "q": None})
    wait_for(lambda: registries[0].by_tag == {"p": Asset("Pump", None, {"state": "free"})})
    wait_for(lambda: registries[0].revision == registries[1].revision)
    for each in (one, other, *databases):
        each.close()


def test_locate_gives_the_site_files_names(site):
    reports = [plane_waves(site, [[2, 3, 1.2]], tag=tag) for tag in ("cart", "other")]
    results = located(open_engine(site), [Joined(each, np.zeros(len(each), int)) for each in reports])
    assert [name for fixes, _ in results for name in answers(site, fixes)["name"].to_pylist()] == ["Blue Cart", None]
