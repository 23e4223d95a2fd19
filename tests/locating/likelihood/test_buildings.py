"""The likelihood engine among walls and floors, outside, with one anchor, and far from a cluster."""

import numpy as np
import pytest

from crossfix.locating.likelihood.engine import LikelihoodEngine
from crossfix.radio.cells import Cells
from crossfix.radio.walls import WallLosses
from crossfix.shared.reports import Joined, join
from crossfix.shared.reports.correction import calibrated
from crossfix.simulator.channel import Room
from tests.hospital import MAIN_BUILDING
from tests.shapes import ELL, HALL, WOODEN_HALL
from tests.sightings import altered, errors_m, measured, room_with, scattered, site_of, waves
from tests.turning import turned_m, turned_site

CLUSTER = site_of([(2, 0, 2), (-0.5, -0.5, 2), (0.7, -1, 0.6), (0, 1, 0.5)], (125, 125, 3), (-125, -125, 0), (0.8, 1.4))


@pytest.fixture(scope="module")
def hospital():
    return MAIN_BUILDING


def heard(site, points_m, seed=0):
    count = np.arange(len(points_m))
    reports = Room(site, seed).hear("t", count, count, points_m, np.random.default_rng(seed), channels=[17])
    return calibrated(site, join(reports))


def ceiling(**keys):
    anchors = [
        {"id": f"a{x}{y}", "position_m": (x, y, 2.8), "pitch_deg": -90, "array": "BRD4185A"}
        for x in (2, 8)
        for y in (2, 8)
    ]
    return site_of([], (10, 10, 3), heights_m=(1.1, 1.1), anchors=anchors, **keys)


def test_tags_are_placed_on_their_floor(hospital):
    joined = heard(hospital, hospital.building.anywhere_m(np.random.default_rng(0), 300))
    found, building = LikelihoodEngine(hospital).locate(joined), hospital.building
    assert found.answered.mean() > 0.98
    assert np.mean(building.floor_of(found.position_m[:, 2]) == building.floor_of(joined.truth_m[:, 2])) > 0.97
    assert building.inside(found.position_m).mean() > 0.97
    assert np.nanmedian(errors_m(found, joined)) < 0.4
    assert np.mean(errors_m(found, joined) < found.radius95_m) > 0.9


@pytest.mark.parametrize("storeys", [3, 6])
def test_light_slabs_do_not_draw_tags_towards_the_middle_floors(storeys):
    """Through wood, anchors hear a tag from several floors away."""
    floors = [{"name": f"floor {n}", "level_m": 3 * n, "material": "wood"} for n in range(storeys)]
    anchors = [
        {"id": f"a{x}{y}{n}", "position_m": (x, y, 3 * n + 2.7), "pitch_deg": -90, "array": "BRD4185A"}
        for x, y in ((2, 2), (8, 2), (2, 8), (8, 8))
        for n in range(storeys)
    ]
    site = site_of([], (10, 10, 3 * storeys), heights_m=(1.1, 1.1), anchors=anchors).changed(floors=floors)
    points_m = np.random.default_rng(0).uniform((1, 1, 1.1), (9, 9, 1.1), (20, 3))
    points_m[10:, 2] += 3 * (storeys - 1)
    found = LikelihoodEngine(site).locate(heard(site, points_m))
    assert site.building.floor_of(found.position_m[:, 2]).tolist() == [0] * 10 + [storeys - 1] * 10


def test_tags_outside_a_building_are_called_outside(hospital):
    building = hospital.building
    points_m = np.random.default_rng(0).uniform(*building.tag_box_m + np.array([[-8], [8]]), (1200, 3))
    points_m[:, 2] = building.tag_heights_m[0].mean()
    beyond_m = np.abs(points_m - points_m.clip(*building.tag_box_m)).max(axis=1)
    # Three simulated buildings, since one holds too few points to measure a share of 1%.
    parts = np.array_split(points_m[beyond_m > 1], 3)
    joined = Joined.concat([heard(hospital, part, seed) for seed, part in enumerate(parts)])
    found = LikelihoodEngine(hospital).locate(joined)
    assert np.mean(~building.inside(found.position_m[found.answered])) > 0.8
    # About 1% are confidently wrong, which 850 points measure to 0.35%.
    assert np.mean(errors_m(found, joined) > np.maximum(1, 2 * found.radius95_m)) <= 0.015


@pytest.mark.parametrize("noises", [None, {"range_m": 0.1}, {"azimuth_deg": 2, "elevation_deg": 2}])
def test_a_site_with_no_walls_has_an_outside_too(noises):
    site, points_m = ceiling(), [(12.5, 5, 1.1), (5, -2.5, 1.1), (9.5, 5, 1.1)]
    joined = measured(site, points_m, **noises) if noises else waves(site, points_m)
    found = LikelihoodEngine(site).locate(joined)
    assert site.building.inside(found.position_m).tolist() == [False, False, True]
    assert (errors_m(found, joined) < np.minimum(found.radius95_m, 1)).all()


