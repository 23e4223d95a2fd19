from dataclasses import replace

import numpy as np
import pytest

import crossfix
from crossfix.cli.options import DEMO_FOLDER
from crossfix.locating.engines import open_engine
from crossfix.models.architectures import repeatable
from crossfix.models.job import TrainingJob, errors_m
from crossfix.models.tuples.training import simulate_first, then_survey
from crossfix.shared.bundles.bundle import load_bundle
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Reports, join
from crossfix.shared.reports.recording import write_recording
from crossfix.simulator.channel import Room
from tests.helpers import plane_waves
from tests.models.paper_helpers import invoke, live_topic_kinds


def scattered(site, count, seed=0):
    return site.building.anywhere_m(np.random.default_rng(seed), count)


def heard(site, points_m, **options):
    count = np.arange(len(points_m))
    return Room(site, 0).hear("t", count, count / 10, points_m, np.random.default_rng(1), **options)


def error_m(estimates, points_m):
    return np.linalg.norm(estimates.position_m[:, :2] - points_m[:, :2], axis=1)


@pytest.fixture(scope="module")
def simulated(room):
    with repeatable(0):
        return simulate_first(TrainingJob(room, steps=250))


def surveyed(simulated, survey, validation=None):
    with repeatable(0):
        return then_survey(simulated, TrainingJob(simulated.model.site, survey, validation, steps=1500))


def test_the_site_file_alone_beats_the_beamformer_on_any_channel(room, simulated):
    points_m = scattered(room, 300)
    joined = join(heard(room, points_m, channels=np.random.default_rng(0).integers(40, size=(300, 1))))
    assert errors_m(simulated.model, joined)[0].mean() < error_m(open_engine(room).locate(joined), points_m).mean()


def test_a_survey_teaches_what_the_site_file_has_wrong(room, simulated):
    really = room.changed(anchors=[anchor.model_dump() | {"yaw_deg": anchor.yaw_deg + 8} for anchor in room.anchors])
    survey, test = join(heard(really, scattered(room, 120))), join(heard(really, scattered(room, 300, seed=2)))
    trained = surveyed(simulated, survey)
    after_m, radius_m = errors_m(trained.model, test)
    assert after_m.mean() < 0.6 * errors_m(simulated.model, test)[0].mean()
    assert 0.88 < (after_m < radius_m).mean() < 1
    assert not trained.simulated
    assert trained.error_m.mean() == pytest.approx(after_m.mean(), rel=0.4)


def test_a_point_is_scored_by_a_model_that_never_saw_it(room, simulated):
    points_m = np.array([[2, 2, 1.2], [6, 2, 1.2], [4, 4.5, 1.2]]).repeat(40, axis=0)
    reports = heard(room, points_m)
    reports.truth_m[reports.sequence >= 80, 0] += 1.5  # A label that only memorising could explain.
    trained = surveyed(simulated, join(reports))
    assert len(trained.held_out) == 120
    assert trained.error_m[trained.held_out.sequence >= 80].mean() > 1.1


def test_the_command_takes_mixed_arrays_and_one_point_and_its_checkpoint_exports_the_same(tmp_path, room_file):
    text = room_file.read_text().replace('array = "ell"', 'array = "BRD4191A"', 1)
    text = text.replace('array = "ell"', 'array = "line"', 1) + '[[anchors]]\nid = "bare"\nposition_m = [4, 3, 3]\n'
    (site_file := tmp_path / "site.toml").write_text(text + "[arrays.line]\nelements_m = [[0, 0], [0.05, 0]]\n")
    site = crossfix.load_site(site_file)
    write_recording(site, survey := tmp_path / "survey.csv", [heard(site, np.tile([3, 2, 1.2], (9, 1)))])
    printed = invoke("train", site_file, "--data", survey, "--steps", 20, "--out", tmp_path / "first")
    assert all(word in printed for word in ("tuples", "likelihood", "Deploy"))
    invoke("export", tmp_path / "first", "--out", tmp_path / "second")
    assert load_bundle(tmp_path / "first", site).models == load_bundle(tmp_path / "second", site).models
    reports = heard(site, scattered(site, 5))
    assert live_topic_kinds(site, open_engine(site, tmp_path / "first"), reports) >= {"embedding", "latent"}


