"""Finding stored telemetry and presses."""

from typing import Any

import sqlalchemy as sa

from crossfix.fusion_server.history.last_seen import stored_tags
from crossfix.fusion_server.history.schema import telemetry
from crossfix.fusion_server.history.sql import given, records
from crossfix.fusion_server.telemetry.records import TagTelemetry


def last_telemetry(connection: sa.Connection) -> list[TagTelemetry]:
    """Return each tag's last row, the oldest first."""
    tag, other = given(connection, zip(stored_tags(connection, telemetry)))[0].as_string(), telemetry.alias()
    last_s = sa.select(sa.func.max(other.c.time_s)).where(other.c.tag == tag).correlate_except(other).scalar_subquery()
    query = sa.select(telemetry).where(sa.tuple_(telemetry.c.tag, telemetry.c.time_s).in_(sa.select(tag, last_s)))
    return records(connection, query.order_by(telemetry.c.time_s))


def newest_rows(
    connection: sa.Connection,
    table: sa.Table,
    conditions: list[sa.ColumnElement[bool]],
    before: tuple[float, str] | None,
    limit: int,
) -> list[Any]:
    """Return a page of telemetry or presses, newest first. A row's key is its time, and its id or else its tag."""
    key = table.c.time_s, table.c.tag if table is telemetry else table.c.id
    if before is not None:
        conditions = [*conditions, key[0] <= before[0], (key[0] < before[0]) | (key[1] < before[1])]
    return records(connection, sa.select(table).where(*conditions).order_by(key[0].desc(), key[1].desc()).limit(limit))
