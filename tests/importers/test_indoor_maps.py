"""GeoJSON that is more than lines: coordinate systems, levels, rooms and doors."""

import io
import json
import zipfile

import numpy as np
import pytest
import shapely

from crossfix.fusion_server.editing.drawings import Choices
from crossfix.importers.drawings.walls import read_walls
from crossfix.shared.errors import InputError
from crossfix.shared.site.outline import Outline
from crossfix.shared.site.world import World
from tests.importers.indoor_maps import CLINIC, PLACE, collection, feature, zipped


def lines_of(imported, floor=None):
    return shapely.MultiLineString([wall["line_m"] for wall in imported["walls"] if wall.get("floor") == floor])


def read(*features, choices=None, **members):
    return read_walls(collection(*features, **members), choices or Choices())


def crossings(walls, start_m, end_m):
    return shapely.get_num_coordinates(walls.intersection(shapely.LineString([start_m, end_m])))


@pytest.mark.parametrize(
    ("crs", "corner", "size", "size_m", "place_deg"),
    [
        # On a zone's central meridian UTM's metres are 0.9996 true ones.
        ("urn:ogc:def:crs:EPSG::32756", (500_000, 6_000_000), (599.76, 99.96), (600, 100), (153, -36.1447)),
        # California's zone 5, in US survey feet, at its false origin.
        ("EPSG:2229", (6_561_666.667, 1_640_416.667), (100, 50), (30.48, 15.24), (-118, 33.5)),
        # Web Mercator's metres are half as long at 60 degrees.
        ("http://www.opengis.net/def/crs/EPSG/0/3857", (0, 8_399_737.89), (80, 40), (40.10, 20.02), (0, 60)),
        ("EPSG:102100", (0, 8_399_737.89), (80, 40), (40.10, 20.02), (0, 60)),
        # Both of these name latitude or northing first, and GeoJSON still has it second.
        ("urn:ogc:def:crs:EPSG:6.6:4326", (10, 60), (0.001, 0.0005), (55.8, 55.71), (10, 60)),
        ("EPSG:3006", (500_000, 6_651_411.19), (40, 20), (40.02, 20.01), (15, 60)),
        ("urn:ogc:def:crs:OGC:1.3:CRS84", (10, 60), (0.001, 0.0005), (55.8, 55.71), (10, 60)),
    ],
)
def test_a_declared_system_gives_the_size_and_the_place(crs, corner, size, size_m, place_deg):
    wall = feature(shapely.box(*corner, *np.add(corner, size)), None, type="wall")
    imported = read(wall, crs={"type": "name", "properties": {"name": crs}})
    assert lines_of(imported).bounds == pytest.approx((0, 0, *size_m), abs=0.02)
    assert [imported["world"][key] for key in ("longitude_deg", "latitude_deg")] == pytest.approx(place_deg, abs=1e-4)


@pytest.mark.parametrize(("crs", "cause"), [("EPSG:999999", "unknown"), ("+proj=utm +zone=32", "unknown")])
def test_an_unknown_system_is_refused(crs, cause):
    with pytest.raises(InputError, match=cause):
        read(feature(shapely.box(0, 0, 20, 10), None), crs=crs)


def test_metres_that_are_declared_to_be_degrees_stay_metres():
    imported = read(feature(shapely.box(0, 0, 20, 10), None), crs="urn:ogc:def:crs:OGC:1.3:CRS84")
    assert (lines_of(imported).bounds, imported["world"]) == ((0, 0, 20, 10), None)


@pytest.mark.parametrize("world", [PLACE, World(latitude_deg=-16.8, longitude_deg=179.9999, x_bearing_deg=70)])
def test_a_turned_building_is_squared_and_a_second_file_shares_its_origin(world):
    shaft = shapely.box(20, 4, 23, 7)
    road = feature(shapely.LineString([(0, -9), (30_000, -9)]), world, highway="primary")
    ground = read(*(feature(each, world, type="wall") for each in (shapely.box(0, 0, 30, 12), shaft)), road)
    assert ground["world"] == pytest.approx(world.model_dump(), abs=0.002)
    assert lines_of(ground).bounds == pytest.approx((0, 0, 30, 12), abs=0.005)
    upper = [feature(each, world, type="wall") for each in (shapely.box(9, 2, 30, 12), shaft)]
    first = read(*upper, choices=Choices(world=ground["world"]))
    assert lines_of(first).hausdorff_distance(shapely.box(9, 2, 30, 12).boundary.union(shaft.boundary)) < 0.005


def test_a_moved_drawing_takes_the_world_along_and_a_far_one_is_not_added():
    hall = feature(shapely.box(0, 0, 30, 12), PLACE)
    moved = read(hall, choices=Choices(shift_m=(5, -2)))
    assert lines_of(moved).bounds == pytest.approx((5, -2, 35, 10), abs=0.005)
    assert lines_of(read(hall, choices=Choices(world=moved["world"]))).hausdorff_distance(lines_of(moved)) < 0.005
    assert read(hall, choices=Choices(x_bearing_deg=90))["world"]["x_bearing_deg"] == pytest.approx(90, abs=0.001)
    elsewhere = PLACE.model_copy(update={"latitude_deg": PLACE.latitude_deg + 1})
    assert "111 km from where the site" in read(hall, choices=Choices(world=elsewhere))["problem"]


