"""Whether radii hold where a survey never went: `python -m benchmarks.radii DATA`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.likelihood import load
from crossfix.shared.reports.correction import calibrated
from crossfix.survey.calibration.calibrate import calibrate
from crossfix.survey.evaluation import located
from crossfix.survey.score import horizontal_error_m

#: By data set, the test file to track. The warehouse has no walk: its tag is somewhere else every second.
SETS = {"hall-uwb": ("hall-uwb", "test"), "office/high": ("office", "walk"), "warehouse": ("warehouse", "test")}
#: Each half by its name: an axis, and the side of the median on which it lies.
HALVES = {"west": (0, np.less), "east": (0, np.greater_equal), "south": (1, np.less), "north": (1, np.greater_equal)}


def main(
    data: Path, tuning: Annotated[bool, typer.Option(help="Score the train files, not the test files.")] = False
) -> None:
    """Calibrate on each half of a site's train file in turn, and score the other half of its test files."""
    print(f"| Share in radius95, calibrated on the | {' | '.join(HALVES)} | All four |\n" + "|---" * 6 + "|")
    for name, tracked in SETS.items():
        site, train = load(data, name, "train")
        files = {False: (name, "test"), True: tracked}
        scored = {track: train if tuning else load(data, *file)[1] for track, file in files.items()}
        held: dict[bool, list[np.ndarray]] = {False: [], True: []}
        for axis, side in HALVES.values():
            middle_m = np.median(train.truth_m[:, axis])
            fit = calibrate(site, train[side(train.truth_m[:, axis], middle_m)]).fit
            for track, joined in scored.items():
                # A walk is tracked whole, since cutting it would make its tag jump.
                ((fixes, truth_m),) = located(fit.engine(), [calibrated(fit.site, joined)], track=track)
                within = horizontal_error_m(fixes.position_m, truth_m) <= fixes.radius95_m
                held[track].append(within[fixes.answered & ~side(truth_m[:, axis], middle_m)])
        for track, halves in held.items():
            shares = (f"{part.mean():.1%}" for part in (*halves, np.concatenate(halves)))
            print(f"| {name}{', tracked' * track} | {' | '.join(shares)} |")


if __name__ == "__main__":
    typer.run(main)
