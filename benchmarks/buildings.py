"""Floors, rooms, tags outside, one anchor, dropped tags, and taped and turned sites.

python -m benchmarks.buildings DATA [--model BUNDLE]
"""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from benchmarks.likelihood import load
from crossfix.joining.recordings import load_joined
from crossfix.locating.engines import open_engine
from crossfix.shared.reports import Joined, join
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import Site, load_site
from crossfix.simulator.channel import Room
from crossfix.survey.evaluation import located
from crossfix.survey.score import score
from tests.turning import turned_m, turned_site

SHARES = (
    "coverage95",
    "confidently_wrong",
    "right_floor",
    "right_room",
    "inside_called_outside",
    "outside_called_outside",
)


def strongest_alone(site: Site, joined: Joined) -> Joined:
    """Keep each fix's rows of the anchor that received the most power."""
    power_mw = np.zeros((len(joined), len(site.anchors)))
    np.add.at(power_mw, (joined.fix, joined.reports.anchor), 10 ** (joined.reports.rssi_dbm / 10))
    return joined.where(joined.reports.anchor == power_mw.argmax(axis=1)[joined.fix])


def dropped(site: Site) -> tuple[Site, Joined]:
    """Simulate tags that lie on the floor of a site that expects them 1.1 m up."""
    site, rng = site.changed(area=site.area.model_dump() | {"tag_height_m": (1.1, 1.1)}), np.random.default_rng(0)
    places_m, count = site.building.anywhere_m(rng, 600) - [0, 0, 1.05], np.arange(600)
    return site, calibrated(site, join(Room(site, 0).hear("t", count, count, places_m, rng)))


def turned(site: Site, joined: Joined, angle_deg: float) -> tuple[Site, Joined]:
    """Turn a site and the truth of its recording."""
    reports = replace(joined.reports, truth_m=turned_m(joined.reports.truth_m, angle_deg))
    return turned_site(site, angle_deg), Joined(reports, joined.fix)


def main(data: Path, model: Path | None = None) -> None:
    """Score the test files in DATA."""
    office, high = load(data, "office/high", "test")
    cut = office.changed(area=office.area.model_dump() | {"max_m": (10, *office.area.max_m[1:])})
    breakroom, captures = load(data, "breakroom", "test")
    cases = {
        "warehouse": load(data, "warehouse", "test"),
        "ward": load(data, "ward", "test"),
        "ward/outside": load(data, "ward", "outside"),
        "depot": load(data, "depot", "test"),
        "depot/outside": load(data, "depot", "outside"),
        "office/high cut to x < 10, tags inside": (cut, high[high.truth_m[:, 0] < 10]),
        "the same, tags over 1 m beyond": (cut, high[high.truth_m[:, 0] > 11]),
        "breakroom, strongest anchor alone": (breakroom, strongest_alone(breakroom, captures)),
        "dropped tags, simulated in the office": dropped(office),
        "the same in the breakroom": dropped(breakroom),
    }
    for name in ("office/high", "warehouse", "ward", "depot"):
        site, joined = cases.setdefault(name, (office, high))
        cases[f"{name}, taped"] = load_site(data / name.partition("/")[0] / "taped.toml"), joined
        cases[f"{name}, turned by 30 degrees"] = turned(site, joined, 30)
    for run in ("run2", "run4") if model is None else ():
        site = load_site(data / "yard" / run / "site.toml")
        joined = load_joined(site, [data / "yard" / run / "test.parquet"])
        cases[f"yard/{run}, three or more anchors"] = site, joined[joined.heard(len(site.anchors)).sum(axis=1) >= 3]
    print("| | Answered | Mean (m) | Median (m) |", " | ".join(SHARES), "| µs a fix |")
    print("|---" * (5 + len(SHARES)) + "|")
    for name, (site, joined) in cases.items():
        engine, start_s = open_engine(site, model), time.process_time()
        results = list(located(engine, [joined]))
        cost_us, found = (time.process_time() - start_s) / len(joined) * 1e6, score(site, results)
        shares = ["" if (share := getattr(found, key)) is None else f"{share:.1%}" for key in SHARES]
        figures = [f"{found.answered:.1%}", f"{found.mean_m:.3f}", f"{found.median_m:.3f}", *shares, f"{cost_us:.0f}"]
        print(f"| {name} |", " | ".join(figures), "|")


if __name__ == "__main__":
    typer.run(main)
