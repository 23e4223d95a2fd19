"""The few things that SQLite and PostgreSQL say differently, or need to be told how to do quickly."""

from collections.abc import Iterable, Sequence
from functools import cache
from operator import itemgetter
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from crossfix.fusion_server.history.schema import positions

#: SQLite has no JSON type, and would cast to a number.
_JSON_TEXT = sa.JSON().with_variant(sa.Text(), "sqlite")


def insert_new(connection: sa.Connection, table: sa.Table, rows: Sequence[Any]) -> None:
    """Insert the rows whose keys the table lacks."""
    if not rows:
        return
    if connection.dialect.name != "sqlite":
        connection.execute(postgresql.insert(table).on_conflict_do_nothing(), rows)
        return
    # SQLAlchemy takes longer over each row's parameters than SQLite does to store it, so they are made by the column.
    columns = [map(itemgetter(column.name), rows) for column in table.columns]
    converters = [column.type.bind_processor(connection.dialect) for column in table.columns]
    cells = [map(convert, own) if convert else own for own, convert in zip(columns, converters, strict=True)]
    connection.exec_driver_sql(_sqlite_insert(table), list(zip(*cells, strict=True)))


@cache
def _sqlite_insert(table: sa.Table) -> str:
    return str(sqlite.insert(table).on_conflict_do_nothing().compile(dialect=sqlite.dialect()))


def given(connection: sa.Connection, rows: Iterable[Sequence[str | float]]) -> sa.ColumnElement[Any]:
    """Pass any number of rows to a query as one JSON parameter. `result[0].as_string()` selects their first cells."""
    return _unpacked(connection.dialect.name, sa.literal(list(rows), sa.JSON))


def to_be_given(dialect: str) -> sa.ColumnElement[Any]:
    """As `given`, for a statement that is built once and takes a list as its parameter `rows`.

    Building a statement takes ten times as long as running it, so those of every write are kept.
    """
    return _unpacked(dialect, sa.bindparam("rows", type_=sa.JSON))


def _unpacked(dialect: str, rows: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    unpack = sa.func.json_each if dialect == "sqlite" else sa.func.json_array_elements
    return unpack(sa.cast(rows, _JSON_TEXT)).table_valued(sa.column("value", sa.JSON)).c.value


def among(connection: sa.Connection, column: sa.ColumnElement[str], texts: Iterable[str]) -> sa.ColumnElement[bool]:
    """Say `column IN texts`, for more texts than a statement can have parameters."""
    return column.in_(sa.select(given(connection, zip(texts))[0].as_string()))


def last_time_s(tag: sa.ColumnElement[str], until_s: sa.ColumnElement[float] | None = None) -> sa.ScalarSelect[float]:
    """Give the time of a tag's last stored position, or of its last up to some time. It is one look into the key."""
    other = positions.alias()
    query = sa.select(sa.func.max(other.c.time_s)).where(other.c.tag == tag).correlate_except(other)
    return (query if until_s is None else query.where(other.c.time_s <= until_s)).scalar_subquery()


def first_time_s(tag: sa.ColumnElement[str], from_s: sa.ColumnElement[float] | float) -> sa.ScalarSelect[float]:
    """Give the time of a tag's first stored position from some time on."""
    other = positions.alias()
    query = sa.select(sa.func.min(other.c.time_s)).where(other.c.tag == tag, other.c.time_s >= from_s)
    return query.correlate_except(other).scalar_subquery()


def records(connection: sa.Connection, query: sa.Select[Any], parameters: dict[str, Any] | None = None) -> list[Any]:
    """Return a query's rows as dictionaries."""
    result = connection.execute(query, parameters)
    names = [str(name) for name in result.keys()]  # noqa: SIM118
    return [dict(zip(names, row, strict=True)) for row in result.all()]
