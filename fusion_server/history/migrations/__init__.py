"""The history's numbered migrations, and bringing a database up to date with them.

Each is an Alembic revision in `versions/`, numbered from 1. A released one never changes. The number is kept in
`crossfix_meta`, not in Alembic's own table, because that is where every release looks before it writes.
"""

import logging
from pathlib import Path

import sqlalchemy as sa

from crossfix.fusion_server.history.schema import SCHEMA_VERSION, meta

logging.getLogger("alembic").setLevel(logging.WARNING)  # It tells of its own workings at the level of INFO.

#: Any number that no other program locks in the same database.
_ADVISORY_LOCK = 0xC205F1


def version_of(connection: sa.Connection) -> int:
    """Return a database's schema version, or 0 if it holds no history."""
    exists = sa.inspect(connection).has_table(meta.name)
    return (connection.scalar(sa.select(meta.c.schema_version)) or 0) if exists else 0


def migrate(connection: sa.Connection, target: int = SCHEMA_VERSION) -> None:
    """Run the migrations that a database lacks, all in the connection's transaction, which must be one that writes."""
    from alembic.migration import MigrationContext  # Alembic is slow to load, and seldom needed.
    from alembic.operations import Operations
    from alembic.script import ScriptDirectory

    if connection.dialect.name == "postgresql":  # Workers may start together, when there is no table to lock yet.
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
    scripts = ScriptDirectory(str(Path(__file__).parent))
    with Operations.context(MigrationContext.configure(connection)):
        for version in range(version_of(connection) + 1, target + 1):
            scripts.get_revision(f"{version:04}").module.upgrade()
            connection.execute(meta.update().values(schema_version=version))
