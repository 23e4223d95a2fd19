import numpy as np
import pytest

from crossfix.radio.enclosure import enclosures
from crossfix.shared.geometry import direction, steering
from crossfix.simulator.channel import Room, hear_anywhere
from crossfix.simulator.random_sites import random_places_m, random_site
from crossfix.simulator.scene import Scene
from tests.hospital import MAIN_BUILDING as HOSPITAL
from tests.shapes import ELL, HALL
from tests.turning import turned_site


def tracks_m(scene, duration_s, step_s=0.1):
    """(time, tag, xyz)."""
    return np.array([scene.positions(time_s)[1] for time_s in np.arange(0, duration_s, step_s)])


def walls_walked_through(site, places_m):
    _, barrier = site.building.crossings(places_m[:-1].reshape(-1, 3), places_m[1:].reshape(-1, 3))
    return (barrier < len(site.building.segments_m)).sum()


def bearing_error_deg(site, reports):
    """The median angle between the strongest beam of a row and the truth, at an anchor that faces +x."""
    beams = direction(*np.mgrid[-88:90:2, -88:90:2].reshape(2, -1))
    found = beams[np.abs(reports.iq @ steering(site.elements_m[0], beams, 38).conj().T).argmax(axis=1)]
    offset_m = reports.truth_m - site.positions_m[0]
    return np.degrees(np.arccos(np.median(np.vecdot(found, offset_m) / np.linalg.norm(offset_m, axis=1))))


@pytest.fixture
def next_door(room):
    """One anchor's reports of tags behind a wall of some loss."""
    anchor = {"id": "a", "position_m": [0.5, 3, 2], "array": "BRD4191A"}
    points_m = np.random.default_rng(0).uniform([4, 1, 1.2], [7, 5, 1.2], (200, 3))

    def hear(loss_db, seed=0):
        site = room.changed(anchors=[anchor], walls=[{"line_m": [[3, 0], [3, 6]], "loss_db": loss_db}])
        return site, Room(site, seed).hear("t", np.arange(200), 0, points_m, np.random.default_rng(0)), points_m

    return hear


def test_a_wall_weakens_a_link_then_bends_its_bearing_then_silences_it(next_door):
    (site, clear, _), (_, brick, _), (_, heavy, _), (_, vault, _) = map(next_door, (0, 7, 36, 90))
    assert np.median(clear.rssi_dbm) - np.median(brick.rssi_dbm) == pytest.approx(7, abs=2)
    assert bearing_error_deg(site, brick) < 10
    # Where the echoes that go round the wall come from differs from room to room.
    bent_deg = [bearing_error_deg(*next_door(36, seed)[:2]) for seed in range(8)]
    assert np.median(bent_deg) > 2 * bearing_error_deg(site, brick)
    assert heavy.rssi_dbm.min() >= -92
    assert 0 == len(vault) < len(heavy) < len(clear)


def test_training_knows_the_walls_too(next_door):
    def level_dbm(loss_db):
        site, _, points_m = next_door(loss_db)
        zeros = np.zeros((len(points_m), 1), int)
        return np.median(hear_anywhere(site, points_m, zeros, zeros, np.random.default_rng(0))[1])

    assert level_dbm(0) - level_dbm(18) == pytest.approx(15, abs=4)


def test_echoes_come_from_the_room_and_storey_of_each_end():
    points_m = np.array([[7, 2, 1], [2, 9, 4.4], [-3, 2, 1]])
    around = enclosures(HOSPITAL.building, points_m, np.ones(3, complex))
    emergency, theatre, outside = points_m[:, None] + around.clearance_m * [[-1], [1]]
    assert emergency == pytest.approx(np.array([[6, 0, 0], [14, 4.8, 3.1]]))
    assert theatre == pytest.approx(np.array([[0, 7.2, 3.4], [8, 12, HOSPITAL.area.max_m[2]]]))
    assert outside[0, 0] < -100
    assert outside[1, 0] == 0


