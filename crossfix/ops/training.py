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
from crossfix.models.job import TrafficCheck, Trained, TrainingJob, teaching_fixes
from crossfix.models.traffic.tuning import NothingLearnedError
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
    survey, validation, traffic = read_recordings(site, data, validate, arch)
    has_truth = survey is not None or validation is not None
    if incumbent and not has_truth:
        incumbent.refuse_without_survey(has_traffic=traffic is not None)
    try:
        with progress_bar() as progress:
            trained = train(arch, TrainingJob(site, survey, validation, seed, steps, options or {}, progress, traffic))
    except NothingLearnedError as error:
        raise InputError(f"{error}. Nothing was written to {out}") from error
    picked = some_of(len(trained.held_out), _COMPARED_FIXES)
    trained = replace(trained, held_out=trained.held_out[picked], error_m=trained.error_m[picked])
    checkpoint = Checkpoint(arch, trained.model, _compare(site, trained) | _traffic_figures(trained.traffic))
    plots = {} if trained.losses is None else {"loss.png": png(loss_curves(trained.losses, trained.loss_label))}
    try:
        if incumbent and trained.traffic and not has_truth:
            incumbent.refuse_more_disagreement(trained.traffic)
        elif incumbent:
            incumbent.refuse_worse(site, trained.held_out, trained.error_m, cross_validated=validation is None)
        return write_bundle(checkpoint, folder, plots).manifest
    except InputError as error:
        rescued = Path(tempfile.mkdtemp(prefix="crossfix-"), CHECKPOINT)
        write_files({rescued: checkpoint.to_bytes()})
        raise InputError(f"{error}. The trained model is kept for `crossfix export` as {rescued}") from error


def read_recordings(
    site: Site, data: Sequence[Path], validate: Sequence[Path], arch: str
) -> tuple[Joined | None, Joined | None, Joined | None]:
    """Read an architecture's survey, what it validates on, and its traffic: the fixes of `data` with no truth."""
    chosen = architecture(arch)
    survey, traffic = _read(site, data, chosen, with_traffic=chosen.traffic)
    validation = _read(site, validate, chosen, with_traffic=False)[0]
    # Walks through a cabin all share its aisle and seats, so keeping their points apart would leave no survey.
    if chosen.iq and survey is not None and validation is not None:
        survey = apart_from(site, survey, validation)
    return survey, validation, traffic


def verdict(manifest: Manifest, out: Path) -> str:
    """Set a bundle's held-out error beside the likelihood engine's, and say which to deploy."""
    figures = manifest.validation
    if (traffic := figures.get("traffic")) is None:
        return _verdict_on_errors(manifest, out)
    lines = [
        f"How far the anchors disagree on {traffic['fixes']} fixes of traffic, at {traffic['places']} places held out:",
        f"  {'before':<12}{traffic['before_deg']:.2f} degrees",
        f"  {'after':<12}{traffic['after_deg']:.2f} degrees",
        _verdict_on_errors(manifest, out)
        if "mean_m" in figures
        else f"With no ground truth the error in metres is not known.\nDeploy the model: --model {out}",
    ]
    return "\n".join(lines)


def _verdict_on_errors(manifest: Manifest, out: Path) -> str:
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


def _read(
    site: Site, paths: Sequence[Path], chosen: Architecture, *, with_traffic: bool
) -> tuple[Joined | None, Joined | None]:
    """Return the files' fixes with ground truth, and those without."""
    surveys, traffic = [], []
    for path in paths:
        joined = load_joined(site, [path])
        if with_traffic and joined.reports.has_iq.any():
            has_truth = np.isfinite(joined.truth_m[:, :2]).all(axis=1)
            if len(unlabelled := joined.where(joined.reports.has_iq & ~has_truth[joined.fix])):
                traffic.append(unlabelled)
            if not has_truth.any():
                continue
        surveys.append(teaching_fixes(site, joined, str(path), iq=chosen.iq, anchors=chosen.anchors))
    return Joined.concat(surveys) if surveys else None, Joined.concat(traffic) if traffic else None


def _traffic_figures(check: TrafficCheck | None) -> dict[str, Any]:
    if check is None:
        return {}
    angles = {"before_deg": round(check.before_deg, 3), "after_deg": round(check.after_deg, 3)}
    return {"traffic": {"fixes": len(check.raw), "places": int(check.place.max()) + 1, **angles}}


def _compare(site: Site, trained: Trained) -> dict[str, Any]:
    """Score both engines on the held-out fixes that both answer, with every point counting alike."""
    held_out, model_m = trained.held_out, trained.error_m
    if not len(held_out):
        return {}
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
