"""Tracks under strain: the recordings that settings are chosen on, made harder in the ways that real sites are.

python -m benchmarks.strain DATA [--only PATTERN] [--part test]

A strain is fewer anchors, slower tags, lost reports, biased ranges, or anchors hung by tape and eye. Every anchor stays
sound. A row is marked with each promise that its tracks break.
"""

import re
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
import typer
from scipy.ndimage import gaussian_filter1d

from benchmarks.scoreboard import Figures, LeftOut, as_met, at_packets, by_tag, site_file_of
from crossfix.joining.recordings import load_joined
from crossfix.locating.engines import open_engine
from crossfix.shared.reports import Joined, join
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import BUILTIN, Site, load_site
from crossfix.simulator.scene import Scene
from crossfix.survey.evaluation import located

#: A `simulated` recording is our simulator's, in that folder's site.
RANGES = {
    "train": "wifi-office/train1 wifi-office/train2 wifi-office/train3 wifi-carpark/train lab-uwb/train "
    "yard/run1/train yard/run3/train",
    "test": "wifi-office/test1 wifi-office/test2 wifi-carpark/test lab-uwb/test yard/run2/test yard/run4/test",
}
IQ = {
    "train": "ward/traffic depot/traffic ward/simulated depot/simulated warehouse/simulated office/simulated",
    "test": "office/walk ward/walk depot/walk",
}
STRAINS = ("none", "half 0", "half 1", "half 2", "half 3", "every 1 s", "every 2.5 s", "lossy")
RANGE_STRAINS, IQ_STRAINS = ("long", "short", "uneven"), ("taped",)
#: The least number of anchors that are kept.
FEWEST = 4
#: The time over which tracks are smoothed to stand in for the truth.
SMOOTHING_S = 0.3


def main(data: Path, only: str = "", part: Literal["train", "test"] = "train") -> None:
    """Print a Markdown table. `--only` is a pattern for a row's first three cells, with spaces between."""
    jobs = [(name, strain, None) for name in RANGES[part].split() for strain in STRAINS + RANGE_STRAINS]
    jobs += [(name, s, model) for name in IQ[part].split() for s in STRAINS + IQ_STRAINS for model in (None, BUILTIN)]
    jobs = [(data, *job) for job in jobs if re.search(only, f"{job[0]} {job[1]} {job[2] or 'likelihood'}")]
    figures = "mean, m | In radius | Confidently wrong | Median radius, m"
    print(f"| Recording | Strain | Engine | Fixes: {figures} | Tracks: {figures} | At packets, m | Broken |")
    print("|---" * 13 + "|")
    scores = []
    with ProcessPoolExecutor() as pool:
        for (_, name, strain, model), score in zip(jobs, pool.map(scored, *zip(*jobs, strict=True)), strict=True):
            if score:
                fixes, tracks, at_packets_m, broken = score
                cells = name, strain, model or "likelihood", fixes, tracks, f"{at_packets_m:.3f}", ", ".join(broken)
                print("|", " | ".join(map(str, cells)), "|", flush=True)
                scores.append((*tracks, bool(broken)))
    mean_m, in_radius, wrong, radius_m, broken = np.array(scores).T
    print(
        f"\n{broken.sum():.0f} of {len(scores)} rows break a promise. Tracks have {in_radius.mean():.2%} in the "
        f"radius and {wrong.mean():.2%} confidently wrong. The geometric means of their errors and radii are "
        f"{np.exp(np.log(mean_m).mean()):.4f} and {np.exp(np.log(radius_m).mean()):.3f} m."
    )


