"""`crossfix credentials`."""

from pathlib import Path
from typing import Annotated

import typer

from crossfix.cli.options import Force, SiteFile


def command(
    site_file: SiteFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where they are kept. Those already there stay.")],
    force: Force = False,
) -> None:
    """Make a site's passwords and tokens, and Mosquitto's password file and ACL."""
    from crossfix.ops.deployment.credentials import write_credentials
    from crossfix.shared.site import load_site

    write_credentials(load_site(site_file), out, force=force)
    typer.echo(f"Credentials are in {out}. The API's token is in {out / 'server' / 'token'}.")
