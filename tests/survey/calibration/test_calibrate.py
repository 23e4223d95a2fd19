import json
import tomllib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossfix.files.recording import write_recording
from crossfix.shared.errors import InputError
from crossfix.shared.geometry import world_from_anchor
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.reports.per_axis import per_axis_from_azimuth
from crossfix.shared.site import Anchor, load_site
from crossfix.survey.calibration.calibrate import calibrate
from crossfix.survey.calibration.held_out import FittedSite
from crossfix.survey.calibration.site_file import write_site
from crossfix.survey.diagnosis.diagnose import Diagnosis
from crossfix.survey.diagnosis.findings import Finding, mended
from crossfix.survey.diagnosis.traffic import Traffic
from crossfix.survey.edits import pose_keys, with_anchors
from tests.helpers import ROOM_TOML, run_crossfix
from tests.models.paper_helpers import invoke
from tests.sightings import altered, errors_m, measured, scattered, site_of, waves
from tests.survey.faults import with_ids_swapped

HALL = site_of([(0, 0, 2), (12, 0, 2), (12, 10, 2), (0, 10, 2), (6, 0, 2)])


def kept(calibration):
    return [trial.name for trial in calibration.trials if trial.kept]


def each(site, key):
    return np.array([getattr(anchor, key, getattr(anchor.calibration, key, None)) for anchor in site.anchors])


def turned(site, turns_deg):
    return with_anchors(site, {n: {"yaw_deg": yaw} for n, yaw in enumerate(each(site, "yaw_deg") + turns_deg)})


def test_a_true_site_is_left_alone(room):
    assert calibrate(room, waves(room, scattered(room, 60), 0.3)).fit.site.geometry == room.geometry


@pytest.mark.parametrize("truth", [True, False])
def test_small_and_gross_turns(room, truth):
    real = turned(room, [-5, 4, 93, -6])
    joined = waves(real, scattered(room, 100))
    calibration = calibrate(room, joined if truth else altered(joined, truth_m=np.nan))
    assert [list(finding.mend) for finding in calibration.findings] == [["a3"]]
    # Without ground truth the positions are free too, and a few centimetres look like part of a degree. The
    # bearings are then `builtin`'s, which allows for echoes that these waves lack.
    assert each(calibration.fit.site, "yaw_deg") == pytest.approx(each(real, "yaw_deg"), abs=0.7 if truth else 1.2)
    assert calibration.fit.site.positions_m == pytest.approx(real.positions_m, abs=0.08)


def test_a_tilt_and_a_shift(room):
    real = with_anchors(room, {0: {"pitch_deg": -22}, 2: {"position_m": (7.4, 6.0, 2.6)}})
    site = calibrate(room, measured(real, scattered(room, 100), azimuth_deg=0.5, elevation_deg=0.5)).fit.site
    assert each(site, "pitch_deg") == pytest.approx(each(real, "pitch_deg"), abs=1)
    assert site.positions_m == pytest.approx(real.positions_m, abs=0.1)


def test_range_biases_slope_and_noise_despite_blocked_paths():
    joined = measured(HALL, scattered(HALL, 300), range_m=0.05, blocked=0.15)
    bias_m = np.array([0.4, -0.3, 0, 1.5, 0.1])
    calibration = calibrate(
        HALL, altered(joined, range_m=1.03 * joined.reports.range_m + bias_m[joined.reports.anchor])
    )
    site = calibration.fit.site
    assert each(site, "range_bias_m") == pytest.approx(bias_m, abs=0.04)
    assert each(site, "range_scale") == pytest.approx(1.03, abs=0.004)
    assert site.error_model.range_m == pytest.approx(0.05, rel=0.3)
    assert calibration.after.median_m < 0.08 < 0.3 < calibration.before.median_m
    assert 0.92 < calibration.after.coverage95 < 0.98


def test_compressed_and_mirrored_azimuths(room):
    joined = measured(room, scattered(room, 100), azimuth_deg=1)
    factor = np.array([0.8, -0.8, 0.8, 0.8])[joined.reports.anchor]
    site = calibrate(room, altered(joined, azimuth_deg=factor * joined.reports.azimuth_deg)).fit.site
    assert each(site, "mirrored").tolist() == [False, True, False, False]
    assert each(site, "azimuth_scale") == pytest.approx(0.8, abs=0.02)


