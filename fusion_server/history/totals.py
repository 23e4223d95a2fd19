"""Storing each tag's daily totals, which outlast its positions.

A year of a thousand tags is millions of sums, too many to fetch as rows while somebody waits. So a row holds up to
`BLOCK_DAYS` of one tag under one bearer, as packed arrays. The day that is being summed has small rows of its own.
"""

import math
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from crossfix.fusion_server.assets.ledger import Period
from crossfix.fusion_server.history.schema import summing, totals
from crossfix.fusion_server.history.sql import among, insert_new

#: The stored bytes depend on these four, so changing one takes a migration. A day counts from 1 January 1970.
BLOCK_DAYS = 32
OPEN_BLOCK = -1
DAY = np.dtype([("day", "<u2"), ("heard_s", "<f4"), ("moving_s", "<f4"), ("distance_m", "<f4")])
#: A day's time in one zone, which is an index into `summing.zones`. Each moment of a zone is also divided equally among
#: the tags in it, and among those of one kind. These shares add up to the time for which any of them was there.
STAY = np.dtype(
    [
        *((name, "<u2") for name in ("day", "zone", "visits")),
        *((name, "<f4") for name in ("duration_s", "share_s", "kind_share_s")),
    ]
)


class TotalsRow(NamedTuple):
    """A row of the table. `since_s` is the start of the tag's period, and so tells whose totals they are."""

    block: int
    tag: str
    since_s: float
    days: bytes
    stays: bytes
    #: In the open block, where the tag's `Odometer` stands.
    odometer: bytes | None = None


def note_late(connection: sa.Connection, time_s: float) -> None:
    """Have the totals summed anew from some time on, if they are past it: a position or a bearer has come late."""
    connection.execute(_lateness(), {"time_s": time_s})


@cache
def _lateness() -> sa.Update:
    time_s = sa.bindparam("time_s", type_=sa.Double)
    earliest = summing.c.late_s.is_(None) | (summing.c.late_s > time_s)
    late = summing.update().where(summing.c.summed_s > time_s, earliest)
    return late.values(late_s=time_s, stamp=summing.c.stamp + 1)


def read_totals(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[TotalsRow]:
    """Return the rows that meet some conditions."""
    return list(map(TotalsRow._make, connection.execute(totals.select().where(*conditions)).all()))


def replace_open_day(connection: sa.Connection, rows: Iterable[TotalsRow]) -> None:
    """Store the day that is being summed."""
    connection.execute(totals.delete().where(totals.c.block == OPEN_BLOCK))
    insert_new(connection, totals, [row._asdict() for row in rows])


def append_day(connection: sa.Connection, day: int, rows: list[TotalsRow]) -> None:
    """Add the rows of a day that is complete to their block."""
    own = totals.c.block == day // BLOCK_DAYS, among(connection, totals.c.tag, {row.tag for row in rows})
    merged = {(row.tag, row.since_s): row for row in read_totals(connection, *own)}
    for _, tag, since_s, days, stays, _ in rows:
        old = merged.get((tag, since_s)) or TotalsRow(day // BLOCK_DAYS, tag, since_s, b"", b"")
        merged[tag, since_s] = old._replace(days=old.days + days, stays=old.stays + stays)
    connection.execute(totals.delete().where(*own))
    insert_new(connection, totals, [row._asdict() for row in merged.values()])


def keep_days(connection: sa.Connection, first_day: float, end_day: float) -> None:
    """Delete the totals of all days but some. The first is included and the end is not; either may be infinite."""
    edges = [OPEN_BLOCK, *(int(day // BLOCK_DAYS) for day in (first_day, end_day) if math.isfinite(day))]
    kept = []
    for row in read_totals(connection, totals.c.block.in_(edges)):
        days, stays = np.frombuffer(row.days, DAY), np.frombuffer(row.stays, STAY)
        days, stays = (each[(each["day"] >= first_day) & (each["day"] < end_day)] for each in (days, stays))
        if len(days):
            kept.append(row._replace(days=days.tobytes(), stays=stays.tobytes())._asdict())
    start_day = sa.cast(totals.c.block * BLOCK_DAYS, sa.Double)
    connection.execute(
        totals.delete().where(totals.c.block.in_(edges) | (start_day < first_day) | (start_day >= end_day))
    )
    insert_new(connection, totals, kept)


def erase_totals(connection: sa.Connection, period: Period) -> None:
    """Delete the totals of a period. The new stamp keeps sums that are under way from bringing them back."""
    connection.execute(summing.update().values(stamp=summing.c.stamp + 1))
    within = totals.c.since_s >= period.start_s, totals.c.since_s < period.end_s
    connection.execute(totals.delete().where(totals.c.tag == period.tag, *within))
