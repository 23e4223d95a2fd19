"""The one row that holds what a site has learned, which all of its servers share."""

import secrets
import zlib
from typing import Any

import orjson
import sqlalchemy as sa

from crossfix.fusion_server.history.schema import learning
from crossfix.fusion_server.history.sql import insert_new


def read_stamp(connection: sa.Connection) -> int | None:
    """Return a number that changes whenever the row does, or None if there is no row."""
    return connection.scalar(sa.select(learning.c.stamp))


def read_learning(connection: sa.Connection, *, with_sample: bool) -> tuple[Any, Any]:
    """Return the knowledge and, if wanted and there, the sample, as JSON values. Raises ValueError if damaged."""
    query = sa.select(learning.c.knowledge, learning.c.sample if with_sample else sa.null())
    knowledge, sample = connection.execute(query).one()
    try:
        return orjson.loads(knowledge), sample and orjson.loads(zlib.decompress(sample))
    except zlib.error as error:
        raise ValueError(f"its sample: {error}") from error


def learning_row(knowledge: Any, sample: Any) -> dict[str, Any]:
    """Make a row of JSON values, with a new stamp. This takes a while, so do it before the transaction."""
    packed = sample and zlib.compress(orjson.dumps(sample), 1)
    return {"id": 1, "stamp": secrets.randbits(63), "knowledge": orjson.dumps(knowledge).decode(), "sample": packed}


def write_learning(connection: sa.Connection, row: dict[str, Any], *, over: int | None, force: bool = False) -> bool:
    """Store a row, unless another server has stored one since that with the stamp `over`. Say if it was stored."""
    insert_new(connection, learning, [row])
    connection.execute(learning.update().where(sa.true() if force else learning.c.stamp == over).values(row))
    return bool(read_stamp(connection) == row["stamp"])
