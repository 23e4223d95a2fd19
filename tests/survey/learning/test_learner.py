"""What a site learns from traffic with no ground truth, and what must not mislead it."""

import json
import pickle

import numpy as np
import pytest

from crossfix.locating.engines import open_engine
from crossfix.locating.seen import SeenReports
from crossfix.radio.learned import Correction, Learned
from crossfix.shared.reports import Joined
from crossfix.shared.reports.correction import calibrated
from crossfix.simulator import faults
from crossfix.survey.calibration.calibrate import calibrate
from crossfix.survey.edits import with_anchors
from crossfix.survey.evaluation import located
from crossfix.survey.learning.learner import Learner
from crossfix.survey.learning.sample import Collector, TrafficSample
from tests.shapes import WOODEN_HALL
from tests.sightings import altered, errors_m, measured, scattered, site_of, stroll, waves

HALL = site_of([(0, 0, 2.5), (6, 0, 2.5), (12, 0, 2.5), (12, 10, 2.5), (6, 10, 2.5), (0, 10, 2.5)])
HALL = with_anchors(HALL, {n: {"yaw_deg": yaw} for n, yaw in enumerate([45, 90, 135, -135, -90, -45])})
TURNS_DEG = [4, -5, 3, -3, 6, -4]
HUNG = with_anchors(HALL, {n: {"yaw_deg": HALL.anchors[n].yaw_deg + turn} for n, turn in enumerate(TURNS_DEG)})
POINTS_M = scattered(HALL, 150)


def angles(site, points_m, seed=0):
    return measured(site, points_m, azimuth_deg=1, elevation_deg=1, blocked=0.05, seed=seed)


def sample_of(joined, collector=None):
    """Sample every fix where the site file puts it."""
    found, collector = open_engine(HALL).locate(joined), collector or Collector(HALL)
    collector.add(collector.sample_of(found.position_m[found.answered], SeenReports(joined[found.answered])))
    return collector.sample()


def turns_deg(learned):
    return [learned.corrections.get(name, Correction()).turn_deg[2] for name in HALL.anchor_ids]


def mean_error_m(learned, joined):
    site = learned.applied(HALL)
    return np.nanmean(errors_m(open_engine(site).locate(calibrated(site, joined)), joined))


@pytest.fixture(scope="module")
def learned():
    return Learner(HALL).fit(sample_of(angles(HUNG, POINTS_M)))


def test_turns_are_learned_to_within_their_deviations(learned):
    deviations_deg = np.array([learned.deviations[name].turn_deg[2] for name in HALL.anchor_ids])
    assert (deviations_deg < 2).all()
    assert (np.abs(np.subtract(turns_deg(learned), TURNS_DEG)) < 2 * deviations_deg).all()
    other = angles(HUNG, scattered(HALL, 60, 1), 1)
    assert mean_error_m(learned, other) < mean_error_m(Learned(HALL.error_model), other) / 2
    assert learned.accuracy_m == pytest.approx(mean_error_m(learned, other), rel=0.6)


def test_a_fix_keeps_only_its_nearest_anchors():
    site = site_of([(x_m, 0, 2.5) for x_m in range(20)], max_m=(20, 10, 3))
    joined = measured(site, [(1, 3, 1)], range_m=0.1)
    sample = Collector(site).sample_of(joined.truth_m, SeenReports(joined))
    assert sample.sightings.anchor.tolist() == [*range(12)]


def test_an_exact_site_is_left_alone():
    assert Learner(HALL).fit(sample_of(angles(HALL, POINTS_M))).posed(HALL) is HALL


def test_what_is_learned_and_its_sample_outlast_json_and_pickle(learned):
    learned, sample = learned.forgetting("a2"), sample_of(angles(HUNG, POINTS_M[:30]))
    assert Learned.from_json(json.loads(json.dumps(learned.to_json()))) == learned
    again = TrafficSample.from_json(json.loads(json.dumps(sample.to_json(), allow_nan=False)))
    assert pickle.loads(pickle.dumps(Learner(HALL, learned))).fit(again) == Learner(HALL, learned).fit(sample)
    for broken in ({}, sample.to_json() | {"anchor_ids": ["a1"]}, sample.to_json() | {"values": [1]}):
        with pytest.raises(ValueError, match=r"not a sample|reshape"):
            TrafficSample.from_json(broken)


def test_a_correction_is_written_as_worked_by_hand():
    site = with_anchors(HALL, {0: {"range_bias_m": 0.5, "range_scale": 1.1}})
    own = Correction(shift_m=(0.1, 0, 0), turn_deg=(0, 0, 5), range_bias_m=0.2)
    learned = Learned(site.error_model, range_bias_m=0.1, range_scale=1.02, corrections={"a1": own})
    anchor = learned.applied(site).anchors[0]
    assert (anchor.position_m, anchor.yaw_deg) == ((0.1, 0, 2.5), 50)
    assert (anchor.calibration.range_bias_m, anchor.calibration.range_scale) == (0.83, 1.122)
    joined = measured(site, POINTS_M[:2], range_m=0)
    in_turn = learned.corrected(site, calibrated(site, joined)).reports.range_m
    assert calibrated(learned.applied(site), joined).reports.range_m == pytest.approx(in_turn, abs=1e-4)


def test_a_parked_tag_with_echoes_of_its_own_bends_nothing():
    parked = angles(HUNG, [(3, 3, 1)] * 600, 1)
    assert not Learner(HALL).fit(sample_of(parked)).corrections
    assert not Learner(HALL).fit(sample_of(Joined.concat([angles(HALL, POINTS_M), parked]))).corrections


