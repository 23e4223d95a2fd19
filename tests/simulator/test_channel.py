from dataclasses import replace

import numpy as np
import pytest

from crossfix.files.recording import write_recording
from crossfix.locating.engines import open_engine
from crossfix.shared.reports import join
from crossfix.simulator.channel import Room, hear_anywhere
from crossfix.simulator.conditions import TRAITS, draw_conditions, draw_scatterers
from crossfix.simulator.load import LIFE_PACKETS, Load
from crossfix.simulator.paths import trace
from crossfix.simulator.scene import Scene


def hear(site, points_m, **options):
    points_m = np.array(points_m, float)
    return Room(site, 0).hear("t", np.arange(len(points_m)), 0, points_m, np.random.default_rng(0), **options)


def test_path_lengths_are_those_of_the_mirror_images(room):
    rng, tag_m = np.random.default_rng(0), np.array([[5.0, 1, 1]])
    scenes = replace(draw_conditions(room, rng, 1), walls_m=np.array([[[0, 0, 0], [8, 6, 3]]]))
    length_m = trace(scenes, np.array([[1.0, 1, 2]]), tag_m, *draw_scatterers(rng, tag_m, scenes)).length_m[0]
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


def test_a_loads_tags_come_and_go(room, tmp_path):
    write_recording(room, tmp_path / "walk.parquet", [hear(room, [[4, 3, 1.2], [5, 3, 1.2]])])
    load = Load(room, tmp_path / "walk.parquet", 3, 10, [0])
    assert join(load.reports(range(3))).tag.tolist() == ["load0", "load1", "load2"]
    later = load.reports(range(3 * LIFE_PACKETS, 3 * LIFE_PACKETS + 3))
    assert join(later).tag.tolist() == ["load0", "load4", "load5"]
