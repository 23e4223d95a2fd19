"""Fixes and tracks from levels alone, and what a site learns of its gateways."""

from dataclasses import replace

import numpy as np
import pytest

import crossfix
from crossfix.files.recording import write_recording
from crossfix.joining.rows import join_reports
from crossfix.locating.fixes import Fixes
from crossfix.locating.likelihood.engine import LikelihoodEngine
from crossfix.locating.seen import SeenReports
from crossfix.locating.tracking import Tracker
from crossfix.radio.learned import Learned
from crossfix.shared.reports import Reports
from crossfix.survey.calibration.calibrate import calibrate
from crossfix.survey.calibration.site_file import write_site
from crossfix.survey.checks.checker import RecordingChecks
from crossfix.survey.evaluation import located
from crossfix.survey.learning.level_fit import LevelProblem, unknowns_of
from crossfix.survey.learning.level_sample import LevelSample, sample_of
from tests.gateway_sites import HALL, levels

GAINS_DB = np.array([5, -4, 0, 3, -5, 2, 0, -3, 2])


def fixes_of(site, reports):
    joined = join_reports(site, reports)
    return Fixes.of(LikelihoodEngine(site).locate(joined), joined.tag, joined.sequence, joined.time_s), joined


def errors_m(site, reports, *, track=False):
    ((found, truth_m),) = located(LikelihoodEngine(site), [join_reports(site, reports)], track=track)
    return np.linalg.norm((found.position_m - truth_m)[:, :2], axis=1), found.radius95_m


def scattered(count, seed=0, **options):
    """Two packets from each of many places, each from a tag of its own."""
    points_m = np.random.default_rng(seed).uniform([0, 0, 1.2], [18, 18, 1.2], (count, 3))
    each = [levels(HALL, [n, n + 0.5], at_m, tag=f"t{n}", seed=n, **options) for n, at_m in enumerate(points_m)]
    return Reports.concat(each)


@pytest.mark.parametrize("power_dbm", [-70, -56, -42])
def test_levels_place_a_tag_of_any_power(power_dbm):
    error_m, radius_m = errors_m(HALL, levels(HALL, [0], [7, 11, 1.2], power_dbm=power_dbm))
    assert error_m < 1.5 and radius_m > 3


def test_one_gateway_places_a_tag_in_its_storeroom():
    walls = [{"line_m": [[0, 4], [4, 4], [4, 0]], "loss_db": 12}]
    error_m, radius_m = errors_m(HALL.changed(walls=walls), levels(HALL, [0], [1.5, 2, 1.2], anchors=[0]))
    assert error_m < 1.5 and error_m < radius_m


def test_a_gateway_that_another_hears_is_no_tag():
    assert not fixes_of(HALL, levels(HALL, [0], [9, 9, 2.5], tag="anchor:g11"))[0].answered.any()


def test_a_track_follows_gateways_that_each_report_a_stale_mean_every_five_seconds():
    def at_m(time_s):
        return np.column_stack([np.interp(time_s, [40, 64], [3, 15]), np.full((len(time_s), 2), [8, 1.2])])

    parts = []
    for anchor in range(9):
        time_s = np.arange(anchor * 0.55, 100, 5)
        stale = levels(HALL, time_s, at_m(time_s - 7.5), anchors=[anchor], error_db=2, seed=anchor)
        parts.append(replace(stale, truth_m=at_m(time_s), mean_of_s=np.full(len(stale), 15, np.float32)))
    error_m, radius_m = errors_m(HALL, Reports.concat(parts), track=True)
    assert (error_m < radius_m).all() and error_m[-20:].mean() < 2


def test_a_tag_that_says_it_is_still_is_held_still():
    fixes, joined = fixes_of(HALL, levels(HALL, np.arange(0, 40, 0.5), [7, 11, 1.2], error_db=4))
    free, held = (
        Tracker(HALL).update(fixes, SeenReports(joined), still=np.full(len(fixes), still)).position_m[30:, :2]
        for still in (False, True)
    )
    assert np.abs(np.diff(held, axis=0)).mean() < np.abs(np.diff(free, axis=0)).mean() / 2.5
    assert np.linalg.norm(held - [7, 11], axis=1).max() < 2


