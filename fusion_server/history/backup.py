"""Copying a whole history. A backup is an SQLite history of the same version, whichever database it came from."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from crossfix.fusion_server.history.database import (
    describe,
    name_of,
    parse_location,
    postgresql_engine,
    readable_version,
    write_transaction,
)
from crossfix.fusion_server.history.migrations import migrate, version_of
from crossfix.fusion_server.history.schema import events, positions, sessions, tables, writers
from crossfix.fusion_server.history.sqlite_file import copy_into, log_files
from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import Target, claim, path_of, staged

ROWS_PER_BATCH = 10_000


class Copied(NamedTuple):
    """How many rows a copy holds."""

    positions: int
    events: int


def back_up(location: str, out: Path, *, force: bool = False) -> Copied:
    """Write a history as it is at one moment, without changing it or holding up its server."""
    source = parse_location(location)
    output = claim(out, "backup", force=force, inputs=[source, *log_files(source)] if isinstance(source, Path) else [])
    if log_files(out)[0].exists():
        raise InputError(f"{out} is a database that is in use: choose another name")
    with snapshot(source) as connection:
        return _copy_to_file(connection, output)


def restore(backup: Path, location: str) -> Copied:
    """Put a backup where there is no history yet."""
    target = parse_location(location)
    with snapshot(backup) as source:
        # SQLite would copy a damaged page as it is, and queries would then miss rows without a word.
        if (verdict := source.exec_driver_sql("PRAGMA integrity_check(1)").scalar_one()) != "ok":
            raise InputError(f"{backup} is damaged ({verdict.splitlines()[-1]}): restore an earlier backup")
        if isinstance(target, Path):
            if in_the_way := [path for path in (target, *log_files(target)) if path.exists() and path.stat().st_size]:
                raise InputError(f"stop the server, and move {' and '.join(map(str, in_the_way))} away first")
            with for_folders_owner(target):
                return _copy_to_file(source, target)
        with _opened(target) as engine, write_transaction(engine) as connection:
            if version_of(connection):
                raise InputError(f"{name_of(target)} holds a history already: restore into a new database")
            _copy_rows(source, connection)
            return _count(connection)


@contextmanager
def for_folders_owner(path: Path) -> Iterator[None]:
    """Give a new file, and any folders made for it, to the owner of the folder that they go into.

    A history is private, so one that root restores would otherwise be closed to a server that runs as its own user.
    """
    path = path.resolve()
    new = [each for each in (path, *path.parents) if not each.exists()]
    yield
    if new:
        owner = new[-1].parent.stat()
        for each in new:
            with suppress(OSError, AttributeError):  # Only root may give a file away, and Windows has no `chown`.
                os.chown(each, owner.st_uid, owner.st_gid, follow_symlinks=False)


@contextmanager
def _opened(place: Path | sa.URL) -> Iterator[sa.Engine]:
    """Give an engine for a database that exists, and name that database in any failure."""
    if isinstance(place, Path) and not place.is_file():
        raise InputError(f"there is no file {place}")
    url = sa.URL.create("sqlite", database=str(place)) if isinstance(place, Path) else place
    engine = sa.create_engine(url, hide_parameters=True) if isinstance(place, Path) else postgresql_engine(url)
    try:
        yield engine
    except (SQLAlchemyError, UnicodeDecodeError) as error:  # The latter comes of a message about a damaged name.
        raise InputError(f"{name_of(place)}: {describe(error)}") from error
    finally:
        engine.dispose()


@contextmanager
def snapshot(place: Path | sa.URL) -> Iterator[sa.Connection]:
    """Give a connection to a history. In PostgreSQL all its queries see the same moment."""
    with _opened(place) as engine, engine.connect() as connection:
        if engine.dialect.name == "postgresql":
            connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
        if not readable_version(connection, name_of(place)):
            raise InputError(f"{name_of(place)} holds no Crossfix history")
        yield connection


def _copy_to_file(source: sa.Connection, target: Target) -> Copied:
    with staged(target, private=True) as partial:
        engine = sa.create_engine(sa.URL.create("sqlite", database=str(partial)), poolclass=sa.NullPool)
        try:
            if source.dialect.name == "sqlite":
                copy_into(source, partial)
            with write_transaction(engine) as connection:
                if source.dialect.name != "sqlite":
                    _copy_rows(source, connection)
                for table in (writers, sessions):  # Nobody is writing the copy, or signed in to it.
                    if sa.inspect(connection).has_table(table.name):
                        connection.execute(table.delete())
                return _count(connection)
        except SQLAlchemyError as error:
            raise InputError(f"cannot copy the history to {path_of(target)}: {describe(error)}") from error


def _copy_rows(source: sa.Connection, target: sa.Connection) -> None:
    """Fill an empty database from one of the other kind, with the tables and columns that the source's version has."""
    migrate(target, version_of(source))
    found = sa.inspect(source)
    for table in tables.sorted_tables:
        if table is not writers and found.has_table(table.name):
            # Today's types say how cells are read. A column that has gone since then has its stored one.
            types = {each["name"]: each["type"] for each in found.get_columns(table.name)}
            types |= {column.name: column.type for column in table.columns if column.name in types}
            then = sa.table(table.name, *(sa.column(name, kind) for name, kind in types.items()))
            target.execute(then.delete())  # The migrations put a row into the table of metadata.
            rows = source.execute(then.select().execution_options(yield_per=ROWS_PER_BATCH))
            for batch in rows.mappings().partitions():
                target.execute(then.insert(), [dict(row) for row in batch])


def _count(connection: sa.Connection) -> Copied:
    counts = (sa.select(sa.func.count()).select_from(table) for table in (positions, events))
    return Copied(*(connection.execute(count).scalar_one() for count in counts))
