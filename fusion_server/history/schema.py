"""The history's tables, and opening a database that holds them."""

from pathlib import Path
from typing import Any

import sqlalchemy as sa

from crossfix.shared.errors import InputError

SCHEMA_VERSION = 1
TIMEOUT_S = 3

#: Names hold no control characters, so this can stand between them.
SEPARATOR = "\n"


class ZoneNames(sa.TypeDecorator[tuple[str, ...]]):
    """Names in one text cell, with a separator before and after each."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: tuple[str, ...] | None, dialect: sa.Dialect) -> str:
        """Join names."""
        return SEPARATOR.join(["", *(value or ()), ""])

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> tuple[str, ...]:
        """Split them."""
        return tuple((value or "").split(SEPARATOR)[1:-1])


tables = sa.MetaData()
meta = sa.Table(
    "crossfix_meta",
    tables,
    sa.Column("schema_version", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("last_event_id", sa.BigInteger, nullable=False),
)
positions = sa.Table(
    "crossfix_positions",
    tables,
    sa.Column("tag", sa.Text, nullable=False),
    sa.Column("sequence", sa.BigInteger, nullable=False),
    sa.Column("time_s", sa.Double, nullable=False),
    *(sa.Column(name, sa.Double, nullable=False) for name in ("x_m", "y_m", "z_m", "radius95_m")),
    sa.Column("anchors", sa.Integer, nullable=False),
    sa.Column("zones", ZoneNames, nullable=False),
    sa.PrimaryKeyConstraint("tag", "time_s", "sequence"),
    sa.Index("crossfix_positions_by_time", "time_s"),
    sqlite_with_rowid=False,
)
events = sa.Table(
    "crossfix_events",
    tables,
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("type", sa.Text, nullable=False),
    sa.Column("tag", sa.Text, nullable=False),
    sa.Column("zone", sa.Text),
    sa.Column("zones", ZoneNames, nullable=False),
    *(sa.Column(name, sa.Double, nullable=False) for name in ("time_s", "x_m", "y_m")),
    # A commit whose answer was lost is sent again, perhaps under new ids. This keeps its events from doubling.
    sa.Index("crossfix_events_once", "tag", "time_s", "type", sa.text("coalesce(zone, '')"), unique=True),
    sa.Index("crossfix_events_by_time", "time_s"),
    sqlite_with_rowid=False,
)
#: The tags that have not been lost, which a restarted server takes up again.
present = sa.Table("crossfix_present", tables, sa.Column("tag", sa.Text, primary_key=True))


def open_database(location: str) -> sa.Engine:
    """Return the engine for a PostgreSQL or SQLite URL, or an SQLite file's path. It does not connect yet."""
    try:
        url = sa.make_url(location) if "://" in location else sa.URL.create("sqlite", database=location)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("unknown")
    if url.get_backend_name() in ("postgresql", "postgres"):
        limits = {"connect_timeout": TIMEOUT_S, "tcp_user_timeout": 10_000}
        return sa.create_engine(
            url.set(drivername="postgresql+psycopg"), connect_args=limits, pool_pre_ping=True, hide_parameters=True
        )
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise InputError("--history must be a file's path, sqlite:///PATH, postgresql://USER:PASSWORD@HOST/NAME or off")
    path = Path(str(url.database))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)  # Positions are personal data. SQLite gives its journal the same mode.
    except OSError as error:
        raise InputError(f"cannot keep history in {path}: {error.strerror}. Choose another --history") from error
    engine = sa.create_engine(url, connect_args={"timeout": TIMEOUT_S}, hide_parameters=True)
    sa.event.listen(engine, "connect", _tune_sqlite)
    return engine


def prepare(engine: sa.Engine) -> None:
    """Make the tables in a new database, and refuse one that a later release wrote."""
    with engine.begin() as connection:
        if engine.dialect.name == "postgresql":  # Several workers may start at once.
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(0xC205F1)))
        meta.create(connection, checkfirst=True)
        version = connection.scalar(sa.select(meta.c.schema_version))
        if version is None:
            tables.create_all(connection)
            connection.execute(meta.insert().values(schema_version=SCHEMA_VERSION, last_event_id=0))
        elif version != SCHEMA_VERSION:
            raise InputError(
                f"{engine.url.database} has history of version {version}; this release reads {SCHEMA_VERSION}"
            )


def _tune_sqlite(connection: Any, _record: Any) -> None:
    for pragma in ("journal_mode = WAL", "synchronous = NORMAL", "secure_delete = ON", "wal_autocheckpoint = 10000"):
        connection.execute(f"PRAGMA {pragma}")