def test_an_imdf_archive_gives_floors_outlines_doors_rooms_and_stairs():
    imported = read_walls(zipped(CLINIC), Choices(world=PLACE))
    assert [(level["name"], level["storey"]) for level in imported["levels"]] == [("Lobby", 0), ("Wards", 1)]
    slabs = [Outline.of_rings(level["outline_m"]).shape for level in imported["levels"]]
    assert shapely.area(slabs) == pytest.approx([20 * 10 + 6 * 6, 20 * 10 - 4 * 2], abs=0.1)
    assert {(zone["floor"], zone["name"]) for zone in imported["zones"]} == {
        *(("Lobby", name) for name in ("Pharmacy", "Office", "Walkway 1", "Walkway 2", "Stairs 1", "Store")),
        *(("Wards", name) for name in ("Ward A", "Walkway 3", "Stairs 2")),
    }
    lobby, wards = lines_of(imported, "Lobby"), lines_of(imported, "Wards")
    assert [crossings(lobby, (x_m, 3), (x_m, 7)) for x_m in (1.9, 2.1, 2.9, 3.1)] == [1, 0, 0, 1]
    assert crossings(wards, (2.5, 3), (2.5, 7)) == 1, "a door is on its own level only"
    assert crossings(lobby, (1, 2), (15, 2)) == 0, "walkways have no wall between them"
    assert crossings(lobby, (6, 8), (10, 8)) == 1, "a wall of concrete stands in for the rooms' edges beside it"
    assert [wall["floor"] for wall in imported["walls"] if wall["material"] == "concrete"] == ["Lobby"]
    outer = [wall for wall in imported["walls"] if wall["material"] == "brick"]
    assert lines_of({"walls": outer}, "Wards").length == pytest.approx(60, abs=0.02)
    (stairs,) = imported["stairs"]
    assert (stairs["floor"], shapely.box(16, 5, 20, 10).contains(shapely.Point(stairs["line_m"][0]))) == ("Lobby", True)


def test_imdf_units_alone_give_floors_in_an_order_that_is_to_be_checked():
    imported = read(*CLINIC["unit"], choices=Choices(world=PLACE))
    assert len(imported["levels"]) == 3
    assert "Check the floor of each" in imported["notes"][0]
    assert crossings(lines_of(imported, "Level 0"), (5, 2), (5, -2)) == 1, "a walkway's outer edge is a wall"
    assert [level["name"] for level in read(*CLINIC["unit"][:2])["levels"]] == [None], "one id names no floor"


def test_the_indoor_tags_of_openstreetmap():
    imported = read(
        feature(shapely.box(0, 0, 20, 10), building="yes"),
        feature(shapely.box(40, 0, 60, 10), building="yes"),
        feature(shapely.box(0, 0, 20, 5), indoor="corridor", level="-1;0"),
        feature(shapely.box(0, 5, 8, 10), indoor="room", level="0", ref="0.12"),
        feature(shapely.box(8, 5, 20, 10), indoor="room", level="0", repeat_on="0.5", name="Lab\n"),
        feature(shapely.Point(4, 5), door="hinged", level="0", width="1.2"),
        feature(shapely.Point(3, 3), amenity="bench", level="7"),
        choices=Choices(world=PLACE),
    )
    assert [(level["name"], level["storey"]) for level in imported["levels"]] == [
        ("Level -1", -1),
        ("Level 0", 0),
        ("Level 0.5", 1),
    ]
    assert shapely.area([shapely.Polygon(*each["outline_m"]) for each in imported["levels"]]) == pytest.approx(
        200, 1e-3
    )
    assert [zone["name"] for zone in imported["zones"]] == ["Corridor 1", "Corridor 2", "0.12", "Lab 1", "Lab 2"]
    assert lines_of(imported, "Level -1").length == pytest.approx(60, abs=0.02)
    assert lines_of(imported, "Level 0").length == pytest.approx(60 + 20 + 5 - 1.2, abs=0.02)


def test_levels_are_put_in_order_by_their_names():
    names = ["2nd floor", "Ground", "B1", "First"]
    imported = read(*(feature(shapely.box(0, 0, 9, 9), None, Floor=name) for name in names))
    found = [(level["storey"], level["name"]) for level in imported["levels"]]
    assert (found, imported["notes"]) == ([(-1, "B1"), (0, "Ground"), (1, "First"), (2, "2nd floor")], [])


def test_where_walls_are_drawn_the_edges_of_rooms_do_not_close_their_doors():
    wall = feature(shapely.LineString([(1, 0), (5, 0), (5, 4), (0, 4), (0, 0)]), None, type="wall")
    imported = read(wall, feature(shapely.box(0, 0, 5, 4), None, type="room", name="Den"))
    assert (lines_of(imported).length, [zone["name"] for zone in imported["zones"]]) == (17, ["Den"])


def test_a_bad_archive_is_refused_with_the_cause():
    def archive(name, contents):
        with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as opened:
            opened.writestr(name, contents)
        return stream.getvalue()

    for contents, cause in [
        (zipped(CLINIC)[:300], "cannot be read"),
        (archive("plan.shp", b"x"), "no GeoJSON"),
        (archive("unit.geojson", json.dumps({"type": "FeatureCollection"})), "unit.geojson: this is JSON"),
        (archive("unit.geojson", bytes(129 << 20)), "128 MB"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_walls(contents, Choices())
