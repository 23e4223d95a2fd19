"""Cross-validation of calibration as a whole, for surveys too small to spare a test set."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from crossfix.joining.recordings import load_joined
from crossfix.locating.engines import open_engine
from crossfix.locating.fixes import Fixes
from crossfix.shared.errors import InputError
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import Site
from crossfix.survey.calibration.calibrate import calibrate
from crossfix.survey.calibration.held_out import MIN_POINTS
from crossfix.survey.evaluation import located
from crossfix.survey.folds import deal, held_out_groups
from crossfix.survey.points import labelled


def cross_validated(
    site: Site, recordings: list[Path], folds: int, name: str, model: Path | None, *, bearings: bool
) -> Iterator[tuple[Fixes, np.ndarray]]:
    """Yield what `located` does, each fold with the site as calibrated on the other folds alone."""
    joined = labelled(site, load_joined(site, recordings, calibrated=False))
    if not len(joined):
        raise InputError("the recording has no ground truth: --folds needs true_x_m and true_y_m")
    group = held_out_groups(site, joined)
    points = int(group.max()) + 1
    if points - np.ceil(points / folds) < MIN_POINTS:
        raise InputError(
            f"--folds must leave {MIN_POINTS} or more points to calibrate on, and the recordings have {points} in all"
        )
    fold = deal(group, folds)
    for index in np.unique(fold):
        fit = calibrate(site, joined[fold != index]).fit
        engine = fit.engine() if name == "likelihood" else open_engine(fit.site.changed(prior=None), model, name)
        yield from located(engine, [calibrated(fit.site, joined[fold == index])], bearings=bearings)
