import numpy as np
import pytest
import shapely

from crossfix.cli.options import DEMO_FOLDER
from crossfix.fusion_server.editing.rooms import find_rooms
from crossfix.shared.site import load_site

OUTER = [(0, 0), (10, 0), (10, 6), (0, 6), (0, 0)]
BOX = ((0, 0), (10, 6))


def areas_m2(lines_m, box_m=BOX, door_m=2.0, walled=True):
    rooms = [room for room in find_rooms(lines_m, box_m, door_m) if room["walled"] == walled]
    assert all(shapely.Polygon(room["polygon_m"]).is_valid for room in rooms)
    return sorted(round(shapely.Polygon(room["polygon_m"]).area, 1) for room in rooms)


@pytest.mark.parametrize(
    "partition",
    [
        pytest.param([[(4, 0), (4, 2)], [(4, 3), (4, 6)]], id="a door in the middle"),
        pytest.param([[(4, 0), (4, 5)]], id="a door beside a wall"),
        pytest.param([[(4, 0.05), (4, 2)], [(4, 3), (4, 5.9)]], id="ends that stop short"),
        pytest.param([[(4, -0.1), (4, 2)], [(4, 3), (4, 6.1)]], id="ends that overshoot"),
        pytest.param([[(4, 0), (4, 1)], [(4, 2), (4, 2.1)], [(4, 3), (4, 6)]], id="two doors with a post between"),
    ],
)
def test_a_partition_with_doors_makes_two_rooms(partition):
    assert areas_m2([OUTER, *partition]) == [24, 36]


def test_an_opening_wider_than_a_door_joins_rooms():
    walls = [OUTER, [(4, 0), (4, 1.5)], [(4, 4.5), (4, 6)]]
    assert (areas_m2(walls), areas_m2(walls, door_m=3.1)) == ([60], [24, 36])


def test_a_front_door_on_the_areas_edge_is_closed_too():
    assert areas_m2([[(0, 2), *OUTER[:-1], (0, 3)]]) == [60]


def test_a_sloppy_corner_does_not_reach_across_a_corridor():
    rooms = [[(0, 4.2), (4, 4.2)], [(4, 0), (4, 4.3)], [(7, 0), (7, 4.15)], [(7.05, 4.2), (10, 4.2)]]
    assert areas_m2([OUTER, *rooms]) == [12.6, 16.8, 30.6]


def test_a_turned_building_has_the_same_rooms():
    walls = [OUTER, [(4, 0), (4, 5)], [(4, 3), (6, 3)], [(7, 3), (10, 3)]]
    for turn_rad in np.random.default_rng(0).uniform(0, 6.3, 20):
        turn = np.array([[np.cos(turn_rad), np.sin(turn_rad)], [-np.sin(turn_rad), np.cos(turn_rad)]])
        turned = [(np.array(line_m) @ turn).round(3).tolist() for line_m in walls]
        assert areas_m2(turned, ((-20, -20), (20, 20))) == [18, 18, 24]


def test_a_corridor_around_a_core_does_not_hold_the_core():
    rooms = find_rooms([OUTER, [(3, 2), (7, 2), (7, 4), (3, 4), (3, 2)]], BOX, 2.0)
    corridor, core = (shapely.Polygon(room["polygon_m"]) for room in rooms)
    assert corridor.is_valid
    assert (round(corridor.area), core.area, corridor.intersection(core).area) == (52, 8, 0)


def test_the_areas_edge_closes_a_room_but_the_ground_around_a_building_is_none():
    assert areas_m2([[(4, 0), (4, 6)]], walled=False) == [24, 36]
    assert len(find_rooms([OUTER], ((-5, -5), (15, 15)), 2.0)) == 1
    assert find_rooms([], BOX, 2.0) == find_rooms([[(1, 1), (1, 1)]], BOX, 2.0) == []


def test_the_hospitals_wards_are_found():
    site = load_site(DEMO_FOLDER / "hospital.toml")
    lines_m = [wall.line_m for wall in site.walls if wall.floor == "Ground"]
    rooms = [shapely.Polygon(room["polygon_m"]) for room in find_rooms(lines_m, ((0, 0), (22, 12)), 2.0)]
    zones = {zone.name: shapely.Polygon(zone.polygon_m) for zone in site.zones}
    for name in ("X-ray", "Laboratory", "Emergency", "Pharmacy"):
        assert any(room.equals(zones[name]) for room in rooms), name
