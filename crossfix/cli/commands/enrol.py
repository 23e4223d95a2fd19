"""`crossfix enrol`."""

from pathlib import Path
from typing import Annotated

import typer

from crossfix.cli.options import Force
from crossfix.shared.errors import InputError


def command(
    deployment: Annotated[Path, typer.Argument(metavar="DIR", help="The folder that `init --deploy` wrote.")],
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="ID...", help="Radios that the site need not list yet.")
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="silabs, ublox, report or bluetooth; or for a gateway espresense, openmqttgateway, minew or meraki. "
            "By default that of the other anchors.",
        ),
    ] = None,
    input: Annotated[
        list[str] | None, typer.Option(metavar="[ID=]WHERE", help="A u-blox anchor's serial device or udp://HOST:PORT.")
    ] = None,
    baud: Annotated[int | None, typer.Option(min=1200, max=4_000_000, help="Its speed, if not 115200.")] = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="End these logins, as for a lost anchor.")] = False,
    force: Force = False,
) -> None:
    """Give new anchors and gateways of a deployment their logins, while it runs."""
    from crossfix.ops.deployment import anchor_folders
    from crossfix.ops.deployment.sources import Sources

    if revoke and not ids:
        raise InputError("--revoke needs the ids whose logins are to end")
    if revoke and ids:
        folders = anchor_folders.revoke(deployment, ids, force=force)
        typer.echo(f"Ended the login of {', '.join(ids)}.")
    else:
        folders = anchor_folders.enrol(deployment, ids or [], Sources(source, input or (), baud), force=force)
        if not folders:
            typer.echo("Every anchor of the site has its login. To enrol another radio, give its id.")
    if folders:
        has_sheet = any((folder / anchor_folders.GATEWAY_FILE).exists() for folder in folders)
        entering = f", or enter its {anchor_folders.GATEWAY_FILE} in the gateway" * has_sheet
        typer.echo(f"Copy each folder to its anchor{entering}, as docs/guides/deployment.md says:")
        typer.echo("\n".join(f"  {folder}" for folder in folders))
    if source == "espresense" and '"1883:1883"]' not in (deployment / "docker-compose.yml").read_text(errors="replace"):
        typer.echo(
            f"ESPresense has no TLS. To open port 1883 for it, run `crossfix init --deploy {deployment}`, "
            "and then `docker compose up --detach`."
        )
