"""Tuning the built-in model to a survey, and what a tuned bundle does when its site changes."""

from dataclasses import replace

import numpy as np
import pytest

import crossfix
from crossfix.files.recording import write_recording
from crossfix.locating.engines import open_engine
from crossfix.locating.tuples.tables import SiteTables
from crossfix.models.architectures import train
from crossfix.models.job import TrainingJob
from crossfix.models.tuples import training
from crossfix.radio.enclosure import anchor_enclosures
from crossfix.shared.bundles.bundle import load_bundle
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Reports, join
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import BUILTIN
from tests.locating.test_builtin import errors_m, heard
from tests.models.paper_helpers import invoke, live_topic_kinds
from tests.sightings import scattered


@pytest.fixture(scope="module", autouse=True)
def quick():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"_SCORED_FIXES": 300, "_LINKS_PER_DRAW": 4000, "_SIMULATED_LINKS": 2000}.items():
            patch.setattr(training, name, value)
        yield


def with_anchors(site, change):
    return site.changed(anchors=[anchor.model_dump() | change(anchor) for anchor in site.anchors])


@pytest.fixture(scope="module")
def really(room):
    """The room as it is, which its site file has wrong."""
    return with_anchors(room, lambda anchor: {"yaw_deg": anchor.yaw_deg + 8})


