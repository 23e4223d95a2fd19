"""The table of tags' keys, which all of a site's servers share."""

import secrets
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from crossfix.fusion_server.history.schema import keys
from crossfix.fusion_server.history.sql import insert_new


class Row(NamedTuple):
    """One tag's keys, as they are stored."""

    tag: str
    irk: bytes | None
    bthome_key: bytes | None
    entry: int
    counter: int


def read_stamp(connection: sa.Connection) -> tuple[int, int]:
    """Return two numbers that change whenever a key does."""
    rows, total = connection.execute(sa.select(sa.func.count(), sa.func.sum(keys.c.stamp))).one()
    return rows, int(total or 0)


def read_keys(connection: sa.Connection) -> list[Row]:
    """Return all keys."""
    return [Row(*row) for row in connection.execute(sa.select(*(keys.c[name] for name in Row._fields)))]


def write_keys(connection: sa.Connection, tag: str, changes: Mapping[str, bytes | None]) -> None:
    """Replace some of a tag's keys, and remove its row if none is left."""
    stamp = secrets.randbits(40)  # The sum of all rows' must fit 63 bits.
    insert_new(connection, keys, [Row(tag, None, None, stamp, -1)._asdict() | {"stamp": stamp}])
    values: dict[str, Any] = {"entry": stamp, "counter": -1} if "bthome_key" in changes else {}
    connection.execute(keys.update().where(keys.c.tag == tag).values(**values, **changes, stamp=stamp))
    connection.execute(keys.delete().where(keys.c.irk.is_(None), keys.c.bthome_key.is_(None)))


def write_counters(connection: sa.Connection, counters: Iterable[tuple[str, int, int]]) -> None:
    """Store each (tag, entry, counter), unless that key has been entered anew meanwhile."""
    same_key = keys.c.tag == sa.bindparam("of"), keys.c.entry == sa.bindparam("under")
    rows = [{"of": tag, "under": entry, "counter": counter} for tag, entry, counter in counters]
    connection.execute(keys.update().where(*same_key), rows)
