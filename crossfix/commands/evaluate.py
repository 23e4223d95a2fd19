"""`crossfix evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from crossfix.options import EngineName, Model, RecordingFiles, SiteFile


def command(
    site_file: SiteFile,
    recordings: RecordingFiles,
    model: Model = None,
    engine: EngineName = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write an error map, an error CDF and each anchor's angle error.")
    ] = None,
) -> None:
    """Score positions against a recording's ground truth."""
    import orjson

    from crossfix.evaluation import located, score
    from fusion_server.engines import open_engine
    from shared.recording import read_joined
    from shared.site import load_site

    site = load_site(site_file)
    batches = (joined for path in recordings for joined in read_joined(site, path))
    results = located(open_engine(site, model, engine), batches, bearings=report is not None)
    if report is None:
        result = score(results)
    else:
        from crossfix.report import Errors, write_report

        kept = list(results)
        result = score(kept)
        typer.echo("\n".join(f"Wrote {file}" for file in write_report(report, site, Errors.of(site, kept))), err=True)
    if as_json:
        typer.echo(orjson.dumps(result).decode())
        return
    typer.echo(f"fixes       {result.fixes}\nanswered    {result.answered:.1%}")
    if result.answered:
        typer.echo(f"mean        {result.mean_m:.3f} m\nmedian      {result.median_m:.3f} m")
        typer.echo(f"p95         {result.p95_m:.3f} m\nin radius95 {result.coverage95:.1%}")
