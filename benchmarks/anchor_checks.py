"""How soon the anchors' checks name a fault, what is left of its harm, and whether they ever cry wolf.

python -m benchmarks.anchor_checks faults DATA [--only NAME] [--part train|test] [--anchor N]
python -m benchmarks.anchor_checks sound DATA [--pattern GLOB]
"""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from benchmarks.scoreboard import site_file_of
from benchmarks.strain import recording
from crossfix.joining.recordings import load_joined
from crossfix.locating.engine import Engine
from crossfix.locating.engines import open_engine
from crossfix.locating.fixes import Estimates, Fixes
from crossfix.shared.reports import Joined, arrange, join
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import BUILTIN, Site, load_site
from crossfix.simulator import faults as injected
from crossfix.simulator.scene import Scene
from crossfix.survey.checks.checker import Ahead, RecordingChecks
from crossfix.survey.checks.faults import distrusted_ids
from crossfix.survey.diagnosis.findings import Finding, mended

app = typer.Typer()
DEMO = Path(__file__).parent.parent / "crossfix" / "demo_site"
#: A fault sets in after this many fixes, and a walk has at most this many.
SOUND_FIXES, WALK_FIXES = 100, 600


@app.command()
def faults(data: Path, only: str = "", part: str = "train", anchor: int = 1) -> None:
    """Put each fault into each walk. `anchor` counts from the one that hears the walk best."""
    print("| Walk | Fault | Named as | After fixes | Confidently wrong: unchecked, checked | Error once accepted |")
    print("|---" * 6 + "|")
    for name, engine, joined in _walks(data, part, only):
        site, from_s = engine.site, joined.time_s[SOUND_FIXES]
        heard = joined.heard(len(site.anchors))[SOUND_FIXES:]
        near = np.linalg.norm(joined.truth_m[SOUND_FIXES:, None] - site.positions_m, axis=2).argmin(axis=1)
        first, second = np.roll(np.argsort(-np.bincount(near, minlength=len(site.anchors))), -anchor)[:2].tolist()
        sound_m = np.nanmean(_errors_m(engine.locate(joined[SOUND_FIXES:]), joined[SOUND_FIXES:]))
        for fault, anchors, faulty in _faults(site, joined, first, second, from_s):
            checks = RecordingChecks(engine)
            fixes = Fixes.concat([part for part, _ in checks.follow(faulty, checks.locate(faulty))])
            ids = {site.anchor_ids[each] for each in anchors}
            named_s = next((time_s for time_s, found in checks.verdicts if distrusted_ids(found) == ids), None)
            wrongly = {name for _, found in checks.verdicts for name in distrusted_ids(found)} - ids
            if named_s is None:
                print(f"| {name} | {fault} | missed{f', blamed {wrongly}' * bool(wrongly)} | | | |", flush=True)
                continue
            after, last = faulty.time_s > named_s, checks.verdicts[-1][1]
            waited = np.count_nonzero(heard[:, first] & ~after[SOUND_FIXES:])
            wrong = [_confidently_wrong(each[after], faulty[after]) for each in (engine.locate(faulty), fixes)]
            accepted = ""
            if last and last[0].change:
                changed = open_engine(
                    mended(site, [Finding("", "", "", last[0].change)]), BUILTIN if engine.bundle_id else None
                )
                errors_m = _errors_m(changed.locate(faulty[SOUND_FIXES:]), faulty[SOUND_FIXES:])
                accepted = f"{np.nanmean(errors_m) / sound_m - 1:+.0%}"
            kinds = ", ".join(each.kind for each in last) or "mended"
            print(
                f"| {name} | {fault} | {kinds}{f', also blamed {wrongly}' * bool(wrongly)} | {waited} "
                f"| {wrong[0]:.1%}, {wrong[1]:.1%} | {accepted} |",
                flush=True,
            )


