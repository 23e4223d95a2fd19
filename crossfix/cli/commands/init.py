"""`crossfix init`."""

from pathlib import Path
from typing import Annotated

import typer

from crossfix.cli.options import Force
from crossfix.shared.errors import InputError


def command(
    room: Annotated[
        str | None, typer.Option(metavar="WxDxH", help="Write a site file for this room, in metres.")
    ] = None,
    board: Annotated[str, typer.Option(help="BRD4191A, a BRD4185A mode, ublox, gateway, or none.")] = "BRD4191A",
    anchors: Annotated[int | None, typer.Option(min=2, max=4096, help="By default one about every 5 m.")] = None,
    name: Annotated[str, typer.Option(help="The site's name.")] = "site",
    site: Annotated[
        Path | None,
        typer.Option(
            "--site", "--out", metavar="FILE", help="The site file to write or deploy: site.toml, or the deployed one."
        ),
    ] = None,
    deploy: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a compose file, credentials and systemd units here.")
    ] = None,
    broker_host: Annotated[
        str | None, typer.Option(metavar="HOST", help="How anchors reach the server. At first <this host>.local.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="BUNDLE", help='builtin, or a bundle, in place of the site file\'s model. "" undoes that.'
        ),
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The anchors' source: silabs, ublox, report, bluetooth, or a make of gateway."
        ),
    ] = None,
    input: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[ID=]WHERE", help="The serial device or udp://HOST:PORT of all u-blox anchors, or of one."
        ),
    ] = None,
    baud: Annotated[int | None, typer.Option(min=1200, max=4_000_000, help="Their speed, if not 115200.")] = None,
    standby: Annotated[
        bool | None, typer.Option("--standby/--no-standby", help="Deploy a second server that takes over, and a proxy.")
    ] = None,
    force: Force = False,
) -> None:
    """Write a site file for a room, or a deployment for a site. A deployment remembers its options."""
    import tomllib

    from pydantic import ValidationError

    from crossfix.ops.deployment.first_site import first_site
    from crossfix.shared.files.outputs import claim, write_files
    from crossfix.shared.site import Site
    from crossfix.shared.site.schema import explain

    if room is None and deploy is None:
        raise InputError("give --room 8x6x2.8 to write a site file, or --deploy DIR to write a deployment for one")
    deployed = deploy and deploy / "site" / "site.toml"
    site = site or (deployed if room is None and deployed and deployed.exists() else Path("site.toml"))
    if room is not None:
        text = first_site(name, room, board, anchors)
        try:
            Site.model_validate(tomllib.loads(text))
        except ValidationError as error:
            raise InputError(explain(error)) from error
        write_files({claim(site, "init", force=force): text.encode()})
        typer.echo(f"Wrote {site}. Put in your anchors' ids and positions, then run:")
        typer.echo(f"  crossfix demo --site {site}                  to try it with simulated tags")
        typer.echo(f"  crossfix init --site {site} --deploy deploy  to put it into service")
    if deploy is not None:
        from crossfix.ops.deployment.folder import write_deployment
        from crossfix.ops.deployment.sources import Sources

        sources = Sources(source, input or (), baud)
        tls = write_deployment(site, deploy, broker_host, model, sources, standby=standby, force=force)
        typer.echo(
            f"Wrote {deploy} for the site in {site}.\n"
            f"Its anchors will connect to {tls.host} on port {tls.port} (see --broker-host).\n"
            "  In the Crossfix folder:  docker build --target server --tag crossfix-server .\n"
            f"  In {deploy}:  docker compose up --detach --remove-orphans\n"
            f"  Open http://127.0.0.1:8000 with the token in {deploy / 'credentials' / 'server' / 'token'}\n"
            f"  Copy each folder in {deploy / 'anchors'} to its anchor, as docs/guides/deployment.md says."
        )
