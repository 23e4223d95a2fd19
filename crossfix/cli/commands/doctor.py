"""`crossfix doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from crossfix.cli.options import DEFAULT_BROKER, Broker, EngineName, Model, SiteFile
from crossfix.shared.errors import InputError


def command(
    site_file: SiteFile,
    recordings: Annotated[
        list[Path] | None, typer.Argument(metavar="[RECORDING...]", help="Check these instead of the live site.")
    ] = None,
    broker: Broker = DEFAULT_BROKER,
    model: Model = None,
    engine: EngineName = None,
    seconds: Annotated[float, typer.Option(min=1.5, max=3600, help="How long to listen to a live site.")] = 10.0,
) -> None:
    """Say where a site's data stops, and what to try. The exit status is 1 if there is a problem."""
    import logging
    from itertools import chain

    from crossfix.locating.engines import choose_engine
    from crossfix.ops.doctor.data import check_recordings
    from crossfix.ops.doctor.live import check_live
    from crossfix.ops.doctor.verdicts import Verdict
    from crossfix.shared.bundles.bundle import load_bundle
    from crossfix.shared.site import load_site
    from crossfix.shared.transport.address import BrokerAddress
    from crossfix.survey.diagnosis.layout import diagnose_layout

    logging.getLogger("crossfix.shared").setLevel(logging.ERROR)  # The verdicts say it all.
    site, bundle = load_site(site_file), None
    verdicts = [Verdict("site", f"{site.name}, with {len(site.anchors)} anchors")]
    verdicts += map(Verdict.of, diagnose_layout(site))
    try:
        if (model := choose_engine(site, model, engine)[1]) is not None:
            manifest = load_bundle(model, site).manifest
            bundle = manifest.id if manifest.distributed else None
            verdicts.append(Verdict("bundle", f"{manifest.id} fits the site"))
    except InputError as error:
        verdicts.append(Verdict("bundle", str(error), "train again with this site file, or run another model or none."))
    if recordings:
        checks = check_recordings(site, recordings)
    else:
        checks = check_live(site, BrokerAddress.parse(broker), seconds, bundle)
        typer.echo(f"Listening for {seconds:g} s. To have the bearings checked, walk a tag around meanwhile.", err=True)
    problems = 0
    for verdict in chain(verdicts, checks):
        typer.echo(str(verdict))
        problems += bool(verdict.advice)
    typer.echo(f"{problems or 'No'} problem{'s' * (problems != 1)} found.")
    raise typer.Exit(1 if problems else 0)