def scored(data: Path, name: str, strain: str, model: str | None) -> tuple[Figures, Figures, float, list[str]] | None:
    """Return the figures of fixes and tracks, the tracks' mean error at packets, and the promises that they break."""
    whole = recording(data, name)
    site, joined = strained(*whole, strain)
    if strain.startswith("half") and len(site.anchors) == len(whole[0].anchors):
        return None
    engine = open_engine(site, model)
    fixes = at_packets(*next(located(engine, [joined])))
    with LeftOut() as left_out:
        ((tracked, truth_m),) = located(engine, [joined], track=True)
    each, met = at_packets(tracked, truth_m), as_met(tracked, truth_m)
    assert met
    broken = {
        "radius": met.in_radius < 0.9,
        "confidently wrong": met.confidently_wrong > 0.01,
        "worse than fixes": each.mean_m > 1.02 * fixes.mean_m,
        "anchor left out": left_out.count,
    }
    return fixes, met, each.mean_m, [promise for promise in broken if broken[promise]]


@cache
def recording(data: Path, name: str) -> tuple[Site, Joined]:
    """Load one. Where it has no truth, the smoothed tracks of the whole, exact site stand in for that."""
    path = data / f"{name}.parquet"
    site = load_site(site_file_of(path))
    if path.stem == "simulated":
        return site, calibrated(site, join(Scene(site, "walk", 4, 5, seed=0).reports(range(400))))
    joined = load_joined(site, [path])
    if np.isfinite(joined.truth_m).any():
        return site, joined
    ((tracks, truth_m),) = located(open_engine(site, BUILTIN), [joined], track=True)
    for own in by_tag(tracks):
        given = own[tracks.answered[own]]
        path_m = [np.interp(tracks.time_s[own], tracks.time_s[given], axis_m) for axis_m in tracks.position_m[given].T]
        truth_m[own] = gaussian_filter1d(path_m, SMOOTHING_S / np.median(np.diff(tracks.time_s[own])), mode="nearest").T
    return site, Joined(replace(joined.reports, truth_m=truth_m[joined.fix]), joined.fix)


def strained(site: Site, joined: Joined, strain: str) -> tuple[Site, Joined]:
    """Put a site and its recording under one strain."""
    reports, anchors = joined.reports, len(site.anchors)
    match strain.split():
        case "half", seed:
            kept = np.sort(np.random.default_rng(int(seed)).permutation(anchors)[: max(anchors // 2, FEWEST)])
            joined = joined.where(np.isin(reports.anchor, kept))
            renumbered = replace(joined.reports, anchor=kept.searchsorted(joined.reports.anchor).astype(np.int32))
            return site.changed(anchors=[site.anchors[each].model_dump() for each in kept]), Joined(
                renumbered, joined.fix
            )
        case "every", period_s, _:
            return site, joined[np.concatenate([*_first_fixes(joined, float(period_s))])]
        case ["lossy"]:
            return site, joined.where(
                (np.random.default_rng(0).random((len(joined), anchors)) < 0.6)[joined.fix, reports.anchor]
            )
        case ["taped"]:
            return _taped(site), joined
        case ["long"]:
            range_m = 1.03 * reports.range_m + 1
        case ["short"]:
            range_m = (reports.range_m - 0.7).clip(0.01)
        case ["uneven"]:
            range_m = (reports.range_m + np.random.default_rng(0).normal(0, 0.25, anchors)[reports.anchor]).clip(0.01)
        case _:
            return site, joined
    return site, Joined(replace(reports, range_m=range_m.astype(np.float32)), joined.fix)


def _taped(site: Site) -> Site:
    """Put each anchor 8 cm, 4 degrees of yaw and 2 of pitch off, as standard deviations."""
    random, anchors = np.random.default_rng(0), [each.model_dump() for each in site.anchors]
    for anchor in anchors:
        anchor["position_m"] = random.normal(anchor["position_m"], [0.08, 0.08, 0.03]).tolist()
        anchor["yaw_deg"] += random.normal(0, 4)
        anchor["pitch_deg"] -= np.copysign(random.normal(0, 2), anchor["pitch_deg"])
    return site.changed(anchors=anchors)


def _first_fixes(joined: Joined, period_s: float) -> Iterator[np.ndarray]:
    """Yield, for each tag, its first fix in each period."""
    for own in by_tag(joined):
        yield own[np.unique((joined.time_s[own] - joined.time_s[own[0]] + 1e-3) // period_s, return_index=True)[1]]


if __name__ == "__main__":
    typer.run(main)