def test_the_gradient_of_the_fit_is_that_of_its_value():
    site = HALL.changed(walls=[{"line_m": [[6, 0], [6, 12]], "loss_db": 6}])
    fixes, joined = fixes_of(site, scattered(10, error_db=3))
    sample = LevelSample.from_json(sample_of(site, fixes, SeenReports(joined)).to_json())
    problem, unknowns = LevelProblem(site, sample), unknowns_of(site, Learned(site.error_model))
    steps = 0.02 * np.eye(len(unknowns))
    slopes = [(problem.log_likelihood(unknowns + h)[0] - problem.log_likelihood(unknowns - h)[0]) / 0.04 for h in steps]
    assert problem.log_likelihood(unknowns)[1] == pytest.approx(slopes, rel=0.02, abs=0.01)


def learned_from(reports):
    checks, joined = RecordingChecks(LikelihoodEngine(HALL)), join_reports(HALL, reports)
    list(checks.follow(joined, checks.locate(joined)))
    return checks.trusted.learned


@pytest.mark.slow
def test_traffic_shows_gains_and_power_and_a_parked_tag_bends_nothing():
    learned = learned_from(scattered(120, gains_db=GAINS_DB, power_dbm=-64, exponent=2.3, error_db=3))
    assert np.std([*learned.gains_db.values()] - GAINS_DB) < 1.3  # They differ by 3.2.
    assert learned.error_model.power_dbm == pytest.approx(-64, abs=3)
    parked = learned_from(levels(HALL, np.arange(0, 300), [7, 11, 1.2], gains_db=GAINS_DB, error_db=1))
    assert not parked.gains_db and parked.error_model == HALL.error_model


@pytest.mark.slow
def test_gateways_that_hear_each_other_show_their_gains_before_any_tag_comes():
    parts = []
    for sender, name in enumerate(HALL.anchor_ids):
        others, time_s = np.delete(np.arange(9), sender), np.arange(4) * 6 + sender / 2
        options = {"anchors": others, "gains_db": GAINS_DB[others], "power_dbm": -40 - sender}
        parts.append(levels(HALL, time_s, HALL.positions_m[sender], tag=f"anchor:{name}", **options))
    assert np.std([*learned_from(Reports.concat(parts)).gains_db.values()] - GAINS_DB) < 1.3


@pytest.mark.slow
def test_a_survey_maps_what_distance_does_not_explain(tmp_path):
    def shadowed(reports):
        """Each gateway hears 6 dB better towards one side."""
        offset_m = reports.truth_m - HALL.positions_m[reports.anchor]
        pattern_db = 6 * np.cos(np.arctan2(offset_m[:, 1], offset_m[:, 0]) + reports.anchor)
        return replace(reports, rssi_dbm=(reports.rssi_dbm + pattern_db).astype(np.float32))

    source, out = tmp_path / "site.toml", tmp_path / "new" / "site.toml"
    anchors = "".join(f'[[anchors]]\nid = "{each.id}"\nposition_m = {[*each.position_m]}\n' for each in HALL.anchors)
    area = "min_m = [0, 0, 0]\nmax_m = [18, 18, 3]\ntag_height_m = [0.8, 1.6]"
    source.write_text(f'name = "hall"\n[area]\n{area}\n{anchors}')
    out.parent.mkdir()
    write_site(source, HALL, calibrate(HALL, join_reports(HALL, shadowed(scattered(100, error_db=1)))).fit, out)
    write_recording(HALL, tmp_path / "test.parquet", [shadowed(scattered(40, seed=1, error_db=1))])
    before, after = (crossfix.evaluate(site, tmp_path / "test.parquet") for site in (HALL, crossfix.load_site(out)))
    assert after.mean_m < before.mean_m / 2 and after.coverage95 > 0.95

    out.with_name("site.levels.npz").write_bytes(b"not a map")
    with pytest.raises(crossfix.InputError, match=r"site\.levels\.npz: not a level map"):
        crossfix.locate(crossfix.load_site(out), tmp_path / "test.parquet")
