"""`crossfix locate`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from crossfix.options import EngineName, Model, RecordingFile, SiteFile, Track, refuse_overwrite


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

    from crossfix.evaluation import answers, located_files
    from fusion_server.engines import open_engine
    from shared.site import load_site
    from shared.table_writer import write_table

    refuse_overwrite(out, recording)
    site = load_site(site_file)
    results = located_files(site, open_engine(site, model, engine), [recording], track=track)
    total = 0

    def tables() -> Iterator[pa.Table]:
        nonlocal total
        for fixes, _ in results:
            total += len(fixes)
            yield answers(fixes)

    written = write_table(out, tables())
    typer.echo(f"Located {written} of {total} fixes: {out}")
