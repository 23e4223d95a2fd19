"""`crossfix backup`."""

from pathlib import Path
from typing import Annotated

import typer

from crossfix.cli.options import Force


def command(
    history: Annotated[
        str,
        typer.Argument(
            metavar="HISTORY",
            envvar="CROSSFIX_HISTORY",
            help="The server's SQLite file, such as crossfix-<site>.db, or postgresql://...",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the backup, which is an SQLite file.")],
    force: Force = False,
) -> None:
    """Copy a history into one file. Its server may go on running."""
    from crossfix.fusion_server.history.backup import back_up

    copied = back_up(history, out, force=force)
    typer.echo(f"Backed up {copied.positions:,} positions and {copied.events:,} events: {out}")
