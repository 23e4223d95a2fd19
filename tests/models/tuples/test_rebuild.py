"""The command that trains the built-in model, and the parts of the model that nothing learns."""

from pathlib import Path

import numpy as np
import pytest
import torch

from crossfix.locating.engines import bundle_engine, open_engine
from crossfix.locating.tuples.beam_tables import smooth_shapes
from crossfix.models import rebuild_builtin
from crossfix.models.checkpoint import Checkpoint, load_checkpoint
from crossfix.models.export import export_bundle
from crossfix.models.stored.growing import grown
from crossfix.models.tuples import pretraining
from crossfix.models.tuples.links import normal_equations, solve
from crossfix.shared.bundles.bundle import BUILTIN_FOLDER, load_bundle
from crossfix.shared.reports import join
from crossfix.shared.site import BUILTIN
from tests.helpers import plane_waves
from tests.locating.test_builtin import errors_m, heard
from tests.sightings import scattered


def test_a_tiny_rebuild_gives_a_bundle_that_finds_a_clean_wave(room, tmp_path, monkeypatch):
    monkeypatch.setattr(pretraining, "_SITES", {"room": (2, 40), "building": (1, 40)})
    rebuild_builtin.main(tmp_path / "bundle", tmp_path / "work", shards=1, steps=10)
    error_m, _ = errors_m(open_engine(room, tmp_path / "bundle"), join(plane_waves(room, scattered(room, 30))))
    assert np.median(error_m) < 0.5
    assert {path.name for path in (tmp_path / "work").iterdir()} == {"shard-0.pt", "checkpoint.pt"}


def test_the_shipped_files_are_those_of_the_shipped_checkpoint_and_of_this_code(room):
    engine, joined = open_engine(room, BUILTIN), join(heard(room, scattered(room, 20)))
    fresh = type(engine)(room, export_bundle(load_checkpoint(BUILTIN_FOLDER)))
    assert fresh.locate(joined).position_m == pytest.approx(engine.locate(joined).position_m, abs=1e-3)
    assert load_bundle(BUILTIN, room).manifest.tuning is None


def test_weights_of_format_2_start_a_network_that_is_as_good(room):
    stored = load_checkpoint(Path(__file__).parents[2] / "released/0.2.0/tuned/bundle")
    stored.model.tuning, joined = None, join(heard(room, scattered(room, 100)))
    old_m, new_m = (
        bundle_engine(room, export_bundle(Checkpoint("tuples", model, {}))).locate(joined).position_m
        for model in (stored.model, grown(stored.model.state_dict()))
    )
    assert np.median(np.linalg.norm(new_m - old_m, axis=1)) < 0.01


def test_the_solver_agrees_with_weighted_least_squares():
    rng = np.random.default_rng(0)
    jacobian, residuals, errors = rng.normal(size=(6, 3)), rng.normal(size=6), rng.uniform(0.5, 2, 6)
    parts = (torch.tensor(part[..., None, None]).float() for part in (jacobian, residuals, errors**-2))
    step_m, covariance = solve(normal_equations(*parts).sum(1), torch.tensor(0.5), torch.tensor(4.0))
    rows, right = np.vstack([jacobian / errors[:, None], [0, 0, 2]]), np.append(residuals / errors, 2 * 0.5)
    assert step_m.flatten().numpy() == pytest.approx(np.linalg.lstsq(rows, right)[0], abs=1e-3)
    # The solver's damping takes about a thousandth off.
    assert covariance.view(3, 3).numpy() == pytest.approx(np.linalg.inv(rows.T @ rows), rel=2e-3, abs=1e-3)


def test_the_shapes_of_a_square_and_of_a_line():
    _, bowl, slope_y, saddle, slope_z, turned, *cubics = smooth_shapes(
        0.02 * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
    )
    assert slope_y == pytest.approx([-0.5, -0.5, 0.5, 0.5])
    assert slope_z == pytest.approx([-0.5, 0.5, -0.5, 0.5])
    assert turned == pytest.approx([0.7, -0.7, -0.7, 0.7])
    assert np.abs([bowl, saddle, *cubics]).max() < 1e-9
    assert np.abs(smooth_shapes(np.array([[-0.05, 0], [0, 0], [0.05, 0]]))[4:]).max() < 1e-9
