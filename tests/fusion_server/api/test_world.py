"""Latitudes, longitudes and GeoJSON, on a real HTTP server."""

import csv
import io
import time
from contextlib import contextmanager

import numpy as np
import pytest
import shapely

from crossfix.fusion_server.api.access import Access
from crossfix.fusion_server.history.store import Store
from crossfix.fusion_server.history.writer import HistoryWriter
from crossfix.fusion_server.outputs.omlox import location_of
from crossfix.fusion_server.outputs.settings import Omlox
from crossfix.locating.engines import open_engine
from crossfix.shared.reports import Joined
from crossfix.shared.transport.drops import Drops
from crossfix.survey.evaluation import answers, located
from tests.bus import Bus
from tests.fusion_server.rest import ZONES, client_of
from tests.helpers import plane_waves
from tests.live import wait_for

#: +x is north and +y west. A degree is 111,412 m northwards and 55,800 m eastwards.
WORLD = {"latitude_deg": 60, "longitude_deg": 10, "x_bearing_deg": 0}


@contextmanager
def serving(site, folder, heard=True):
    bus = Bus(site, open_engine(site), HistoryWriter(Store(str(folder / "h.db")), site, Drops()), time.time())
    if heard:
        bus.hear(plane_waves(site, [[2, 3, 1.2]], tag="cart"))
        bus.wait(1.1)
        wait_for(lambda: bus.server.history.written >= 2)
    with client_of(bus.view, Access()) as client:
        client.bus = bus
        yield client
    bus.server.close()


def assert_placed(record):
    assert float(record["x_m"]) == pytest.approx(2, abs=0.1)
    expected = 60 + float(record["x_m"]) / 111_412, 10 - float(record["y_m"]) / 55_800
    assert (float(record["latitude_deg"]), float(record["longitude_deg"])) == pytest.approx(expected, abs=2e-8)


def test_positions_carry_degrees_wherever_they_go(room, tmp_path):
    site = room.changed(zones=ZONES, world=WORLD)
    with serving(site, tmp_path) as api:
        tag, (feature,) = api.get("/tags/cart").json(), api.get("/tags.geojson").json()["features"]
        hub = Omlox(url="http://hub.example/v2", zone_id="6f1c2b1e-0000-4000-8000-000000000001")
        for record in (
            tag,
            *api.bus.server.recent.after(0)[-1].positions,
            api.get("/history").json()["positions"][0],
            api.get("/assets/cart").json()["last_seen"],
            *(next(csv.DictReader(io.StringIO(api.get(f"/{name}/export").text))) for name in ("history", "events")),
            tag | {"latitude_deg": None} | location_of(tag, site.building, hub, [])["properties"],
        ):
            assert_placed(record)
        assert feature["geometry"] == {"type": "Point", "coordinates": [tag["longitude_deg"], tag["latitude_deg"]]}
        assert (feature["id"], feature["properties"]["zones"]) == ("cart", ["west"])
        assert api.get("/tags.geojson?zone=east").json()["features"] == []
        assert api.get("/site").json()["world"] == WORLD
        api.bus.server.reconfigure(site.changed(world=None), api.bus.server.engine)
        assert "latitude_deg" not in api.get("/tags/cart").json()
        api.bus.server.reconfigure(site, api.bus.server.engine)
        assert_placed(api.get("/tags/cart").json())


def test_what_was_stored_before_the_site_was_placed_gains_degrees(room, tmp_path):
    site = room.changed(zones=ZONES)
    with serving(site, tmp_path) as api:
        for path in ("/tags", "/history", "/history/export", "/events/export", "/assets"):
            assert "cart" in api.get(path).text
            assert "latitude" not in api.get(path).text
        for answer in map(api.get, ("/tags.geojson", "/site.geojson")):
            assert (answer.status_code, "[world]" in answer.text) == (404, True)
    with serving(site.changed(world=WORLD), tmp_path, heard=False) as api:
        assert_placed(api.get("/tags/cart").json())
        assert_placed(api.get("/history").json()["positions"][0])


def test_locate_writes_degrees(room):
    site = room.changed(world=WORLD)
    reports = plane_waves(site, [[2, 3, 1.2]])
    ((fixes, _),) = located(open_engine(site), [Joined(reports, np.zeros(len(reports), int))])
    assert_placed(answers(site, fixes).to_pylist()[0])
    assert "latitude_deg" not in answers(room, fixes).column_names


@pytest.mark.parametrize("longitude_deg", [10, 179.99995, -179.99995])
def test_the_site_is_served_by_the_rules_of_rfc_7946(room, tmp_path, longitude_deg):
    clockwise_m = [[0, 0], [0, 6], [8, 6], [8, 0]]
    site = room.changed(
        world={"latitude_deg": -60, "longitude_deg": longitude_deg, "x_bearing_deg": 90 if longitude_deg > 0 else 270},
        area=room.area.model_dump()
        | {"max_m": [8, 6, 7], "outline_m": [clockwise_m, [[5, 2], [7, 2], [7, 4], [5, 4]]]},
        floors=[{"name": "ground", "level_m": 0}, {"name": "first", "level_m": 4}],
        zones=[
            {"name": "all", "polygon_m": clockwise_m},
            {"name": "nook", "polygon_m": [[0, 0], [2, 0], [0, 2]]},
        ],
        walls=[{"floor": "first", "line_m": [[0, 1], [8, 1]], "material": "glass"}],
        stairs=[{"floor": "ground", "line_m": [[1, 1], [1, 1]]}],
    )
    with serving(site, tmp_path, heard=False) as api:
        answer = api.get("/site.geojson")
    assert answer.headers["content-type"] == "application/geo+json"
    features = answer.json()["features"]
    kinds = [feature["properties"]["kind"] for feature in features]
    assert kinds == ["floor"] * 2 + ["zone"] * 2 + ["wall", "stairs"] + ["anchor"] * 4
    shapes = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    assert shapely.is_valid(shapes).all()
    assert (np.abs(shapely.get_coordinates(shapes)[:, 0]) <= 180).all()
    assert shapely.area(shapes[:4]) * 55_800 * 111_412 == pytest.approx([44, 44, 48, 2], abs=0.05)
    assert shapes[4].length * 55_800 == pytest.approx(8, abs=0.01)
    for polygon in shapely.get_parts(shapes[:4]):
        assert polygon.exterior.is_ccw
        assert not any(hole.is_ccw for hole in polygon.interiors)
