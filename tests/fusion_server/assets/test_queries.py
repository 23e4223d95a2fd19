"""The nearest tags, and the checks on every route's query."""

import re

import pytest

from crossfix.fusion_server.tags.records import last_known
from tests.fusion_server.history.rows import sample
from tests.fusion_server.rest import ADMIN, ZONES, Served

FLOORS = [{"name": "ground", "level_m": 0}, {"name": "first", "level_m": 4}]
PLACES = {"here": (1, 1, "ground"), "far": (7, 1, "ground"), "above": (4, 1, "first"), "bed": (2, 1, "ground")}


def post_places(served):
    for tag, (x_m, y_m, floor) in PLACES.items():
        served.node.team.own.post([last_known(sample(tag, served.epoch_s, floor=floor) | {"x_m": x_m, "y_m": y_m})])


@pytest.fixture
def ward(room):
    with Served(room.changed(floors=FLOORS, area={**room.area.model_dump(), "max_m": [8, 6, 8]})) as served:
        post_places(served)
        served.upload("tag,kind,state\nhere,pump,busy\nfar,Pump,free\nabove,pump,free\nbed,bed,free\n")
        yield served


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("near=1,1", {"here": 0, "bed": 1, "above": 3, "far": 6}),
        ("near=1,1&near_floor=ground", {"here": 0, "bed": 1, "far": 6, "above": 5}),
        ("near=1, 1&near_floor=first&limit=2", {"above": 3, "here": 4}),
        ("near=-2,-3&floor=ground&search=her", {"here": 5}),
        ("near_tag=here&kind=pump&label=state=free", {"far": 6, "above": 5}),
        ("near_tag=here&kind=crane", {}),
    ],
)
def test_nearest_first_and_the_same_floor_before_others(ward, query, expected):
    assert [(tag["tag"], tag["distance_m"]) for tag in ward.get(f"/tags?{query}")["tags"]] == list(expected.items())


def test_the_nearest_is_the_nearest_by_doors_and_stairs(room):
    walls = [{"floor": "ground", "line_m": [[1.5, -9], [1.5, 5]], "material": "brick"}]
    stairs = [{"floor": "ground", "line_m": [[0.7, 1], [0.7, 1]]}]
    area = {**room.area.model_dump(), "max_m": [8, 6, 8]}
    with Served(room.changed(floors=FLOORS, area=area, walls=walls, stairs=stairs)) as served:
        post_places(served)
        tags = served.get("/tags?near_tag=here")["tags"]
        assert [(tag["tag"], tag["distance_m"]) for tag in tags] == [("above", 5), ("bed", 1), ("far", 6)]
        assert [tag["walk_m"] for tag in tags] == pytest.approx([7.6, 8.1, 10.8], rel=0.12)
        ways = served.get("/ways?near_tag=here&to_tag=above")
        assert ways["walks_m"] == {"here": 0} | {tag["tag"]: tag["walk_m"] for tag in tags}
        assert ways["way"][1:3] == [{"x_m": 0.7, "y_m": 1, "floor": floor} for floor in ("ground", "first")]
        assert "attic" in served.get("/ways?near=1,1&to=2,2&to_floor=attic", status=400)["detail"]


def test_with_no_stairs_another_floor_has_no_walk(ward):
    assert [tag["walk_m"] for tag in ward.get("/tags?near_tag=here")["tags"]] == [1, 6, None]


def test_a_query_that_makes_no_sense_is_refused(ward):
    for query in [
        "near=1",
        "near=1,2,3",
        "near=nan,1",
        "near=",
        "near=1,1&near_tag=bed",
        "near_floor=first",
        "near=1,1&after=a",
    ]:
        assert "near" in ward.get(f"/tags?{query}", 400)["detail"]
    assert "no position" in ward.get("/tags?near_tag=typo", 404)["detail"]
    assert "KEY=VALUE" in ward.get("/tags?label=free", 400)["detail"]
    assert "only once" in ward.get("/tags?kind=pump&kind=bed", 400)["detail"]
    assert "'first'" in ward.get("/tags?near=1,1&near_floor=frist", 400)["detail"]


def test_every_route_refuses_an_unknown_parameter_and_an_unknown_zone(served):
    paths = served.get(served.client.root + "/openapi.json")["paths"]
    with_zone = []
    for path, methods in paths.items():
        for method, route in methods.items():
            url = served.client.root + re.sub(r"\{\w+}", "1", path)
            response = served.client.request(method, url + "?zome=west", headers=ADMIN)
            assert (response.status_code, "'zome'" in response.text) == (400, True), path
            if "zone" in [parameter["name"] for parameter in route.get("parameters", ())]:
                assert "nearest known one is 'west'" in served.get(url + "?zone=West", 400)["detail"]
                with_zone.append(path.removeprefix("/api/v1"))
    assert {"/tags", "/history", "/events", "/stream", "/visits"} < set(with_zone)
    assert served.client.get(served.client.root + "/?then=docs").status_code == 200


@pytest.mark.parametrize("keeps_history", [True, False])
def test_a_removed_zone_can_be_asked_for_while_the_history_has_it(site, tmp_path, keeps_history):
    with Served(site, str(tmp_path / "h.db") if keeps_history else None) as served:
        served.stand(2, cart=(2, 3))
        served.node.reconfigure(site.changed(zones=[]), served.node.engine)
        assert len(served.get("/events", zone=ZONES[0]["name"])["events"]) == 1
        served.get("/events", 400, zone=ZONES[1]["name"])
