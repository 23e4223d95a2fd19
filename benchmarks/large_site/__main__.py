"""Every feature's time and memory, in a site of one floor and in one of ten.

python -m benchmarks.large_site [--only commands|served] [--floors 1 --floors 10] [--keep FOLDER]

All inputs are generated, and the recordings come from Crossfix's simulator. `served` needs Mosquitto.
"""

import tempfile
from pathlib import Path

import typer

from benchmarks.large_site import commands, inputs, served

PARTS = {"commands": commands.measure, "served": served.measure}


def main(only: str | None = None, floors: list[int] | None = None, keep: Path | None = None) -> None:
    """Print a table, with a column for each size."""
    sizes, cells = floors or [1, 10], {}
    with tempfile.TemporaryDirectory() as scratch:
        for size in sizes:
            (folder := Path(keep or scratch, f"floors-{size}").absolute()).mkdir(parents=True)
            site_file = inputs.write_site(folder / "site.toml", inputs.site_values(size))
            for part in [only] if only else PARTS:
                for what, cell in PARTS[part](site_file):
                    typer.echo(f"{size:2} {what}: {cell}", err=True)
                    cells.setdefault(what, []).append(cell)
    print(
        "| | "
        + " | ".join(f"{size} floor{'s' * (size > 1)}" for size in sizes)
        + " |\n|---"
        + "|---" * len(sizes)
        + "|"
    )
    for what, row in cells.items():
        print(f"| {what} | {' | '.join(row)} |")


if __name__ == "__main__":
    typer.run(main)
