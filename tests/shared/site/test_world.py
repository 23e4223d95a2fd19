"""A site's place on the earth."""

import subprocess
import sys

import numpy as np
import pytest

from crossfix.shared.errors import InputError
from crossfix.shared.site.world import World


def world(latitude_deg, longitude_deg, x_bearing_deg):
    return World(latitude_deg=latitude_deg, longitude_deg=longitude_deg, x_bearing_deg=x_bearing_deg)


@pytest.mark.parametrize(
    ("placed", "point_m", "place_deg"),
    [
        # At 60 degrees a degree is 55,800 m eastwards and 111,412 m northwards.
        (world(60, 10, 90), (55.8, 0), (10.001, 60)),
        (world(60, 10, 90), (0, 111.412), (10, 60.001)),
        # With +x to the north, +y is to the west.
        (world(60, 10, 0), (111.412, 55.8), (9.999, 60.001)),
        # East is 40 sin 30 - 10 cos 30 = 11.340 m, and north 40 cos 30 + 10 sin 30 = 39.641 m.
        (world(60, 10, 30), (40, 10), (10.00020322, 60.00035581)),
        (world(-60, -70, 30), (40, 10), (-69.99979678, -59.99964419)),
        (world(-60, 179.9995, 90), (55.8, -111.412), (-179.9995, -60.001)),
    ],
)
def test_points_worked_by_hand(placed, point_m, place_deg):
    assert placed.to_degrees(np.array([point_m]))[0] == pytest.approx(place_deg, abs=4e-8)
    assert placed.to_metres(np.array([place_deg]))[0] == pytest.approx(point_m, abs=0.003)


def earth_centred_m(places_deg):
    longitude, latitude = np.radians(places_deg).T
    normal_m = 6_378_137 / np.sqrt(1 - 0.00669437999 * np.sin(latitude) ** 2)
    across_m = normal_m * np.cos(latitude)
    up_m = normal_m * (1 - 0.00669437999) * np.sin(latitude)
    return np.column_stack([across_m * np.cos(longitude), across_m * np.sin(longitude), up_m])


@pytest.mark.parametrize("placed", [world(69.7, 19, 200), world(-16.8, 179.98, 75), world(-89.99, 0, 0)])
def test_a_site_of_5_km_keeps_its_lengths_and_is_found_again_from_two_far_corners(placed):
    corners_m = np.array([[0, 0], [5000, 0], [5000, 5000], [0, 5000]], float)
    places_deg = placed.to_degrees(corners_m)
    sides_m = np.linalg.norm(np.diff(earth_centred_m(places_deg), axis=0), axis=1)
    assert sides_m == pytest.approx(5000, abs=0.003)
    assert World.through(corners_m[1:3], places_deg[1:3]).to_metres(places_deg) == pytest.approx(corners_m, abs=0.005)


def test_two_points_share_a_small_misfit_and_a_large_one_is_refused():
    points_m, places_deg = np.array([[10, 5], [10, 59.8]]), np.array([[10, 60], [10.001, 60]])
    fitted = World.through(points_m, places_deg)
    assert fitted.x_bearing_deg == pytest.approx(180, abs=0.01)
    assert fitted.to_metres(places_deg) == pytest.approx(np.array([[10, 4.5], [10, 60.3]]), abs=0.002)
    with pytest.raises(InputError, match=r"54\.8 m apart in the site, but 110\.6 m.*latitude comes before"):
        World.through(points_m, places_deg[:, ::-1])
    with pytest.raises(InputError, match="at least 2 m apart"):
        World.through(points_m, places_deg[[0, 0]])


def test_a_world_is_checked(room):
    with pytest.raises(ValueError, match="latitude_deg"):
        room.changed(world={"latitude_deg": 151.2, "longitude_deg": -33.9, "x_bearing_deg": 90})
    on_a_grid = room.area.model_dump() | {"max_m": [390_008, 6, 3], "min_m": [390_000, 0, 0]}
    with pytest.raises(ValueError, match="must lie within 50,000 m"):
        room.changed(world=world(60, 10, 90), area=on_a_grid)


def test_a_server_does_not_load_pyproj_until_it_needs_it():
    modules = "crossfix.fusion_server.server, crossfix.importers.drawings.walls"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'pyproj' not in sys.modules"], check=True)
