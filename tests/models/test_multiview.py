from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks import multiview as benchmark
from crossfix.files.recording import write_recording
from crossfix.locating.engine import Latents
from crossfix.locating.engines import bundle_engine
from crossfix.models import regression
from crossfix.models.architectures import train
from crossfix.models.checkpoint import Checkpoint
from crossfix.models.export import export_bundle
from crossfix.models.job import TrainingJob
from crossfix.models.multiview.features import Scaling, augmented, strongest_packets
from crossfix.models.multiview.model import MultiView
from crossfix.models.multiview.networks import DESIGNS, choose_hosts, choose_tuples
from crossfix.shared.errors import InputError
from crossfix.shared.reports import join
from tests.helpers import plane_waves, run_crossfix
from tests.models.paper_helpers import invoke, live_topic_kinds


def survey(site, count, seed, **options):
    points_m = np.random.default_rng(seed).uniform([1, 1, 1.2], [7, 5, 1.2], (count, 3))
    return plane_waves(site, points_m, **options)


def engine_for(site, name, steps, reports):
    model = train(name, TrainingJob(site, join(reports), steps=steps)).model
    return bundle_engine(site, export_bundle(Checkpoint(name, model, {})))


@pytest.fixture(scope="module", params=DESIGNS)
def engine(request, room):
    return engine_for(room, request.param, 300, survey(room, 150, 0))


def test_each_architecture_learns_to_locate(engine, room):
    joined = join(survey(room, 200, 1))
    estimates = engine.locate(joined)
    error_m = np.linalg.norm(estimates.position_m - joined.truth_m, axis=1)
    assert error_m.mean() < 0.4
    assert (error_m < estimates.radius95_m).mean() > 0.85
    assert estimates.radius95_m.mean() < 4 * error_m.mean()
    hosts = {"independent": 4, "pairs": 6, "triplets": 4}.get(engine.layout.architecture)
    assert (engine.layout.distributed, len(engine.layout.tuples)) == (hosts is not None, hosts or 1)


def test_a_fix_that_lacks_what_the_model_needs_gets_no_position(engine, room):
    reports = survey(room, 4, 2)
    one_packet = (reports.sequence == 1) & (reports.anchor == 2) & (reports.channel == 38)
    one_channel = (reports.sequence == 2) & (reports.channel == 39)
    one_anchor = (reports.sequence == 3) & (reports.anchor == 0)
    joined = join(reports[~(one_packet | one_channel | one_anchor)])
    estimates = engine.locate(joined)
    assert estimates.answered.tolist() == [True, True, False, engine.layout.architecture == "independent"]
    assert np.nanmax(np.linalg.norm(estimates.position_m - joined.truth_m, axis=1)) < 1.5


def test_each_architecture_runs_live_where_it_should(engine, room):
    reports = survey(room, 4, 3)
    kinds = live_topic_kinds(room, engine, reports[(reports.sequence != 2) | (reports.anchor != 1)])
    assert ("latent" in kinds) == (engine.layout.architecture in ("independent", "pairs", "triplets"))


def test_a_lost_latent_leaves_a_combination_without_an_answer(engine):
    present = np.ones((2, len(engine.layout.tuples)), bool)
    present[1, 0] = False
    fix, index = np.nonzero(present)
    values = np.full((len(fix), engine.latent_size), 0.01, np.float32)
    answered = engine.combine(Latents(fix, index, np.ones_like(engine.members[index], bool), values), 2).answered
    assert answered.tolist() == [True, engine.layout.architecture == "independent"]


def test_a_vector_is_the_stronger_polarisation_with_its_phase_relative_to_the_first_element():
    iq = torch.tensor([[[[9.0, 9], [1, 2]], [[0, 5], [-5, 0]], [[7, 7], [7, 7]]]])
    rssi_dbm, channel = torch.tensor([[-70.0, -60, -50]]), torch.tensor([[37, 37, 12]])
    vectors, heard = strongest_packets(iq, channel, rssi_dbm, torch.ones(1, 3), torch.tensor([37, 38]))
    assert vectors[0, 0].tolist() == pytest.approx([-60, 1, 0, 1])
    assert heard.tolist() == [[True, False]]


def test_scales_come_from_the_training_data_and_iq_follows_its_rssi():
    def vectors(*levels_dbm):
        return torch.tensor([[[[level_dbm, 1.0, 0, 1]]] for level_dbm in levels_dbm])

    scaling, heard = Scaling(1), torch.ones(2, 1, 1, dtype=torch.bool)
    scaling.fit(vectors(-50, -70), heard)
    scaled = scaling(vectors(-50, -30), heard)[:, 0, 0]
    assert scaled[:, 0].tolist() == pytest.approx([1, 3])
    assert scaled[:, 1].tolist() == pytest.approx([1.99, 19.9], rel=1e-3)


def test_augmentation_fades_one_to_three_anchors_on_each_channel():
    torch.manual_seed(0)
    copies = augmented(torch.zeros(100, 4, 3, 10))
    fade_db = -copies[..., 0]
    assert len(copies) == 3000 and not copies[..., 1:].any()
    assert np.bincount((fade_db > 0).sum(1).ravel()) / 9000 == pytest.approx([0, 0.7, 0.2, 0.1], abs=0.02)
    assert [fade_db[fade_db > 0].min(), fade_db.max()] == pytest.approx([0.83, 13.98], abs=0.05)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("independent", 18_356), ("joint", 19_832), ("triplets", 20_352), ("pairs", 18_446), ("cnn", 20_324)],
)
def test_sizes(room, name, parameters):
    assert MultiView(room, name, [37, 38, 39], None, 4, 1).network.size == parameters
    assert MultiView(room, name, [37, 38, 39], 2000, 4, 1).network.size == pytest.approx(2000, rel=0.12)


