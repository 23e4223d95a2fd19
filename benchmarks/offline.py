"""The speed and peak memory of the offline commands, at a usual size and at ten times that.

python -m benchmarks.offline SITE RECORDING BUNDLE [--fixes 100000]

The recordings are the given one over and over, shared among 2,000 tags. Times include each command's start.
"""

import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil
import typer

from crossfix.files.recording import write_recording
from crossfix.shared.site import Site, load_site
from crossfix.simulator.load import Load


def run(*arguments: object) -> tuple[float, float]:
    """Return a command's seconds and its peak megabytes."""
    started_s = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "crossfix", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    watched, peak_bytes = psutil.Process(process.pid), 0
    # The kernel's own figure for a child starts from this process's size.
    while process.poll() is None:
        peak_bytes = max(peak_bytes, watched.memory_info().rss)
        time.sleep(0.01)
    assert process.returncode == 0, arguments
    return time.perf_counter() - started_s, peak_bytes / 1e6


def write_repeated(site: Site, load: Load, fixes: int, path: Path) -> None:
    """Write the first fixes of a load whose tags send at 10 Hz."""
    batches = (load.reports(range(fixes)[start : start + 4000]) for start in range(0, fixes, 4000))
    write_recording(site, path, (replace(rows, time_s=rows.sequence / 10) for rows in batches))


def main(site_file: Path, recording: Path, bundle: Path, fixes: int = 100_000, only: str = "") -> None:
    """Print a row for each job whose name holds `only`."""
    site = load_site(site_file)
    load = Load(site, recording, 2000, 10, range(len(site.anchors)))
    print(f"--help takes {min(run('--help')[0] for _ in range(5)):.2f} s\n")
    print("| Job | Fixes | Fixes a second | MB | Tenfold: fixes a second | MB |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as name:
        out = Path(name, "out.parquet")

        def made(count: int, suffix: str) -> Path:
            if not (path := Path(name, f"{count}.{suffix}")).exists():
                write_repeated(site, load, count, path)
            return path

        tuples = ["--model", bundle, "--out", out]
        for job, share, suffix, command, options in (
            ("locate, tuples", 1, "parquet", "locate", tuples),
            ("locate, tuples, --track", 1, "parquet", "locate", [*tuples, "--track"]),
            ("locate, tuples, from CSV", 10, "csv", "locate", tuples),
            ("locate, tuples, from JSON Lines", 50, "jsonl", "locate", tuples),
            ("locate, likelihood", 50, "parquet", "locate", ["--out", out]),
            ("locate, pdda", 50, "parquet", "locate", ["--engine", "pdda", "--out", out]),
            ("import, CSV", 50, "csv", "import", ["--site", site_file, "--out", out]),
            ("calibrate", 500, "parquet", "calibrate", ["--out", Path(name, "site.toml")]),
        ):
            if only in job:
                cells = []
                for count in (fixes // share, 10 * fixes // share):
                    out.unlink(missing_ok=True)
                    took_s, peak_mb = run(command, *[site_file] * (command != "import"), made(count, suffix), *options)
                    cells += [f"{count / took_s:,.0f}", f"{peak_mb:.0f}"]
                print(f"| {job} | {fixes // share:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
