"""Forecasts against scored errors, and proposals against an even grid: `python -m benchmarks.planning DATA`."""

import time
import tomllib
from itertools import count, islice
from pathlib import Path

import numpy as np
import typer

from benchmarks.likelihood import load
from crossfix.locating.engines import open_engine
from crossfix.ops.deployment.first_site import first_site
from crossfix.shared.reports import join
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import Site
from crossfix.simulator.channel import Room
from crossfix.simulator.random_sites import random_site
from crossfix.survey.evaluation import located
from crossfix.survey.planning.forecast import forecast
from crossfix.survey.planning.proposal import propose, with_proposal
from crossfix.survey.score import horizontal_error_m, score

PLACES = 500


def gridded(site: Site, area_each_m2: float | None) -> Site:
    """Give each floor the anchors that `crossfix init` would: by default, or asked for one to so many square metres."""
    (width_m, depth_m, _), building = site.area.max_m, site.building
    wanted = None if area_each_m2 is None else max(round(width_m * depth_m / area_each_m2), 2)
    text = first_site("grid", f"{width_m:.2f}x{depth_m:.2f}x{building.ceilings_m[0] - 0.3:.2f}", "BRD4191A", wanted)
    anchors = [
        table | {"id": f"{floor}-{table['id']}", "position_m": np.add(table["position_m"], [0, 0, level_m]).tolist()}
        for floor, level_m in enumerate(building.levels_m)
        for table in tomllib.loads(text)["anchors"]
    ]
    return site.changed(anchors=anchors)


def simulated_p95_m(site: Site) -> float:
    """Score the likelihood engine all over a site. A packet with no fix counts as the worst."""
    rng, packet = np.random.default_rng(0), np.arange(PLACES)
    joined = calibrated(
        site, join(Room(site, 0).hear("t", packet, packet, site.building.anywhere_m(rng, PLACES), rng, channels=[17]))
    )
    error_m = np.full(PLACES, np.inf)
    error_m[joined.sequence] = horizontal_error_m(open_engine(site).locate(joined).position_m, joined.truth_m)
    return float(np.percentile(np.nan_to_num(error_m, nan=1e3, posinf=1e3), 95))


def main(data: Path, buildings: int = 10, area_each_m2: float | None = None) -> None:
    """Score the test files in DATA, and random buildings of the simulator."""
    print("| | Forecast mean (m) | Scored (m) | Ratio | Seconds |\n|---|---|---|---|---|")
    for name in ("ward", "office/high", "warehouse", "breakroom", "hall-uwb", "paper-room") if data.is_dir() else ():
        site, test = load(data, name, "test")
        start_s = time.process_time()
        expected_m, took_s = forecast(site).figures()["mean_m"], time.process_time() - start_s
        found_m = score(site, located(open_engine(site), [test])).mean_m
        print(f"| {name} | {expected_m:.3f} | {found_m:.3f} | {expected_m / found_m:.2f} | {took_s:.1f} |")
    print("\n| Building (m), floors | Anchors | Grid's p95 (m) | Proposal's (m) | Seconds |\n|---|---|---|---|---|")
    sites = (random_site(np.random.default_rng(seed)) for seed in count(100))
    ratios = []
    for site in islice((gridded(site, area_each_m2) for site in sites if site.name == "building"), buildings):
        start_s = time.process_time()
        tables, took_s = propose(site, count=len(site.anchors)), time.process_time() - start_s
        grid_m, proposed_m = simulated_p95_m(site), simulated_p95_m(with_proposal(site, tables, keep=False))
        ratios.append(proposed_m / grid_m)
        size = "{:.0f} x {:.0f}".format(*site.area.max_m)
        print(f"| {size}, {len(site.floors)} | {len(tables)} | {grid_m:.2f} | {proposed_m:.2f} | {took_s:.1f} |")
    print(f"\nThe proposals' p95 is {1 - np.exp(np.log(ratios).mean()):.0%} lower, as a geometric mean.")


if __name__ == "__main__":
    typer.run(main)
