"""What joining costs: for files of each kind of counter, and for latents in sites of growing size."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import typer

from crossfix.files.recording import write_recording
from crossfix.joining.recordings import load_joined
from crossfix.locating.engine import Latents
from crossfix.locating.engines import open_engine
from crossfix.shared.reports import NO_SEQUENCE, Reports
from crossfix.shared.site import BUILTIN, Site

app = typer.Typer()
HEARD_BY = 10


@app.command()
def files(fixes: int = 50_000) -> None:
    """Print the microseconds that it takes to read and join a fix of four ranges from Parquet."""
    site, (packet, anchor) = _site(4), np.divmod(np.arange(4 * fixes), 4)
    shared = Reports.build(
        site, 4 * fixes, tag="t", sequence=packet, time_s=packet / 10 + anchor / 500, anchor=anchor, range_m=3
    )
    counters = {"shared": packet, "one offset": packet + 12 * (anchor == 2), "none": np.full(4 * fixes, NO_SEQUENCE)}
    print("| Counter | Cost |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, sequence in counters.items():
            write_recording(site, path := Path(folder, f"{name}.parquet"), [replace(shared, sequence=sequence)])
            print(f"| {name} | {_seconds(partial(load_joined, site, [path])) * 1e6 / fixes:.1f} µs |")


@app.command()
def latents(anchors: list[int] = [24, 200, 2000], fixes: int = 2048) -> None:  # noqa: B006
    """Print the microseconds that the built-in model's combination takes for a fix that ten anchors heard."""
    print("| Anchors | Cost |\n|---|---|")
    for count in anchors:
        engine = open_engine(_site(count), BUILTIN).distributed
        fix, rank = np.divmod(np.arange(fixes * HEARD_BY), HEARD_BY)
        values = np.random.default_rng(0).normal(size=(len(fix), engine.latent_size)).astype(np.float32)
        rows = Latents(fix, fix % (count - HEARD_BY) + rank, np.ones((len(fix), 2), bool), values)
        print(f"| {count} | {_seconds(partial(engine.combine, rows, fixes)) * 1e6 / fixes:.0f} µs |")


def _site(anchors: int) -> Site:
    ceiling = [
        {"id": f"a{n}", "position_m": [5 + n // 40 * 10, 3 + n % 40 * 6, 4], "pitch_deg": -90, "array": "pair"}
        for n in range(anchors)
    ]
    area = {"min_m": [0, 0, 0], "max_m": [10 + anchors / 4, 240, 5], "tag_height_m": [1, 1]}
    arrays = {"pair": {"elements_m": [[0, 0], [0.05, 0]]}}
    return Site.model_validate({"name": "joining", "area": area, "arrays": arrays, "anchors": ceiling})


def _seconds(work: Callable[[], object]) -> float:
    """Return the least processor time of three runs."""
    spent_s = []
    for _ in range(3):
        started_s = time.process_time()
        work()
        spent_s.append(time.process_time() - started_s)
    return min(spent_s)


if __name__ == "__main__":
    app()
