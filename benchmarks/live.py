"""The live path of this checkout beside another release's, with everything on. Run it on a quiet machine.

    python -m benchmarks.live RELEASE DATA [--seconds 3] [--tries 3] [--row json --row builtin]

RELEASE is the folder of the other release, which runs with this Python's packages. The broker and the load are the same
for both. DATA holds `ward` and `breakroom/raw`. The rows are json, silabs, likelihood, builtin, ward and ten.

A rate is *whole* if 99.9% of the packets gave a position, with a p99 under 0.5 s. Each try for the highest such rate
starts the site anew, and `--tries` of them bracket it. So more tries give a finer figure.
"""

import math
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import typer

from benchmarks.vendors import CapturedRadios, import_site
from crossfix.cli.options import DEMO_FOLDER
from crossfix.files.recording import write_recording
from crossfix.ops.bench import Bench, Result, run_bench
from crossfix.ops.bench_radios import JsonRadios
from crossfix.shared.site import BUILTIN, load_site
from crossfix.simulator.load import Load
from crossfix.simulator.scene import Scene

RATE_HZ = 10
WHOLE_SHARE, WHOLE_P99_MS = 0.999, 500
#: Until a rate is bracketed, each try is this many times the last, or as much less.
STEP = 1.3
#: By row, the first try for the other release, in packets a second. This one's starts from what that reached.
FIRST_HZ = {"json": 7000, "silabs": 6000, "likelihood": 3500, "builtin": 22_000}
FIRST_GAIN = {"json": 1.3, "silabs": 1.1, "likelihood": 1.5, "builtin": 1.0}
TITLES = {
    "json": "JSON reports, one packet a message",
    "silabs": "Silicon Labs' raw samples, one packet a message",
    "likelihood": "The likelihood engine on IQ",
    "builtin": "`builtin` on the demo's site, replayed from memory",
}
HERE = Path(__file__).resolve().parent.parent

#: A row of the table: what was measured, and the figures of the other release and of this one.
Row = tuple[str, float, float]


class Capacity(NamedTuple):
    """The highest whole rate that was tried, or 0 if none was whole, and the most that any try delivered."""

    whole_hz: float
    peak_hz: float


def measure(release: Path, bench: Bench, offered_hz: float) -> Result:
    """Run a release's processes under some load, and show the outcome on stderr."""
    os.environ["PYTHONPATH"] = str(release)
    result = run_bench(replace(bench, tags=max(round(offered_hz / RATE_HZ), 1)))
    cost_us = sum(used_us for name, used_us in result.cpu_us.items() if name != "bench")
    outcome = f"{result.fixes_hz:,.0f} of {result.offered_hz:,.0f} a second, {result.latency_ms} ms"
    print(f"  {release.name}: {outcome}, {cost_us:.0f} µs a fix, {result.drops}", file=sys.stderr)
    return result


def p99_ms(result: Result) -> float:
    """Return infinity if no position came."""
    return result.latency_ms.get("p99", math.inf)


def capacity(release: Path, bench: Bench, offered_hz: float, tries: int) -> Capacity:
    """Search from some rate on. While all tries have been whole, or none has, it makes up to three more tries."""
    whole_hz, broken_hz, peak_hz = 0.0, math.inf, 0.0
    for number in range(tries + 3):
        if number >= tries and whole_hz and broken_hz < math.inf:
            break
        result = measure(release, bench, offered_hz)
        peak_hz = max(peak_hz, result.fixes_hz)
        if result.fixes_hz >= WHOLE_SHARE * result.offered_hz and p99_ms(result) < WHOLE_P99_MS:
            whole_hz = result.offered_hz
        else:
            broken_hz = result.offered_hz
        offered_hz = math.sqrt((whole_hz or broken_hz / STEP**2) * min(broken_hz, (whole_hz or math.inf) * STEP**2))
    return Capacity(whole_hz, peak_hz)


