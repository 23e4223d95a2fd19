"""The commands and the Python API. Each runs in a new process, whose processor time and peak memory are given."""

import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

from benchmarks.large_site import inputs
from crossfix.shared.site import load_site

COMMANDS = (
    "--help",
    "simulate site.toml --tags {tags} --duration-s 50 --rate-hz 1 --out walk.parquet",
    "simulate site.toml --tags {tags} --duration-s 5 --rate-hz 1 --out short.csv",
    "import short.csv --site site.toml --out imported.parquet",
    "locate site.toml walk.parquet --out fixes.csv",
    "locate site.toml walk.parquet --track --out tracks.csv",
    "evaluate site.toml walk.parquet --engine likelihood",
    "doctor site.toml walk.parquet",
    "calibrate rough.toml walk.parquet --out placed.toml",
    "plan site.toml",
    "plan site.toml --anchors {anchors} --out proposed.toml",
    "init --deploy deployment --site site.toml",
    "backup stored.db --out backup.db",
    "restore backup.db --history restored.db",
)
PYTHON = ("crossfix.load_site('site.toml')", "crossfix.locate(crossfix.load_site('site.toml'), 'walk.parquet')")
#: A child's peak memory starts at its parent's, so each command gets a small parent.
_LAUNCHER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"{used.ru_utime + used.ru_stime:.1f} s, {used.ru_maxrss >> 10} MB" + f", exit status {status}" * bool(status))
"""


def measure(site_file: Path) -> Iterator[tuple[str, str]]:
    """Yield each row's name and figures. Each floor has 500 packets in the walk, and six rough anchors."""
    site, folder = load_site(site_file), site_file.parent
    inputs.write_history(folder / "stored.db", site)
    rough = tomllib.loads(site_file.read_text(encoding="utf-8"))
    for anchor in rough["anchors"][1::4]:
        anchor["surveyed"] = False
    inputs.write_site(folder / "rough.toml", rough)
    for command in COMMANDS:
        words = command.format(tags=10 * len(site.floors), anchors=len(site.anchors)).split()
        yield f"`{command.format(tags='N', anchors='N')}`", _cost(folder, "-m", "crossfix", *words)
    for call in PYTHON:
        yield f"`{call}`", _cost(folder, "-c", f"import crossfix; {call}")


def _cost(folder: Path, *arguments: str) -> str:
    with (folder / "commands.log").open("a") as log:
        command = [sys.executable, "-c", _LAUNCHER, sys.executable, *arguments]
        return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=log, text=True).stdout.strip()
