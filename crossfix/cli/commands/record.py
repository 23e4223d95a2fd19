"""`crossfix record`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from crossfix.cli.options import DEFAULT_BROKER, Broker, SiteFile, number_list
from crossfix.shared.errors import InputError

SURVEY_S = 20.0


def command(
    site_file: SiteFile,
    out: Annotated[
        Path, Option(metavar="FILE|FOLDER", help="A new .parquet, .csv or .jsonl file, or a folder to put one in.")
    ] = Path(),
    broker: Broker = DEFAULT_BROKER,
    tag: Annotated[str | None, Option(metavar="ID", help="Record only this tag.")] = None,
    at: Annotated[str | None, Option(metavar="X,Y,Z", help="Where the tag truly is, in metres.")] = None,
    seconds: Annotated[
        float | None,
        Option(min=0.1, help=f"Stop after this long. By default {SURVEY_S:g} with --at, or else at Ctrl-C."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace a file, once the new recording is whole.")] = False,
) -> None:
    """Save a live site's reports as a recording.

    \b
    For a survey, put a tag down, run this, and move on:
    crossfix record site.toml --tag ble-pd-00AA11BB22CC --at 2.5,1,1.2 --out survey/
    """
    import math
    import signal
    import time

    import numpy as np
    from rich.columns import Columns
    from rich.live import Live
    from rich.text import Text

    from crossfix.fusion_server.walking.tap import Tap
    from crossfix.ops.recorder import Tally, heard_batches, journal_of, save
    from crossfix.shared.files.outputs import OutputFile, claim
    from crossfix.shared.site import load_site
    from crossfix.shared.transport.address import BrokerAddress
    from crossfix.shared.transport.node import start_service

    site, at_m = load_site(site_file), None if at is None else number_list("--at X,Y,Z", at, 3)
    if at_m is not None and tag is None:
        raise InputError("--at needs --tag, or every tag in range would be labelled with that position")
    if at_m is not None and not (np.clip(at_m, site.area.min_m, site.area.max_m) == at_m).all():
        typer.echo(f"warning: {at} is outside the site's area; --at is in metres", err=True)
    if out.is_dir() or not out.suffix:
        out /= time.strftime("recording-%Y%m%d-%H%M%S.parquet")
    journal_of(OutputFile(out, "record", force))
    output = claim(out, "record", force=force, inputs=[site_file])
    limit_s = seconds or (math.inf if at_m is None else SURVEY_S)

    stop = start_service("record")
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: stop.set())
    tap, tally = Tap(site, BrokerAddress.parse(broker)), Tally(np.zeros(len(site.anchors), int))
    tap.connect()
    typer.echo(f"Recording to {out}{'' if limit_s == math.inf else f' for {limit_s:g} s'}. Ctrl-C stops and saves.")

    def progress() -> Columns:
        counts = zip(site.anchor_ids, tally.rows.tolist(), strict=True)
        cells = [Text(f"{name}: {rows:<7}", "green" if rows else "red") for name, rows in counts]
        return Columns(cells, title=f"Rows after {tally.elapsed_s:.0f} s")

    try:
        with Live(get_renderable=progress):
            batches = heard_batches(
                site, tap, tally, lambda: tally.elapsed_s < limit_s and not stop.is_set(), tag, at_m
            )
            rows = save(site, output, batches)
    finally:
        tap.connection.close()
    if not rows and tally.other_tags:
        heard = ", ".join(name for name, _ in tally.other_tags.most_common(10))
        raise InputError(f"no anchor heard the tag {tag!r}, so nothing was saved. They heard {heard}")
    if not rows:
        raise InputError(f"no reports came, so nothing was saved. `crossfix doctor {site_file}` says where they stop")
    typer.echo(f"\nSaved {rows} rows: {out}")
    if silent := [name for name, count in zip(site.anchor_ids, tally.rows, strict=True) if not count]:
        typer.echo(f"Nothing came from {', '.join(silent)}.")