def rate_rows(name: str, release: Path, bench: Bench, tries: int) -> Iterator[Row]:
    """Find both releases' capacities on one input, and then overload them."""
    old = capacity(release, bench, FIRST_HZ[name], tries)
    new = capacity(HERE, bench, (old.whole_hz or old.peak_hz) * FIRST_GAIN[name], tries)
    yield f"{TITLES[name]}: whole, a second", old.whole_hz, new.whole_hz
    bench = replace(bench, warm_up_s=4.0)  # The limit on each tag takes that long to settle.
    if bench.radios:
        offered_hz = 1.5 * max(old.peak_hz, new.peak_hz)
        one, two = (measure(folder, bench, offered_hz) for folder in (release, HERE))
        yield f"At {offered_hz:,.0f} offered: delivered a second", one.fixes_hz, two.fixes_hz
        yield f"At {offered_hz:,.0f} offered: p99, ms", p99_ms(one), p99_ms(two)
    for times in (2.5, 5) if name == "builtin" else ():
        one, two = measure(release, bench, times * old.peak_hz), measure(HERE, bench, times * new.peak_hz)
        shares = 100 * one.fixes_hz / old.peak_hz, 100 * two.fixes_hz / new.peak_hz
        yield f"At {times:g} times its own peak: delivered, % of that", *shares
        yield f"At {times:g} times its own peak: p99, ms", p99_ms(one), p99_ms(two)


def ward_rows(release: Path, bench: Bench) -> Iterator[Row]:
    """Host all of the ward's anchors in one process."""
    one, two = (measure(folder, bench, 5000) for folder in (release, HERE))
    yield "The ward in one gateway, 5,000 offered: delivered a second", one.fixes_hz, two.fixes_hz
    yield "The same: parts of fixes late", one.drops.get("late", 0), two.drops.get("late", 0)
    yield "The same: p99, ms", p99_ms(one), p99_ms(two)


def ten_rows(release: Path, bench: Bench) -> Iterator[Row]:
    """A p99 needs a thousand fixes, so these runs last at least 10 s."""
    bench = replace(bench, duration_s=max(bench.duration_s, 10))
    one, two = (measure(folder, bench, 10 * RATE_HZ) for folder in (release, HERE))
    yield "Ten tags: p50, ms", one.latency_ms["p50"], two.latency_ms["p50"]
    yield "Ten tags: p99, ms", p99_ms(one), p99_ms(two)


def main(release: Path, data: Path, seconds: float = 3, tries: int = 3, row: list[str] | None = None) -> None:
    """Print a table. `--seconds` is how long each try is measured."""
    os.environ["CROSSFIX_LOG_LEVEL"] = "error"
    release, raw, site_file = release.resolve(), data / "breakroom" / "raw", DEMO_FOLDER / "site.toml"
    if not (release / "crossfix").is_dir():
        raise typer.BadParameter(f"{release} is no checkout of Crossfix")
    with tempfile.TemporaryDirectory() as folder:
        site, walk, boards_file = load_site(site_file), Path(folder, "walk.parquet"), Path(folder, "boards.toml")
        write_recording(site, walk, [Scene(site, "walk", 4, 10, 0).reports(range(500))])
        demo = Bench(site_file, walk, BUILTIN, None, 0, RATE_HZ, seconds, warm_up_s=2.0)
        ward = replace(demo, site_file=data / "ward" / "site.toml", recording=data / "ward" / "traffic.parquet")

        def json_rows() -> Iterator[Row]:
            radios = JsonRadios(site, Load(site, walk, 1, RATE_HZ, range(len(site.anchors))))
            return rate_rows("json", release, replace(demo, radios=lambda *_: radios), tries)

        def silabs_rows() -> Iterator[Row]:
            boards, stand_in = import_site(raw, boards_file), Path(folder, "boards.parquet")
            write_recording(boards, stand_in, [Scene(boards, "walk", 1, 10, 0).reports(range(10))])  # It is not played.
            radios = CapturedRadios(raw, boards)
            bench = replace(demo, site_file=boards_file, recording=stand_in, radios=lambda *_: radios)
            return rate_rows("silabs", release, bench, tries)

        rows: dict[str, Callable[[], Iterator[Row]]] = {
            "json": json_rows,
            "silabs": silabs_rows,
            "likelihood": lambda: rate_rows(
                "likelihood", release, replace(demo, model=None, engine="likelihood"), tries
            ),
            "builtin": lambda: rate_rows("builtin", release, demo, tries),
            "ward": lambda: ward_rows(release, replace(ward, gateway=True, warm_up_s=4.0)),
            "ten": lambda: ten_rows(release, demo),
        }
        if unknown := set(row or ()) - rows.keys():
            raise typer.BadParameter(f"there is no row {min(unknown)!r}; there are {', '.join(rows)}")
        print(f"| Runs of {seconds:g} s | {release.name} | This checkout | Ratio |\n|---|---|---|---|")
        for name in row or rows:
            for title, old, new in rows[name]():
                print(f"| {title} | {old:,.1f} | {new:,.1f} | {new / old if old else math.nan:.2f} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
