"""Visits: which tag was in which zone, from when to when. They are kept as positions are stored."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from crossfix.fusion_server.history.schema import visits
from crossfix.fusion_server.history.sql import among, given, insert_new, last_time_s, records
from crossfix.fusion_server.records import Event, Sample

#: The stored end of a visit that goes on. Unlike NULL, it compares as the latest time.
OPEN = math.inf

VisitKey = tuple[float, str, str]


class _Move(NamedTuple):
    """From some time on, a tag is in just these zones."""

    tag: str
    time_s: float
    zones: Sequence[str]
    floor: str


class VisitFilter(NamedTuple):
    """Which visits are wanted: those that overlap a period. None is "any"."""

    start_s: float
    end_s: float
    #: Open visits have lasted until this time.
    now_s: float
    tags: Collection[str] | None = None
    zone: str | None = None
    floor: str | None = None
    is_open: bool | None = None

    def conditions(self, connection: sa.Connection) -> list[sa.ColumnElement[bool]]:
        """Say the filter in SQL."""
        # A tag that was heard once has a visit of no length, which belongs to the period that starts with it.
        reaches_start = (visits.c.end_s > self.start_s) | (visits.c.start_s >= self.start_s)
        conditions = [visits.c.start_s < self.end_s, reaches_start]
        if self.start_s >= min(self.end_s, self.now_s):
            conditions.append(sa.false())
        if self.tags is not None:
            conditions.append(among(connection, visits.c.tag, self.tags))
        if self.zone is not None:
            conditions.append(visits.c.zone == self.zone)
        if self.floor is not None:
            conditions.append(visits.c.floor == self.floor)
        if self.is_open is not None:
            conditions.append((visits.c.end_s == OPEN) if self.is_open else (visits.c.end_s < OPEN))
        return conditions

    def duration_s(self) -> sa.ColumnElement[float]:
        """Give the part of a visit that lies in the period."""
        until_s = min(self.end_s, self.now_s)
        start_s = sa.case((visits.c.start_s > self.start_s, visits.c.start_s), else_=self.start_s)
        end_s = sa.case((visits.c.end_s < until_s, visits.c.end_s), else_=until_s)
        return sa.case((visits.c.start_s < until_s, end_s - start_s), else_=0.0)  # Another worker's clock may lead.


def write_visits(connection: sa.Connection, moved: Sequence[Sample], events: Sequence[Event]) -> None:
    """Open and close visits, once the positions are stored. Doing it again with the same rows changes nothing.

    `moved` are the positions at which a tag appeared or its zones changed. Events alone would not do, since a zone
    that is renamed or removed raises none. A lost tag's visits end where it was last heard.
    """
    moves = [_Move(row["tag"], row["time_s"], row["zones"], row["floor"]) for row in moved]
    if lost := [(event["tag"], event["time_s"]) for event in events if event["type"] == "lost"]:
        row = given(connection, lost)
        tag, lost_s = row[0].as_string(), row[1].as_float()
        ends = connection.execute(sa.select(tag, sa.func.coalesce(last_time_s(tag, lost_s), lost_s)))
        moves += [_Move(tag, time_s, (), "") for tag, time_s in ends]
    if not moves:
        return
    moves.sort(key=lambda move: move.time_s)
    nearby = among(connection, visits.c.tag, {move.tag for move in moves}), visits.c.end_s >= moves[0].time_s
    stored = records(connection, sa.select(visits).where(*nearby))
    were_open = [visit for visit in stored if visit["end_s"] == OPEN]
    insert_new(connection, visits, _follow(moves, stored))
    if closed := [{f"its_{key}": visit[key] for key in visit} for visit in were_open if visit["end_s"] < OPEN]:
        same = [column == sa.bindparam(f"its_{column.name}") for column in visits.primary_key]
        connection.execute(visits.update().where(*same).values(end_s=sa.bindparam("its_end_s")), closed)


def _follow(moves: list[_Move], stored: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Take moves in order of time. Set the ends of the stored visits that they close, and return the new ones."""
    by_tag: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
    for visit in stored:
        by_tag[visit["tag"]].append(visit)
    new = []
    for tag, time_s, zones, floor in moves:
        by_tag[tag] = own = [visit for visit in by_tag[tag] if visit["end_s"] >= time_s]
        for visit in own:
            if visit["end_s"] == OPEN and visit["start_s"] <= time_s and visit["zone"] not in zones:
                visit["end_s"] = time_s
        for zone in set(zones) - {visit["zone"] for visit in own}:
            own.append({"tag": tag, "zone": zone, "start_s": time_s, "end_s": OPEN, "floor": floor})
            new.append(own[-1])
    return new


def read_visits(connection: sa.Connection, wanted: VisitFilter, after: VisitKey | None, limit: int) -> list[Any]:
    """Return a page of visits, unclipped but for `duration_s`, in order of (start_s, tag, zone) after such a key."""
    key = (visits.c.start_s, visits.c.tag, visits.c.zone)
    query = sa.select(visits, wanted.duration_s().label("duration_s")).where(*wanted.conditions(connection))
    if after is not None:
        query = query.where(visits.c.start_s >= after[0], sa.tuple_(*key) > after)
    return records(connection, query.order_by(*key).limit(limit))


def visit_totals(connection: sa.Connection, wanted: VisitFilter) -> list[tuple[str, str, int, float]]:
    """Return (tag, zone, number of visits, seconds) for each pair that has any."""
    pair = (visits.c.tag, visits.c.zone)
    query = sa.select(*pair, sa.func.count(), sa.func.sum(wanted.duration_s())).where(*wanted.conditions(connection))
    return [(tag, zone, count, total_s) for tag, zone, count, total_s in connection.execute(query.group_by(*pair))]


def expire_visits(connection: sa.Connection, before_s: float, most: int) -> bool:
    """Delete some of the visits that ended before a time. Return whether more may be left."""
    old = sa.select(*visits.primary_key).where(visits.c.start_s < before_s, visits.c.end_s < before_s).limit(most)
    return connection.execute(visits.delete().where(sa.tuple_(*visits.primary_key).in_(old))).rowcount == most
