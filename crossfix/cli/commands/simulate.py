"""`crossfix simulate`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from crossfix.cli.options import Force, OptionalSiteFile, RateHz, SceneName, Seed, Tags, scene_site_file

PACKETS_PER_BATCH = 2000


def command(
    out: Annotated[Path, typer.Option(metavar="RECORDING", help="Where to write: .parquet, .csv or .jsonl.")],
    site_file: OptionalSiteFile = None,
    scene: SceneName = "walk",
    tags: Tags = 5,
    path: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table of waypoints to follow: x, y, and if wanted time, floor, z, tag."),
    ] = None,
    duration_s: Annotated[
        float | None, typer.Option(min=0.001, max=1e7, help="By default a minute, the whole path or boarding.")
    ] = None,
    rate_hz: RateHz = None,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Write a simulated recording, with ground truth."""
    from crossfix.files.recording import write_recording
    from crossfix.importers.waypoints import read_walks
    from crossfix.shared.files.outputs import claim
    from crossfix.shared.site import load_site
    from crossfix.simulator.scene import Scene

    site_file = site_file or scene_site_file(scene)
    output = claim(out, "simulate", force=force, inputs=[site_file, *([path] if path else [])])
    site = load_site(site_file)
    world = Scene(site, scene, tags, rate_hz, seed, read_walks(site, path) if path else None)
    ticks = range(math.ceil((duration_s or world.duration_s or 60) * world.rate_hz))
    step = max(PACKETS_PER_BATCH // max(len(world.positions(0)[0]), tags), 1)
    rows = write_recording(site, output, (world.reports(ticks[start : start + step]) for start in ticks[::step]))
    typer.echo(f"Wrote {rows} simulated rows for {site_file}: {out}")
