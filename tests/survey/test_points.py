import numpy as np
import pytest

from crossfix.shared.errors import InputError
from crossfix.survey.folds import deal, held_out_groups
from crossfix.survey.points import apart_from, labelled, point_of
from crossfix.survey.radius import radius_factor
from tests.sightings import altered, measured, site_of

FLOORS = [{"name": "down", "level_m": 0}, {"name": "up", "level_m": 3}]
HOUSE = site_of([(1, 1, 2.5), (1, 1, 5.5)], max_m=(12, 10, 6), floors=FLOORS)
WALK_M = np.linspace([0, 0, 1], [10, 0, 1], 500)


def test_a_walk_counts_by_the_metre_and_a_grid_by_the_point():
    assert point_of(HOUSE, WALK_M).max() + 1 == 10
    assert point_of(HOUSE, np.linspace([0, 0, 1], [10, 0, 1], 21).repeat(5, axis=0)).max() + 1 == 21


def test_points_differ_by_floor_but_not_by_height():
    points_m = [(2, 2, 0.5), (2, 2.05, 1.5), (2, 2, 4)]
    assert point_of(HOUSE, np.array(points_m)).tolist() == [0, 0, 1]
    left = apart_from(HOUSE, measured(HOUSE, points_m), measured(HOUSE, [(2, 2, 1)]))
    assert left.truth_m.tolist() == [[2, 2, 4]]


def test_stops_are_held_out_by_point_and_traffic_by_tag():
    jitter_m = np.random.default_rng(0).normal(0, 0.02, (500, 3))
    tags = [f"t{n % 5}" for n in range(500)]
    stops = measured(HOUSE, np.tile([(1, 1, 1), (3, 1, 1), (5, 1, 1), (7, 1, 1)], (125, 1)) + jitter_m, tag=tags)
    assert held_out_groups(HOUSE, stops).tolist() == [0, 1, 2, 3] * 125
    assert held_out_groups(HOUSE, measured(HOUSE, WALK_M, tag=tags)).tolist() == [0, 1, 2, 3, 4] * 100
    assert held_out_groups(HOUSE, measured(HOUSE, WALK_M)).max() + 1 == 10


def test_a_group_stays_in_one_fold():
    fold = deal(np.arange(30) // 3, 5).reshape(10, 3)
    assert (fold == fold[:, :1]).all() and np.bincount(fold[:, 0]).tolist() == [2] * 5


def test_truth_without_a_height_is_on_the_floor_that_hears_it_best():
    joined = measured(HOUSE, [(2, 2, np.nan), (3, 3, np.nan), (4, 4, 0.3)])
    joined = altered(joined, rssi_dbm=[-50, -70, -70, -50, -70, -50])
    assert labelled(HOUSE, joined).truth_m[:, 2].tolist() == [1, 4, 0.3]


def test_truth_may_be_outdoors_but_not_in_centimetres(caplog):
    assert len(labelled(HOUSE, measured(HOUSE, [(2, 2, 1), (-12, 2, 1), (500, 300, 1), (np.nan,) * 3]))) == 2
    assert "[500.0, 300.0, 1.0]" in caplog.text
    with pytest.raises(InputError, match="looks like centimetres"):
        labelled(HOUSE, measured(HOUSE, [(500, 300, 100)]))


def test_every_point_has_the_same_say_in_the_radius_and_few_cannot_narrow_it():
    point = np.append(np.zeros(1000, int), np.arange(1, 200))
    error_m = np.append(np.full(1000, 9.0), np.full(199, 0.5))
    assert radius_factor(error_m, np.ones(1199), point) == pytest.approx(0.505)
    assert radius_factor(np.array([0.5, np.nan]), np.ones(2), np.arange(2)) == 1
    assert radius_factor(np.array([0.5, 2]), np.ones(2), np.arange(2)) == pytest.approx(2.2)
    assert radius_factor(np.array([0.1, 0.1]), np.ones(2), np.arange(2), scaled=False) == pytest.approx(0.2)
