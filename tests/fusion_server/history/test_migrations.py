from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from crossfix.fusion_server.history import database, migrations
from crossfix.fusion_server.history.schema import SCHEMA_VERSION, meta, tables
from crossfix.fusion_server.history.store import Store
from crossfix.shared.errors import InputError


@pytest.mark.filterwarnings("ignore:.*expression-based index")
def test_the_migrations_make_the_tables_that_the_code_uses(location):
    assert int(ScriptDirectory(str(Path(migrations.__file__).parent)).get_current_head()) == SCHEMA_VERSION
    with Store(location).database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables) == []
        assert migrations.version_of(connection) == SCHEMA_VERSION


def test_a_later_schema_is_refused(location, writer):
    with Store(location).database.writing() as connection:
        connection.execute(sa.update(meta).values(schema_version=99))
    with pytest.raises(InputError, match="version 99"):
        writer(location)


def test_a_migration_that_fails_changes_nothing(location):
    engine = Store(location).database.engine
    with database.write_transaction(engine) as connection:
        migrations.migrate(connection, 1)
        connection.exec_driver_sql("CREATE TABLE crossfix_erased (in_the_way INTEGER)")
    with pytest.raises(sa.exc.DBAPIError, match="crossfix_erased"):
        Store(location).last_event_id()
    with engine.connect() as connection:
        columns = [column["name"] for column in sa.inspect(connection).get_columns("crossfix_positions")]
        assert (migrations.version_of(connection), columns[-1]) == (1, "zones")
