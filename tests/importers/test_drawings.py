import io
import json

import ezdxf
import numpy as np
import pytest
import shapely

from crossfix.fusion_server.editing.drawings import Choices
from crossfix.fusion_server.editing.rooms import find_rooms
from crossfix.importers.drawings.walls import read_walls
from crossfix.shared.errors import InputError

OUTER = [(0, 0), (12, 0), (12, 8), (0, 8), (0, 0)]
#: Two rooms over a corridor, each with a door. One partition crosses another.
INNER = [[(0, 3), (2, 3)], [(3, 3), (8, 3)], [(9, 3), (12, 3)], [(5, 2), (5, 8)]]
CENTRE_LINES = shapely.MultiLineString([OUTER, *INNER])


def dxf(draw, units=0, kind="asc"):
    document = ezdxf.new(units=units)
    draw(document.modelspace())
    stream = io.StringIO() if kind == "asc" else io.BytesIO()
    document.write(stream, kind)
    return stream.getvalue().encode() if kind == "asc" else stream.getvalue()


def lines_of(imported):
    return shapely.MultiLineString([wall["line_m"] for wall in imported["walls"]])


def assert_walls(imported, expected, within_m=0.01):
    """The walls lie where they should, and none is there twice."""
    assert lines_of(imported).hausdorff_distance(expected) < within_m
    assert lines_of(imported).length == pytest.approx(expected.length, abs=10 * within_m)


def faces(turn_deg=0):
    """The outlines that an architect would draw."""
    outer = shapely.LineString(OUTER).buffer(0.15, join_style="mitre")
    body = outer.union(shapely.MultiLineString(INNER).buffer(0.06, cap_style="flat"))
    return shapely.get_parts(shapely.affinity.rotate(body, turn_deg, (0, 0)).boundary)


@pytest.mark.parametrize(("turn_deg", "kind"), [(0, "asc"), (31, "bin")])
def test_the_two_faces_of_each_wall_become_one_line_and_doors_stay_open(turn_deg, kind):
    def draw(space):
        for ring in faces(turn_deg):
            space.add_lwpolyline(np.array(ring.coords) * 1000, dxfattribs={"layer": "A-WALL"})
        space.add_arc((2000, 3000), 1000, 0, 90, dxfattribs={"layer": "A-DOOR"})
        space.add_text("Ward", dxfattribs={"layer": "A-WALL"})

    imported = read_walls(dxf(draw, ezdxf.units.MM, kind), Choices())
    assert [(layer["name"], layer["material"]) for layer in imported["layers"]] == [
        ("A-DOOR", None),
        ("A-WALL", "by thickness"),
    ]
    (outer,) = [wall for wall in imported["walls"] if wall["material"] == "brick"]
    assert shapely.Polygon(outer["line_m"]).area == pytest.approx(96, abs=0.1)
    assert_walls(imported, shapely.affinity.rotate(CENTRE_LINES, turn_deg, (0, 0)))
    rooms = find_rooms([wall["line_m"] for wall in imported["walls"]], ((-20, -20), (20, 20)), 1.2)
    assert sorted(round(shapely.Polygon(room["polygon_m"]).area) for room in rooms) == [25, 35, 36]


def test_blocks_are_placed_and_take_the_layer_of_their_insert():
    def draw(space):
        space.doc.blocks.new("bay").add_lwpolyline([(0, 0), (0, 4), (3, 4)])
        space.add_blockref("bay", (10, 0), dxfattribs={"layer": "glass walls", "xscale": -1})

    (wall,) = read_walls(dxf(draw, ezdxf.units.M), Choices())["walls"]
    assert (sorted(wall["line_m"]), wall["material"]) == ([[7, 4], [10, 0], [10, 4]], "glass")


def test_a_curved_wall_of_two_faces_is_crossed_once():
    def draw(space):
        for radius_m in (4.9, 5.1):
            space.add_arc((0, 0), radius_m, 0, 180)

    walls = lines_of(read_walls(dxf(draw, ezdxf.units.M), Choices()))
    for angle_rad in np.linspace(0.05, 3.1, 40):
        ray = shapely.LineString([(0, 0), (9 * np.cos(angle_rad), 9 * np.sin(angle_rad))])
        assert walls.intersection(ray).geom_type == "Point"


