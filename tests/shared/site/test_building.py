import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from crossfix.shared.site import Site

FLOORS = [{"name": "ground", "level_m": 0}, {"name": "first", "level_m": 3}]


def site_with(**keys):
    area = {"min_m": [0, 0, 0], "max_m": [10, 8, 6], "tag_height_m": [0.5, 1.5]}
    anchors = [{"id": "a", "position_m": [1, 1, 2.5]}]
    return Site.model_validate({"name": "s", "area": area, "anchors": anchors, "floors": FLOORS} | keys)


def wall(*line_m, floor="ground", **keys):
    return {"floor": floor, "line_m": line_m} | (keys or {"material": "brick"})


# A brick wall at x = 4 with a door from y = 3 to 4, and an L of 5 dB upstairs.
WALLS = [wall([4, 0], [4, 3]), wall([4, 4], [4, 8]), wall([6, 0], [6, 4], [10, 4], floor="first", loss_db=5)]


@pytest.mark.parametrize(
    ("start_m", "end_m", "loss_db"),
    [
        ([1, 1, 1], [3, 7, 2], 0),
        ([1, 1, 1], [7, 1, 1], 7),
        ([1, 3.5, 1], [7, 3.5, 1], 0),  # through the door
        ([1, 1, 4], [5, 1, 4], 0),  # above the ground floor's wall
        ([1, 1, 1], [1, 1, 4], 18),  # through the slab
        ([1, 1, 1], [7, 1, 4], 7 + 18 + 5),  # at x = 4 it is 2.5 m up, and at x = 6, 3.5 m
        ([1, 1, 2.5], [7, 1, 5.5], 18 + 5),  # already upstairs at x = 4
        ([5, 5, 4], [7, 3, 4], 5),  # exactly through the corner of the L, which counts once
        ([4, 0.5, 1], [4, 2.5, 1], 0),  # along a wall
        ([-4, 1, 1], [1, 1, 4], 0),  # it reaches the slab's level at x = -0.67, outside
        ([2, 2, 1], [2, 2, 1], 0),
    ],
)
def test_a_path_loses_what_its_walls_and_slabs_take(start_m, end_m, loss_db):
    building, ends_m = site_with(walls=WALLS).building, np.array([start_m, end_m], float)
    assert building.loss_db(ends_m, ends_m[::-1]).tolist() == [loss_db, loss_db]


def test_a_site_may_set_the_loss_of_a_material():
    building = site_with(walls=WALLS, materials={"brick": 11, "concrete": 25}).building
    assert building.loss_db(np.array([1.0, 1, 1]), np.array([[5.0, 1, 1], [1, 1, 4]])).tolist() == [11, 25]


def test_floors_and_the_inside_follow_from_coordinates():
    building = site_with(floors=FLOORS[::-1]).building
    assert building.floor_names == ["ground", "first"]
    assert building.tag_heights_m.tolist() == [[0.5, 1.5], [3.5, 4.5]]
    assert building.floor_of(np.array([-2, 1, 2.8, 2.95, 3, 40])).tolist() == [0, 0, 0, 1, 1, 1]
    assert building.inside(np.array([[0, 0], [10, 8], [-0.01, 4], [5, 8.01]])).tolist() == [True, True, False, False]
    places_m = building.anywhere_m(np.random.default_rng(0), 400)
    assert 150 < building.floor_of(places_m[:, 2]).sum() < 250
    assert (np.abs(places_m[:, 2] % 3 - 1) <= 0.5).all()


def test_many_paths_from_one_point_cross_what_each_does_alone():
    """On a grid, paths run through corners, along walls and due west, where directions wrap."""
    building = site_with(walls=WALLS).building
    ends_m = np.array([(x, y, z) for x in range(-1, 11) for y in range(9) for z in (1, 4)], float)
    for start_m in np.array([[5, 5, 4], [8, 4, 4], [4, 1, 1], [7, 0, 2], [1, 1, 1]], float):
        alone_db = [building.loss_db(start_m, end_m[None]).item() for end_m in ends_m]
        assert building.loss_db(start_m, ends_m).tolist() == alone_db


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.booleans())
def test_crossings_agree_with_shapely(seed, one_start):
    rng = np.random.default_rng(seed)
    walls = [wall(*rng.uniform(0, 8, (3, 2)).tolist(), floor=FLOORS[n % 2]["name"]) for n in range(6)]
    slab_m = [[0, 0], [10, 0], [10, 3], [4, 3], [4, 8], [0, 8]]
    building = site_with(walls=walls, floors=[floor | {"outline_m": [slab_m]} for floor in FLOORS]).building
    ends_m = rng.uniform([-3, -3, 0], [13, 11, 6], (200 if one_start else 30, 2, 3))
    if one_start:
        ends_m[:, 0] = ends_m[0, 0]
    expected = set()
    for path, (start_m, end_m) in enumerate(ends_m):
        line = shapely.LineString([start_m[:2], end_m[:2]])
        for piece, (segment_m, floor) in enumerate(zip(building.segments_m, building.segment_floor, strict=True)):
            if point := line.intersection(shapely.LineString(segment_m)):
                height_m = start_m[2] + line.project(point, normalized=True) * (end_m[2] - start_m[2])
                expected |= {(path, piece)} if height_m // 3 == floor else set()
        share = (3 - start_m[2]) / (end_m[2] - start_m[2])
        if 0 < share < 1 and shapely.Polygon(slab_m).contains(line.interpolate(share, normalized=True)):
            expected.add((path, len(building.segments_m)))
    assert sorted(zip(*building.crossings(ends_m[:, 0], ends_m[:, 1]), strict=True)) == sorted(expected)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"walls": [wall([0, 0], [1, 1], floor="frist")]}, "walls #1: unknown floor 'frist'"),
        ({"walls": [wall([0, 0], [1, 1], floor=None)]}, "say which floor"),
        ({"walls": [{"floor": "ground", "line_m": [[0, 0], [1, 1]]}]}, "give it a loss_db, or a material"),
        ({"stairs": [{"floor": "first", "line_m": [[0, 0], [1, 1]]}]}, "stairs #1: no floor is above 'first'"),
        ({"stairs": [{"floor": "attic", "line_m": [[0, 0], [1, 1]]}]}, "stairs #1: unknown floor"),
        ({"floors": [*FLOORS, {"name": "loft", "level_m": 5}]}, "floor 'loft'"),
        ({"anchors": [{"id": "a", "position_m": [0, 0, 0], "array": "BRD4191A", "measures": ["range"]}]}, "IQ"),
    ],
)
def test_a_building_that_makes_no_sense_is_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        site_with(**keys)
