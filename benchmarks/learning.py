"""What a site gains from its own traffic, with no ground truth, and what that costs an exact one.

python -m benchmarks.learning DATA [--taped FOLDER] [--cases CASES] [--only NAME]

FOLDER holds further taped site files, named after their data sets: `ward1.toml`, `ward2.toml` and so on.
"""

import re
import time
from pathlib import Path

import numpy as np
import typer

from benchmarks.calibration import without_truth
from benchmarks.scoreboard import as_met, at_packets
from crossfix.joining.recordings import load_joined
from crossfix.locating.engines import open_engine
from crossfix.locating.fixes import Fixes
from crossfix.locating.seen import SeenBearings, seen_by
from crossfix.locating.trusted import Trusted
from crossfix.shared.reports import Joined
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import Site, load_site
from crossfix.survey.calibration.calibrate import calibrate
from crossfix.survey.evaluation import located
from crossfix.survey.learning.learner import Learner
from crossfix.survey.learning.sample import Collector

#: By data set, the recordings to learn from and to score.
IQ = {
    "warehouse": ("train", "test"),
    "ward": ("traffic", "test"),
    "depot": ("traffic", "test"),
    "office": ("high/train", "high/test"),
}
RANGES = ("wifi-carpark", "lab-uwb")
DAYS = 30


def main(data: Path, taped: Path | None = None, cases: Path | None = None, only: str = "") -> None:
    """Print Markdown rows. `--only` is a pattern of data sets, "month" and "cases"."""
    print("| Site file | As given: mean, m (in radius) | After `calibrate` | Seconds |\n" + "|---" * 4 + "|")
    for name, (traffic, test) in IQ.items():
        files = [
            data / name / "site.toml",
            data / name / "taped.toml",
            *sorted(taped.glob(f"{name}*.toml") if taped else ()),
        ]
        for file in files if re.search(only, name) else ():
            _row(f"{name}, {file.name}", load_site(file).changed(model="builtin"), data / name, traffic, test)
    for name in RANGES:
        if re.search(only, name):
            _row(f"{name}, tracked", load_site(data / name / "site.toml"), data / name, "train", "test")
    if re.search(only, "month"):
        _month(data / "warehouse")
    for file in sorted(cases.glob("*offset*/*.csv")) if cases and re.search(only, "cases") else ():
        site = load_site(file.with_name("site.toml"))
        found = calibrate(site, load_joined(site, [file], calibrated=False))
        terms = [(each.range_bias_m, each.range_scale) for each in found.fit.site.calibrations]
        print(f"{file.parent.name}: biases and scales {terms}", f"{found.after.mean_m:.2f} m" if found.after else "")


def _row(name: str, site: Site, folder: Path, traffic: str, test: str) -> None:
    learned_from, scored = (
        load_joined(site, [folder / f"{each}.parquet"], calibrated=False) for each in (traffic, test)
    )
    start_s = time.process_time()
    fitted = calibrate(site, without_truth(learned_from)).fit.site
    time_s = time.process_time() - start_s
    print(f"| {name} | {_score(site, scored)} | {_score(fitted, scored)} | {time_s:.0f} |", flush=True)


def _score(site: Site, joined: Joined) -> str:
    joined, track = calibrated(site, joined), not joined.reports.has_iq.any()
    ((fixes, truth_m),) = located(open_engine(site), [joined], track=track)
    figures = (track and as_met(fixes, truth_m)) or at_packets(fixes, truth_m)
    return f"{figures.mean_m:.3f} ({figures.in_radius:.0%})"


def _month(folder: Path) -> None:
    """Each day, locate 150 fixes under what is learned, and fit again. A model's bearings feed back into the fit."""
    site = load_site(folder / "taped.toml").changed(model="builtin")
    traffic, scored = (load_joined(site, [folder / f"{each}.parquet"]) for each in ("test", "train"))
    engine, collector, learner, random = open_engine(site), Collector(site), Learner(site), np.random.default_rng(0)
    for day in range(1, DAYS + 1):
        trusted = Trusted(engine, learned=learner.learned)
        found = trusted.locate(traffic[np.sort(random.permutation(len(traffic))[:150])])
        found = found[found.answered]
        collector.add(collector.sample_of(found.position_m, SeenBearings(found.bearings, trusted.site)))
        if sample := collector.sample():
            learner.fit(sample)
        if day in (1, 2, 3, 5, 10, 20, DAYS):
            trusted = Trusted(engine, learned=learner.learned)
            fixes = Fixes.of(trusted.locate(scored), scored.tag, scored.sequence, scored.time_s)
            fixes = trusted.revised(fixes, seen_by(trusted, scored, fixes))
            print(f"| warehouse, taped, day {day} | {at_packets(fixes, scored.truth_m)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