@pytest.mark.parametrize(("anchors", "members", "count"), [(4, 2, 6), (4, 3, 4), (6, 3, 20), (7, 2, 8), (30, 3, 28)])
def test_tuples_cover_the_anchors_and_share_the_work(anchors, members, count):
    tuples = choose_tuples(np.arange(anchors)[:, None] * [1.0, 0, 0], members)
    hosts = choose_hosts(tuples)
    assert len(tuples) == count and set().union(*tuples) == set(range(anchors))
    assert all(host in group for host, group in zip(hosts, tuples, strict=True))
    assert max(Counter(hosts).values()) == -(-count // anchors)
    assert anchors <= 6 or max(group[-1] - group[0] for group in tuples) == 2


@pytest.mark.parametrize("name", ["pairs", "cnn"])
def test_other_numbers_of_anchors_elements_and_channels(room, name):
    more = [{"id": f"b{x}", "position_m": (x, 0, 2), "yaw_deg": 90, "array": "two"} for x in (2, 4, 6)]
    anchors = [*room.anchors, {"id": "a5", "position_m": (0, 3, 2)}, *more]
    site = room.changed(arrays=room.arrays | {"two": {"elements_m": [[0, 0], [0.05, 0]]}}, anchors=anchors)
    reports = survey(site, 100, 0, channels=(3, 20))
    reports = replace(reports, iq=reports.iq * (np.arange(5) < site.element_counts[reports.anchor, None]))
    engine, joined = engine_for(site, name, 200, reports), join(reports)
    assert engine.layout.channels == (3, 20) and engine.layout.encoders[4] is None
    assert np.linalg.norm(engine.locate(joined).position_m - joined.truth_m, axis=1).mean() < 0.7


def test_training_refuses_a_survey_that_hops_channels(room):
    reports = survey(room, 30, 0)
    with pytest.raises(InputError, match=r"needs the same fixed channels.*only 3\d%"):
        train("joint", TrainingJob(room, join(reports[reports.channel == 37 + reports.sequence % 3])))
    with pytest.raises(InputError, match="give one with --data"):
        train("joint", TrainingJob(room))


def test_the_commands_train_a_model_and_say_which_channels_it_needs(room, room_file, tmp_path):
    write_recording(room, tmp_path / "survey.parquet", [survey(room, 30, 0)])
    write_recording(room, tmp_path / "other.parquet", [survey(room, 5, 1, channels=(37, 38))])
    options = ("--arch=triplets", "--size=3000", "--no-augment", "--steps=60", "--data", tmp_path / "survey.parquet")
    assert "triplets" in invoke("train", room_file, *options, "--out", tmp_path / "bundle")
    assert (tmp_path / "bundle" / "loss.png").exists()
    run = run_crossfix("evaluate", room_file, tmp_path / "other.parquet", "--model", tmp_path / "bundle")
    assert run.returncode == 1 and "all of the channels 37, 38, 39, from 4 or more anchors" in run.stderr


def test_the_benchmark_writes_every_study_and_resumes(room, room_file, tmp_path, monkeypatch, capsys):
    for name, few in {"ROOMS": ("low", "high"), "SURVEY_POINTS": (25,), "SIZES": (2000,)}.items():
        monkeypatch.setattr(benchmark, name, few)
    (tmp_path / "site.toml").write_text(room_file.read_text())
    furnished = [f"{amount}{material}" for amount in ("low", "mid", "high") for material in ("", "-concrete")]
    for name in ("none", "rotated", "translated", *furnished):
        for seed, part in enumerate(("train", "val", "test")):
            write_recording(room, tmp_path / name / f"{part}.parquet", [survey(room, 26, seed)])
    with monkeypatch.context() as patch:
        patch.setattr(benchmark, "save_figure", lambda *_: None)  # The second run draws them.
        benchmark.main(tmp_path, out := tmp_path / "out", ["joint"], steps=10)
    assert "Training joint,low" in capsys.readouterr().err
    benchmark.main(tmp_path, out, ["joint", "pdda"], steps=10)
    assert "Training" not in capsys.readouterr().err
    assert "| pdda | 0.01 | 0.01 | 0.01 |" in (out / "studies.md").read_text()
    assert len(list(out.glob("*.png"))) == 7


@pytest.mark.parametrize("validated", [False, True])
def test_without_a_validation_the_last_training_sees_the_whole_survey(room, monkeypatch, validated):
    seen, descend = [], regression._descend
    monkeypatch.setattr(regression, "_descend", lambda *given: seen.append(len(given[2][0])) or descend(*given))
    validation = join(survey(room, 5, 1)) if validated else None
    trained = train(
        "joint", TrainingJob(room, join(survey(room, 20, 0)), validation, steps=10, options={"augment": False})
    )
    assert (seen, len(trained.held_out)) == (([20], 5) if validated else ([16, 20], 4))
