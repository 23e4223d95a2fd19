"""`crossfix locate` beside another release, as ratios of processor time in one run.

python -m benchmarks.against RELEASE [--data DATA] [--only PATTERN] [--keep FOLDER]

RELEASE is the folder of a checkout, which runs in this Python environment. Both read the same files, which this one
writes. The recordings come from Crossfix's simulator, except the ward's, which needs `--data`.
"""

import os
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import typer

from benchmarks.large_site import inputs
from benchmarks.offline import write_repeated
from crossfix.files.recording import write_recording
from crossfix.shared.site import load_site
from crossfix.simulator.load import Load
from crossfix.simulator.scene import Scene

HERE = Path(__file__).parents[1]
#: A recording of this many fixes shows what the command costs to start.
FEW_FIXES = 100


def cost_s(release: Path, *arguments: object) -> float:
    """Return the processor time of a command, in all its threads."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-P", "-m", "crossfix", *map(str, arguments)]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(release)}, capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def recordings(folder: Path, site_file: Path, source: Path | None, tags: int, fixes: int) -> list[Path]:
    """Write a short recording and a long one, from a source or else from a simulated walk. Those that exist stay."""
    site = load_site(site_file)
    paths = [folder / f"{site.name}-{tags}-{count}.parquet" for count in (FEW_FIXES, fixes)]
    if source is None and not (source := folder / f"{site.name}.parquet").exists():
        walkers, packets = (100, 10) if site.floors else (4, 500)
        write_recording(site, source, [Scene(site, "walk", walkers, 10, 0).reports(range(packets))])
    for path, count in zip(paths, (FEW_FIXES, fixes), strict=True):
        if not path.exists():
            write_repeated(site, Load(site, source, tags, 10, range(len(site.anchors))), count, path)
    return paths


def main(release: Path, data: Path | None = None, only: str = "", keep: Path | None = None, repeats: int = 2) -> None:
    """Print a row for each job whose name matches `only`. The releases take turns, and each one's best time counts."""
    print("| Here, and in the other release | Fixes | Seconds | To start | Fixes a second after that | Ratio ", end="")
    print("| `--track` takes times as long |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := keep or Path(scratch)).mkdir(exist_ok=True)
        demo, large = (
            HERE / "crossfix/demo_site/site.toml",
            inputs.write_site(folder / "l.toml", inputs.site_values(10)),
        )
        jobs = [
            ("The demo's site, likelihood", demo, None, 2000, 20_000, "likelihood"),
            ("The demo's site, `builtin`, 2,000 tags", demo, None, 2000, 100_000, "neural"),
            ("The demo's site, `builtin`, ten tags", demo, None, 10, 20_000, "neural"),
            ("Ten floors, `builtin`", large, None, 100, 5000, "neural"),
        ]
        if data:
            ward = data / "ward"
            jobs.insert(
                1, ("The ward, likelihood", ward / "site.toml", ward / "traffic.parquet", 500, 5000, "likelihood")
            )
        for name, site_file, source, tags, fixes, engine in (job for job in jobs if re.search(only, job[0])):
            short, long = recordings(folder, site_file, source, tags, fixes)
            locate = "locate", "--engine", engine, "--out", folder / "out.parquet", "--force", site_file
            runs = [(short,), (long,), *[(long, "--track")] * (site_file == demo)]
            turns = [[cost_s(each, *locate, *run) for run in runs for each in (HERE, release)] for _ in range(repeats)]
            best_s = [min(times_s) for times_s in zip(*turns, strict=True)]
            start_s, whole_s, tracked_s = best_s[:2], best_s[2:4], best_s[4:]
            rates = [(fixes - FEW_FIXES) / (whole - start) for whole, start in zip(whole_s, start_s, strict=True)]
            longer = [tracked / whole for tracked, whole in zip(tracked_s, whole_s, strict=False)]
            cells = _both(whole_s, ".1f"), _both(start_s, ".1f"), _both(rates, ",.0f"), f"{rates[0] / rates[1]:.2f}"
            print(f"| {name} | {fixes:,} | {' | '.join(cells)} | {_both(longer, '.2f')} |", flush=True)


def _both(figures: list[float], spec: str) -> str:
    return "; ".join(format(figure, spec) for figure in figures)


if __name__ == "__main__":
    typer.run(main)
