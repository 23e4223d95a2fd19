"""Laying out by walking, in simulated buildings and in the ward: `python -m benchmarks.layout [DATA]`."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from crossfix.joining.recordings import load_joined
from crossfix.locating.engines import open_engine
from crossfix.shared.geometry import wrap_deg
from crossfix.shared.reports import Joined, join
from crossfix.shared.site import Site, load_site
from crossfix.simulator.random_sites import random_site
from crossfix.simulator.rough_sites import roughly_placed
from crossfix.simulator.scene import Scene
from crossfix.survey.evaluation import located_files
from crossfix.survey.layout.place import LaidOut, lay_out
from crossfix.survey.layout.poses import YAW, poses_of
from crossfix.survey.score import score

#: What the anchors report, if not IQ.
KINDS = {"IQ": None, "angles": ("azimuth", "elevation"), "ranges": ("range",)}
ANCHORS = range(5, 19)
#: On each floor, this many tags walk at random for a minute.
TAGS_PER_FLOOR, RATE_HZ = 4, 2


def simulated(seed: int, measures: tuple[str, ...] | None) -> tuple[Site, Site, Joined]:
    """Return a random site, the same roughly placed, and a walk with no ground truth."""
    rng = np.random.default_rng(seed)
    while len((site := random_site(rng)).anchors) not in ANCHORS:
        pass
    if measures:
        site = site.changed(
            anchors=[each.model_dump() | {"array": None, "measures": measures} for each in site.anchors]
        )
    reports = Scene(site, "walk", TAGS_PER_FLOOR * len(site.floors), RATE_HZ, seed).reports(range(60 * RATE_HZ))
    return site, roughly_placed(site, rng), join(replace(reports, truth_m=np.full_like(reports.truth_m, np.nan)))


def errors(true: Site, laid_out: LaidOut) -> Iterator[tuple[float, float, float]]:
    """Yield each placed anchor's error in metres and degrees, and whether the former is within its stated bound."""
    misses = poses_of(laid_out.site) - poses_of(true)
    for placement in filter(lambda each: each.placed, laid_out.placements):
        miss = misses[true.anchor_index[placement.anchor]]
        error_m, error_deg = float(np.linalg.norm(miss[:YAW])), float(abs(wrap_deg(np.degrees(miss[YAW]))))
        yield error_m, np.nan if placement.yaw95_deg is None else error_deg, error_m < placement.radius95_m


def print_row(name: str, cases: list[tuple[Site, Site, Joined]]) -> list[LaidOut]:
    """Lay some sites out, and print their figures together."""
    start_s, results = time.process_time(), [lay_out(rough, walk) for _, rough, walk in cases]
    cost_s, rough = (time.process_time() - start_s) / len(cases), sum(len(each.placements) for each in results)
    found = np.array([row for case, result in zip(cases, results, strict=True) for row in errors(case[0], result)])
    error_m, error_deg, within = found.mean(axis=0)
    figures = f"{error_m:.3f} | {found[:, 0].max():.2f} | {error_deg:.2f} | {within:.0%} | {cost_s:.0f}"
    print(f"| {name} | {len(found)} of {rough} | {figures} |", flush=True)
    return results


def main(data: Annotated[Path | None, typer.Argument()] = None, sites: int = 6, first_seed: int = 100) -> None:
    """Place anchors in random sites and, with DATA, in the ward."""
    print("| | Placed | Mean (m) | Worst (m) | Mean (degrees) | Within bound | CPU s a site |")
    print("|---" * 7 + "|")
    for name, measures in KINDS.items() if sites else ():
        print_row(f"simulated, {name}", [simulated(first_seed + number, measures) for number in range(sites)])
    if data:
        true, rough = (load_site(data / "ward" / name) for name in ("site.toml", "rough.toml"))
        walk = load_joined(rough, [data / "ward" / "traffic.parquet"], calibrated=False)
        (laid_out,) = print_row("ward", [(true, rough, walk)])
        for name, site in (("rough", rough), ("laid out", laid_out.site), ("true", true)):
            found = score(site, located_files(open_engine(site), [data / "ward" / "test.parquet"]))
            print(f"ward/test, {name}: mean {found.mean_m:.3f} m, {found.coverage95:.1%} in radius95")


if __name__ == "__main__":
    typer.run(main)
