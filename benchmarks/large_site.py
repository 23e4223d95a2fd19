"""A site of 100 anchors beside one of 12 at the same density, both in Crossfix's simulator.

python -m benchmarks.large_site FOLDER [--warehouse-site SITE --warehouse-recording FILE --warehouse-bundle BUNDLE]

Sites, recordings and bundles are kept in the folder, and a bundle that is already there is not trained again.
"""

import time
from pathlib import Path

import numpy as np
import typer

import crossfix
from crossfix.locating.engines import open_engine
from crossfix.shared.reports import Joined
from crossfix.shared.reports.recording import load_joined, write_recording
from crossfix.shared.site import Site
from crossfix.simulator.scene import Scene
from crossfix.survey.score import horizontal_error_m

#: Each anchor has this much ceiling, so ten by ten of them cover 100 x 60 m.
CELL_M = (10, 6)
SITE = """name = "hall"
[area]
min_m = [0, 0, 0]
max_m = [{width}, {depth}, 5]
tag_height_m = [0.4, 1.8]
[arrays.ell]
elements_m = [[0, 0], [0.055, 0], [0.11, 0], [0, 0.055], [0, 0.11]]
"""
ANCHOR = '[[anchors]]\nid = "a{number}"\nposition_m = [{x}, {y}, 4.6]\npitch_deg = -90\narray = "ell"\n'


def hall(folder: Path, columns: int, rows: int) -> Site:
    """Write and read a site with a grid of ceiling anchors."""
    text = SITE.format(width=columns * CELL_M[0], depth=rows * CELL_M[1])
    for number, (column, row) in enumerate(np.ndindex(columns, rows), 1):
        text += ANCHOR.format(number=number, x=(column + 0.5) * CELL_M[0], y=(row + 0.5) * CELL_M[1])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "site.toml").write_text(text)
    return crossfix.load_site(folder / "site.toml")


def cost_us(site: Site, bundle: Path, joined: Joined) -> float:
    """Return the processor time of all stages for one fix, at its best of three."""
    engine, times_s = open_engine(site, bundle), []
    for _ in range(3):
        started_s = time.process_time()
        engine.locate(joined)
        times_s.append(time.process_time() - started_s)
    return 1e6 * min(times_s) / len(joined)


def main(
    folder: Path,
    warehouse_site: Path | None = None,
    warehouse_recording: Path | None = None,
    warehouse_bundle: Path | None = None,
) -> None:
    """Print a row for each site."""
    print(
        "| Anchors | Heard by | Training | Mean error | Step p99, same anchors | Step p99, others | Cost |\n"
        + "|---" * 7
        + "|"
    )
    for columns, rows in ((3, 4), (10, 10)):
        own = folder / str(columns * rows)
        site, training = hall(own, columns, rows), "kept"
        if not (own / "bundle").exists():
            started_s = time.monotonic()
            crossfix.train(site, own / "bundle")
            training = f"{(time.monotonic() - started_s) / 60:.1f} min"
        # Each seed is another room. Their tags never merge, since each is a file of its own.
        walks = [own / f"walk-{seed}.parquet" for seed in range(8)]
        for seed, walk in enumerate(walks):
            if not walk.exists():
                write_recording(site, walk, [Scene(site, "walk", 20, 10, seed).reports(range(40))])
        joined = load_joined(site, walks)
        found, heard = open_engine(site, own / "bundle").locate(joined), joined.heard(len(site.anchors))
        # A jump is a change of the error from one packet of a tag to its next, which comes 20 fixes later.
        error_m = (found.position_m - joined.truth_m)[:, :2]
        follows = (joined.tag[20:] == joined.tag[:-20]) & (joined.sequence[20:] == joined.sequence[:-20] + 1)
        steps_m, same = np.linalg.norm(error_m[20:] - error_m[:-20], axis=1), (heard[20:] == heard[:-20]).all(axis=1)
        jumps = [
            f"{np.nanpercentile(steps_m[kind], 99):.2f} m" if kind.sum() > 100 else ""
            for kind in (follows & same, follows & ~same)
        ]
        print(
            f"| {len(site.anchors)} | {heard.sum(axis=1).mean():.1f} | {training} "
            f"| {np.nanmean(horizontal_error_m(found.position_m, joined.truth_m)):.3f} m, "
            f"{found.answered.mean():.1%} answered "
            f"| {' | '.join(jumps)} | {cost_us(site, own / 'bundle', joined):.0f} µs |"
        )
    if warehouse_site and warehouse_recording and warehouse_bundle:
        site = crossfix.load_site(warehouse_site)
        print(
            f"The warehouse costs {cost_us(site, warehouse_bundle, load_joined(site, [warehouse_recording])):.0f} µs."
        )


if __name__ == "__main__":
    typer.run(main)
