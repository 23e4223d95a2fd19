"""`crossfix restore`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    backup: Annotated[Path, typer.Argument(metavar="BACKUP", help="A file from `crossfix backup`.")],
    history: Annotated[str, typer.Option(metavar="PATH|URL", help="A new SQLite file, or an empty postgresql://...")],
) -> None:
    """Make a history from a backup. It never replaces one."""
    from crossfix.fusion_server.history.backup import restore

    copied = restore(backup, history)
    typer.echo(f"Restored {copied.positions:,} positions and {copied.events:,} events")
