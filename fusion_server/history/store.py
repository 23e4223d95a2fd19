"""Every statement that is run on the history."""

import threading
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from crossfix.fusion_server.history.schema import SEPARATOR, events, meta, open_database, positions, prepare, present
from crossfix.fusion_server.records import Event, Sample

#: Old rows go this many at a time, so that no transaction is long.
EXPIRY_ROWS = 5000


@dataclass
class Changes:
    """What goes into one transaction, so that a tag's stored zones always agree with its stored events."""

    samples: list[Sample] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    #: Tags that have come (True) or gone.
    presence: dict[str, bool] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.samples or self.events or self.presence)

    def extend(self, later: "Changes") -> None:
        """Add later changes."""
        self.samples += later.samples
        self.events += later.events
        self.presence |= later.presence


class Filter(NamedTuple):
    """Which rows are wanted. None is "any". The start is included and the end is not."""

    tag: str | None = None
    zone: str | None = None
    start_s: float | None = None
    end_s: float | None = None

    def admits(self, event: Event) -> bool:
        """Apply the filter to an event in memory."""
        return (
            self.tag in (None, event["tag"])
            and (self.zone is None or self.zone in ((event["zone"],) if event["zone"] else event["zones"]))
            and (self.start_s is None or event["time_s"] >= self.start_s)
            and (self.end_s is None or event["time_s"] < self.end_s)
        )

    def conditions(self, table: sa.Table) -> list[sa.ColumnElement[bool]]:
        """Say the same in SQL."""
        conditions = []
        if self.tag is not None:
            conditions.append(table.c.tag == self.tag)
        if self.zone is not None:
            zones = sa.cast(table.c.zones, sa.Text)  # LIKE would ignore case in SQLite.
            holds = sa.func.replace(zones, SEPARATOR + self.zone + SEPARATOR, "") != zones
            conditions.append(
                (table.c.zone == self.zone) | (table.c.zone.is_(None) & holds) if table is events else holds
            )
        if self.start_s is not None:
            conditions.append(table.c.time_s >= self.start_s)
        if self.end_s is not None:
            conditions.append(table.c.time_s < self.end_s)
        return conditions


class Store:
    """Safe to use from any thread. Its methods raise SQLAlchemyError while the database is away."""

    def __init__(self, location: str) -> None:
        self.engine = open_database(location)
        self._insert: Any = sqlite.insert if self.engine.dialect.name == "sqlite" else postgresql.insert
        #: Where the history is, without any password.
        self.name = str(self.engine.url.set(query={}))
        self._prepared = False
        self._preparing = threading.Lock()

    def write(self, changes: Changes) -> list[Event]:
        """Store changes, all or none. Writing the same ones again does no harm.

        Events with no id yet are numbered under a lock, so that the ids of several workers appear in order. Those
        are returned.
        """
        numbered: list[Event] = []
        with self._begin() as connection:
            if changes.events:
                last_id = connection.execute(sa.select(meta.c.last_event_id).with_for_update()).scalar_one()
                if not changes.events[0]["id"]:
                    numbered = [{**event, "id": number} for number, event in enumerate(changes.events, last_id + 1)]
                stored = numbered or changes.events
                connection.execute(meta.update().values(last_event_id=max(last_id, stored[-1]["id"])))
                connection.execute(self._insert(events).on_conflict_do_nothing(), stored)
            if changes.samples:
                connection.execute(self._insert(positions).on_conflict_do_nothing(), changes.samples)
            if come := [{"tag": tag} for tag, here in changes.presence.items() if here]:
                connection.execute(self._insert(present).on_conflict_do_nothing(), come)
            if gone := [{"name": tag} for tag, here in changes.presence.items() if not here]:
                connection.execute(present.delete().where(present.c.tag == sa.bindparam("name")), gone)
        return numbered

    def last_event_id(self) -> int:
        """Return the highest id ever stored."""
        with self._begin() as connection:
            return connection.execute(sa.select(meta.c.last_event_id)).scalar_one()

    def last_known(self) -> list[Sample]:
        """Return the last position of every tag that has not been lost."""
        other = positions.alias()
        latest_s = sa.select(sa.func.max(other.c.time_s)).where(other.c.tag == present.c.tag).scalar_subquery()
        # The outer join keeps SQLite from scanning the positions.
        joined = present.outerjoin(positions, (positions.c.tag == present.c.tag) & (positions.c.time_s == latest_s))
        return [sample for sample in self._read(sa.select(positions).select_from(joined)) if sample["tag"] is not None]

    def positions(
        self, wanted: Filter, after: tuple[float, str, int] | None, limit: int, *, newest_first: bool = False
    ) -> list[Sample]:
        """Return a page of positions, in order of (time_s, tag, sequence), that follow a key of that form."""
        key = (positions.c.time_s, positions.c.tag, positions.c.sequence)
        query = sa.select(positions)
        # Of two bounds on one side SQLite may scan from the looser, so each page would read all those before it.
        if after is not None and newest_first:
            query = query.where(key[0] <= after[0], sa.tuple_(*key) < after)
            wanted = wanted._replace(end_s=None) if (wanted.end_s or 0) > after[0] else wanted
        elif after is not None:
            query = query.where(sa.tuple_(*key) > after)
            wanted = wanted._replace(start_s=max(after[0], wanted.start_s or after[0]))
        query = query.where(*wanted.conditions(positions))
        return self._read(query.order_by(*(column.desc() if newest_first else column for column in key)).limit(limit))

    def events(self, wanted: Filter, after: int, limit: int, *, newest_first: bool = False) -> list[Event]:
        """Return a page of events, in order of id."""
        query = sa.select(events).where(events.c.id > after, *wanted.conditions(events))
        query = query.order_by(events.c.id.desc() if newest_first else events.c.id).limit(limit)
        return [row | {"floor": "", "inside": True} for row in self._read(query)]

    def erase(self, tag: str) -> int:
        """Delete all that is stored of a tag. Return the number of positions and events."""
        with self._begin() as connection:
            connection.execute(present.delete().where(present.c.tag == tag))
            rows = sum(connection.execute(t.delete().where(t.c.tag == tag)).rowcount for t in (positions, events))
        if self.engine.dialect.name == "sqlite":  # The journal would still hold the old pages.
            with self.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
        return rows

    def expire(self, before_s: float) -> bool:
        """Delete some of the rows that are older than a time. Return whether more are left."""
        more = False
        with self._begin() as connection:
            for table in (positions, events):
                old = sa.select(table.c.time_s).where(table.c.time_s < before_s).order_by(table.c.time_s)
                last_s = connection.scalar(old.offset(EXPIRY_ROWS).limit(1))
                more |= last_s is not None
                connection.execute(
                    table.delete().where(table.c.time_s < before_s if last_s is None else table.c.time_s <= last_s)
                )
        return more

    def _begin(self) -> Any:
        with self._preparing:
            if not self._prepared:
                prepare(self.engine)
                self._prepared = True
        return self.engine.begin()

    def _read(self, query: sa.Select[Any]) -> list[Any]:
        with self._begin() as connection:
            result = connection.execute(query)
            names = [str(name) for name in result.keys()]  # noqa: SIM118
            return [dict(zip(names, row, strict=True)) for row in result.all()]
