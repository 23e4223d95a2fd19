"""Storing and finding alerts."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import sqlalchemy as sa

from crossfix.fusion_server.alerts.record import (
    SEARCHED,
    SIGNATURES,
    STAMPS,
    Alert,
    AlertFilter,
    Word,
    merged,
    named,
    stamped,
)
from crossfix.fusion_server.history.assets import bearer_at, chosen
from crossfix.fusion_server.history.database import Database
from crossfix.fusion_server.history.schema import alerts
from crossfix.fusion_server.history.sql import among

_UNCLEARED = alerts.c.cleared_s.is_(None)
_IN_STATE = {
    "active": _UNCLEARED & alerts.c.acknowledged_s.is_(None),
    "acknowledged": _UNCLEARED & alerts.c.acknowledged_s.is_not(None),
    "cleared": ~_UNCLEARED,
}


def write_alerts(connection: sa.Connection, insert: Any, changed: list[Alert]) -> None:
    """Store copies of alerts with a dialect's `insert`. No copy undoes a stamp, so their order does not matter."""
    by_id: dict[int, Alert] = {}
    for alert in changed:
        by_id[alert["id"]] = merged(by_id.get(alert["id"], alert), alert)
    # A file of rows that release 0.2.0 left unwritten has names.
    rows = [{**named(alert, {}), "waiting": alert["state"] == "waiting"} for _, alert in sorted(by_id.items())]
    if kept := [row for row in rows if not (row["waiting"] and row["ended_s"])]:
        statement = insert(alerts)
        stamps = {
            key: sa.func.coalesce(alerts.c[key], statement.excluded[key]) for key in (*STAMPS, *SIGNATURES.values())
        }
        connection.execute(statement.on_conflict_do_update(index_elements=["id"], set_=stamps), kept)
    if over := [{"number": row["id"]} for row in rows if row["waiting"] and row["ended_s"]]:
        connection.execute(alerts.delete().where(alerts.c.id == sa.bindparam("number")), over)


def read_alerts(database: Database, wanted: AlertFilter, limit: int) -> list[Alert]:
    """Return the newest alerts that a filter admits."""
    in_state = sa.or_(*(_IN_STATE[state] for state in wanted.states))
    query = sa.select(alerts).filter_by(**wanted.equalities).where(~alerts.c.waiting, in_state)
    if "cleared" not in wanted.states:
        query = query.where(alerts.c.ended_s.is_(None))  # It says nothing new, but has an index.
    if wanted.start_s is not None:
        query = query.where(alerts.c.time_s >= wanted.start_s)
    if wanted.end_s is not None:
        query = query.where(alerts.c.time_s < wanted.end_s)
    if wanted.before is not None:
        query = query.where(alerts.c.id < wanted.before)
    with database.reading() as connection:
        if wanted.assets is not None:
            query = query.where(
                chosen(connection, wanted.assets, alerts.c.tag, bearer_at(alerts.c.tag, alerts.c.time_s))
            )
        query = query.where(*(_holds(connection, word) for word in wanted.words))
    return _read(database, query.order_by(alerts.c.id.desc()).limit(limit))


def _holds(connection: sa.Connection, word: Word) -> sa.ColumnElement[bool]:
    """Say `Word.is_in` in SQL, but for any bearer of a tag: the caller applies the filter once more.

    SQLite lowers only ASCII letters, so the usual spellings of the others are tried.
    """
    cells: Iterator[sa.ColumnElement[str]] = (
        sa.func.coalesce(sa.cast(alerts.c[key], sa.Text), "", type_=sa.Text) for key in ("zones", *SEARCHED)
    )
    text = sa.func.lower(reduce(lambda left, right: left + "\n" + right, cells), type_=sa.Text)
    spellings = {word.text, word.text.capitalize(), word.text.upper()} if not word.text.isascii() else {word.text}
    ascii_lowered = (spelling.encode().lower().decode() for spelling in sorted(spellings))
    found = (text.contains(spelling, autoescape=True) for spelling in ascii_lowered)
    return sa.or_(*found, among(connection, alerts.c.tag, word.periods))


def alerts_by_id(database: Database, ids: list[int]) -> list[Alert]:
    """Return those of some alerts that are stored."""
    return _read(database, sa.select(alerts).where(alerts.c.id.in_(ids))) if ids else []


def unended_alerts(database: Database) -> list[Alert]:
    """Return the alerts whose conditions still held, waiting ones too, oldest first."""
    return _read(database, sa.select(alerts).where(alerts.c.ended_s.is_(None)).order_by(alerts.c.id))


def alerts_changed_since(database: Database, time_s: float) -> list[Alert]:
    """Return the alerts that were raised, acknowledged or cleared from some time on, and those that began to wait."""
    is_recent = sa.or_(*(alerts.c[key] >= time_s for key in ("time_s", *STAMPS)))
    may_be = alerts.c.ended_s.is_(None) | (alerts.c.ended_s >= time_s)  # It has an index.
    return _read(database, sa.select(alerts).where(may_be, is_recent).order_by(alerts.c.id))


def last_alert_id(database: Database) -> int:
    """Return the highest stored id, or 0."""
    with database.reading() as connection:
        return connection.scalar(sa.select(sa.func.max(alerts.c.id))) or 0


def _read(database: Database, query: sa.Select[Any]) -> list[Alert]:
    with database.reading() as connection:
        rows: list[Any] = [
            {str(key): cell for key, cell in row.items()} for row in connection.execute(query).mappings()
        ]
    for row in rows:
        row["state"] = "waiting" if row.pop("waiting") else "active"
    return list(map(stamped, rows))
