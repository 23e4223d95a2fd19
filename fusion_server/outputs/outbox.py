"""The webhooks and e-mails that wait to be delivered, and how far each receiver has got."""

import math
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from crossfix.fusion_server.assets.ledger import Period
from crossfix.fusion_server.history.database import UnavailableError
from crossfix.fusion_server.history.pace import ExpiryPace, Pacer
from crossfix.fusion_server.history.sqlite_file import SqliteFile

#: At most this many messages wait: about 400 MB in a file, or 40 MB in memory.
MAX_IN_FILE, MAX_IN_MEMORY = 1_000_000, 100_000

_tables = sa.MetaData()
_letters = sa.Table(
    "letters",
    _tables,
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("type", sa.Text, nullable=False),
    sa.Column("tag", sa.Text),
    sa.Column("time_s", sa.Double, nullable=False, index=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sqlite_autoincrement=True,  # No number is used twice.
)
#: By receiver, the number of the last letter that it has taken. By source, the last id that was put into a letter.
#: As `expiry`, the time before which letters have been given up.
_marks = sa.Table(
    "marks", _tables, sa.Column("name", sa.Text, primary_key=True), sa.Column("number", sa.BigInteger, nullable=False)
)


class Letter(NamedTuple):
    """One webhook's message. Every receiver gets the same bytes, on every try."""

    id: str
    type: str
    tag: str | None
    time_s: float
    body: bytes


class Heading(NamedTuple):
    """Which letter has some number."""

    number: int
    id: str
    time_s: float


def outbox_beside(history: Path) -> Path:
    """Return where the letters wait unless the user says otherwise."""
    return history.with_name(history.name + ".webhooks")


def erase_letters(path: Path, period: Period) -> None:
    """Delete the letters about a period of a tag from an outbox that no server has open."""
    with closing(SqliteFile(path)) as file:
        with file.engine.begin() as connection:
            connection.execute(_letters.delete().where(*_about(period)))
        file.scrub()


class Outbox:
    """A queue in an SQLite file of its own, which works while the history is away. Any thread may use it."""

    def __init__(self, path: Path | None, receivers: Sequence[str], may_act: Callable[[], bool] = lambda: True) -> None:
        """With no path it is in memory. A receiver that is new gets only the letters that are added from now on.

        While the server may not act, no letter is added or handed out.
        """
        #: By receiver, the numbers of the letters that another server has delivered to it.
        self.passed_over: dict[str, set[int]] = {name: set() for name in receivers}
        #: Its owner may set this to a function that is told whenever a receiver has taken letters.
        self.on_delivered: Callable[[str], object] = lambda _receiver: None
        self._may_act = may_act
        self._file = SqliteFile(path) if path else None
        self._engine = (
            self._file.engine
            if self._file
            else sa.create_engine("sqlite://", poolclass=sa.StaticPool, connect_args={"check_same_thread": False})
        )
        self._receivers, self._lock = receivers, threading.Lock()
        with self._transaction() as connection:
            _tables.create_all(connection)
            if not connection.scalar(sa.select(sa.func.count()).where(_marks.c.name.in_(receivers))):
                connection.execute(_marks.delete())  # Nobody is owed what the sources have made since the last run.
            self._marks = {row.name: row.number for row in connection.execute(sa.select(_marks))}
            #: The number of the newest letter that there has been.
            self.newest: int = connection.scalar(sa.text("SELECT max(seq) FROM sqlite_sequence")) or 0
            self._mark(connection, {name: self._marks.get(name, self.newest) for name in receivers})
        self._pacer = Pacer(ExpiryPace(self._marks["expiry"]) if "expiry" in self._marks else None)

    def mark(self, name: str) -> int | None:
        """Return how far a receiver or a source has got."""
        return self._marks.get(name)

    def add(self, letters: list[Letter], marks: Mapping[str, int]) -> None:
        """Add letters and move their sources' marks, both or neither."""
        with self._transaction() as connection:
            if letters:
                connection.execute(_letters.insert(), [letter._asdict() for letter in letters])
            self._mark(connection, marks)
            if not self._may_act():
                raise UnavailableError("this server may have lost its place to another")
            self.newest = connection.scalar(sa.select(sa.func.max(_letters.c.number))) or self.newest

    def waiting_for(self, receiver: str, types: Collection[str], limit: int) -> list[tuple[int, Letter]]:
        """Return the first letters of some types that a receiver has not taken, each with its number."""
        if self._marks[receiver] >= self.newest or not self._may_act():
            return []
        with self._transaction() as connection:
            query = sa.select(_letters).where(_letters.c.number > self._marks[receiver], _letters.c.type.in_(types))
            with connection.execute(query.order_by(_letters.c.number)) as found:
                rows = list(islice((row for row in found if row.number not in self.passed_over[receiver]), limit))
            if not rows:
                self._mark(connection, {receiver: self.newest})
        return [(row.number, Letter(*row[1:])) for row in rows if self._may_act()]

    def oldest_waiting_s(self, receiver: str, types: Collection[str]) -> float:
        """Return the earliest time among the letters of some types that a receiver has not taken."""
        waiting = _letters.c.number > self._marks[receiver], _letters.c.type.in_(types)
        with self._transaction() as connection:
            query = sa.select(_letters.c.number, _letters.c.time_s).where(*waiting).order_by(_letters.c.time_s)
            with connection.execute(query) as found:
                return next((row.time_s for row in found if row.number not in self.passed_over[receiver]), math.inf)

    def headings(self, after: int, last: float, since_s: float = -math.inf) -> list[Heading]:
        """Return the letters between two numbers, from some time on."""
        wanted = _letters.c.number > after, _letters.c.number <= last, _letters.c.time_s + 0 >= since_s
        with self._transaction() as connection:
            rows = connection.execute(sa.select(*(_letters.c[name] for name in Heading._fields)).where(*wanted))
            return [Heading(*row) for row in rows]

    def delivered(self, receiver: str, number: int) -> None:
        """Note that a receiver has taken a letter."""
        with self._transaction() as connection:
            self._mark(connection, {receiver: number})
        self.on_delivered(receiver)

    def prune(self, keep_s: float, now_s: float, utc_s: float, kept_after: float = math.inf) -> int:
        """Remove the letters that all have taken, and those that are too old or too many. Return how many of those.

        They grow old at the pace of the monotonic `now_s`, so a clock that is set ahead gives none up. Those with
        a number above `kept_after` stay though all have taken them.
        """
        with self._transaction() as connection:
            taken = min(kept_after, *(self._marks[name] for name in self._receivers))
            connection.execute(_letters.delete().where(_letters.c.number <= taken))
            before_s = self._pacer.advance(now_s, utc_s, keep_s, partial(_has_letters, connection)).before_s
            self._mark(connection, {"expiry": int(before_s)})
            overflow = self.newest - (MAX_IN_FILE if self._file else MAX_IN_MEMORY)
            return sum(
                connection.execute(_letters.delete().where(unwanted)).rowcount
                for unwanted in (_letters.c.time_s < before_s, _letters.c.number <= overflow)
            )

    def erase(self, periods: Collection[Period]) -> None:
        """Delete the letters about some periods, and any trace in the file of those that were delivered."""
        with self._transaction() as connection:
            for period in periods:
                connection.execute(_letters.delete().where(*_about(period)))
        with self._lock:
            if self._file:
                self._file.scrub()

    def close(self) -> None:
        """Close the file."""
        with self._lock:
            self._engine.dispose()

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        with self._lock:
            self._moved: dict[str, int] = {}
            with self._engine.begin() as connection:
                yield connection
            self._marks |= self._moved  # Only once they are committed.

    def _mark(self, connection: sa.Connection, marks: Mapping[str, int]) -> None:
        for name, number in marks.items():
            statement = sqlite.insert(_marks).values(name=name, number=number)
            connection.execute(statement.on_conflict_do_update(index_elements=["name"], set_={"number": number}))
        self._moved |= marks


def _about(period: Period) -> list[sa.ColumnElement[bool]]:
    """A handover clears alerts, so a letter's own time may be the next bearer's. That of its record counts."""
    time_s = sa.func.json_extract(sa.cast(_letters.c.body, sa.Text), "$.data.time_s")
    within = [] if period.is_all_time else [time_s >= period.start_s, time_s < period.end_s]
    return [_letters.c.tag == period.tag, *within]


def _has_letters(connection: sa.Connection, start_s: float, end_s: float) -> bool:
    return bool(
        connection.scalar(sa.select(sa.exists().where(_letters.c.time_s >= start_s, _letters.c.time_s < end_s)))
    )
