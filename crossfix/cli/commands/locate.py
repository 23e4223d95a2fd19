"""`crossfix locate`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from crossfix.cli.options import EngineName, Model, RecordingFile, SiteFile, Track, refuse_overwrite


def command(
    site_file: SiteFile,
    recording: RecordingFile,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write: .parquet, .csv or .jsonl.")],
    model: Model = None,
    engine: EngineName = None,
    track: Track = False,
) -> None:
    """Write a position for each fix of a recording."""
    import pyarrow as pa

    from crossfix.locating.engines import open_engine
    from crossfix.shared.files.table_writer import write_table
    from crossfix.shared.site import load_site
    from crossfix.survey.evaluation import answers, located_files

    refuse_overwrite(out, recording)
    site = load_site(site_file)
    results = located_files(site, open_engine(site, model, engine), [recording], track=track)
    total = 0

    def tables() -> Iterator[pa.Table]:
        nonlocal total
        for fixes, _ in results:
            total += len(fixes)
            yield answers(site, fixes)

    written = write_table(out, tables())
    typer.echo(f"Located {written} of {total} fixes: {out}")
