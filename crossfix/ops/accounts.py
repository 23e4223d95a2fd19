"""Finding a site's accounts from the command line, and noting changes to them in the audit."""

import getpass
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from crossfix.fusion_server.accounts.account import COMMAND_LINE, Account
from crossfix.fusion_server.accounts.directory import Directory
from crossfix.fusion_server.audit.entries import Action, Entry
from crossfix.fusion_server.audit.trail import Trail
from crossfix.fusion_server.history.backup import for_folders_owner
from crossfix.fusion_server.history.claim import BEAT_S
from crossfix.fusion_server.history.database import Database, default_path, describe, parse_location
from crossfix.fusion_server.history.migrations import version_of
from crossfix.fusion_server.history.schema import SCHEMA_VERSION, writers
from crossfix.shared.errors import InputError
from crossfix.shared.site import load_site


class Manager(NamedTuple):
    """An open history's accounts and audit."""

    directory: Directory
    trail: Trail
    place: str

    def record(self, command: str, done: str, account: Account) -> str:
        """Note a change in the audit, and return a line that tells of it."""
        detail = f"{done} {account.describe()}"
        signed = detail
        with suppress(KeyError, OSError):  # A container's user may have no name.
            signed += f", as {getpass.getuser()}"
        action: Action = "deleted" if command == "remove" else "changed"
        self.trail.record(Entry(time.time(), COMMAND_LINE, None, action, f"crossfix users {command}", detail=signed))
        return f"{detail[0].upper()}{detail[1:]} in {self.place}."


@contextmanager
def managing(location: str | None, *, may_create: bool = False) -> Iterator[Manager]:
    """Open a history, or with no location that of the working folder."""
    if location == "off":
        raise InputError("accounts are kept in the history, so a server with --history off has none to manage")
    place = parse_location(location := location or str(_history_here()))
    if isinstance(place, Path) and not may_create and not place.exists():
        raise InputError(f"there is no history {place}: give the server's --history")
    with for_folders_owner(place) if isinstance(place, Path) else nullcontext():
        database = Database(location)
    with closing(database):
        try:
            _refuse_earlier_server(database)
            yield Manager(
                Directory(database), Trail(database, place if isinstance(place, Path) else None), database.name
            )
        except SQLAlchemyError as error:
            raise InputError(f"{database.name}: {describe(error)}") from error


def _history_here() -> Path:
    if Path("docker-compose.yml").is_file() and Path("site/site.toml").is_file():
        return Path("history/history.db")
    if Path("site.toml").is_file():
        return default_path(load_site(Path("site.toml")).name)
    if len(found := list(Path().glob("crossfix-*.db"))) == 1:
        return found[0]
    raise InputError("give the server's --history, or run this in the folder of its site.toml or its deployment")


def _refuse_earlier_server(database: Database) -> None:
    """Opening a history migrates it, which must not happen under a server of an earlier release."""

    def beats() -> int | None:
        with database.engine.connect() as connection:
            if version_of(connection) < SCHEMA_VERSION and sa.inspect(connection).has_table(writers.name):
                return connection.scalar(sa.select(sa.func.sum(writers.c.beats)))
        return None

    if (before := beats()) is not None:
        time.sleep(2 * BEAT_S)
        if beats() != before:
            raise InputError(f"a server of an earlier release is writing {database.name}: upgrade that server first")
