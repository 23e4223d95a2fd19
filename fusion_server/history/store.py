"""Storing, finding and deleting the history's positions and events."""

import hashlib
from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from crossfix.fusion_server.history.alerts import write_alerts
from crossfix.fusion_server.history.changes import Changes
from crossfix.fusion_server.history.claim import Claim
from crossfix.fusion_server.history.database import Database
from crossfix.fusion_server.history.schema import SEPARATOR, alerts, erased, events, meta, positions, present
from crossfix.fusion_server.records import Event, Sample

#: Old rows go this many at a time, so that no transaction is long.
EXPIRY_ROWS = 5000


class Expired(NamedTuple):
    """How many rows were deleted, and whether more old ones are left."""

    positions: int
    events: int
    more: bool


class Filter(NamedTuple):
    """Which rows are wanted. None is "any". The start is included and the end is not."""

    tag: str | None = None
    zone: str | None = None
    start_s: float | None = None
    end_s: float | None = None
    floor: str | None = None

    def admits(self, event: Event) -> bool:
        """Apply the filter to an event in memory."""
        return (
            self.tag in (None, event["tag"])
            and self.floor in (None, event["floor"])
            and (self.zone is None or self.zone in ((event["zone"],) if event["zone"] else event["zones"]))
            and (self.start_s is None or event["time_s"] >= self.start_s)
            and (self.end_s is None or event["time_s"] < self.end_s)
        )

    def admits_position(self, position: Sample) -> bool:
        """Apply all but the times to a position in memory."""
        return (
            self.tag in (None, position["tag"])
            and self.floor in (None, position["floor"])
            and (self.zone is None or self.zone in position["zones"])
        )

    def conditions(self, table: sa.Table) -> list[sa.ColumnElement[bool]]:
        """Say the filter in SQL."""
        conditions = []
        if self.tag is not None:
            conditions.append(table.c.tag == self.tag)
        if self.floor is not None:
            conditions.append(table.c.floor == self.floor)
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
        self.database = Database(location)
        self._insert: Any = sqlite.insert if self.database.file else postgresql.insert
        #: The table `erased`, as it was when `meta` counted so many erasures.
        self._erased_s: dict[str, float] = {}
        self._erasures = 0

    def write(self, changes: Changes, claim: Claim | None = None) -> list[Event]:
        """Store changes, all or none, and only if the claim still holds. Writing the same ones again does no harm.

        Events with no id yet are numbered under a lock, so that the ids of several workers appear in order. Those
        are returned.
        """
        numbered: list[Event] = []
        with self.database.writing() as connection:
            # Even a shared lock makes a deletion wait for this transaction, or this one see the deletion.
            counts = sa.select(meta.c.last_event_id, meta.c.erasures).with_for_update(read=not changes.events)
            last_id, erasures = connection.execute(counts).one()
            if claim:
                claim.renew(connection)
            changes = self._without_erased(connection, changes, erasures)
            if changes.events:
                if not changes.events[0]["id"]:
                    numbered = [{**event, "id": number} for number, event in enumerate(changes.events, last_id + 1)]
                stored = numbered or changes.events
                connection.execute(meta.update().values(last_event_id=max(last_id, stored[-1]["id"])))
                connection.execute(self._insert(events).on_conflict_do_nothing(), stored)
            if changes.samples:
                connection.execute(self._insert(positions).on_conflict_do_nothing(), changes.samples)
            write_alerts(connection, self._insert, changes.alerts)
            if come := [{"tag": tag} for tag, here in changes.presence.items() if here]:
                connection.execute(self._insert(present).on_conflict_do_nothing(), come)
            if gone := [{"name": tag} for tag, here in changes.presence.items() if not here]:
                connection.execute(present.delete().where(present.c.tag == sa.bindparam("name")), gone)
        return numbered

    def last_event_id(self) -> int:
        """Return the highest id ever stored."""
        with self.database.reading() as connection:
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
        return self._read(query.order_by(events.c.id.desc() if newest_first else events.c.id).limit(limit))

    def erase(self, tag: str, utc_s: float) -> int:
        """Delete all that is stored of a tag, and keep out its rows up to some time. Return the number deleted."""
        with self.database.writing() as connection:  # Kept short, since it holds up every worker.
            connection.execute(meta.update().values(erasures=meta.c.erasures + 1))
            connection.execute(erased.delete().where(erased.c.tag_digest == _digest(tag)))
            connection.execute(erased.insert().values(tag_digest=_digest(tag), time_s=utc_s))
        with self.database.writing() as connection:
            connection.execute(present.delete().where(present.c.tag == tag))
            connection.execute(alerts.delete().where(alerts.c.tag == tag))
            rows = sum(connection.execute(t.delete().where(t.c.tag == tag)).rowcount for t in (positions, events))
        if self.database.file:
            self.database.file.scrub()
        return rows

    def expire(self, before_s: float) -> Expired:
        """Delete some of the rows that are older than a time."""
        removed, more = [], False
        with self.database.writing() as connection:
            for table in (positions, events, alerts):
                old = sa.select(table.c.time_s).where(table.c.time_s < before_s).order_by(table.c.time_s)
                last_s = connection.scalar(old.offset(EXPIRY_ROWS).limit(1))
                more |= last_s is not None
                due = table.c.time_s < before_s if last_s is None else table.c.time_s <= last_s
                removed.append(connection.execute(table.delete().where(due)).rowcount)
            connection.execute(erased.delete().where(erased.c.time_s < before_s))
        return Expired(removed[0], removed[1], more)

    def _without_erased(self, connection: sa.Connection, changes: Changes, erasures: int) -> Changes:
        if erasures != self._erasures:
            self._erased_s = {row.tag_digest: row.time_s for row in connection.execute(sa.select(erased))}
            self._erasures = erasures
        if not self._erased_s:
            return changes
        erased_s = {tag: self._erased_s[_digest(tag)] for tag in changes.tags if _digest(tag) in self._erased_s}
        if not erased_s:
            return changes
        returned = connection.scalars(sa.select(present.c.tag).where(present.c.tag.in_(erased_s)))
        return changes.since(erased_s, set(returned))

    def _read(self, query: sa.Select[Any]) -> list[Any]:
        with self.database.reading() as connection:
            result = connection.execute(query)
            names = [str(name) for name in result.keys()]  # noqa: SIM118
            return [dict(zip(names, row, strict=True)) for row in result.all()]


@lru_cache(1 << 16)
def _digest(tag: str) -> str:
    return hashlib.sha256(tag.encode()).hexdigest()
