"""Walking distances, against lengths that were worked out by hand."""

import numpy as np
import pytest

from crossfix.ways.walks import Ways
from tests.shapes import ELL, HALL, box_m, site_with
from tests.turning import turned_m, turned_site


def assert_walks(site, start_m, goals_m, tightest_m):
    """A walker keeps clear of corners, so a walk is a little longer than a taut string."""
    walks_m = Ways(site).walks_m(np.array(start_m, float), np.array(goals_m, float))
    assert (walks_m >= np.array(tightest_m) - 0.01).all()
    assert (walks_m <= np.array(tightest_m) * 1.05 + 1).all()


@pytest.mark.parametrize("angle_deg", [0, 35])
def test_a_walk_goes_round_corners_and_through_the_door(angle_deg):
    start_m, *goals_m = turned_m([[7, 14, 0], [3, 11, 0], [18, 5, 0], [9, 14, 0]], angle_deg)
    assert_walks(turned_site(ELL, angle_deg), start_m, goals_m, [5, 8.06 + 10.05, 8.06 + 4 + 8.54])


def test_a_mezzanine_is_reached_by_its_stairs_or_a_lift_and_not_through_the_air():
    assert_walks(HALL, [11, 2, 0], [[5, 2, 3.2], [5, 2, 0]], [13 + 6.36 + 13.01, 6])
    way_m = Ways(HALL).way_m(np.array([11, 2, 0.0]), np.array([5, 2, 3.2]))
    assert way_m[[0, -1]].tolist() == [[11, 2, 0], [5, 2, 3.2]]
    assert way_m[np.diff(way_m[:, 2]).argmax() :][:2].tolist() == [[11, 15, 0], [5.5, 15, 3.2]]
    assert_walks(HALL.changed(stairs=[{"floor": "ground", "line_m": [[5, 5]] * 2}]), [5, 2, 0], [[5, 2, 3.2]], [9.2])
    assert Ways(HALL.changed(stairs=[])).way_m(np.array([5, 2, 0.0]), np.array([5, 2, 3.2])) is None


def test_a_walk_goes_round_an_atrium():
    floors = [{"name": "down", "level_m": 0}, {"name": "up", "level_m": 3}]
    floors[1]["outline_m"] = [box_m(0, 0, 20, 16), box_m(4, 4, 16, 12)]
    assert_walks(site_with([[1, 1, 2]], 6, floors=floors), [3, 8, 3], [[17, 8, 3]], [12 + 2 * 4.12])


def test_a_narrow_corridor_is_found_and_a_room_with_no_door_has_no_way():
    lines_m = [[[0, 0], [19, 0], [19, 15], [18, 15], [18, 1], [0, 1], [0, 0]]]
    site = site_with([[5, 5, 2]], walls=[{"line_m": line_m, "material": "brick"} for line_m in lines_m])
    assert_walks(site, [1, 0.5, 0], [[18.5, 14, 0], [5, 5, 0]], [17.01 + 13.01, np.inf])


def test_a_walk_goes_round_a_rack_but_reaches_a_tag_on_it():
    site = site_with([[1, 1, 2]], furniture=[{"min_m": [9, 2, 0], "max_m": [11, 14, 2]}])
    assert_walks(site, [6, 8, 0], [[14, 8, 0], [9.5, 8, 0]], [2 + 2 * 6.71, 3.5])