def test_a_large_site_combines_only_the_anchors_near_a_tag(room, tmp_path):
    ceiling = [
        {"id": f"a{x}-{y}", "position_m": [5 + 10 * x, 3 + 6 * y, 4], "pitch_deg": -90, "array": "ell"}
        for x, y in np.ndindex(9, 2)
    ]
    site = room.changed(anchors=ceiling, area=room.area.model_dump() | {"max_m": [90, 12, 4.5]})
    crossfix.train(site, tmp_path, steps=40)
    engine, points_m = open_engine(site, tmp_path), scattered(site, 40)
    estimates = engine.locate(join(reports := heard(site, points_m)))
    assert estimates.anchors.max() < 18
    assert engine.submodel(engine.layout.combination).inputs["latents"][1] == "row"  # And not the 18 tuples.
    towards_m = points_m[:, None] - site.positions_m
    assert np.nanmedian((estimates.bearings * towards_m).sum(axis=2) / np.linalg.norm(towards_m, axis=2)) > 0.98
    assert np.median(error_m(estimates, points_m)) < 0.6
    assert "latent" in live_topic_kinds(site, engine, reports[reports.sequence < 2])


def test_a_survey_without_iq_points_to_calibrate(room, tmp_path):
    reports = Reports.build(room, 4, tag="t", sequence=1, anchor=range(4), azimuth_deg=0, truth_m=[4, 3, 1.2])
    write_recording(room, tmp_path / "angles.csv", [reports])
    with pytest.raises(InputError, match=r"has no IQ.*crossfix calibrate"):
        crossfix.train(room, tmp_path / "bundle", data=[tmp_path / "angles.csv"])


def test_a_survey_that_disagrees_with_the_site_is_not_recommended(room_file, room, tmp_path):
    reports = heard(room, scattered(room, 30))
    write_recording(room, survey := tmp_path / "survey.csv", [replace(reports, truth_m=reports.truth_m * [1, 1, 100])])
    with pytest.raises(InputError, match="check their units"):
        crossfix.train(room, tmp_path / "bundle", data=survey)
    write_recording(room, survey, [replace(reports, truth_m=[8, 0, 0] + reports.truth_m * [-1, 1, 1])])
    printed = invoke("train", room_file, "--data", survey, "--steps", 10, "--out", tmp_path / "bundle")
    assert "crossfix doctor" in printed
    assert "Deploy the" not in printed


class TestTheDemosBundle:
    site = crossfix.load_site(DEMO_FOLDER / "site.toml")
    engine = open_engine(site, DEMO_FOLDER / "bundle")
    points_m = scattered(site, 300)

    def test_it_fits_an_anchor(self):
        assert max(map(len, self.engine.bundle.models.values())) < 500_000
        assert 4 * self.engine.latent_size < 120

    def test_the_radius_grows_when_an_anchor_is_missing_or_disagrees(self):
        reports = heard(self.site, self.points_m)
        whole, short = (
            self.engine.locate(join(reports)),
            self.engine.locate(join(reports), up=np.arange(4) != 1),
        )
        wrong = replace(reports, iq=np.where(reports.anchor[:, None] == 1, reports.iq.conj(), reports.iq))
        assert short.answered.all()
        assert error_m(whole, self.points_m).mean() < error_m(short, self.points_m).mean() < 0.4
        assert short.radius95_m.mean() > 1.1 * whole.radius95_m.mean()
        assert self.engine.locate(join(wrong)).radius95_m.mean() > 1.1 * whole.radius95_m.mean()

    def test_scale_and_common_phase_count_for_nothing(self):
        reports = plane_waves(self.site, self.points_m[:20])
        scaled = replace(reports, iq=reports.iq * np.complex64(3000 * np.exp(2j)))
        assert error_m(self.engine.locate(join(scaled)), self.engine.locate(join(reports)).position_m).max() < 1e-3
