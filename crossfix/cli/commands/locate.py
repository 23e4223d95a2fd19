"""`crossfix locate`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from crossfix.cli.options import EngineName, Force, Model, RecordingFile, SiteFile, Track


def command(
    site_file: SiteFile,
    recording: RecordingFile,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write: .parquet, .csv or .jsonl.")],
    model: Model = None,
    engine: EngineName = None,
    track: Track = False,
    force: Force = False,
) -> None:
    """Write a position for each fix of a recording."""
    import pyarrow as pa

    from crossfix.files.table_writer import write_table
    from crossfix.locating.engines import open_engine
    from crossfix.ops.doctor.answers import explain
    from crossfix.shared.files.outputs import claim
    from crossfix.shared.site import load_site
    from crossfix.survey.evaluation import answers, located_files

    output = claim(out, "locate", force=force, inputs=[site_file, recording])
    site = load_site(site_file)
    opened = open_engine(site, model, engine)
    results = located_files(opened, [recording], track=track)
    total = 0

    def tables() -> Iterator[pa.Table]:
        nonlocal total
        for fixes, _ in results:
            total += len(fixes)
            yield answers(site, fixes)

    written = write_table(output, tables())
    typer.echo(f"Located {written} of {total} fixes: {out}")
    for line in explain(opened, recording, written / max(total, 1)):
        typer.echo(line, err=True)
