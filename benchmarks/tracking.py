"""Which rooms a track reports, and what tracks and zones cost. The scoreboard has their errors.

python -m benchmarks.tracking DATA
"""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
import typer

from crossfix.joining.recordings import load_joined
from crossfix.locating.engines import open_engine
from crossfix.locating.fixes import Fixes
from crossfix.locating.seen import SeenReports
from crossfix.locating.tracking import Tracker
from crossfix.locating.zone_map import ZoneMap
from crossfix.locating.zones import Zones
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site, load_site
from crossfix.survey.evaluation import located

TAGS_PER_BATCH, BATCHES = 500, 30


def main(data: Path) -> None:
    """Print the rooms of the walk through the ward, and then the costs."""
    site = load_site(data / "ward/site.toml")
    ((tracks, truth_m),) = located(open_engine(site), [load_joined(site, [data / "ward/walk.parquet"])], track=True)
    print(*rooms(site, tracks[tracks.answered], truth_m[tracks.answered]), sep="\n")
    for name in ("lab-uwb/train", "wifi-office/train1", "ward/walk"):
        site = load_site((data / name).with_name("site.toml"))
        joined = load_joined(site, [data / f"{name}.parquet"])
        print(f"{name}:", *costs(site, joined[joined.tag == joined.tag[0]]), sep="\n  ")


def rooms(site: Site, tracks: Fixes, truth_m: np.ndarray) -> list[str]:
    """Compare the zones that one tag entered with those that it was in."""
    building = site.building
    holding = ZoneMap(site).holding(truth_m)
    true = [name for names, _ in groupby(holding) for name in names]
    entered = [name for _, kind, name in Zones(site).update(tracks)[1] if kind == "enter"]
    floors, insides = building.floor_at(tracks.position_m), building.inside(tracks.position_m)
    return [
        f"True rooms: {' '.join(true)}",
        f"Entered:    {' '.join(entered)}",
        f"Changes of floor: {np.count_nonzero(np.diff(floors))}; of inside: {np.count_nonzero(np.diff(insides))}",
    ]


def costs(site: Site, joined: Joined) -> list[str]:
    """Time many tags that each follow one walk from another start, and one tag alone."""
    started_s, tags = time.process_time(), np.arange(TAGS_PER_BATCH)
    fixes = Fixes.of(open_engine(site).locate(joined), joined.tag, joined.sequence, joined.time_s)
    engine_us, names = 1e6 * (time.process_time() - started_s) / len(fixes), tags.astype(str).astype(object)
    batches = [replace(fixes[tags + n], tag=names, time_s=0 * tags + fixes.time_s[n]) for n in range(BATCHES)]
    seen, tracker = iter([SeenReports(joined[tags + n]) for n in range(BATCHES)]), Tracker(site)
    together_us = us_per_fix(lambda batch: tracker.update(batch, next(seen)), batches)
    alone_us = us_per_fix(lambda batch: Tracker(site).update(batch, SeenReports(joined)), [fixes])
    lines = [f"Engine {engine_us:.0f} us a fix; tracker {together_us:.1f} us in batches, {alone_us:.0f} us for one tag"]
    batches = [batch[batch.answered] for batch in batches]
    (left_m, bottom_m, _), (right_m, top_m, _) = site.area.min_m, site.area.max_m
    for count in (3, 1000):
        # The walk stays in the first three zones. The rest lie beyond the area, as the other wings of a campus would.
        edges_m = left_m + (right_m - left_m) / 3 * np.arange(count + 1)
        outlines_m = [[(a, bottom_m), (b, bottom_m), (b, top_m), (a, top_m)] for a, b in pairwise(edges_m)]
        zones = Zones(site.changed(zones=[{"name": str(n), "polygon_m": each} for n, each in enumerate(outlines_m)]))
        lines.append(f"{count} zones: {us_per_fix(zones.update, batches):.1f} us a fix")
    return lines


def us_per_fix(update: Callable[[Fixes], object], batches: list[Fixes]) -> float:
    """Return the processor's time."""
    started_s = time.process_time()
    for batch in batches:
        update(batch)
    return 1e6 * (time.process_time() - started_s) / sum(map(len, batches))


if __name__ == "__main__":
    typer.run(main)