@app.command()
def sound(data: Path, pattern: str = "**/*.parquet") -> None:
    """Run the checks on recordings with no fault, as they are and, for a survey, as a walk from point to point."""
    print("| Recording | Fixes | Alarms | Time, against locating |\n" + "|---" * 4 + "|")
    for path in sorted(data.glob(pattern)):
        site = load_site(site_file_of(path))
        engine, joined = open_engine(site, None, None), load_joined(site, [path])
        surveyed = len(np.unique(joined.truth_m, axis=0)) == len(joined) and np.median(np.diff(joined.time_s)) >= 1
        for label, fixes in {"": joined, **({", walked": _as_walk(joined)} if surveyed else {})}.items():
            checks, started_s = RecordingChecks(engine), time.process_time()
            located = Ahead(checks.trusted, checks.trusted.locate(fixes), bearings=False)
            located_s = time.process_time()
            list(checks.follow(fixes, located))
            ratio = (time.process_time() - located_s) / (located_s - started_s)
            alarms = "; ".join(dict.fromkeys(fault.message for _, found in checks.verdicts for fault in found))
            print(f"| {path.relative_to(data)}{label} | {len(fixes)} | {alarms or 'none'} | {ratio:.2f} |", flush=True)


def _walks(data: Path, part: str, only: str) -> Iterator[tuple[str, Engine, Joined]]:
    for name, model in (("simulated", None), ("simulated, model", BUILTIN)):
        if name.startswith(only):
            engine = open_engine(load_site(DEMO / "site.toml").changed(model=None), model)
            reports = Scene(engine.site, "walk", 1, 10, seed=0).reports(range(WALK_FIXES))
            yield name, engine, calibrated(engine.site, join(reports))
    walks = ["office/walk", "ward/walk", "yard/run4/test"] if part == "test" else ["ward/traffic", "yard/run3/train"]
    for name in (*walks, *(f"{folder}/{part}" for folder in ("office/high", "warehouse", "hall-uwb"))):
        if name.startswith(only):
            site, joined = recording(data, name)
            yield name, open_engine(site), (joined if name in walks else _as_walk(joined))[:WALK_FIXES]


def _faults(
    site: Site, joined: Joined, first: int, second: int, from_s: float
) -> Iterator[tuple[str, list[int], Joined]]:
    board, reports = site.anchors[first], joined.reports
    if reports.has_iq.any() or np.isfinite(reports.azimuth_deg).any():
        for key, by_deg in (("yaw_deg", 10), ("yaw_deg", -10), ("yaw_deg", 60), ("pitch_deg", 15)):
            pose = {key: getattr(board, key) + by_deg}
            yield f"{key[:-4]} {by_deg:+} degrees", [first], injected.rehung(site, joined, first, from_s, **pose)
    for by_m in (1, 3):
        position_m = np.add(board.position_m, by_m * np.array([0.6, 0.8, 0])).tolist()
        yield f"moved {by_m} m", [first], injected.rehung(site, joined, first, from_s, position_m=position_m)
    yield "swapped", [first, second], injected.swapped(joined, first, second, from_s)
    yield "frozen", [first], injected.frozen(joined, first, from_s)
    yield "noise", [first], injected.noisy(joined, first, from_s)


def _as_walk(joined: Joined) -> Joined:
    """Make a survey one tag's walk at 2 Hz, always on to the nearest point left, and round again until it is long."""
    points_m, firsts = np.unique(joined.truth_m.round(2), axis=0, return_index=True)
    route, left = [0], set(range(1, len(points_m)))
    while left:
        rest = sorted(left)
        route.append(rest[np.linalg.norm((points_m[rest] - points_m[route[-1]]) * [1, 1, 3], axis=1).argmin()])
        left.remove(route[-1])
    steps = [joined[fix : fix + 1] for fix in np.resize(firsts[route], max(len(route), 400)).tolist()]
    walk = Joined.concat(steps)
    tag = np.full(len(walk.fix), "walker", object)
    return arrange(replace(walk.reports, tag=tag, sequence=walk.fix, time_s=walk.fix / 2), walk.fix)


def _errors_m(estimates: Estimates, joined: Joined) -> np.ndarray:
    return np.linalg.norm((estimates.position_m - joined.truth_m)[:, :2], axis=1)


def _confidently_wrong(estimates: Estimates, joined: Joined) -> float:
    """Return the share of fixes that are off by over 1 m and twice their radius."""
    return float(np.mean(_errors_m(estimates, joined) > np.maximum(2 * estimates.radius95_m, 1))) if len(joined) else 0


if __name__ == "__main__":
    app()
