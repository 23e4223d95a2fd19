"""Storing which webhooks and e-mails have been delivered, for a server on another machine to go on from."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from crossfix.fusion_server.history.schema import deliveries
from crossfix.fusion_server.history.sql import insert_new

#: In place of a letter's id, in the row whose time is a receiver's `since_s`.
_SINCE = ""


class Delivered(NamedTuple):
    """A receiver has had all letters from before a time, and those with some ids."""

    since_s: float
    ids: set[str]


def read_deliveries(connection: sa.Connection) -> dict[str, Delivered]:
    """Return what each receiver has had."""
    rows = connection.execute(sa.select(deliveries)).all()
    found = {row.receiver: Delivered(row.time_s, set()) for row in rows if row.letter == _SINCE}
    for row in (row for row in rows if row.receiver in found):
        found[row.receiver].ids.add(row.letter)
    return found


def add_deliveries(connection: sa.Connection, receiver: str, letters: Iterable[tuple[str, float]]) -> None:
    """Note that a receiver has had some letters, each given by its id and time."""
    insert_new(connection, deliveries, [{"receiver": receiver, "letter": id, "time_s": at_s} for id, at_s in letters])


def move_deliveries(connection: sa.Connection, since_s: Mapping[str, float]) -> None:
    """Set each receiver's `since_s`. Drop the rows that this covers, and those of all other receivers."""
    connection.execute(deliveries.delete().where(deliveries.c.receiver.not_in(since_s)))
    for receiver, time_s in since_s.items():
        covered = (deliveries.c.time_s < time_s) | (deliveries.c.letter == _SINCE)
        connection.execute(deliveries.delete().where(deliveries.c.receiver == receiver, covered))
        add_deliveries(connection, receiver, [(_SINCE, time_s)])
