"""Accuracy, radii and speed of the likelihood engine: `python -m benchmarks.likelihood DATA`."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer
from scipy.optimize import least_squares

from crossfix.joining.recordings import load_joined
from crossfix.locating.crossing import cross_azimuths
from crossfix.locating.likelihood.engine import LikelihoodEngine
from crossfix.shared.reports import Joined
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import Site, load_site
from crossfix.survey.calibration.calibrate import calibrate
from crossfix.survey.evaluation import located
from crossfix.survey.score import horizontal_error_m, score

ALONE = 100


def load(data: Path, name: str, part: str) -> tuple[Site, Joined]:
    """Read one file of a data set, uncalibrated. The variants of a room share its site file."""
    site = load_site(data / name.partition("/")[0] / "site.toml")
    return site, load_joined(site, [data / name / f"{part}.parquet"], calibrated=False)


def show(name: str, engine: LikelihoodEngine, joined: Joined) -> None:
    """Print one row of the table."""
    start_s = time.process_time()
    found = score(engine.site, located(engine, [joined]))
    middle_s = time.process_time()
    for fix in range(ALONE):
        engine.locate(joined[fix : fix + 1])
    alone_ms = (time.process_time() - middle_s) / ALONE * 1e3
    print(
        f"| {name} | {found.answered:.1%} | {found.mean_m:.3f} | {found.median_m:.3f} | {found.p95_m:.3f} "
        f"| {found.coverage95:.1%} | {len(joined) / (middle_s - start_s):,.0f} | {alone_ms:.1f} |"
    )


def robust_least_squares_rate(site: Site, joined: Joined) -> float:
    """Return how many fixes a second scipy solves from their ranges, one at a time."""

    def misses_m(xy_m: np.ndarray, anchors_m: np.ndarray, range_m: np.ndarray) -> np.ndarray:
        return np.linalg.norm(anchors_m - [*xy_m, np.mean(site.area.tag_height_m)], axis=1) - range_m

    fixes = [joined[fix : fix + 1].reports for fix in range(0, len(joined), 10)]
    start_s = time.process_time()
    for reports in fixes:
        anchors_m = site.positions_m[reports.anchor]
        least_squares(
            misses_m, anchors_m[:, :2].mean(0), loss="soft_l1", f_scale=0.3, args=(anchors_m, reports.range_m)
        )
    return len(fixes) / (time.process_time() - start_s)


def least_squares_median_m(site: Site, joined: Joined) -> float:
    """Return the median error of crossing the reported azimuths by plain least squares."""
    bearings = LikelihoodEngine(site).locate(joined, bearings=True).bearings.astype(float)
    used = np.isfinite(bearings[..., 0])
    position_m, _ = cross_azimuths(np, site.positions_m[:, :2], np.nan_to_num(bearings), used, 0)
    return float(np.median(horizontal_error_m(position_m, joined.truth_m)))


def main(data: Path) -> None:
    """Score the test files in DATA. Calibration sees only the train files."""
    print("| | Answered | Mean (m) | Median (m) | p95 (m) | In radius95 | Fixes a second | Alone (ms) |")
    print("|---" * 8 + "|")
    notes = []
    for name in ("cabin", "hall-uwb"):
        site, test = load(data, name, "test")
        test = test[np.bincount(test.fix, np.isfinite(test.reports.range_m)) >= 3]
        show(name, LikelihoodEngine(site), test)
        fit = calibrate(*load(data, name, "train")).fit
        show(f"{name}, calibrated", fit.engine(), calibrated(fit.site, test))
        notes.append(
            f"{name}: scipy's robust least squares solves {robust_least_squares_rate(site, test):.0f} a second"
        )
    site, test = load(data, "cabin", "test")
    test = Joined(replace(test.reports, range_m=test.reports.range_m * np.nan), test.fix)
    show("cabin, angles only", LikelihoodEngine(site), test)
    notes.append(f"cabin, angles only: plain least squares has a median of {least_squares_median_m(site, test):.2f} m")
    for name in ("office/low", "office/high", "warehouse", "paper-room", "breakroom"):
        site, test = load(data, name, "test")
        show(name, LikelihoodEngine(site), test)
    print("", *notes, sep="\n")


if __name__ == "__main__":
    typer.run(main)
