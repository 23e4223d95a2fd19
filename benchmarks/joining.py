"""What joining costs: for files of each kind of counter, and for latents in sites of growing size."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
import typer

from crossfix.locating.engines.neural import Latents, NeuralEngine
from crossfix.models.export import trace_combination
from crossfix.models.tuples.network import LATENT, Tuples
from crossfix.shared.bundles.bundle import Bundle, BundleLayout, TupleSpec
from crossfix.shared.reports import NO_SEQUENCE, Reports
from crossfix.shared.reports.recording import load_joined, write_recording
from crossfix.shared.site import Site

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
    """Print the microseconds that an untrained combination takes for a fix that ten tuples have a latent for."""
    print("| Anchors | Every tuple | Only those present |\n|---|---|---|")
    for count in anchors:
        fix, rank = np.divmod(np.arange(fixes * HEARD_BY), HEARD_BY)
        values = np.random.default_rng(0).normal(size=(len(fix), LATENT)).astype(np.float32)
        rows = Latents(fix, fix % (count - HEARD_BY) + rank, np.ones((len(fix), 2), bool), values)
        model = Tuples(_site(count)).eval()
        engines = [_engine(model, present_only=present_only) for present_only in (False, True)]
        costs_us = [_seconds(partial(engine.combine, rows, fixes)) * 1e6 / fixes for engine in engines]
        print(f"| {count} | {costs_us[0]:.0f} µs | {costs_us[1]:.0f} µs |")


@torch.no_grad()
def _engine(model: Tuples, *, present_only: bool) -> NeuralEngine:
    """Return an engine that has only the combination."""
    count = len(model.tuples)
    inputs = torch.ones(3, count, LATENT), torch.ones(3, count), torch.ones(3, count)
    layout = BundleLayout(
        architecture="tuples",
        distributed=True,
        encoders=(None,) * count,
        tuples=tuple(TupleSpec(host=host, members=members, file="all.onnx") for host, members in model.tuples),
        combination="all.onnx",
        origin_m=(0, 0, 0),
        present_only=present_only,
    )
    models = {"all.onnx": trace_combination(model, *inputs, present_only=present_only)}
    return NeuralEngine(model.site, Bundle.assemble(model.site, layout, models, {}))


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
