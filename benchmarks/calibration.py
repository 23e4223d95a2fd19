"""What calibration finds and gains: `python -m benchmarks.calibration DATA`."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from benchmarks.likelihood import load
from crossfix.shared.reports import Joined
from crossfix.shared.reports.correction import calibrated
from crossfix.survey.calibration.calibrate import calibrate
from crossfix.survey.calibration.held_out import FittedSite
from crossfix.survey.edits import with_anchors
from crossfix.survey.evaluation import located
from crossfix.survey.score import score


def without_truth(joined: Joined) -> Joined:
    """Blank the ground truth."""
    return Joined(replace(joined.reports, truth_m=joined.reports.truth_m * np.nan), joined.fix)


def main(data: Path) -> None:
    """Calibrate on the train files in DATA, and score the test files."""
    print("| | Kept | Before (m) | After (m) | In radius95 | Time (s) | A second run keeps |\n" + "|---" * 7 + "|")
    for name in ("breakroom", "hall-uwb", "cabin", "office/rotated", "office/high", "warehouse", "paper-room"):
        (site, train), (_, test) = load(data, name, "train"), load(data, name, "test")
        start_s = time.process_time()
        first = calibrate(site, train)
        time_s = time.process_time() - start_s
        before, after = (
            score(site, located(fit.engine(), [calibrated(fit.site, test)]))
            for fit in (FittedSite(site, None), first.fit)
        )
        second = calibrate(first.fit.site.changed(prior=None), train, prior=False)
        kept, again = (", ".join(t.name for t in run.trials if t.kept) or "nothing" for run in (first, second))
        print(
            f"| {name} | {kept} | {before.mean_m:.3f} | {after.mean_m:.3f} | {after.coverage95:.1%} "
            f"| {time_s:.0f} | {again} |"
        )

    print("\n| office/rotated: every anchor is really turned by -5 degrees | Turns found (degrees) |\n|---|---|")
    (site, train), (_, test) = load(data, "office/rotated", "train"), load(data, "office/rotated", "test")
    wrong = with_anchors(site, {1: {"yaw_deg": site.anchors[1].yaw_deg + 90}})
    for name, given, joined in (
        ("train file", site, train),
        ("test file without its truth", site, without_truth(test)),
        ("train file, one yaw wrong by 90 degrees", wrong, train),
        ("the same without its truth", wrong, without_truth(train)),
    ):
        anchors = calibrate(given, joined).fit.site.anchors
        turns = (f"{new.yaw_deg - old.yaw_deg:.1f}" for new, old in zip(anchors, site.anchors, strict=True))
        print(f"| {name} | {', '.join(turns)} |")


if __name__ == "__main__":
    typer.run(main)