def test_anchors_that_hear_tags_only_through_a_slab_are_not_tilted_by_them():
    points_m = np.random.default_rng(0).uniform((0.5, 0.5, 4), (5.5, 15.5, 4.6), (150, 3))
    joined = faults.rehung(WOODEN_HALL, waves(WOODEN_HALL, points_m), 6, 0, pitch_deg=-70)  # As the slab bends them.
    collector, learner = Collector(WOODEN_HALL), Learner(WOODEN_HALL)
    learned = learner.fit(collector.sample_of(joined.truth_m, SeenReports(joined)))
    assert np.linalg.norm(learned.corrections.get("a6", Correction()).turn_deg) < 1


@pytest.mark.parametrize(("tilt_deg", "taken_up"), [(0.9, False), (1.5, True)])
def test_where_no_anchor_is_turned_a_tilt_must_gain_twice_as_much(tilt_deg, taken_up):
    learner, tilted = Learner(HALL), with_anchors(HALL, {n: {"pitch_deg": tilt_deg * (-1) ** n} for n in range(6)})
    learner.fit(sample_of(angles(tilted, POINTS_M)))
    assert learner.verdict.gain > 0.1
    assert learner.verdict.is_better == taken_up


def test_one_aisle_does_no_harm_elsewhere():
    aisle_m = np.linspace((1, 3, 1), (11, 3.8, 1), 120) + [0, 0.5, 0] * (np.arange(120) % 2)[:, None]
    other = angles(HUNG, POINTS_M[:60])
    learned = Learner(HALL).fit(sample_of(angles(HUNG, aisle_m)))
    assert mean_error_m(learned, other) <= mean_error_m(Learned(HALL.error_model), other)


@pytest.mark.parametrize("culprit", ["tag", "anchor"])
@pytest.mark.parametrize("site", [HALL, HUNG], ids=["exact", "hung by eye"])
def test_nonsense_does_not_bend_the_site(site, culprit):
    joined, random = angles(site, POINTS_M), np.random.default_rng(1)
    reports, true_deg = joined.reports, np.array(TURNS_DEG[1:]) * (site is HUNG)
    wrong = joined.fix % 3 == 0 if culprit == "tag" else reports.anchor == 0
    joined = altered(joined, azimuth_deg=np.where(wrong, random.uniform(-90, 90, len(wrong)), reports.azimuth_deg))
    left_deg = turns_deg(Learner(HALL).fit(sample_of(joined)))[1:] - true_deg
    assert (np.abs(left_deg) <= 0.7 * np.abs(true_deg)).all()


def test_fits_one_after_another_do_not_drift(learned):
    learner = Learner(HALL, learned)
    for day in range(1, 7):
        last = learner.fit(sample_of(angles(HUNG, scattered(HALL, 70, day), day)))
    assert turns_deg(last) == pytest.approx(TURNS_DEG, abs=1.5)
    assert last.posed(HALL).positions_m == pytest.approx(HALL.positions_m, abs=0.12)


def test_an_anchor_is_moved_far_only_once_it_is_forgotten():
    knocked = with_anchors(HALL, {1: {"position_m": (7.5, 0, 2.5), "yaw_deg": 160}})
    collector, learner = Collector(HALL), Learner(HALL)
    sample_of(angles(HALL, POINTS_M[:60]), collector)
    collector.forget_anchor("a2")
    assert 1 not in collector.sample().sightings.anchor
    sample = sample_of(angles(knocked, POINTS_M[60:], 1), collector)
    assert learner.fit(sample).posed(HALL).positions_m == pytest.approx(HALL.positions_m, abs=0.5)
    learner.forget("a2")
    site = learner.fit(sample).posed(HALL)
    assert site.positions_m == pytest.approx(knocked.positions_m, abs=0.2)
    assert site.anchors[1].yaw_deg == pytest.approx(160, abs=2)


def test_tracks_get_better_and_their_radii_hold_all_the_while():
    joined = angles(HUNG, stroll(HALL, 400))
    ((tracks, _),) = located(open_engine(HALL), [joined], track=True)
    error_m = errors_m(tracks, joined)
    assert error_m[-100:].mean() < np.nanmean(errors_m(open_engine(HALL).locate(joined[300:]), joined[300:])) / 2
    assert np.mean(error_m < tracks.radius95_m) > 0.92


def test_calibrate_finds_one_anchors_range_offset_with_no_truth():
    joined = measured(HALL, stroll(HALL, 400)[::3], range_m=0.08)
    range_m = joined.reports.range_m + 0.7 * (joined.reports.anchor == 4)
    site = calibrate(HALL, altered(joined, range_m=range_m, truth_m=np.nan)).fit.site
    assert [each.range_bias_m for each in site.calibrations] == pytest.approx([0, 0, 0, 0, 0.7, 0], abs=0.15)
    assert site.positions_m == pytest.approx(HALL.positions_m, abs=0.15)


def test_an_offset_that_all_share_is_not_taken_for_a_scale_at_three_points():
    joined = measured(HALL, np.repeat([(3, 3, 1), (6, 6, 1), (9, 4, 1)], 15, axis=0), range_m=0.3)
    site = calibrate(HALL, altered(joined, range_m=joined.reports.range_m + 2.5)).fit.site
    assert [each.range_bias_m for each in site.calibrations] == pytest.approx([2.5] * 6, abs=0.35)
    assert [each.range_scale for each in site.calibrations] == pytest.approx([1] * 6, abs=0.03)