@pytest.mark.parametrize("noises", [None, {"azimuth_deg": 0, "elevation_deg": 0}, {"azimuth_deg": 0, "range_m": 0}])
def test_one_anchor_that_measures_two_things_gives_a_fix(noises):
    site = room_with() if noises and "range_m" in noises else ceiling()
    joined = measured(site, [(2.5, 1.5, 1.1)], **noises) if noises else waves(site, [(2.5, 1.5, 1.1)])
    engine = LikelihoodEngine(site)
    found = engine.locate(joined.where(joined.reports.anchor == 0))
    assert found.anchors.tolist() == [1]
    assert errors_m(found, joined) < 0.2
    assert found.radius95_m > engine.locate(joined).radius95_m


def test_one_anchor_on_a_wall_does_not_push_a_near_tag_away():
    anchors = [{"id": "wall", "position_m": (0.3, 4, 2.5), "pitch_deg": -30}]
    site = site_of([], (14, 9, 3), heights_m=(1.1, 1.1), anchors=anchors)
    joined = measured(site, [(1.5, 4, 1.1), (2.5, 5, 1.1)], azimuth_deg=0, elevation_deg=0)
    assert (errors_m(LikelihoodEngine(site).locate(joined), joined) < 0.6).all()


def test_a_dropped_tag_is_within_its_radius():
    site = ceiling()
    joined = waves(site, scattered(site, 200) * [1, 1, 0.05], noise=0.3)
    for anchors in (2, 4):
        found = LikelihoodEngine(site).locate(joined.where(joined.reports.anchor < anchors))
        assert np.mean(errors_m(found, joined) < found.radius95_m) > 0.85


def test_silence_counts_only_from_anchors_that_are_up():
    site = ceiling()
    joined = waves(site, [(4.5, 4.5, 1.1)], noise=0.5)
    joined, engine = joined.where(joined.reports.anchor == 0), LikelihoodEngine(site)
    silent, down = engine.locate(joined), engine.locate(joined, up=np.arange(4) == 0)
    from_anchor_m = [np.linalg.norm(found.position_m[0, :2] - [2, 2]) for found in (silent, down)]
    assert from_anchor_m[0] < from_anchor_m[1]


def test_levels_tell_the_side_of_a_wall():
    """Ranges from anchors in a row fit two places. One is behind concrete from them all, and the levels are high."""
    walls = [{"line_m": [(0, 6), (12, 6)], "loss_db": 30}]
    site = site_of([(1, 5, 1), (6, 5, 1), (11, 5, 1)], walls=walls)
    joined = measured(site, [(4, 2, 1)], range_m=0)
    found = LikelihoodEngine(site).locate(altered(joined, rssi_dbm=-40 - 20 * np.log10(joined.reports.range_m)))
    assert errors_m(found, joined) < 0.1
    assert found.radius95_m < 3


def test_the_table_of_losses_worked_by_hand():
    floors = [{"name": "low", "level_m": 0}, {"name": "high", "level_m": 3, "loss_db": 12}]
    walls = [{"floor": "low", "line_m": [(x, 0), (x, 10)], "material": "brick"} for x in (4, 8)]
    site = site_of([(1, 5, 2.5)], (12, 10, 6), floors=floors, walls=walls, materials={"brick": 6})
    offset_m = np.array([[[1, 5, 9, 1]], [[0] * 4], [[0] * 4]], np.float32)
    loss_db = WallLosses(site).loss_db(np.array([0]), offset_m, np.array([[0, 0, 0, 1]]))
    assert loss_db[0] == pytest.approx([0, 5.92, 11.40, 11.40], abs=0.01)  # 30 tanh(loss / 30)


@pytest.mark.parametrize("distance_m", [4, 10, 25, 55, 120])
def test_exact_ranges_far_from_a_cluster_give_the_exact_place(distance_m):
    angle_rad = np.linspace(0, 6, 25)
    points_m = np.column_stack([distance_m * np.cos(angle_rad), distance_m * np.sin(angle_rad), np.full(25, 1.1)])
    joined = measured(CLUSTER, points_m, range_m=0)
    assert errors_m(LikelihoodEngine(CLUSTER).locate(joined), joined).max() < 0.15 + distance_m / 200


