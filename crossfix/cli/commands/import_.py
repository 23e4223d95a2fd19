"""`crossfix import`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from crossfix.cli.options import Force, number_list
from crossfix.shared.errors import InputError

if TYPE_CHECKING:
    from crossfix.importers.logs import ImportJob
    from crossfix.shared.files.outputs import OutputFile
    from crossfix.shared.reports import Reports
    from crossfix.shared.site import Site

Text = str | None


def command(
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Files, or folders to search.")],
    out: Annotated[Path, Option(metavar="FILE", help="A recording (.parquet, .csv, .jsonl) or a site file (.toml).")],
    site: Annotated[Path | None, Option(metavar="FILE", help="The site file that logs belong to.")] = None,
    format: Annotated[
        Text,
        Option(metavar="KIND", help="silabs-config, silabs, ublox, table or multiview. Usually told from the input."),
    ] = None,
    area: Annotated[
        Text, Option(metavar="X0,Y0,X1,Y1", help="For a configuration: the room's corners, in metres.")
    ] = None,
    tag_height: Annotated[
        Text, Option(metavar="M[,M]", help="For a configuration: the tags' height, or its range.")
    ] = None,
    columns: Annotated[
        Text,
        Option(
            metavar="LIST",
            help="A table's columns: all in order (time_ms,tag,-,azimuth,anchor), or some by name (range_mm=Dist).",
        ),
    ] = None,
    time_unit: Annotated[Text, Option(metavar="s|ms|us|ns", help="For times whose column names no unit.")] = None,
    length_unit: Annotated[Text, Option(metavar="m|cm|mm", help="For lengths whose column names no unit.")] = None,
    clockwise: Annotated[
        bool, Option("--clockwise", help="A table's azimuths grow clockwise, as u-blox's do.")
    ] = False,
    anchor: Annotated[
        Text, Option(metavar="ID", help="The anchor, if neither the rows nor the file's name say.")
    ] = None,
    tag: Annotated[Text, Option(metavar="ID", help="Keep only this tag; or its name, if the log gives none.")] = None,
    truth: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="True positions: stops (start,end,x,y), waypoints (time,x,y) or points (point,x,y)."
        ),
    ] = None,
    truth_columns: Annotated[Text, Option(metavar="LIST", help="As --columns, for the --truth file.")] = None,
    keep_bursts: Annotated[bool, Option("--keep-bursts", help="Keep the stale burst that opens many logs.")] = False,
    same_start: Annotated[bool, Option("--same-start", help="u-blox logs without times all began together.")] = False,
    force: Force = False,
) -> None:
    """Turn a vendor's configuration into a site file, or anyone's logs into a recording.

    \b
    crossfix import positioning_config.json --area 0,0,8,6 --tag-height 1 --out site.toml
    crossfix import captures/ --site site.toml --out survey.parquet
    crossfix import a1.csv a2.csv --site site.toml --columns time_ms,tag,azimuth --clockwise --out walk.parquet
    crossfix import ranges.csv --site site.toml --length-unit mm --truth points.csv --out survey.parquet
    """
    from functools import partial

    from crossfix.files.tables import format_of
    from crossfix.importers.inputs import find_inputs, read_logs
    from crossfix.importers.logs import ImportJob
    from crossfix.importers.multiview import read_multiview
    from crossfix.importers.roles import LENGTH_UNITS, TIME_UNITS
    from crossfix.importers.silabs_config import read_config
    from crossfix.shared.files.outputs import claim
    from crossfix.shared.site import load_site

    for option, unit, units in (("--time-unit", time_unit, TIME_UNITS), ("--length-unit", length_unit, LENGTH_UNITS)):
        if unit not in (None, *units):
            raise InputError(f"{option} must be one of {', '.join(units)}")
    truths = [truth] if truth else []
    kind, paths = find_inputs(inputs, format, truths)
    claim_file = partial(claim, command="import", force=force, inputs=[*paths, *truths])

    if kind == "silabs-config":
        area_m = None if area is None else number_list("--area X0,Y0,X1,Y1", area, 4)
        tag_height_m = None if tag_height is None else number_list("--tag-height M[,M]", tag_height, 1, 2)
        imported, notes = read_config(paths[0], area_m, tag_height_m)
        if len(paths) > 1 or out.suffix.lower() != ".toml":
            raise InputError("one configuration makes one site file: give --out a name that ends in .toml")
        _write_site(imported, out, notes, claim_file)
        return
    if out.suffix.lower() == ".toml":
        raise InputError(
            f"{paths[0]}: only Silicon Labs' positioning_config.json, with its locators, makes a site file"
        )
    format_of(out)
    output = claim_file(out)
    if kind == "multiview":
        imported, reports = read_multiview(paths[0])
        notes = ["The area is a guess from the anchors and tags."]
        _write_site(imported, site or out.with_suffix(".toml"), notes, claim_file)
        _write_reports(ImportJob(imported), reports, output)
        return
    if site is None:
        raise InputError("give --site: logs are checked against the site file's anchors and arrays")
    job = ImportJob(load_site(site), tag, anchor, columns, time_unit, length_unit, clockwise, keep_bursts, same_start)
    _write_reports(job, read_logs(job, kind, paths, truth, truth_columns), output)


def _write_site(site: "Site", path: Path, notes: list[str], claim_file: Callable[..., "OutputFile"]) -> None:
    from crossfix.importers.site_text import site_text
    from crossfix.shared.files.outputs import write_files

    text = site_text(site, notes).encode()
    write_files({claim_file(path): text})
    typer.echo("\n".join([f"Wrote a site with {len(site.anchors)} anchors: {path}", *notes]))


def _write_reports(job: "ImportJob", reports: "Reports", output: "OutputFile") -> None:
    import numpy as np

    from crossfix.files.recording import write_recording
    from crossfix.files.tables import CHUNK_ROWS
    from crossfix.joining.rows import join_reports

    write_recording(job.site, output, (reports[row : row + CHUNK_ROWS] for row in range(0, len(reports), CHUNK_ROWS)))
    joined = join_reports(job.site, reports)
    heard = joined.heard(len(job.site.anchors))
    shared, labelled = int((heard.sum(axis=1) > 1).sum()), int(np.isfinite(joined.truth_m[:, 0]).sum())
    typer.echo(f"Wrote {len(reports)} rows: {output.path}")
    typer.echo(
        f"Tags: {len(set(joined.tag))}. Anchors: {heard.any(axis=0).sum()} of {heard.shape[1]}. Fixes: {len(joined)}, "
        f"{shared} heard by two or more anchors, {labelled} with ground truth."
    )
    if 4 * shared < len(joined) and heard.any(axis=0).sum() > 1:
        job.note(
            "Few fixes have two anchors. Do the logs share one clock? If the anchors report over a second apart, "
            "set [joining] window_s in the site file; the recording need not be imported again."
        )
    for cause, count in job.drops.counts.items():
        job.note(f"Left out {count} as {cause}: {job.drops.reasons[cause]}")
    for note in job.notes:
        typer.echo(note)