def test_a_missing_unit_is_guessed_and_can_be_given_and_a_far_drawing_is_moved():
    drawing = dxf(lambda space: space.add_lwpolyline(np.array(OUTER) * 1000 + 5e8))
    guessed = read_walls(drawing, Choices())
    assert (guessed["unit_m"], guessed["unit_guessed"], lines_of(guessed).bounds) == (0.001, True, (0, 0, 12, 8))
    assert lines_of(read_walls(drawing, Choices(unit_m=0.01))).bounds == (0, 0, 120, 80)
    assert "check the unit" in read_walls(drawing, Choices(unit_m=1))["problem"]
    assert "choose the layers" in read_walls(drawing, Choices(materials={}))["problem"]


def test_floors_on_a_surveyors_grid_share_the_origin_of_the_first():
    def floor(left_m, **choices):
        drawing = dxf(lambda space: space.add_lwpolyline([(left_m, 58e5), (390_020, 58e5 + 9)]), ezdxf.units.M)
        return read_walls(drawing, Choices(**choices))

    ground = floor(389_991, shift_m=(1, 0))
    assert lines_of(ground).bounds == (1, 0, 30, 9)
    assert lines_of(floor(390_005, origin_m=ground["origin_m"])).bounds == (15, 0, 30, 9)


def test_a_drawing_with_a_geographic_location_places_the_site():
    def draw(space):
        space.add_lwpolyline(OUTER)
        geodata = space.new_geodata()
        geodata.setup_local_grid(design_point=(0, 0), reference_point=(0, 0), north_direction=(0, 1))
        geodata.dxf.reference_point = (1_113_194.908, 0)  # In Web Mercator, on the equator at 10 degrees east.

    world = read_walls(dxf(draw, ezdxf.units.M), Choices())["world"]
    assert world == pytest.approx({"latitude_deg": 0, "longitude_deg": 10, "x_bearing_deg": 90}, abs=1e-6)


@pytest.mark.parametrize(("units", "unit_m"), [(21, 0.3048006), (22, 0.02540005), (9, 0.0000254), (2, 0.3048)])
def test_rare_units(units, unit_m):
    def draw(space):
        space.doc.header["$INSUNITS"] = units
        space.add_lwpolyline(np.array(OUTER) / unit_m)

    assert lines_of(read_walls(dxf(draw), Choices())).bounds == (0, 0, 12, 8)


def test_blocks_may_be_flat_turned_and_repeated_and_meshes_are_left():
    def draw(space):
        space.doc.blocks.new("post", base_point=(1, 0)).add_line((1, 0), (1, 2))
        space.doc.blocks.new("row").add_blockref("post", (0, 0)).grid((1, 3), (0, 4))
        space.add_blockref("row", (10, 0), dxfattribs={"rotation": 90, "zscale": 7})
        space.add_polymesh((2, 2))

    flat = dxf(draw, ezdxf.units.M).replace(b" 43\n7.0\n", b" 43\n0.0\n")
    assert_walls(read_walls(flat, Choices()), shapely.MultiLineString([[(8, y), (10, y)] for y in (0, 4, 8)]))


def test_only_what_the_drawing_shows_is_read():
    def draw(space):
        space.doc.layers.add("Old walls").freeze()
        space.doc.layers.add("Planned walls").off()
        block = space.doc.blocks.new("pair")
        block.add_line((0, 0), (0, 3))
        block.add_line((1, 0), (1, 3), dxfattribs={"layer": "walls"})
        for x, layer in ((0, "OLD WALLS"), (10, "Planned walls")):
            space.add_blockref("pair", (x, 0), dxfattribs={"layer": layer})
        space.add_blockref("pair", (20, 0), dxfattribs={"layer": "walls", "invisible": 1})
        space.add_line((30, 0), (30, 3), dxfattribs={"layer": "walls", "invisible": 1})

    assert_walls(read_walls(dxf(draw, ezdxf.units.M), Choices()), shapely.LineString([(11, 0), (11, 3)]))


def test_the_words_in_a_layers_name_count_only_whole():
    expected = {
        "Presidential_Walls": "by thickness",
        "Wall next door": None,
        "Concourse wall": "by thickness",
        "Wall annexe": "by thickness",
        "ExtWall2": "brick",
        "Stahlbetonwand": "concrete",
        "Metal stud wall": "plasterboard",
        "Wallpaper": None,
        "Murals": None,
        "A-WALL-PATT": None,
    }

    def draw(space):
        for x, layer in enumerate(expected):
            space.add_line((x, 0), (x, 3), dxfattribs={"layer": layer})

    layers = read_walls(dxf(draw, ezdxf.units.M), Choices())["layers"]
    assert {layer["name"]: layer["material"] for layer in layers} == expected


