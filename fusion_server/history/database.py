"""Opening the database that holds a history, and its transactions."""

import logging
import re
import secrets
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from crossfix.fusion_server.history.migrations import migrate, version_of
from crossfix.fusion_server.history.schema import SCHEMA_VERSION
from crossfix.fusion_server.history.sqlite_file import TIMEOUT_S, SqliteFile
from crossfix.shared.errors import InputError

log = logging.getLogger(__name__)


class RefusedError(InputError):
    """This server must not write this history, and trying again would not help."""


class UnavailableError(SQLAlchemyError):
    """The history cannot be used just now."""


def default_path(site_name: str) -> Path:
    """Return where a site's history is kept unless the user says otherwise."""
    return Path("crossfix-" + re.sub(r"[^\w-]", "_", site_name) + ".db")


def parse_location(location: str) -> Path | sa.URL:
    """Return the path of an SQLite history, or the URL of one in PostgreSQL."""
    try:
        url = sa.make_url(location) if "://" in location else sa.URL.create("sqlite", database=location)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("unknown")
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise InputError("a history is a file's path, sqlite:///PATH or postgresql://USER:PASSWORD@HOST/NAME")
    return Path(str(url.database))


def name_of(place: Path | sa.URL) -> str:
    """Say where a history is, without any password."""
    return str(place if isinstance(place, Path) else place.set(query={}))


def application_name(database_id: str) -> str:
    """Return the name under which PostgreSQL lists the sessions of one `Database`."""
    return f"crossfix {database_id}".strip()


def postgresql_engine(url: sa.URL, database_id: str = "") -> sa.Engine:
    """Return an engine that soon notices a server that has gone. It does not connect yet."""
    limits = {
        "connect_timeout": TIMEOUT_S,
        "tcp_user_timeout": 10_000,
        "application_name": application_name(database_id),
    }
    return sa.create_engine(
        url.set(drivername="postgresql+psycopg"), connect_args=limits, pool_pre_ping=True, hide_parameters=True
    )


def describe(error: Exception) -> str:
    """Return the driver's own words for a failure, without the statement."""
    return str(getattr(error, "orig", None) or error).partition("\n")[0]


def readable_version(connection: sa.Connection, name: str) -> int:
    """Return a database's schema version, and refuse one that a later release wrote."""
    if (version := version_of(connection)) > SCHEMA_VERSION:
        raise RefusedError(
            f"{name} has history of version {version}, and this release reads up to {SCHEMA_VERSION}. "
            "Upgrade Crossfix, or restore a backup from before the upgrade"
        )
    return version


@contextmanager
def write_transaction(engine: sa.Engine) -> Iterator[sa.Connection]:
    """Give a transaction that waits at most `TIMEOUT_S` for a lock. In SQLite no other writes until it ends."""
    with engine.begin() as connection:
        sqlite = engine.dialect.name == "sqlite"
        connection.exec_driver_sql("BEGIN IMMEDIATE" if sqlite else f"SET LOCAL lock_timeout = '{TIMEOUT_S}s'")
        yield connection


class Database:
    """Safe to use from any thread. It connects and migrates at first use, so the database may be away at first."""

    def __init__(self, location: str) -> None:
        place = parse_location(location)
        self.name, self.id = name_of(place), secrets.token_hex(8)
        #: A server sets this to its `Claim.may_commit`.
        self.may_commit: Callable[[sa.Connection], bool] = lambda _connection: True
        #: None with PostgreSQL.
        self.file: SqliteFile | None = None
        if isinstance(place, Path):
            self.file = SqliteFile(place)
            self.engine = self.file.engine
        else:
            self.engine = postgresql_engine(place, self.id)
        #: Whether `close` has been called. A query would open it again, so whatever polls it must stop.
        self.closed = False
        self._prepared = False
        self._preparing = threading.Lock()

    def reading(self) -> sa.Connection:
        """Return a connection for queries, to use as a context manager."""
        self._prepare()
        return self.engine.connect()

    @contextmanager
    def writing(self, *, checks_claim: bool = False) -> Iterator[sa.Connection]:
        """Give a transaction for changes. It fails if the server has lost its claim, unless it `checks_claim`."""
        self._prepare()
        with write_transaction(self.engine) as connection:
            yield connection
            if not (checks_claim or self.may_commit(connection)):
                raise UnavailableError("this server has no claim on the history just now")

    def recover(self) -> None:
        """After a failure, make sure of what is at the location before it is used again. No write may be under way."""
        with self._preparing:
            self._prepared = False
            if self.file and self.file.moved:
                self.file.rescue()

    def close(self) -> None:
        """Close all connections."""
        self._prepared, self.closed = False, True
        (self.file.close if self.file else self.engine.dispose)()

    def _prepare(self) -> None:
        with self._preparing:
            if self.file and self.file.moved:
                raise UnavailableError(f"{self.name} has been removed or replaced")
            if self._prepared:
                return
            try:
                if self.file:
                    self.file.hold()
                with self.engine.connect() as connection:
                    version = readable_version(connection, self.name)
            except DBAPIError as error:
                if getattr(error.orig, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
                    raise RefusedError(f"{self.name} is not an SQLite database. Choose another --history") from error
                raise
            if version < SCHEMA_VERSION:
                with write_transaction(self.engine) as connection:
                    migrate(connection)
                if version:
                    log.info("migrated %s from version %d to %d", self.name, version, SCHEMA_VERSION)
            self._prepared = True


def files_beside(database: Database, site_name: str) -> Path:
    """Return the path with which the names of a server's other files begin."""
    return database.file.path if database.file else default_path(site_name)
