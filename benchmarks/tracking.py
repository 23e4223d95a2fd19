"""How much tracking gains over single fixes, how far it lags, which rooms it reports, and what it costs.

python -m benchmarks.tracking DATA [--breakroom BUNDLE] [--office BUNDLE] [--ward BUNDLE]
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
from crossfix.locating.tracking import Tracker
from crossfix.locating.zone_map import ZoneMap
from crossfix.locating.zones import Zones
from crossfix.shared.site import Site, load_site
from crossfix.survey.evaluation import located
from crossfix.survey.score import score

RECORDINGS = ("yard/run2/test", "yard/run4/test", "hall-uwb/test", "breakroom/test", "office/walk", "ward/walk")
TAGS_PER_BATCH = 500


def main(data: Path, breakroom: Path | None = None, office: Path | None = None, ward: Path | None = None) -> None:
    """Print a row for each recording and engine, then the rooms of the walk through the ward, and the costs."""
    bundles, notes = {"breakroom": breakroom, "office": office, "ward": ward}, []
    print("| Recording | Engine | Single fixes | Tracked | Gain | Answered | In radius95 | Lag |\n" + "|---" * 8 + "|")
    for name in RECORDINGS:
        recording = data / f"{name}.parquet"
        site = load_site(recording.with_name("site.toml"))
        joined = load_joined(site, [recording])
        for model in dict.fromkeys([None, bundles.get(recording.parent.name)]):
            engine = open_engine(site, model)
            (fixes, truth_m), (tracks, _) = (next(located(engine, [joined], track=track)) for track in (False, True))
            alone, tracked = score(site, [(fixes, truth_m)]), score(site, [(tracks, truth_m)])
            lag = f"{1e3 * lag_s(fixes, tracks, truth_m):.0f} ms" if recording.stem == "walk" else ""
            print(
                f"| {name} | {engine.name} | {alone.mean_m:.3f} m | {tracked.mean_m:.3f} m "
                f"| {1 - tracked.mean_m / alone.mean_m:.0%} | {alone.answered:.1%}, {tracked.answered:.1%} "
                f"| {alone.coverage95:.0%}, {tracked.coverage95:.0%} | {lag} |"
            )
            if site.floors:
                notes += rooms(site, tracks[tracks.answered], truth_m[tracks.answered])
    print("", *notes, *costs(site, fixes[fixes.answered]), sep="\n")


def lag_s(fixes: Fixes, tracks: Fixes, truth_m: np.ndarray) -> float:
    """Return how far back along the true velocity one tag's track sits from its fixes, as a time."""
    velocity_m_s = np.gradient(truth_m[:, :2], fixes.time_s, axis=0)
    return np.nansum((fixes.position_m - tracks.position_m)[:, :2] * velocity_m_s) / np.sum(velocity_m_s**2)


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


def costs(site: Site, fixes: Fixes) -> list[str]:
    """Time many tags that each follow one walk from another start, and one tag alone."""
    tags = np.arange(TAGS_PER_BATCH)
    batches = [
        replace(fixes[(tags + step) % len(fixes)], tag=tags.astype(str).astype(object), time_s=0 * tags + time_s)
        for step, time_s in enumerate(fixes.time_s[:50])
    ]
    lines = [
        f"Tracker: {us_per_fix(Tracker(site).update, batches):.1f} us a fix in batches of {TAGS_PER_BATCH}, "
        f"{us_per_fix(Tracker(site).update, [fixes]):.0f} us for one tag"
    ]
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
