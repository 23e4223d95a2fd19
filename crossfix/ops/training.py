"""Training a bundle, and judging it against the engine that needs no training."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import Progress, TaskID

from crossfix.files.bundle_folder import BundleFolder
from crossfix.files.plots import loss_curves, png
from crossfix.joining.recordings import load_joined
from crossfix.locating.engines import open_engine
from crossfix.models.architectures import Architecture, architecture, train
from crossfix.models.checkpoint import Checkpoint
from crossfix.models.export import write_bundle
from crossfix.models.job import Trained, TrainingJob, teaching_fixes
from crossfix.ops.retraining import Incumbent
from crossfix.shared.bundles.bundle import CHECKPOINT
from crossfix.shared.bundles.manifests import Manifest
from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import write_files
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site
from crossfix.survey.folds import some_of
from crossfix.survey.points import apart_from, point_of, point_weights
from crossfix.survey.score import horizontal_error_m

#: The engines are compared on at most this many fixes.
_COMPARED_FIXES = 2000
#: If the likelihood engine's radius holds less of a survey than this, the survey and the site file disagree.
_MIN_COVERAGE = 0.4


def train_bundle(
    site: Site,
    out: Path,
    data: Sequence[Path] = (),
    validate: Sequence[Path] = (),
    *,
    arch: str = "tuples",
    seed: int = 0,
    steps: int | None = None,
    options: dict[str, Any] | None = None,
    force: bool = False,
) -> Manifest:
    """Train a model, and write its bundle and checkpoint. Bad input is refused before any training.

    Without `force`, a bundle in `out` that does better on the held-out points stays.
    """
    if not (isinstance(seed, int) and seed >= 0 and (steps is None or (isinstance(steps, int) and steps >= 10))):
        raise InputError("seed must be a whole number from 0, and steps one from 10")
    folder = BundleFolder(out, "train", force)
    folder.check()
    incumbent = None if force else Incumbent.find(site, out)
    if incumbent and not data and not validate:
        incumbent.refuse_without_survey()
    survey, validation = read_surveys(site, data, validate, arch)
    with progress_bar() as progress:
        trained = train(arch, TrainingJob(site, survey, validation, seed, steps, options or {}, progress))
    picked = some_of(len(trained.held_out), _COMPARED_FIXES)
    trained = replace(trained, held_out=trained.held_out[picked], error_m=trained.error_m[picked])
    checkpoint = Checkpoint(arch, trained.model, _compare(site, trained))
    plots = {} if trained.losses is None else {"loss.png": png(loss_curves(trained.losses, trained.loss_label))}
    try:
        if incumbent:
            incumbent.refuse_worse(site, trained.held_out, trained.error_m, cross_validated=validation is None)
        return write_bundle(checkpoint, folder, plots).manifest
    except InputError as error:
        rescued = Path(tempfile.mkdtemp(prefix="crossfix-"), CHECKPOINT)
        write_files({rescued: checkpoint.to_bytes()})
        raise InputError(f"{error}. The trained model is kept for `crossfix export` as {rescued}") from error


def read_surveys(
    site: Site, data: Sequence[Path], validate: Sequence[Path], arch: str
) -> tuple[Joined | None, Joined | None]:
    """Read what an architecture trains and validates on."""
    chosen = architecture(arch)
    survey, validation = _read(site, data, chosen), _read(site, validate, chosen)
    # Walks through a cabin all share its aisle and seats, so keeping their points apart would leave no survey.
    if chosen.iq and survey is not None and validation is not None:
        survey = apart_from(site, survey, validation)
    return survey, validation


def verdict(manifest: Manifest, out: Path) -> str:
    """Set a bundle's held-out error beside the likelihood engine's, and say which to deploy."""
    figures = manifest.validation
    model_m, likelihood_m = figures["mean_m"], figures["likelihood_mean_m"]
    if model_m is None:
        return (
            "The model answered no held-out fix.\nDeploy the likelihood engine: leave out --model and the site's model."
        )
    held_out = (
        f"{figures['fixes']} simulated fixes, in rooms and on hardware"
        if figures["simulated"]
        else f"{figures['fixes']} fixes at {figures['points']} point{'s' * (figures['points'] > 1)}"
    )
    lines = [
        f"Mean horizontal error on {held_out} held out from training:",
        f"  {manifest.model_name:<12}{model_m:.3f} m",
        f"  {'likelihood':<12}{likelihood_m:.3f} m",
        f"Deploy the model: --model {out}"
        if model_m < likelihood_m
        else "Deploy the likelihood engine: leave out --model and the site's model.",
    ]
    if figures["simulated"]:
        lines.append("Simulation favours the model. To compare on your hardware, give --data with two or more points.")
    elif figures["likelihood_coverage95"] < _MIN_COVERAGE:
        lines[-1] = (
            "Check before you deploy either: most of the survey lies far from where the anchors point. The ground "
            "truth or the site file may be wrong; run `crossfix doctor` and `crossfix calibrate` on the survey."
        )
    return "\n".join(lines)


def _read(site: Site, paths: Sequence[Path], chosen: Architecture) -> Joined | None:
    parts = [
        teaching_fixes(site, load_joined(site, [path]), str(path), iq=chosen.iq, anchors=chosen.anchors)
        for path in paths
    ]
    return Joined.concat(parts) if parts else None


def _compare(site: Site, trained: Trained) -> dict[str, Any]:
    """Score both engines on the held-out fixes that both answer, with every point counting alike."""
    held_out, model_m = trained.held_out, trained.error_m
    estimates = open_engine(site, name="likelihood").locate(held_out)
    likelihood_m = horizontal_error_m(estimates.position_m, held_out.truth_m)
    both = np.isfinite(model_m + likelihood_m)
    if not both.any():
        return {"simulated": trained.simulated, "fixes": 0, "points": 0, "mean_m": None, "likelihood_mean_m": None}
    point = point_of(site, held_out.truth_m[both])
    weights = point_weights(point)
    return {
        "simulated": trained.simulated,
        "fixes": int(both.sum()),
        "points": int(point.max()) + 1,
        "mean_m": round(float(weights @ model_m[both]), 4),
        "likelihood_mean_m": round(float(weights @ likelihood_m[both]), 4),
        "likelihood_coverage95": round(float(weights @ (likelihood_m <= estimates.radius95_m)[both]), 4),
    }


@contextmanager
def progress_bar() -> Iterator[Any]:
    """Give a `TrainingJob.progress` that draws a bar for each phase."""
    tasks: dict[str, TaskID] = {}
    with Progress(console=Console(stderr=True), refresh_per_second=2) as bars:

        def progress(phase: str, done: int, total: int) -> None:
            if phase not in tasks:
                tasks[phase] = bars.add_task(phase)
            bars.update(tasks[phase], completed=done, total=total)

        yield progress