def arc(radius_m, start_deg, end_deg, corners):
    angles_rad = np.radians(np.linspace(start_deg, end_deg, corners))
    return radius_m * np.column_stack([np.cos(angles_rad), np.sin(angles_rad)])


@pytest.mark.parametrize(
    ("draw", "middle"),
    [
        (
            lambda space: [space.add_arc((0, 0), 30, 10, 120), space.add_arc((0, 0), 30.3, 14, 111)],
            arc(30.15, 10, 120, 99),
        ),
        (lambda space: [space.add_circle((0, 0), radius_m) for radius_m in (6, 6.3)], arc(6.15, 0, 360, 99)),
        (
            lambda space: [
                space.add_lwpolyline(arc(*each)) for each in ((9, 0, 90, 14), (8.7, 0, 44, 31), (8.7, 45, 90, 9))
            ],
            arc(8.85, 0, 90, 99),
        ),
    ],
    ids=["arcs", "circles", "polylines"],
)
def test_curved_faces_that_are_cut_up_differently_become_one_thick_wall(draw, middle):
    imported = read_walls(dxf(draw, ezdxf.units.M), Choices())
    assert [wall["material"] for wall in imported["walls"]] == ["brick"]
    assert_walls(imported, shapely.LineString(middle), within_m=0.05)


def test_a_round_column_counts_as_a_square_one():
    def with_column(draw):
        return lines_of(
            read_walls(dxf(lambda space: [space.add_lwpolyline(OUTER), draw(space)], ezdxf.units.M), Choices())
        )

    square = with_column(lambda space: space.add_lwpolyline(shapely.box(2.8, 2.8, 3.2, 3.2).exterior.coords))
    assert with_column(lambda space: space.add_circle((3, 3), 0.2)).equals(square)


def geojson(*geometries, **properties):
    features = [{"type": "Feature", "properties": properties, "geometry": geometry} for geometry in geometries]
    return json.dumps({"type": "FeatureCollection", "features": features}).encode("utf-8-sig")


def test_rooms_in_geojson_share_their_walls():
    rooms = [shapely.box(0, 0, 5, 4), shapely.box(5, 0, 9, 4), shapely.box(0, 4, 9, 6)]
    imported = read_walls(geojson(*map(shapely.geometry.mapping, rooms), None, material="brick"), Choices())
    assert_walls(imported, shapely.union_all([room.boundary for room in rooms]))
    assert {wall["material"] for wall in imported["walls"]} == {"brick"}


def test_longitudes_and_latitudes_become_metres():
    # At 60 degrees north a degree is 55,800 m eastwards and 111,412 m northwards.
    line = {"type": "LineString", "coordinates": [[10, 60, 3], [10.001, 60, 3], [10.001, 60.0005, 3]]}
    assert lines_of(read_walls(geojson(line), Choices())).bounds == pytest.approx((0, 0, 55.8, 55.706), abs=0.01)


def self_holding(space):
    space.doc.blocks.new("loop").add_blockref("loop", (1, 1))
    space.add_blockref("loop", (0, 0))


def a_million_million_lines(space):
    space.doc.blocks.new("0").add_line((0, 0), (1, 0))
    for depth in range(1, 7):
        block = space.doc.blocks.new(str(depth))
        for x in range(100):
            block.add_blockref(str(depth - 1), (x, 1))
    space.add_blockref("6", (0, 0))


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "empty"),
        (b"name = 'site'\n", "not a DXF or GeoJSON"),
        (b"AC1032\0\0", "DWG"),
        (b'{"type": ', "damaged"),
        (b'{"rooms": []}', "not GeoJSON"),
        (geojson({"type": "LineString", "coordinates": [["a", 1], [2]]}), "not GeoJSON"),
        (geojson({"type": "Point", "coordinates": [1, 2]}), "no lines"),
        (dxf(self_holding), "hold themselves"),
        (dxf(a_million_million_lines), "1,000,000 lines"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_drawing_is_refused_with_the_cause(contents, cause):
    with pytest.raises(InputError, match=cause):
        read_walls(contents, Choices())