def test_element_phases_by_polarization_and_the_arrays_scale(room):
    real = with_anchors(room, {n: {"array_scale": 0.88} for n in range(4)})
    joined = waves(real, scattered(room, 60))
    phases_deg = np.array([[0] * 5, [20, -25, 15, 10, -20], [-15, 30, -10, -25, 20]])
    polarization = 1 + joined.reports.channel % 2
    iq = joined.reports.iq * np.exp(1j * np.radians(phases_deg[polarization]))
    calibration = calibrate(room, altered(joined, polarization=polarization, iq=iq))
    site = calibration.fit.site
    assert each(site, "array_scale") == pytest.approx(0.88, abs=0.015)
    assert each(site, "phases_v_deg") == pytest.approx(np.tile(phases_deg[1], (4, 1)), abs=4)
    assert each(site, "phases_h_deg") == pytest.approx(np.tile(phases_deg[2], (4, 1)), abs=4)
    assert calibration.after.mean_m < calibration.before.mean_m / 2


def test_coupling_between_elements(room):
    # Noise sets a floor that no fit can pass. At 0.05 that floor alone is over a third of the coupling's error.
    joined = waves(room, scattered(room, 60), 0.01)
    offset_m = room.elements_m[0][:, None] - room.elements_m[0]
    neighbours = np.isclose(np.linalg.norm(offset_m, axis=2), 0.05)
    calibration = calibrate(room, altered(joined, iq=joined.reports.iq @ (np.eye(5) + 0.25j * neighbours)))
    assert "coupling" in kept(calibration)
    assert calibration.after.mean_m < calibration.before.mean_m / 3


def test_one_boards_own_phases(room):
    joined = waves(room, scattered(room, 60))
    fault = np.where(joined.reports.anchor[:, None] == 0, np.exp(1j * np.radians([40, -70, 40, -70, 40])), 1)
    joined = altered(joined, iq=joined.reports.iq * fault)
    calibration = calibrate(room, joined)
    assert "own phases" in kept(calibration) and "gross mistakes" not in kept(calibration)
    assert errors_m(calibration.fit.engine().locate(calibrated(calibration.fit.site, joined)), joined).mean() < 0.06


