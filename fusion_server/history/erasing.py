"""Deleting what is stored of a tag, for all time or for the period of one bearer."""

import hashlib
import math
from functools import lru_cache

import sqlalchemy as sa

from crossfix.fusion_server.assets.ledger import Period
from crossfix.fusion_server.history.changes import Changes
from crossfix.fusion_server.history.schema import (
    DATED,
    assets,
    erased,
    erased_periods,
    events,
    keys,
    meta,
    periods,
    positions,
    present,
    rewound,
)
from crossfix.fusion_server.history.sql import insert_new
from crossfix.fusion_server.history.totals import erase_totals
from crossfix.fusion_server.history.visits import erase_visits


def note_erasure(connection: sa.Connection, period: Period, utc_s: float) -> None:
    """Keep out the rows that still wait in some worker: those of a period that has ended, or else all up to a time."""
    digest = _digest(period.tag)
    connection.execute(meta.update().values(erasures=meta.c.erasures + 1))
    if period.end_s < math.inf:
        insert_new(
            connection, erased_periods, [{"tag_digest": digest, "start_s": period.start_s, "end_s": period.end_s}]
        )
    else:
        connection.execute(erased.delete().where(erased.c.tag_digest == digest))
        connection.execute(erased.insert().values(tag_digest=digest, time_s=utc_s))


def erase_rows(connection: sa.Connection, period: Period) -> int:
    """Delete all rows of a period, and return the number of positions and events."""
    erase_totals(connection, period)
    erase_visits(connection, period)
    if period.end_s == math.inf:
        connection.execute(present.delete().where(present.c.tag == period.tag))
    rows = 0
    for table in (*DATED, rewound):
        within = table.c.tag == period.tag, table.c.time_s >= period.start_s, table.c.time_s < period.end_s
        count = connection.execute(table.delete().where(*within)).rowcount
        rows += count if table in (positions, events) else 0
    return rows


def erase_bearers(connection: sa.Connection, period: Period) -> None:
    """Delete what was entered of a tag's bearers in some period."""
    within = periods.c.tag == period.tag, periods.c.end_s > period.start_s, periods.c.start_s < period.end_s
    connection.execute(assets.delete().where(assets.c.id.in_(sa.select(periods.c.asset).where(*within))))
    if period.is_all_time:
        connection.execute(periods.delete().where(*within))
        connection.execute(keys.delete().where(keys.c.tag == period.tag))


class Erasures:
    """One writer's copy of what `note_erasure` has stored."""

    def __init__(self) -> None:
        self._count = 0
        self._until_s: dict[str, float] = {}
        self._periods_s: dict[str, list[tuple[float, float]]] = {}

    def without_erased(self, connection: sa.Connection, changes: Changes, count: int) -> Changes:
        """Leave out of some changes what has been deleted, given the number of erasures that `meta` counts."""
        if count != self._count:
            self._until_s = {row.tag_digest: row.time_s for row in connection.execute(sa.select(erased))}
            self._periods_s = {}
            for digest, start_s, end_s in connection.execute(sa.select(erased_periods)):
                self._periods_s.setdefault(digest, []).append((start_s, end_s))
            self._count = count
        if not self._until_s and not self._periods_s:
            return changes
        digests = {tag: _digest(tag) for tag in changes.tags}
        if ended := [Period(tag, *each) for tag, key in digests.items() for each in self._periods_s.get(key, ())]:
            changes = changes.without(ended)
        if not (erased_s := {tag: self._until_s[key] for tag, key in digests.items() if key in self._until_s}):
            return changes
        returned = connection.scalars(sa.select(present.c.tag).where(present.c.tag.in_(erased_s)))
        return changes.since(erased_s, set(returned))


@lru_cache(1 << 16)
def _digest(tag: str) -> str:
    return hashlib.sha256(tag.encode()).hexdigest()