def test_a_tag_is_loudest_in_its_own_room_and_fainter_outside():
    points_m = np.array([[10.5, 2, 1], [10.5, 2, 4.4], [10.5, -6, 1]]).repeat(20, axis=0)
    tags = [f"t{n}" for n in range(60)]
    reports = Room(HOSPITAL, 0).hear(tags, np.arange(60) // 20, 0, points_m, np.random.default_rng(0))
    below, above = (HOSPITAL.index_of(name) for name in ("g-emergency", "f-ward-b"))
    level_dbm = np.full((3, len(HOSPITAL.anchors)), -np.inf)
    np.maximum.at(level_dbm, (reports.sequence, reports.anchor), reports.rssi_dbm)
    assert level_dbm.argmax(axis=1)[:2].tolist() == [below, above]
    assert level_dbm[0, below] > level_dbm[1, below] + 15
    assert -92 < level_dbm[2].max() < level_dbm[0].max() - 10


def test_tags_differ_in_power_and_in_where_they_point(room):
    tags = np.array([f"t{n}" for n in range(100)], object)
    reports = Room(room, 0).hear(tags, 0, 0, np.tile([2.0, 2, 1.2], (100, 1)), np.random.default_rng(0), [0], [37])
    vertical_dbm, horizontal_dbm = reports.rssi_dbm.reshape(100, 2).T
    assert (vertical_dbm - horizontal_dbm).min() < -8 < 8 < (vertical_dbm - horizontal_dbm).max()
    assert np.ptp(np.maximum(vertical_dbm, horizontal_dbm)) > 8


def test_walkers_use_doors_and_stairs():
    places_m = tracks_m(Scene(HOSPITAL, "walk", 8, None, 0), 300)
    assert walls_walked_through(HOSPITAL, places_m) == 0
    assert np.linalg.norm(np.diff(places_m, axis=0), axis=2).max() < 0.14
    assert HOSPITAL.building.inside(places_m).all()
    assert np.median(np.ptp(places_m[..., 0], axis=0)) > 12  # No room is that long.
    climbing_m = places_m[(places_m[..., 2] > 1.3) & (places_m[..., 2] < 4.1)]
    assert len(climbing_m) > 0
    assert (climbing_m[:, :2] >= [19.19, 6.79]).all()


def test_without_stairs_every_floor_has_walkers_that_stay_on_it():
    heights_m = tracks_m(Scene(HOSPITAL.changed(stairs=[]), "walk", 2, None, 0), 200, 1)[..., 2]
    assert (HOSPITAL.building.floor_of(heights_m) == [0, 1]).all()


def test_in_the_hospital_a_pump_goes_upstairs_and_a_wheelchair_goes_out_and_back():
    scene = Scene(HOSPITAL, "hospital", 5, None, 0)
    tags, places_m = scene.positions(0)[0].tolist(), tracks_m(scene, 60)
    assert set(tags) == set(HOSPITAL.tags)
    assert walls_walked_through(HOSPITAL, places_m) == 0
    assert HOSPITAL.building.floor_of(places_m[[0, 250], tags.index("pump-1"), 2]).tolist() == [0, 1]
    assert HOSPITAL.building.inside(places_m[[0, 250, 500], tags.index("wheelchair-1")]).tolist() == [True, False, True]


def test_random_sites_vary_and_can_all_be_simulated():
    rng = np.random.default_rng(0)
    sites = [random_site(rng) for _ in range(30)]
    assert {len(site.floors) for site in sites} >= {1, 2, 3}
    assert {bool(site.walls) for site in sites} == {True, False}
    assert {anchor.pitch_deg == -90 for site in sites for anchor in site.anchors} == {True, False}
    assert len({count for site in sites for count in site.element_counts.tolist()}) > 5
    assert {site.building.is_box for site in sites} == {True, False}
    assert any((site.served_floors < site.building.floor_of(site.path_origins_m[:, 2])).any() for site in sites)
    for site in sites:
        assert site.building.inside(site.positions_m).all()
        places_m = random_places_m(site, rng, 40, outside_share=0.3)
        inside = site.building.inside(places_m)
        assert 0.4 < inside.mean() < 1
        nearest = np.linalg.norm(places_m[:, None] - site.positions_m, axis=2).argmin(axis=1)[:, None]
        iq, rssi_dbm, _ = hear_anywhere(site, places_m, nearest, np.full((40, 1), 37), rng, dipole_share=0.5)
        assert np.isfinite(iq).all()
        assert np.isfinite(rssi_dbm).all()
        assert iq[inside].any(axis=(1, 2, 3, 4)).mean() > 0.7


def test_walkers_keep_to_an_outline_and_off_the_air_beside_a_mezzanine():
    unwalled = turned_site(ELL, 20).changed(walls=[])
    assert unwalled.building.inside(tracks_m(Scene(unwalled, "walk", 6, None, 0), 200, 0.5)).all()
    x_m, y_m, z_m = tracks_m(Scene(HALL, "walk", 8, None, 0), 300, 0.5).reshape(-1, 3).T
    aloft = (z_m > 1.5) & (x_m > 6)
    assert aloft.any()
    assert y_m[aloft] == pytest.approx(15)  # On the stairs.