@pytest.fixture(scope="module")
def tuned(room, really, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    write_recording(room, folder / "survey.parquet", [heard(really, scattered(room, 80))])
    crossfix.train(room, folder / "bundle", data=folder / "survey.parquet", steps=60)
    return folder / "bundle"


def scored(site, model, really, points_m):
    """Return the mean error, and the share of the fixes within their radius."""
    engine = open_engine(site, model)
    error_m, estimates = errors_m(engine, calibrated(engine.site, join(heard(really, points_m))))
    return error_m.mean(), (error_m < estimates.radius95_m).mean()


def anywhere(site):
    return site.building.anywhere_m(np.random.default_rng(2), 300)


def test_a_survey_teaches_what_the_site_file_has_wrong(room, really, tuned):
    mean_m, covered = scored(room, tuned, really, anywhere(room))
    assert mean_m < 0.6 * scored(room, BUILTIN, really, anywhere(room))[0]
    assert 0.88 < covered < 1
    assert load_bundle(tuned, room).manifest.validation["mean_m"] == pytest.approx(mean_m, rel=0.5)


def test_a_recalibrated_site_is_not_corrected_twice(room, really, tuned):
    mean_m, covered = scored(really, tuned, really, anywhere(room))
    # Twice would leave the anchors 8 degrees off, at four times this. What tuning gained was for the poses it fitted.
    assert mean_m < 1.15 * scored(really, BUILTIN, really, anywhere(room))[0]
    assert covered > 0.88


def test_it_survives_a_moved_and_an_added_anchor(room, really, tuned):
    def rebuilt(site):
        added = {"id": "a0", "position_m": [4, 3, 2.9], "pitch_deg": -90, "array": "BRD4185A"}
        moved = site.anchors[0].model_dump() | {"position_m": [4, 0.2, 2.5], "yaw_deg": 90}
        return site.changed(anchors=[added, moved, *site.anchors[1:]])

    mean_m, covered = scored(rebuilt(room), tuned, rebuilt(really), anywhere(room))
    assert mean_m < 1.3 * scored(room, tuned, really, anywhere(room))[0]  # The moved one loses its measured walls.
    assert covered > 0.9


def test_the_radius_holds_in_a_strip_that_the_area_has_gained(room, really, tuned):
    area = room.area.model_dump() | {"max_m": np.add(room.area.max_m, [1, 0, 0]).tolist()}
    strip_m = anywhere(room) * [1 / room.area.max_m[0], 1, 1] + [room.area.max_m[0], 0, 0]
    assert scored(room.changed(area=area), tuned, really.changed(area=area), strip_m)[1] > 0.88


def test_another_site_is_refused(room, tuned):
    with pytest.raises(InputError, match="none of the anchors that it was tuned on is still in its place"):
        load_bundle(
            tuned, with_anchors(room, lambda anchor: {"position_m": np.add(anchor.position_m, [1, 0, 0]).tolist()})
        )


def test_fitted_walls_are_dropped_once_their_anchor_has_moved(room, tuned):
    tuning, clearance_m = load_bundle(tuned, room).manifest.tuning, ((0.11, 0.22, 2.5), (7, 5, 0.5))
    anchors = {name: each.model_copy(update={"clearance_m": clearance_m}) for name, each in tuning.anchors.items()}
    tuning = tuning.model_copy(update={"anchors": anchors})
    site = tuning.calibrated(room)
    assert (SiteTables(site, tuning).around.clearance_m == clearance_m).all()
    moved = with_anchors(site, lambda anchor: {"position_m": np.add(anchor.position_m, [0.1, 0, 0]).tolist()})
    assert SiteTables(moved, tuning).around.clearance_m == pytest.approx(anchor_enclosures(moved).clearance_m)


def test_a_point_is_scored_by_a_model_that_never_saw_it(room):
    points_m = np.array([[2, 2, 1.2], [6, 2, 1.2]]).repeat(20, axis=0)
    reports = heard(room, points_m)
    reports.truth_m[reports.sequence >= 20, 0] += 1.5  # A label that only memorising could explain.
    trained = train("tuples", TrainingJob(room, join(reports), steps=60))
    assert len(trained.held_out) == 40
    assert trained.error_m[trained.held_out.sequence >= 20].mean() > 1.1


def test_the_command_takes_mixed_arrays_and_one_point_and_its_checkpoint_exports_the_same(tmp_path, room_file):
    text = room_file.read_text().replace('array = "ell"', 'array = "BRD4191A"', 1)
    text = text.replace('array = "ell"', 'array = "line"', 1) + '[[anchors]]\nid = "bare"\nposition_m = [4, 3, 3]\n'
    (site_file := tmp_path / "site.toml").write_text(text + "[arrays.line]\nelements_m = [[0, 0], [0.05, 0]]\n")
    site = crossfix.load_site(site_file)
    write_recording(site, survey := tmp_path / "survey.csv", [heard(site, np.tile([3, 2, 1.2], (9, 1)))])
    printed = invoke("train", site_file, "--data", survey, "--steps", 20, "--out", tmp_path / "first")
    assert all(word in printed for word in ("tuples", "likelihood", "Deploy"))
    invoke("export", tmp_path / "first", "--out", tmp_path / "second")
    assert load_bundle(tmp_path / "first", site) == load_bundle(tmp_path / "second", site)
    reports = heard(site, scattered(site, 5))
    reports = reports[reports.has_iq]  # Live, the bare anchor's levels would give positions of their own.
    assert live_topic_kinds(site, open_engine(site, tmp_path / "first"), reports) >= {"embedding", "latent"}


def test_a_survey_without_iq_points_to_calibrate(room, tmp_path):
    reports = Reports.build(room, 4, tag="t", sequence=1, anchor=range(4), azimuth_deg=0, truth_m=[4, 3, 1.2])
    write_recording(room, tmp_path / "angles.csv", [reports])
    with pytest.raises(InputError, match=r"has no IQ.*crossfix calibrate"):
        crossfix.train(room, tmp_path / "bundle", data=[tmp_path / "angles.csv"])


def test_a_survey_that_disagrees_with_the_site_is_not_recommended(room_file, room, tmp_path):
    reports = heard(room, scattered(room, 30))
    write_recording(room, survey := tmp_path / "survey.csv", [replace(reports, truth_m=reports.truth_m * [1, 1, 100])])
    with pytest.raises(InputError, match="far outside the site"):
        crossfix.train(room, tmp_path / "bundle", data=survey)
    write_recording(room, survey, [replace(reports, truth_m=[8, 0, 0] + reports.truth_m * [-1, 1, 1])])
    printed = invoke("train", room_file, "--data", survey, "--steps", 10, "--out", tmp_path / "bundle")
    assert "crossfix doctor" in printed
    assert "Deploy the" not in printed


def test_calibration_runs_without_flushing_denormal_numbers_which_crashes_scipy(room, monkeypatch):
    def calibrate(*_, **__):
        raise ArithmeticError(np.nextafter(0, 1) * np.float64(1) > 0)

    monkeypatch.setattr(training, "calibrate", calibrate)
    with pytest.raises(ArithmeticError, match="True"):
        train("tuples", TrainingJob(room, join(heard(room, scattered(room, 10)))))
