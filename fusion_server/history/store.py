"""Storing, finding and deleting the history's positions and events."""

import math
from collections.abc import Container, Iterable
from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from crossfix.fusion_server.assets.choice import Choice
from crossfix.fusion_server.assets.ledger import Period
from crossfix.fusion_server.history.alerts import write_alerts
from crossfix.fusion_server.history.assets import bearer_at, chosen
from crossfix.fusion_server.history.changes import Changes
from crossfix.fusion_server.history.claim import Claim
from crossfix.fusion_server.history.database import Database
from crossfix.fusion_server.history.erasing import Erasures, erase_bearers, erase_rows, note_erasure
from crossfix.fusion_server.history.last_seen import last_positions, last_positions_in, note_rewound
from crossfix.fusion_server.history.places import busy_periods, expire_places, note_places
from crossfix.fusion_server.history.schema import (
    DATED,
    SEPARATOR,
    erased,
    erased_periods,
    events,
    meta,
    positions,
    present,
    presses,
    rewound,
    telemetry,
)
from crossfix.fusion_server.history.sql import among, insert_new, records
from crossfix.fusion_server.history.totals import note_late
from crossfix.fusion_server.history.visits import expire_visits, moves_of, write_visits
from crossfix.fusion_server.tags.records import Event, Sample

#: Old rows go this many at a time, so that no transaction is long.
EXPIRY_ROWS = 5000
#: Another worker's clock may lead by this much.
CLOCK_LEAD_S = 5.0
#: Up to this many periods of chosen assets are read one by one. For more, all positions of the time are sifted.
FEW_PERIODS = 16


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
    assets: Choice | None = None

    @property
    def period_s(self) -> tuple[float, float]:
        """The start and the end, which may be infinite."""
        return -math.inf if self.start_s is None else self.start_s, math.inf if self.end_s is None else self.end_s

    def admits(self, event: Event) -> bool:
        """Apply the filter to an event in memory."""
        return (
            self.tag in (None, event["tag"])
            and self.floor in (None, event["floor"])
            and (self.zone is None or self.zone in ((event["zone"],) if event["zone"] else event["zones"]))
            and (self.start_s is None or event["time_s"] >= self.start_s)
            and (self.end_s is None or event["time_s"] < self.end_s)
            and (self.assets is None or self.assets.admits(event["tag"], event["time_s"]))
        )

    def admits_position(self, position: Sample) -> bool:
        """Apply all but the times to a position in memory."""
        return (
            self.tag in (None, position["tag"])
            and self.floor in (None, position["floor"])
            and (self.zone is None or self.zone in position["zones"])
            and (self.assets is None or self.assets.admits(position["tag"], position["time_s"]))
        )

    def conditions(self, connection: sa.Connection, table: sa.Table) -> list[sa.ColumnElement[bool]]:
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
        if self.assets is not None:  # Given the bare column, SQLite would go by tag, and sort all rows for each page.
            conditions.append(chosen(connection, self.assets, table.c.tag + "", bearer_at(table.c.tag, table.c.time_s)))
        return conditions


_CHANGE_OF_META = meta.update()


@cache
def _counts(*, shared: bool) -> sa.Executable:
    return sa.select(meta.c.last_event_id, meta.c.erasures).with_for_update(read=shared)


