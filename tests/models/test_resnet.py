import re

import numpy as np
import pytest
import torch
from torch import nn

from crossfix.files.bundle_folder import BundleFolder
from crossfix.files.recording import write_recording
from crossfix.locating.engines import bundle_engine
from crossfix.models.architectures import train
from crossfix.models.checkpoint import Checkpoint, load_checkpoint
from crossfix.models.export import export_bundle, write_bundle
from crossfix.models.job import TrainingJob
from crossfix.models.regression import Schedule, fit_best
from crossfix.models.resnet.model import ResNet
from crossfix.models.resnet.network import MapStack, PositionNetwork
from crossfix.models.resnet.tuning import SPACE, tune
from crossfix.shared.errors import InputError
from crossfix.shared.geometry import angles_deg
from crossfix.shared.reports import Reports, join
from tests.helpers import plane_waves, run_crossfix
from tests.models.paper_helpers import invoke, live_topic_kinds


def survey(site, count, seed):
    truth_m = np.random.default_rng(seed).uniform([1, 1, 1.2], [7, 5, 1.2], (count, 3))
    fix, anchor = np.divmod(np.arange(4 * count), 4)
    offset_m = np.einsum("rij,ri->rj", site.rotations[anchor], truth_m[fix] - site.positions_m[anchor])
    measured = {"range_m": np.linalg.norm(offset_m, axis=1), "azimuth_deg": angles_deg(offset_m)[0]}
    return Reports.build(site, len(fix), tag="t", sequence=fix, anchor=anchor, truth_m=truth_m[fix], **measured)


def test_maps_peak_on_the_measurement_and_are_zeros_for_a_failed_one(room):
    measured = torch.zeros(1, 4, 4)
    reports = survey(room, 1, 0)
    measured[0, 0] = torch.tensor([reports.range_m[0], reports.azimuth_deg[0], 1, 1])
    measured[0, 1] = torch.tensor([3, 0, 1, 0])
    maps = MapStack(room)(measured)[0]
    assert maps.shape == (8, 62, 62)
    assert maps.flatten(1).any(1).tolist() == [True, True, False, False, True, False, False, False]
    cell = np.divmod(int((maps[0] * maps[4]).argmax()), 62)
    assert np.add(cell, 0.5) / 62 * [8, 6] == pytest.approx(reports.truth_m[0, :2], abs=0.1)


def test_width_64_is_the_papers_network(room):
    with torch.device("meta"):
        layers = PositionNetwork(room, 64, 0.2).layers
    filters = [layer.out_channels for layer in layers.modules() if getattr(layer, "kernel_size", 0) == (3, 3)]
    assert filters == [64, 64, 64, 128, 128, 256, 256, 512, 512]
    assert [layer.out_features for layer in layers if isinstance(layer, nn.Linear)] == [128, 2]


def test_it_learns_and_runs_live_and_its_checkpoint_exports_the_same_bundle(room, tmp_path):
    model = train(
        "resnet", TrainingJob(room, join(survey(room, 400, 0)), options={"width": 4, "epochs": 6, "batch_size": 16})
    )
    bundle = write_bundle(Checkpoint("resnet", model.model, {}), BundleFolder(tmp_path, "train"))
    joined = join(survey(room, 100, 1))
    estimates = bundle_engine(room, bundle).locate(joined)
    error_m = np.linalg.norm(estimates.position_m - joined.truth_m, axis=1)
    assert error_m.mean() < 0.4 and not bundle.manifest.layout.distributed
    assert (error_m < estimates.radius95_m).mean() > 0.85
    assert export_bundle(load_checkpoint(tmp_path)).manifest.id == bundle.manifest.id
    assert "latent" not in live_topic_kinds(room, bundle_engine(room, bundle), survey(room, 3, 2))


def test_a_range_and_an_azimuth_may_come_in_rows_of_their_own(room):
    nan = np.nan
    inputs = {"range_m": [nan, 4, 9, 0], "azimuth_deg": [20, nan, nan, 0], "valid": [1, 1, 1, 0]}
    embedding = ResNet(room, 1, 0, 2).embed(0, {name: torch.tensor([rows]) for name, rows in inputs.items()})
    assert embedding.tolist() == [[4, 20, 1, 1]]


def test_the_best_checkpoint_is_kept_and_training_stops_early():
    network, ones = nn.Linear(1, 1, bias=False), torch.ones(4, 1)
    nn.init.zeros_(network.weight)
    optimizer = torch.optim.SGD(network.parameters(), 0.02)
    losses = fit_best(network, optimizer, (ones, 2 * ones), (ones, ones), Schedule(200, 4, 1, 10), lambda *_: None)
    assert network.weight.item() == pytest.approx(1, abs=0.03)
    assert len(losses) == losses[:, 2].argmin() + 11


def test_a_search_resumes_and_never_repeats_a_trial(room, tmp_path):
    job = TrainingJob(room, join(survey(room, 12, 0)), options={"width": 1, "epochs": 1})
    first = list(tune(job, tmp_path / "study.db", 3))
    trials = list(tune(job, tmp_path / "study.db", 12))
    assert trials[:3] == first
    assert len({tuple(sorted(trial.settings.items())) for trial in trials}) == 12
    assert all(value in SPACE[name] for trial in trials for name, value in trial.settings.items())
    with pytest.raises(InputError, match="holds a search with other data"):
        list(tune(TrainingJob(room, join(survey(room, 12, 1)), options=job.options), tmp_path / "study.db", 12))
    (tmp_path / "notes.txt").write_text("Some notes of mine")
    with pytest.raises(InputError, match="not a database"):
        list(tune(job, tmp_path / "notes.txt", 1))


def test_train_takes_the_options_that_tune_prints(room, room_file, tmp_path):
    write_recording(room, tmp_path / "survey.csv", [survey(room, 20, 0)])
    write_recording(room, tmp_path / "iq.csv", [plane_waves(room, [[2, 2, 1.2]])])
    common = (room_file, "--data", tmp_path / "survey.csv", "--epochs=1")
    table = invoke("tune", *common, "--width=1", "--trials=2", "--study", tmp_path / "study.db")
    assert len(re.findall(r"^ +\d  \w+ +0\.\d+ +\d+ +0\.\d +\d+\.\d+$", table, re.MULTILINE)) == 2
    said = invoke("train", *common, *table.split("Train with: ")[1].split(), "--out", tmp_path / "bundle")
    assert "resnet" in said and (tmp_path / "bundle" / "loss.png").exists()
    run = run_crossfix("evaluate", room_file, tmp_path / "iq.csv", "--model", tmp_path / "bundle")
    assert "takes range_m or azimuth_deg from 4 or more anchors" in run.stderr
