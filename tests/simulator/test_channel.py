import numpy as np
import pytest

from crossfix.files.recording import write_recording
from crossfix.locating.engines import open_engine
from crossfix.radio.enclosure import enclosures
from crossfix.shared.geometry import direction, steering
from crossfix.shared.reports import join
from crossfix.simulator.channel import Room, hear_anywhere
from crossfix.simulator.conditions import TRAITS, draw_conditions, draw_scatterers
from crossfix.simulator.load import LIFE_PACKETS, Load
from crossfix.simulator.paths import trace
from crossfix.simulator.scene import Scene
from tests.shapes import ELL
from tests.turning import turned_m, turned_site


def hear(site, points_m, **options):
    points_m = np.array(points_m, float)
    return Room(site, 0).hear("t", np.arange(len(points_m)), 0, points_m, np.random.default_rng(0), **options)


def test_path_lengths_are_those_of_the_mirror_images(room):
    rng, offset_m = np.random.default_rng(0), np.array([[4.0, 0, -1]])
    scenes, around = (
        draw_conditions(room, rng, 1),
        enclosures(room.building, np.array([[1.0, 1, 2]]), np.ones(1, complex)),
    )
    length_m = trace(scenes, around, offset_m, *draw_scatterers(rng, offset_m, scenes)).length_m[0]
    # Direct, off the wall at x = 0, off the floor, and off the floor and the ceiling in both orders.
    assert length_m[[0, 1, 5]] == pytest.approx([17**0.5, 37**0.5, 5], abs=1e-3)
    assert all(np.isclose(length_m, expected_m, atol=1e-3).any() for expected_m in (41**0.5, 65**0.5))


def test_the_element_to_the_left_leads_for_a_tag_on_the_left(room):
    facing_x = {"id": "a", "position_m": [3, 3, 1.2], "array": "ell"}
    site = room.changed(anchors=[facing_x, facing_x | {"id": "b", "position_m": [0, 0, 2]}])
    reports = hear(site, [[3.5, 3.5, 1.2]], anchors=[0], channels=[37])
    iq = reports.iq[reports.rssi_dbm.argmax()]
    assert np.angle(iq[1] / iq[0], deg=True) == pytest.approx(102, abs=25)  # 360 x 0.05 sin 45 / 0.1248


def test_simulated_tags_are_found_and_furniture_weakens_them(room):
    points_m = np.random.default_rng(0).uniform([1, 1, 1.2], [7, 5, 1.2], (60, 3))
    clear = hear(room, points_m)
    error_m = np.linalg.norm(open_engine(room).locate(join(clear)).position_m - points_m, axis=1)
    assert 0.02 < np.median(error_m) < 0.35
    boxed = hear(room.changed(furniture=[{"min_m": [0, 0, 0], "max_m": [1, 1, 3], "loss_db": 12}]), points_m)
    assert boxed.rssi_dbm[boxed.anchor == 0].mean() < clear.rssi_dbm[clear.anchor == 0].mean() - 8


def test_anchors_that_simulate_alone_agree_on_where_the_tags_are(room):
    first, second = (Scene(room, "walk", 3, 10, 7).reports(range(40, 44), [anchor]) for anchor in (0, 2))
    assert (set(first.anchor), set(second.anchor)) == ({0}, {2})
    assert join(first).truth_m == pytest.approx(join(second).truth_m)


def test_every_training_fix_has_a_room_of_its_own(room):
    positions_m, anchor, channel = (np.tile(row, (50, 1)) for row in ([4, 3, 1.2], [0, 1, 2, 3], [5]))
    iq, rssi_dbm, traits = hear_anywhere(room, positions_m, anchor, channel, np.random.default_rng(0))
    assert np.isfinite(iq).all()
    assert rssi_dbm[:, 0, 0, 0].std() > 3
    assert traits.shape == (50, TRAITS)
    assert 0.1 < traits[:, 1:].std(axis=0).min() < traits.std(axis=0).max() < 2


def test_a_building_sounds_the_same_when_it_is_turned():
    points_m = np.array([[4, 3, 1], [15, 2, 1.2], [3, 12, 0.9]]).repeat(100, axis=0)
    anchor, channel = np.tile(np.arange(5), (300, 1)), np.full((300, 1), 37)
    straight_dbm, turned_dbm = (
        hear_anywhere(turned_site(ELL, deg), turned_m(points_m, deg), anchor, channel, np.random.default_rng(0))[1]
        for deg in (0, 33)
    )
    # Scatterers and the tags' patterns are drawn in the site's axes, so only the means agree.
    assert (straight_dbm - turned_dbm).reshape(3, 100, 5, 2).mean(axis=(1, 3)) == pytest.approx(0, abs=1.5)


def test_a_taped_site_turns_its_bearings_by_about_four_degrees(room):
    site = room.changed(anchors=[{"id": "a", "position_m": [1, 3, 1.2], "array": "BRD4185A"}])
    positions_m, anchor, channel = (np.tile(row, (2000, 1)) for row in ([2.5, 3, 1.2], [0], [37]))
    taped = np.arange(2000) < 1000
    iq = hear_anywhere(site, positions_m, anchor, channel, np.random.default_rng(0), taped=taped)[0][:, 0, 0]
    azimuths_deg = np.arange(-40, 40, 0.25)
    power = np.abs(iq @ steering(site.elements_m[0], direction(azimuths_deg, 0 * azimuths_deg), 37).conj().T) ** 2
    error_deg = np.abs(azimuths_deg[power.sum(axis=1).argmax(axis=1)])
    taped_deg, exact_deg = (1.48 * np.median(error_deg[own]) for own in (taped, ~taped))
    # 8 cm at 1.5 m is 3 degrees more.
    assert (taped_deg**2 - exact_deg**2) ** 0.5 == pytest.approx(5, abs=1.2)


def test_a_loads_tags_come_and_go(room, tmp_path):
    write_recording(room, tmp_path / "walk.parquet", [hear(room, [[4, 3, 1.2], [5, 3, 1.2]])])
    load = Load(room, tmp_path / "walk.parquet", 3, 10, [0])
    assert join(load.reports(range(3))).tag.tolist() == ["load0", "load1", "load2"]
    later = load.reports(range(3 * LIFE_PACKETS, 3 * LIFE_PACKETS + 3))
    assert join(later).tag.tolist() == ["load0", "load4", "load5"]
