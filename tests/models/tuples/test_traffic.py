"""Tuning the built-in model to recordings with no ground truth."""

from dataclasses import replace

import numpy as np
import pytest

import crossfix
from crossfix.files.recording import write_recording
from crossfix.locating.engines import open_engine
from crossfix.locating.fixes import Estimates
from crossfix.models.traffic.agreement import Disagreement
from crossfix.models.traffic.places import FIXES_PER_PLACE, placed_by
from crossfix.models.traffic.smoothing import smoothed_m
from crossfix.models.tuples import training
from crossfix.models.tuples.network import Network
from crossfix.shared.errors import InputError
from crossfix.shared.reports import join
from tests.locating.test_builtin import ENGINE, SITE, errors_m, heard
from tests.models.paper_helpers import invoke
from tests.sightings import scattered

TIME_S = np.arange(900) / 10
LOW_M, HIGH_M = SITE.building.tag_box_m + np.array([[0.5, 0.5, 0], [-0.5, -0.5, 0]])
WALK_M = LOW_M + (HIGH_M - LOW_M) * (1 + np.sin(TIME_S[:, None] * [0.23, 0.51, 0])) / 2


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    for name, value in {"_SCORED_FIXES": 300, "_LINKS_PER_DRAW": 4000, "_SIMULATED_LINKS": 1000}.items():
        monkeypatch.setattr(training, name, value)
    monkeypatch.setattr(training, "calibrated_site", lambda site, _: site)  # Any gain is then the tuning's.


def on_odd_boards(points_m):
    """Every other element lags, which the site file does not know."""
    reports = heard(SITE, points_m)
    return replace(reports, iq=reports.iq * np.exp(1j * (np.arange(reports.iq.shape[1]) % 2)).astype(np.complex64))


def traffic_file(folder, reports):
    write_recording(SITE, path := folder / "traffic.parquet", [replace(reports, truth_m=reports.truth_m * np.nan)])
    return path


def test_traffic_makes_the_model_better_and_its_radius_holds(tmp_path):
    traffic, out = traffic_file(tmp_path, on_odd_boards(WALK_M)), tmp_path / "bundle"
    printed = invoke("train", SITE.folder / "site.toml", "--data", traffic, "--out", out, "--steps", 100)
    assert "places held out" in printed
    elsewhere = join(on_odd_boards(scattered(SITE, 300)))
    error_m, estimates = errors_m(open_engine(SITE, out), elsewhere)
    assert error_m.mean() < 0.9 * errors_m(ENGINE, elsewhere)[0].mean()
    assert (error_m < estimates.radius95_m).mean() > 0.92
    with pytest.raises(InputError, match="was tuned on traffic"):
        crossfix.train(SITE, out, steps=10)


def test_a_model_that_is_no_better_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "builtin_network", Network)  # The student has forgotten everything.
    with pytest.raises(InputError, match=r"did not clearly help.*Nothing was written"):
        crossfix.train(SITE, tmp_path / "bundle", data=traffic_file(tmp_path, heard(SITE, WALK_M)), steps=10)
    assert not (tmp_path / "bundle").exists()


def test_a_survey_is_kept_where_traffic_adds_nothing_and_is_joined_by_traffic_that_does(tmp_path, caplog):
    write_recording(SITE, survey := tmp_path / "survey.parquet", [on_odd_boards(WALK_M[:1].repeat(5, 0))])
    data = [survey, traffic_file(tmp_path, on_odd_boards(WALK_M[:20]))]
    assert "traffic" not in crossfix.train(SITE, tmp_path / "short", data=data, steps=10)
    assert "tuned on the survey alone" in caplog.text
    write_recording(SITE, other := tmp_path / "other.parquet", [on_odd_boards(scattered(SITE, 100))])
    data = [survey, traffic_file(tmp_path, on_odd_boards(WALK_M))]
    figures = crossfix.train(SITE, tmp_path / "long", data=data, validate=other, steps=40)
    assert figures["traffic"]["after_deg"] < figures["traffic"]["before_deg"]
    assert figures["fixes"] > 90


def test_a_parked_tag_counts_as_one_place_and_is_not_enough(tmp_path):
    parked = heard(SITE, np.tile([4, 3, WALK_M[0, 2]], (500, 1)))
    assert len(placed_by(ENGINE, join(parked)).spread(SITE).fix) <= 2 * FIXES_PER_PLACE
    with pytest.raises(InputError, match="Record tags that move around the site"):
        crossfix.train(SITE, tmp_path / "bundle", data=traffic_file(tmp_path, parked))


@pytest.mark.parametrize("share", [0, 0.8, np.nan], ids=["one answer", "drawn to the middle", "no answer"])
def test_a_collapsed_model_disagrees_more(share):
    class Collapsed:
        site = SITE

        def locate(self, joined, up):
            found, middle_m = ENGINE.locate(joined, up=up), WALK_M.mean(axis=0)
            return replace(found, position_m=middle_m + share * (found.position_m - middle_m))

    fixes, place = join(heard(SITE, scattered(SITE, 60))), np.arange(60)
    assert Disagreement.of(ENGINE, fixes, place).beats(Disagreement.of(Collapsed(), fixes, place))


def test_smoothing_has_no_lag_and_spreads_neither_an_outlier_nor_another_tag():
    rng, time_s = np.random.default_rng(0), np.tile(np.arange(100) / 5, 2)
    tag = np.array(["a", "b"], object).repeat(100)
    truth_m = np.column_stack([time_s, tag == "b", np.ones(200)])
    seen_m = truth_m + rng.normal(0, 0.2, (200, 3))
    seen_m[50, 1] += 1.2
    fixes = replace(
        Estimates.unanswered(200, 0),
        position_m=seen_m,
        covariance_m2=np.tile(0.04 * np.eye(2), (200, 1, 1)),
        radius95_m=np.full(200, 0.5),
        with_height_m2=np.tile([0, 0, 0.04], (200, 1)),
    )
    mixed = rng.permutation(200)
    error_m = smoothed_m(fixes[mixed], tag[mixed], time_s[mixed], np.zeros(200)) - truth_m[mixed]
    assert (error_m.std(axis=0) < [0.11, 0.11, 0.06]).all()
    assert abs(error_m[:, 0].mean()) < 0.04
    assert np.abs(error_m[mixed == 50]).max() < 0.3
