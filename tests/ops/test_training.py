"""What `train` does around the training itself."""

import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch

import crossfix
from crossfix.files.recording import write_recording
from crossfix.models.tuples import export, training
from crossfix.models.tuples.network import Network
from crossfix.shared.bundles.bundle import load_bundle
from crossfix.shared.errors import InputError
from tests.helpers import plane_waves
from tests.models.paper_helpers import invoke

pytestmark = pytest.mark.slow

RELEASED = Path(__file__).parents[1] / "released"


@pytest.fixture(autouse=True)
def quick(monkeypatch, tmp_path):
    monkeypatch.setattr(training, "_SCORED_FIXES", 300)
    monkeypatch.setattr(training, "_LINKS_PER_DRAW", 1000)
    monkeypatch.setattr(training, "_SIMULATED_LINKS", 1000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.fixture
def site():
    return crossfix.load_site(RELEASED / "site.toml")


@pytest.fixture
def bundle(tmp_path):
    """A bundle of 150 steps."""
    return shutil.copytree(RELEASED / "bundle", tmp_path / "bundle")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_worse_model_does_not_replace_a_bundle(site, bundle, monkeypatch):
    before = contents(bundle)
    monkeypatch.setattr(training, "builtin_network", Network)  # One that has learned nothing.
    with pytest.raises(InputError, match=r"new model is worse on the held-out points.*kept for `crossfix export`"):
        crossfix.train(site, bundle, validate=RELEASED / "recording.parquet", steps=10)
    assert contents(bundle) == before


def test_a_forced_or_equal_model_does_but_not_one_without_the_survey(site, bundle, tmp_path):
    write_recording(site, survey := tmp_path / "s.csv", [plane_waves(site, np.repeat([[2, 2, 1], [4, 3, 1]], 5, 0))])
    figures = crossfix.train(site, bundle, data=survey, steps=10, force=True)
    assert load_bundle(bundle, site).manifest.validation == figures
    assert crossfix.train(site, bundle, data=survey, steps=10) == figures
    with pytest.raises(InputError, match="was made with a survey"):
        crossfix.train(site, bundle, steps=10)


def test_a_failed_export_keeps_the_checkpoint_which_replaces_a_bundle_only_by_force(
    site, bundle, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch, pytest.raises(InputError, match="do not give the positions") as refusal:
        patch.setattr(export, "TOLERANCE_M", -1)
        crossfix.train(site, tmp_path / "new", steps=10)
    assert not (tmp_path / "new").exists()
    rescued, old_id = re.search(r" as (.+)$", str(refusal.value))[1], load_bundle(bundle, site).manifest.id
    with pytest.raises(InputError, match="--force"):
        invoke("export", rescued, "--out", bundle)
    invoke("export", rescued, "--out", bundle, "--force")
    assert load_bundle(bundle, site).manifest.id != old_id


def test_export_mends_a_bundle_from_its_own_checkpoint(site, bundle):
    (bundle / "tuple-0.onnx").write_bytes(b"cut short")
    invoke("export", bundle, "--out", bundle)
    assert crossfix.evaluate(site, RELEASED / "recording.parquet", model=bundle).mean_m < 0.15


@pytest.mark.parametrize("option", [{"seed": -1}, {"seed": 1.5}, {"seed": "1"}, {"steps": 9}, {"steps": 1e3}])
def test_python_refuses_a_seed_or_steps_that_the_command_would(site, tmp_path, option):
    with pytest.raises(InputError, match="seed must be a whole number from 0, and steps one from 10"):
        crossfix.train(site, tmp_path / "new", **option)


def test_the_callers_torch_is_left_as_it_was(site, tmp_path):
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        random_state = torch.get_rng_state()
        with torch.no_grad():
            crossfix.train(site, tmp_path / "new", steps=10)
        assert torch.get_num_threads() == 3
        assert torch.equal(torch.get_rng_state(), random_state)
        assert (torch.tensor(1e-40) * 1).item() > 0
    finally:
        torch.set_num_threads(threads)