@pytest.mark.parametrize("site", [CLUSTER, site_of([(0, 0, 1), (8, 0, 1), (20, 0, 1)], (30, 30, 3), (-30, -30, 0))])
def test_two_ranges_give_a_place_that_fits_both(site):
    joined = measured(site, np.random.default_rng(0).uniform([-15, -15, 1], [15, 15, 1], (60, 3)), range_m=0)
    joined = joined.where(joined.reports.anchor < 2)
    found = LikelihoodEngine(site).locate(joined)
    distance_m = np.linalg.norm(found.position_m[joined.fix] - site.positions_m[joined.reports.anchor], axis=1)
    assert found.answered.mean() > 0.9
    assert np.nanmax(np.abs(distance_m - joined.reports.range_m)) < 0.6
    assert not (errors_m(found, joined) > found.radius95_m).any()


def test_the_radius_grows_when_anchors_disagree():
    site = ceiling()
    points_m = scattered(site, 60)
    agreed = waves(site, points_m)
    echoes = [waves(site, points_m + np.random.default_rng(n).normal(0, [1, 1, 0], (60, 3))) for n in range(4)]
    bent = altered(agreed, iq=np.choose(agreed.reports.anchor[:, None], [each.reports.iq for each in echoes]))
    engine = LikelihoodEngine(site)
    assert np.median(engine.locate(bent).radius95_m) > 1.5 * np.median(engine.locate(agreed).radius95_m)


def test_where_many_anchors_hear_a_tag_only_the_strongest_give_their_iq():
    corners = [(x, y) for x in range(2, 15, 3) for y in range(2, 15, 3)]
    anchors = [
        {"id": f"a{x}-{y}", "position_m": (x, y, 2.8), "pitch_deg": -90, "array": "BRD4185A"} for x, y in corners
    ]
    site = site_of([], (16, 16, 3), heights_m=(1.1, 1.1), anchors=anchors)
    joined = heard(site, np.array([[7.0, 9.0, 1.1], [4.0, 10.0, 1.1]]))
    found = LikelihoodEngine(site).locate(joined, bearings=True)
    used, level_dbm = np.isfinite(found.bearings[..., 0]), np.full((2, 25), -np.inf)
    level_dbm[joined.fix, joined.reports.anchor] = joined.reports.rssi_dbm
    assert np.isfinite(level_dbm).sum(axis=1).min() > 12 and used.sum(axis=1).tolist() == [12, 12]
    assert all(levels[own].mean() > levels[~own].max() for levels, own in zip(level_dbm, used, strict=True))
    assert errors_m(found, joined).max() < 0.5


@pytest.mark.parametrize("angle_deg", [0, 30])
def test_tags_in_the_yard_of_an_l_are_outside(angle_deg):
    site, rng = turned_site(ELL, angle_deg), np.random.default_rng(0)
    yard_m = turned_m(rng.uniform([9.5, 7.5, 1], [16, 14, 1], (100, 3)), angle_deg)
    found = LikelihoodEngine(site).locate(heard(site, np.vstack([yard_m, site.building.anywhere_m(rng, 100)])))
    inside = site.building.inside(found.position_m)
    assert inside[:100].mean() < 0.15
    assert inside[100:].mean() > 0.95


def test_no_tag_floats_beside_a_mezzanine():
    joined = heard(HALL, HALL.building.anywhere_m(np.random.default_rng(0), 150))
    found_m = LikelihoodEngine(HALL).locate(joined).position_m
    assert np.mean(HALL.building.floor_at(found_m) == HALL.building.floor_at(joined.truth_m)) > 0.97
    assert found_m[found_m[:, 0] > 6.5, 2].max() < 3


def test_tags_on_a_wooden_mezzanine_are_not_put_under_it():
    points_m = np.random.default_rng(0).uniform((0.5, 0.5, 4), (5.5, 15.5, 4.6), (60, 3))
    found = [LikelihoodEngine(WOODEN_HALL).locate(heard(WOODEN_HALL, points_m, seed)) for seed in range(4)]
    assert np.mean([each.position_m[:, 2] > 3.2 for each in found]) > 0.9


def test_a_level_behind_a_heavy_wall_may_be_far_off():
    """One of three anchors hears 15 dB more than the site file predicts, as through a window that it lacks."""
    site = site_of([(1, 2, 2), (3, 7, 2), (10, 4, 2)], walls=[{"line_m": [(6, 0), (6, 10)], "material": "concrete"}])
    engine, joined = LikelihoodEngine(site), measured(site, [(3, 4, 1)], range_m=0)
    tag = Cells.at(joined.truth_m[:, None], np.zeros((1, 1)), engine.walls)

    def fit(*surprise_db):
        rssi_dbm = np.array([-56, -57, -88.0]) + surprise_db
        return sum(evidence.log_likelihood(tag) for evidence in engine.evidence(altered(joined, rssi_dbm=rssi_dbm)))

    assert 0 < fit(0, 0, 0) - fit(0, 0, 15) < 0.7 * (fit(0, 0, 0) - fit(15, 0, 0))
