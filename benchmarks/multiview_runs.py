"""Trained models and their errors for the multi-view studies, each computed once and kept on disk."""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson

from crossfix.files.bundle_folder import BundleFolder
from crossfix.joining.recordings import load_joined
from crossfix.locating.engines import ENGINES, open_engine
from crossfix.models.architectures import train
from crossfix.models.checkpoint import Checkpoint
from crossfix.models.export import write_bundle
from crossfix.models.job import TrainingJob
from crossfix.models.multiview.networks import DESIGNS
from crossfix.ops.error_report import Errors
from crossfix.shared.bundles.bundle import MANIFEST
from crossfix.shared.files.outputs import replacing
from crossfix.shared.reports import Joined
from crossfix.shared.site import load_site
from crossfix.survey.evaluation import located

METHODS = (*DESIGNS, "pdda", "tuples", "likelihood")
ROOMS = ("none", "low", "mid", "high", "low-concrete", "mid-concrete", "high-concrete")


@dataclass(frozen=True)
class Run:
    """An engine, or an architecture and what it is trained on."""

    method: str
    room: str
    augment: bool = True
    size: int | None = None
    #: How many of the survey's points it gets; None for all.
    points: int | None = None

    @property
    def options(self) -> dict[str, object]:
        """Those that the method takes."""
        return {"augment": self.augment, "size": self.size} if self.method in DESIGNS else {}

    @property
    def name(self) -> str:
        """The same for runs that give the same model."""
        if self.method in ENGINES:
            return self.method
        varied = self.options | {"points": self.points}
        return ",".join(
            [self.method, self.room, *(f"{key}={value}" for key, value in varied.items() if value is not None)]
        )


def spread_out(points_m: np.ndarray, count: int) -> np.ndarray:
    """Pick (count,) of the points (point, xyz), each as far as can be from those before it."""
    distance_m = np.linalg.norm(points_m[:, None] - points_m, axis=2)
    picked = [int(distance_m.sum(axis=1).argmin())]
    while len(picked) < count:
        picked.append(int(distance_m[picked].min(axis=0).argmax()))
    return np.array(picked)


class Runs:
    """The data set, and the folder that holds what has been computed from it."""

    def __init__(self, data: Path, cache: Path, methods: list[str], steps: int | None) -> None:
        self.data, self.methods, self.steps = data, methods, steps
        self.cache = cache / f"steps={steps}" if steps else cache
        self.site = load_site(data / "site.toml")
        self._recordings: dict[tuple[str, str], Joined] = {}
        #: By run and room, the test fixes that got no position, where there were any.
        self.unanswered: dict[tuple[str, str], int] = {}

    def among(self, *methods: str) -> list[str]:
        """Keep the methods that were asked for."""
        return [method for method in methods if method in self.methods]

    def recording(self, room: str, part: str) -> Joined:
        """Return a room's `train`, `val` or `test` fixes."""
        if (room, part) not in self._recordings:
            self._recordings[room, part] = load_joined(self.site, [self.data / room / f"{part}.parquet"])
        return self._recordings[room, part]

    def bundle(self, run: Run) -> Path:
        """Return a run's bundle, training it if need be."""
        folder = self.cache / run.name / "bundle"
        if not (folder / MANIFEST).exists():
            print(f"Training {run.name}", file=sys.stderr)
            survey = self.recording(run.room, "train")
            if run.points:
                survey = survey[spread_out(survey.truth_m, run.points)]
            job = TrainingJob(self.site, survey, self.recording(run.room, "val"), steps=self.steps, options=run.options)
            model = train(run.method, job).model
            figures = {"parameters": sum(parameter.numel() for parameter in model.parameters())}
            write_bundle(Checkpoint(run.method, model, figures), BundleFolder(folder, "train"))
        return folder

    def parameters(self, run: Run) -> int:
        """Return the size of a run's model."""
        return orjson.loads((self.bundle(run) / MANIFEST).read_bytes())["validation"]["parameters"]

    def errors(self, run: Run, room: str) -> Errors:
        """Return a run's errors on a room's test file."""
        path = self.cache / run.name / f"{room}.npz"
        if not path.exists():
            trained = run.method not in ENGINES
            engine = open_engine(self.site, self.bundle(run)) if trained else open_engine(self.site, name=run.method)
            errors = Errors.of(self.site, located(engine, [self.recording(room, "test")], bearings=True))
            with replacing(path) as stream:
                np.savez(stream, **vars(errors))
        with np.load(path) as columns:
            errors = Errors(**columns)
        if unanswered := len(self.recording(room, "test")) - len(errors):
            self.unanswered[run.name, room] = unanswered
        return errors

    def mean_m(self, run: Run, *rooms: str) -> float:
        """Return the mean horizontal error, averaged over rooms."""
        return float(np.mean([self.errors(run, room).horizontal_m.mean() for room in rooms]))
