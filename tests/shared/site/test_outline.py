"""Floors of any shape."""

import numpy as np
import pytest
import shapely
from pydantic import ValidationError

from tests.shapes import ELL, ELL_M, ELL_WALLS, HALL, box_m, site_with
from tests.turning import turned_m, turned_site

ONE = [[4, 3, 2.8]]


@pytest.mark.parametrize("angle_deg", [0, 30, 200])
def test_the_yard_of_an_l_is_outside(angle_deg):
    building = turned_site(ELL, angle_deg).building
    places_m = turned_m([[4, 10, 1], [13, 5.9, 1], [13, 6.5, 1], [15, 12, 1], [-2, 3, 1]], angle_deg)
    assert building.inside(places_m).tolist() == [True, True, False, False, False]
    assert building.outside_m(places_m) == pytest.approx([-4, -0.1, 0.5, 6, 2], abs=0.1)
    assert not building.inside(np.full(3, np.nan)) and np.isnan(building.outside_m(np.full(3, np.nan)))


def test_a_ring_in_another_is_a_courtyard_and_rings_apart_are_buildings():
    rings_m = [box_m(0, 0, 12, 12), box_m(4, 4, 8, 8), box_m(15, 0, 20, 5)]
    building = site_with(ONE, outline_m=rings_m).building
    assert building.inside(np.array([[2, 2], [6, 6], [13, 2], [17, 2], [12, 12]])).tolist() == [1, 0, 0, 1, 1]
    places_m = building.anywhere_m(np.random.default_rng(0), 2000)
    assert building.inside(places_m).all()
    assert np.mean(places_m[:, 0] > 14) == pytest.approx(25 / 153, abs=0.03)


def test_the_air_beside_a_mezzanine_belongs_to_the_hall():
    building = HALL.building
    places_m = np.array([[3, 8, 1], [3, 8, 4.2], [6.2, 8, 4.2], [12, 8, 4.2], [22, 8, 4.2]])
    assert building.floor_at(places_m).tolist() == [0, 1, 1, 0, 1]
    assert building.inside(places_m).tolist() == [True, True, True, True, False]
    assert HALL.anchor_floors == ["ground"] * 4 + ["mezzanine"] * 2 + ["ground"] * 2
    assert building.loss_db(np.array([3, 8, 6.0]), np.array([[3, 9, 1.0], [12, 8, 1]])).tolist() == [18, 0]
    drawn_m = building.anywhere_m(np.random.default_rng(0), 500)
    assert drawn_m[drawn_m[:, 2] > 3.2, 0].max() <= 6


def test_the_forecourt_over_a_basement_and_the_ground_under_an_overhang_are_outside():
    floors = [{"name": "cellar", "level_m": -3}, {"name": "ground", "level_m": 0, "outline_m": [ELL_M]}]
    building = site_with(ONE, roof_m=6, floors=[*floors, {"name": "first", "level_m": 3}]).building
    places_m = np.array([[15, 12, -2], [15, 12, 1], [15, 12, 4]])
    assert building.inside(places_m).tolist() == [True, False, True]
    assert building.floor_at(places_m).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("lines_m", "anchors_m", "area_m2"),
    [
        ([ELL_WALLS[0]["line_m"]], ONE, 200),
        ([ELL_WALLS[0]["line_m"], [[8, 6], [8, 1]]], ONE * 3 + [[15, 12, 2.8]], 200),  # One anchor watches the yard.
        ([[*box_m(0, 0, 8, 16), [0, 1]], [*box_m(11, 0, 20, 5), [11, 1]]], ONE, 173),  # Two buildings and an alley.
        ([ELL_M], ONE, 320),  # A whole side is missing.
        ([[*box_m(0, 0, 6, 6), [0, 1]]], [*ONE, [15, 12, 2.8]], 320),  # An office in a hall whose walls are left out.
        ([[*box_m(0.05, -0.05, 20, 15.9), [0.05, 1]]], ONE, 320),  # Measured with a tape.
        ([[[1, 1]] * 4], ONE, 320),
    ],
)
def test_the_outline_follows_from_outer_walls_that_close(lines_m, anchors_m, area_m2):
    site = site_with(anchors_m, walls=[{"line_m": line_m, "material": "brick"} for line_m in lines_m])
    assert site.building.outlines[0].shape.area == pytest.approx(area_m2, abs=0.05)
    assert site.building.is_box == (area_m2 == 320)


def test_distances_are_near_the_exact_ones():
    outline = turned_site(ELL, 20).building.outlines[0]
    places_m = np.random.default_rng(0).uniform(-8, 24, (2000, 2))
    exact_m = shapely.distance(outline.shape.boundary, shapely.points(places_m)) * (1 - 2 * outline.holds(places_m))
    assert outline.distance_m(places_m) == pytest.approx(exact_m, abs=0.1)


@pytest.mark.parametrize(
    ("rings_m", "message"),
    [
        (ELL_M, "another pair of brackets"),
        ([], "at least 1 item"),
        ([[[0, 0], [1, 1], [0, 0]]], "ring 1 needs at least 3"),
        ([ELL_M, [[1, 1], [2, 2], [2, 1], [1, 2]]], "ring 2 crosses"),
        ([box_m(0, 0, 5, 5), box_m(3, 3, 9, 9)], "rings 1 and 2 overlap"),
        ([ELL_M, ELL_M], "rings 1 and 2 overlap"),
        ([box_m(0, 0, 21, 5)], r"corner \[21, 0\] of outline_m is beyond"),
        ([[[0, 0]] * 10_001], "at most 10,000 corners"),
    ],
)
def test_a_bad_outline_is_refused(rings_m, message):
    with pytest.raises(ValidationError, match=message):
        site_with(ONE, outline_m=rings_m)