def test_errors_that_belong_to_points_are_not_learned_but_widen_the_radius():
    points_m = scattered(HALL, 6)
    joined = measured(HALL, np.repeat(points_m, 60, axis=0), range_m=0.02)
    echo_m = np.random.default_rng(3).normal(0, 0.6, (6, 5))[joined.fix // 60, joined.reports.anchor]
    calibration = calibrate(HALL, altered(joined, range_m=joined.reports.range_m + echo_m), prior=True)
    assert calibration.groups == 6
    assert calibration.fit.site.geometry == HALL.geometry and calibration.fit.occupancy is None
    assert calibration.after.coverage95 > 0.9


@pytest.mark.parametrize(("tags", "prior", "learned"), [(20, None, True), (20, False, False), (1, None, False)])
def test_a_prior_is_learned_from_many_tags(tmp_path, tags, prior, learned):
    random = np.random.default_rng(0)
    aisle_m = np.column_stack([random.uniform(1, 11, 1000), random.normal(4, 0.03, 1000), np.ones(1000)])
    joined = measured(HALL, aisle_m, range_m=0.3, tag=[f"t{n % tags}" for n in range(1000)])
    assert ("prior" in kept(calibrate(HALL, joined, prior=prior))) == learned


@pytest.mark.parametrize("truth", [True, False])
def test_one_resting_tag_is_too_little(room, truth):
    joined = waves(room, [(3, 2, 1.2)] * 50)
    with pytest.raises(InputError, match="3 or more points"):
        calibrate(room, joined if truth else altered(joined, truth_m=np.nan))


@pytest.mark.parametrize("typed_m", [(2, 6.5, 1), (8, 8, 1)], ids=["somewhere new", "onto the next point"])
def test_a_mistyped_point_is_left_out_and_widens_no_radius(typed_m):
    points_m = np.array([(2, 2, 1), (6, 3, 1), (10, 2, 1), (2, 4.5, 1), (6, 8, 1), (8, 8, 1), (10, 5, 1)])
    joined = measured(HALL, points_m.repeat(20, axis=0), range_m=0.1)
    points_m[3 if typed_m[0] == 2 else 4] = typed_m
    calibration = calibrate(HALL, altered(joined, truth_m=points_m[joined.fix // 20]))
    [finding] = calibration.left_out
    assert f"point ({typed_m[0]}, {typed_m[1]}) seems mistyped" in finding.message and "2.0 m away" in finding.message
    assert calibration.groups == 6 and calibration.after.mean_m < 0.12
    assert calibration.fit.site.error_model.radius_scale < 1.5


def test_swapped_ids_are_swapped_back(room):
    joined = measured(room, scattered(room, 40), azimuth_deg=3)
    site = calibrate(room, with_ids_swapped(joined, 0, 1)).fit.site
    assert site.positions_m.tolist() == room.positions_m[[1, 0, 2, 3]].tolist()
    assert each(site, "yaw_deg").tolist() == [135, 45, -135, -45]


def test_a_far_move_is_named():
    real = with_anchors(HALL, {4: {"position_m": (6.6, 0, 2)}})
    stages = []
    calibration = calibrate(HALL, measured(real, scattered(HALL, 60), range_m=0.05), progress=stages.append)
    assert calibration.fit.site.positions_m[4, 0] == pytest.approx(6.6, abs=0.08)
    assert any("'a5'" in finding.message and "0.6 m" in finding.message for finding in calibration.findings)
    assert "Trying: geometry" in stages


@pytest.mark.parametrize("truth", [True, False])
def test_a_mend_that_makes_the_anchors_agree_worse_is_dropped(room, truth, monkeypatch):
    false = Finding("a1", "anchor 'a1' is turned", "", {"a1": {"yaw_deg": 100}})
    true = Finding("a3", "anchor 'a3' is turned", "", {"a3": {"yaw_deg": -45}})

    def misled(site, joined):
        return Diagnosis([false, true], [], Traffic.of(mended(site, [false, true]), joined), [])

    monkeypatch.setattr("crossfix.survey.calibration.calibrate.diagnose", misled)
    joined = measured(turned(room, [0, 0, 90, 0]), scattered(room, 40), azimuth_deg=1, elevation_deg=1)
    calibration = calibrate(room, joined if truth else altered(joined, truth_m=np.nan))
    assert calibration.findings == [true]
    assert each(calibration.fit.site, "yaw_deg") == pytest.approx([45, 135, -45, -45], abs=1)


def test_a_slight_misreading_of_per_axis_angles_is_found(room):
    joined = measured(room, scattered(room, 60), azimuth_deg=0.3, elevation_deg=0.3)
    reports = joined.reports
    calibration = calibrate(
        room, altered(joined, azimuth_deg=per_axis_from_azimuth(reports.azimuth_deg, reports.elevation_deg))
    )
    assert each(calibration.fit.site, "angles").tolist() == ["per_axis"] * 4


def test_anchors_in_centimetres_are_refused(room):
    wrong = with_anchors(room, {n: {"position_m": 100 * room.positions_m[n]} for n in range(4)})
    with pytest.raises(InputError, match="looks like centimetres"):
        calibrate(wrong, waves(room, scattered(room, 10)))


def test_truth_in_centimetres_is_refused(room):
    joined = waves(room, scattered(room, 10))
    with pytest.raises(InputError, match="must be in metres"):
        calibrate(room, altered(joined, truth_m=joined.reports.truth_m * 100))


def test_a_gross_mistake_is_mended_from_a_few_unlabelled_stops(room):
    joined = waves(room, np.repeat([(2, 2, 1.2), (6, 2, 1.2), (4, 4.5, 1.2), (6, 5, 1.2)], 10, axis=0), 0.02)
    calibration = calibrate(turned(room, [180, 0, 0, 0]), altered(joined, truth_m=np.nan))
    assert calibration.fit.site.geometry == room.geometry


@given(*[st.sampled_from([-270, -180, -90, -30, 0, 45, 90, 100, 180, 225])] * 3)
def test_a_pose_is_written_as_the_user_wrote_it(yaw_deg, pitch_deg, roll_deg):
    angles = {"yaw_deg": yaw_deg, "pitch_deg": pitch_deg, "roll_deg": roll_deg}
    found = pose_keys(
        world_from_anchor(yaw_deg + 3, pitch_deg, roll_deg), Anchor(id="a", position_m=(0, 0, 0), **angles)
    )
    assert found == pytest.approx(angles | {"yaw_deg": yaw_deg + 3}, abs=1e-6)


def test_inline_tables_and_windows_text_are_rewritten(tmp_path):
    source, out = tmp_path / "site.toml", tmp_path / "new.toml"
    source.write_text(
        'name = "s"\nanchors = [\n  {id = "b", position_m = [1, 1, 1]},  # Bé\n'
        '  {id = "a", position_m = [2, 2, 1]},\n]\n'
        "area = {min_m = [0, 0, 0], max_m = [5, 5, 3], tag_height_m = [1, 1]}\n",
        encoding="utf-8-sig",
        newline="\r\n",
    )
    given_site = load_site(source)
    site = with_anchors(given_site, {1: {"range_bias_m": 0.2, "yaw_deg": 3}}).changed(error_model={"range_m": 0.1})
    write_site(source, given_site, FittedSite(site, None), out)
    assert load_site(out).model_dump() == site.model_dump()
    assert "# Bé" in out.read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def survey(room, tmp_path_factory):
    """A commented site file, and two recordings of many tags in one aisle, by turned anchors with biased ranges."""
    folder = tmp_path_factory.mktemp("survey")
    text = "# Measured by hand.\n" + ROOM_TOML.replace("yaw_deg = 45", "yaw_deg = 45  # By the door")
    (folder / "site.toml").write_text(text.replace('[[anchors]]\nid = "a2"', '# The window\n[[anchors]]\nid = "a2"'))
    for seed in (0, 1):
        aisle_m = scattered(room, 400, seed) * [1, 0.01, 1] + [0, 2, 0]
        tags = [f"t{seed}-{n % 20}" for n in range(400)]
        joined = measured(turned(room, [90, 5, -5, 5]), aisle_m, range_m=0.2, azimuth_deg=3, tag=tags, seed=seed)
        write_recording(room, folder / f"{seed}.csv", [altered(joined, range_m=joined.reports.range_m + 0.3).reports])
    return folder


def test_the_command_keeps_comments_and_a_second_run_changes_nothing(survey):
    files = [survey / "0.csv", survey / "1.csv"]
    first = invoke("calibrate", survey / "site.toml", *files, "--out", survey / "once.toml")
    assert "'a1' is turned by 90 degrees" in first and "before mean" in first
    text = (survey / "once.toml").read_text()
    assert text.startswith("# Measured by hand.") and "  # By the door" in text
    assert '\n\n# The window\n[[anchors]]\nid = "a2"' in text
    assert tomllib.loads(text)["prior"] == {"file": "once.prior.npz"}
    assert json.loads(invoke("evaluate", survey / "once.toml", files[0], "--json"))["median_m"] < 0.08

    (survey / "elsewhere").mkdir()
    invoke("calibrate", survey / "once.toml", *files, "--out", survey / "elsewhere/once.toml")
    assert (survey / "elsewhere/once.toml").read_text() == text
    assert (survey / "elsewhere/once.prior.npz").exists()


def test_the_command_does_not_overwrite_its_input(survey):
    for name, cause in (("0.csv", "is a recording's name"), ("site.toml", "add --force")):
        before = (survey / name).read_bytes()
        done = run_crossfix("calibrate", survey / "site.toml", survey / "0.csv", "--out", survey / name)
        assert done.returncode and cause in done.stderr
        assert (survey / name).read_bytes() == before


def test_folds_score_every_point_after_calibrating_on_the_others(room, room_file, tmp_path):
    joined = measured(room, np.repeat(scattered(room, 8), 10, axis=0), range_m=0.02)
    range_m = joined.reports.range_m + np.array([0.5, -0.4, 0, -0.3])[joined.reports.anchor]
    write_recording(room, tmp_path / "r.csv", [altered(joined, range_m=range_m).reports])
    plain, folded = (
        json.loads(invoke("evaluate", room_file, tmp_path / "r.csv", "--json", *more)) for more in ((), ("--folds", 4))
    )
    assert folded["fixes"] == 80 and folded["mean_m"] < plain["mean_m"] / 3
    write_recording(room, tmp_path / "few.csv", [joined[:30].reports])
    assert "3 or more points" in run_crossfix("evaluate", room_file, tmp_path / "few.csv", "--folds", 3).stderr