class Store:
    """Safe to use from any thread. Its methods raise SQLAlchemyError while the database is away."""

    def __init__(self, location: str) -> None:
        self.database = Database(location)
        self._insert: Any = sqlite.insert if self.database.file else postgresql.insert
        self._erasures = Erasures()

    def write(self, changes: Changes, claim: Claim | None = None, floors: Container[str] | None = None) -> list[Event]:
        """Store changes, all or none, and only if the claim still holds. Writing the same ones again does no harm.

        Events with no id yet are numbered under a lock, so that the ids of several workers appear in order. Those
        are returned. `floors` are the names of the site's floors.
        """
        numbered: list[Event] = []
        with self.database.writing(checks_claim=claim is not None) as connection:
            # Even a shared lock makes a deletion wait for this transaction, or this one see the deletion.
            last_id, erasures = connection.execute(_counts(shared=not changes.events)).one()
            if claim:
                claim.renew(connection)
            changes = self._erasures.without_erased(connection, changes, erasures)
            if changes.events:
                if not changes.events[0]["id"]:
                    numbered = [{**event, "id": number} for number, event in enumerate(changes.events, last_id + 1)]
                stored = numbered or changes.events
                connection.execute(_CHANGE_OF_META, {"last_event_id": max(last_id, stored[-1]["id"])})
                insert_new(connection, events, stored)
            moves, gone = moves_of(connection, changes), [tag for tag, here in changes.presence.items() if not here]
            insert_new(connection, positions, changes.samples)
            note_rewound(connection, changes.samples)
            note_places(connection, changes.samples)
            if changes.samples:
                note_late(connection, min(row["time_s"] for row in changes.samples))
            write_visits(connection, moves, gone, floors)
            write_alerts(connection, self._insert, changes.alerts)
            insert_new(connection, telemetry, changes.telemetry)
            insert_new(connection, presses, changes.presses)
            insert_new(connection, present, [{"tag": tag} for tag, here in changes.presence.items() if here])
            if gone:
                connection.execute(present.delete().where(among(connection, present.c.tag, gone)))
        return numbered

    def last_event_id(self) -> int:
        """Return the highest id ever stored."""
        with self.database.reading() as connection:
            return connection.execute(sa.select(meta.c.last_event_id)).scalar_one()

    def last_known(self, tags: Iterable[str] | None = None) -> list[Sample]:
        """Return the last position of every tag that has not been lost, or of those among some."""
        with self.database.reading() as connection:
            wanted = sa.select(present.c.tag).where(
                sa.true() if tags is None else among(connection, present.c.tag, tags)
            )
            return list(last_positions(connection, connection.scalars(wanted).all()).values())

    def last_before(self, tags: Iterable[str], time_s: float) -> dict[str, Sample]:
        """Return the last position before some time of each of some tags that has one."""
        with self.database.reading() as connection:
            found = last_positions_in(connection, [Period(tag, end_s=time_s) for tag in tags])
        return {sample["tag"]: sample for sample in found}

    def positions(
        self, wanted: Filter, after: tuple[float, str, int] | None, limit: int, *, newest_first: bool = False
    ) -> list[Sample]:
        """Return a page of positions, in order of (time_s, tag, sequence), that follow a key of that form."""
        if wanted.assets and len(borne := wanted.assets.periods(wanted.tag, *wanted.period_s)) <= FEW_PERIODS:
            parts = (
                wanted._replace(tag=tag, start_s=start_s, end_s=end_s, assets=None) for tag, start_s, end_s, _ in borne
            )
            rows = [row for part in parts for row in self.positions(part, after, limit, newest_first=newest_first)]
            return sorted(rows, key=itemgetter("time_s", "tag", "sequence"), reverse=newest_first)[:limit]
        key = (positions.c.time_s, positions.c.tag, positions.c.sequence)
        in_period = (key[0] >= sa.bindparam("start_s")) & (key[0] < sa.bindparam("end_s"))
        query = sa.select(positions).where(in_period)
        query = query.order_by(*(column.desc() if newest_first else column for column in key))
        # The key goes into the period. Given two bounds on one side, SQLite may scan from the looser;
        # the `+ 0` keeps it from taking the key for one.
        start_s, end_s = wanted.period_s
        if after is not None and newest_first:
            query, end_s = (
                query.where(sa.tuple_(key[0] + 0, *key[1:]) < after),
                min(end_s, math.nextafter(after[0], math.inf)),
            )
        elif after is not None:
            query, start_s = query.where(sa.tuple_(key[0] + 0, *key[1:]) > after), max(start_s, after[0])
        query = query.limit(sa.bindparam("rows"))
        found: list[Sample] = []
        with self.database.reading() as connection:
            query = query.where(*wanted._replace(start_s=None, end_s=None).conditions(connection, positions))
            periods = [(start_s, end_s)]
            if place := wanted.zone or wanted.floor:
                periods = busy_periods(connection, "zone" if wanted.zone else "floor", place, start_s, end_s)
            for start_s, end_s in reversed(periods) if newest_first else periods:
                found += records(connection, query, {"start_s": start_s, "end_s": end_s, "rows": limit - len(found)})
                if len(found) == limit:
                    break
        return found

    def events(self, wanted: Filter, after: int, limit: int, *, newest_first: bool = False) -> list[Event]:
        """Return a page of events, in order of id."""
        with self.database.reading() as connection:
            query = sa.select(events).where(events.c.id > after, *wanted.conditions(connection, events))
            return records(connection, query.order_by(events.c.id.desc() if newest_first else events.c.id).limit(limit))

    def erase(self, what: str | Period, utc_s: float, *, asset_too: bool = False) -> int:
        """Delete all that is recorded of a tag, or of one period, and keep out its rows up to some time.

        Return the number of positions and events deleted.
        """
        period = Period(what) if isinstance(what, str) else what
        with self.database.writing() as connection:  # Kept short, since it holds up every worker.
            note_erasure(connection, period, utc_s)
        with self.database.writing() as connection:
            rows = erase_rows(connection, period)
            if asset_too:
                erase_bearers(connection, period)
        if self.database.file:
            self.database.file.scrub()
        return rows

    def redate_deletions(self, utc_s: float) -> None:
        """Bring back the deletions that lie ahead of a clock that was set back, or they would keep new rows out."""
        with self.database.writing() as connection:
            ahead = erased.c.time_s > utc_s + CLOCK_LEAD_S
            if connection.scalar(sa.select(sa.exists().where(ahead))):
                connection.execute(meta.update().values(erasures=meta.c.erasures + 1))
                connection.execute(erased.update().where(ahead).values(time_s=utc_s))

    def expire(self, before_s: float) -> Expired:
        """Delete some of the rows that are older than a time."""
        removed, more = [], False
        with self.database.writing() as connection:
            for table in DATED:
                old = sa.select(table.c.time_s).where(table.c.time_s < before_s).order_by(table.c.time_s)
                last_s = connection.scalar(old.offset(EXPIRY_ROWS).limit(1))
                more |= last_s is not None
                due = table.c.time_s < before_s if last_s is None else table.c.time_s <= last_s
                removed.append(connection.execute(table.delete().where(due)).rowcount)
            more |= expire_visits(connection, before_s, EXPIRY_ROWS)
            expire_places(connection, before_s)
            for table in (erased, rewound):
                connection.execute(table.delete().where(table.c.time_s < before_s))
            connection.execute(erased_periods.delete().where(erased_periods.c.end_s < before_s))
        return Expired(removed[0], removed[1], more)
