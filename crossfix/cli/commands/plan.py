"""`crossfix plan`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from crossfix.cli.options import Force, SiteFile
from crossfix.shared.errors import InputError


def command(
    site_file: SiteFile,
    anchors: Annotated[int | None, Option(min=1, max=1000, metavar="N", help="Propose where N anchors go.")] = None,
    p95_m: Annotated[
        float | None, Option(min=0.01, max=100, help="Propose as few anchors as keep 95% of errors within this.")
    ] = None,
    keep: Annotated[bool, Option("--keep", help="Propose anchors beside the site's own, not in their place.")] = False,
    out: Annotated[Path | None, Option(metavar="SITE", help="Write a site file with the proposed anchors.")] = None,
    picture: Annotated[Path | None, Option(metavar="FILE.png", help="Draw the forecast of each floor.")] = None,
    as_json: Annotated[bool, Option("--json", envvar="CROSSFIX_JSON", help="Print the figures as JSON.")] = False,
    force: Force = False,
) -> None:
    """Forecast a site's errors from its file alone, or propose where anchors go."""
    import orjson

    from crossfix.ops.plan_report import draw_forecast, forecast_lines, write_proposal
    from crossfix.shared.files.outputs import claim
    from crossfix.shared.site import load_site
    from crossfix.survey.planning.forecast import forecast
    from crossfix.survey.planning.proposal import propose, with_proposal

    proposing = anchors is not None or p95_m is not None
    if (out or keep) and not proposing:
        raise InputError("--out and --keep go with --anchors N or --p95-m METRES")
    if picture and picture.suffix.lower() != ".png":
        raise InputError(f"--picture {picture}: the name must end in .png")
    new_site, png = (path and claim(path, "plan", force=force, inputs=[site_file]) for path in (out, picture))
    site, tables = load_site(site_file), []
    if proposing:
        tables = propose(site, count=anchors, p95_m=p95_m, keep=keep)
        site = with_proposal(site, tables, keep=keep)
    expected = forecast(site)
    if new_site:
        write_proposal(site_file, tables, new_site, keep=keep)
    if png:
        draw_forecast(expected, png)
    if as_json:
        typer.echo(orjson.dumps(expected.figures() | ({"proposed": tables} if proposing else {})).decode())
    else:
        typer.echo(
            "\n".join([*forecast_lines(expected, tables), *(f"Wrote {path}" for path in (out, picture) if path)])
        )
