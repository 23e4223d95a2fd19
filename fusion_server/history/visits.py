"""Visits: which tag was in which zone, or outside, from when to when. They are kept as positions are stored."""

import math
from collections import defaultdict
from collections.abc import Container, Sequence
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from crossfix.fusion_server.assets.choice import Choice
from crossfix.fusion_server.assets.ledger import Period
from crossfix.fusion_server.history.assets import chosen
from crossfix.fusion_server.history.changes import Changes
from crossfix.fusion_server.history.last_seen import last_positions
from crossfix.fusion_server.history.schema import periods, positions, visits
from crossfix.fusion_server.history.sql import among, insert_new, records, to_be_given
from crossfix.fusion_server.tags.records import Sample

#: The stored end of a visit that goes on. Unlike NULL, it compares as the latest time.
OPEN = math.inf
#: The stored zone of a visit to the outside.
OUTSIDE = ""

#: A visit's start, tag and zone, and the start of one of its parts.
VisitKey = tuple[float, str, str, float]

#: A visit is stored whole, and read in parts: one for each period of its tag that it reaches into.
PARTS = visits.outerjoin(
    periods,
    (periods.c.tag == visits.c.tag)
    & (periods.c.end_s > visits.c.start_s)
    & ((periods.c.start_s < visits.c.end_s) | (periods.c.start_s <= visits.c.start_s)),
)
PART_START_S = sa.case((periods.c.start_s > visits.c.start_s, periods.c.start_s), else_=visits.c.start_s)
PART_END_S = sa.case((periods.c.end_s < visits.c.end_s, periods.c.end_s), else_=visits.c.end_s)


class _Span(NamedTuple):
    """The columns of a visit's part, or of a whole visit of a tag that has never changed hands."""

    start_s: sa.ColumnElement[float]
    end_s: sa.ColumnElement[float]
    bearer: sa.ColumnElement[str]


_PART = _Span(PART_START_S, PART_END_S, periods.c.asset)
_WHOLE = _Span(visits.c.start_s, visits.c.end_s, sa.cast(sa.null(), sa.Text))


class Move(NamedTuple):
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
    tag: str | None = None
    assets: Choice | None = None
    zone: str | None = None
    floor: str | None = None
    is_open: bool | None = None
    outside_too: bool = False

    def conditions(self, connection: sa.Connection, span: _Span = _PART) -> list[sa.ColumnElement[bool]]:
        """Say the filter in SQL, by default for `PARTS`."""
        # A tag that was heard once has a visit of no length, which belongs to the period that starts with it.
        conditions: list[sa.ColumnElement[bool]] = [
            (start_s < self.end_s) & ((end_s > self.start_s) | (start_s >= self.start_s))
            for start_s, end_s in ([span[:2]] if span is _WHOLE else [_WHOLE[:2], span[:2]])
        ]
        if self.start_s >= min(self.end_s, self.now_s):
            conditions.append(sa.false())
        if self.tag is not None:
            conditions.append(visits.c.tag == self.tag)
        if self.assets is not None:
            conditions.append(chosen(connection, self.assets, visits.c.tag, span.bearer))
        if self.zone is not None:
            conditions.append(visits.c.zone == self.zone)
        if not self.outside_too:
            conditions.append(visits.c.zone != OUTSIDE)
        if self.floor is not None:
            conditions.append(visits.c.floor == self.floor)
        if self.is_open is not None:
            conditions.append((span.end_s == OPEN) if self.is_open else (span.end_s < OPEN))
        return conditions

    def duration_s(self, span: _Span) -> sa.ColumnElement[float]:
        """Give the length of a span within the period."""
        until_s = min(self.end_s, self.now_s)
        start_s = sa.case((self.start_s < span.start_s, span.start_s), else_=self.start_s)
        end_s = sa.case((until_s > span.end_s, span.end_s), else_=until_s)
        return sa.case((until_s > span.start_s, end_s - start_s), else_=0.0)  # Another worker's clock may lead.


def moves_of(connection: sa.Connection, changes: Changes) -> list[Move]:
    """Return the moves in some changes, in the order in which they came. Call it before the positions are stored.

    Their times give no order, since the clock may have been set back. Events alone would not do either, since a zone
    that is renamed or removed raises none. A move whose position is stored is being written again, and is left out.
    Before a gap, a tag leaves all zones where it was last heard.
    """
    if not changes.moved:
        return []
    found = connection.execute(_stored_keys(connection.dialect.name), {"rows": list(map(_key, changes.moved))})
    repeated = {(tag, time_s) for tag, time_s in found}
    heard_s = _last_heard_s(connection, changes)
    moves = []
    for sample in changes.moved:
        if (own := _key(sample)) not in repeated:
            if own in heard_s:
                moves.append(Move(sample["tag"], heard_s.pop(own), (), sample["floor"]))
            moves.append(Move(*own, (*sample["zones"], *[OUTSIDE] * (not sample["inside"])), sample["floor"]))
    return moves


def write_visits(
    connection: sa.Connection, moves: list[Move], gone: Sequence[str], floors: Container[str] | None
) -> None:
    """Open and close visits, once the positions are stored. Those of tags that are `gone` end at their last positions.

    An open visit whose floor is not among the site's `floors`, as after a renaming, takes that of its tag's next move.
    """
    if gone:
        last = last_positions(connection, gone)
        moves = moves + [Move(tag, last[tag]["time_s"] if tag in last else -math.inf, (), "") for tag in gone]
    if not moves:
        return
    stored = records(connection, _open_visits(connection.dialect.name), {"rows": list({(move.tag,) for move in moves})})
    before = [visit.copy() for visit in stored]
    insert_new(connection, visits, _follow(moves, stored, floors))
    if changed := [
        {f"its_{key}": new[key] for key in new} for new, old in zip(stored, before, strict=True) if new != old
    ]:
        connection.execute(_change_of_visit(), changed)


@cache
def _stored_keys(dialect: str) -> sa.Executable:
    row, key = to_be_given(dialect), sa.tuple_(positions.c.tag, positions.c.time_s)
    return sa.select(*key.clauses).where(key.in_(sa.select(row[0].as_string(), row[1].as_float())))


@cache
def _open_visits(dialect: str) -> sa.Select[Any]:
    tags = sa.select(to_be_given(dialect)[0].as_string())
    return sa.select(visits).where(visits.c.tag.in_(tags), visits.c.end_s == OPEN)


@cache
def _change_of_visit() -> sa.Update:
    same = [column == sa.bindparam(f"its_{column.name}") for column in visits.primary_key]
    values: dict[str, Any] = {name: sa.bindparam(f"its_{name}") for name in ("end_s", "floor")}
    return visits.update().where(*same).values(values)


def _key(sample: Sample) -> tuple[str, float]:
    return sample["tag"], sample["time_s"]


def _last_heard_s(connection: sa.Connection, changes: Changes) -> dict[tuple[str, float], float]:
    """By the key of each position that follows a gap, return the time of its tag's position before that, if any."""
    if not (resumed := set(map(_key, changes.resumed))):
        return {}
    last = last_positions(connection, {tag for tag, _ in resumed})
    heard_s: dict[tuple[str, float], float] = {}
    for sample in changes.samples:
        if _key(sample) in resumed and sample["tag"] in last:
            heard_s.setdefault(_key(sample), last[sample["tag"]]["time_s"])
        last[sample["tag"]] = sample
    return heard_s


def _follow(moves: list[Move], stored: list[dict[str, Any]], floors: Container[str] | None) -> list[dict[str, Any]]:
    """Take moves in turn. Change the stored open visits that they bear on, and return the new ones."""
    open_by_tag: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
    for visit in stored:
        open_by_tag[visit["tag"]].append(visit)
    new = []
    for tag, time_s, zones, floor in moves:
        for visit in open_by_tag[tag]:
            if visit["zone"] not in zones:
                visit["end_s"] = max(time_s, visit["start_s"])
            elif floors is not None and visit["floor"] not in floors:
                visit["floor"] = floor
        open_by_tag[tag] = own = [visit for visit in open_by_tag[tag] if visit["end_s"] == OPEN]
        for zone in set(zones) - {visit["zone"] for visit in own}:
            own.append({"tag": tag, "zone": zone, "start_s": time_s, "end_s": OPEN, "floor": floor})
            new.append(own[-1])
    return new


def read_visits(connection: sa.Connection, wanted: VisitFilter, after: VisitKey | None, limit: int) -> list[Any]:
    """Return a page of visits' parts, unclipped but for `duration_s`, that follow a key. `began_s` completes theirs."""
    key = (visits.c.start_s, visits.c.tag, visits.c.zone, PART_START_S)
    times = {"began_s": key[0], "start_s": PART_START_S, "end_s": PART_END_S, "duration_s": wanted.duration_s(_PART)}
    query = sa.select(*key[1:3], visits.c.floor, *(time_s.label(name) for name, time_s in times.items()))
    query = query.select_from(PARTS).where(*wanted.conditions(connection))
    if after is not None:
        query = query.where(visits.c.start_s >= after[0], sa.tuple_(*key) > after)
    return records(connection, query.order_by(*key).limit(limit))


def visit_totals(connection: sa.Connection, wanted: VisitFilter) -> list[tuple[str, float, str, int, float]]:
    """Return (tag, start of its period, zone, number of visits, seconds) for each such three that have any."""

    def totals(query: sa.Select[Any], span: _Span) -> list[Any]:
        sums = query.add_columns(sa.func.count(), sa.func.sum(wanted.duration_s(span)))
        grouped = sums.where(*wanted.conditions(connection, span)).group_by(*query.selected_columns)
        return list(map(tuple, connection.execute(grouped)))

    # Cutting visits into parts takes five times as long, so only those of tags that have changed hands are cut.
    handed_on = set(connection.scalars(sa.select(periods.c.tag).where(periods.c.end_s < math.inf)))
    whole: Any = sa.select(visits.c.tag, visits.c.zone)
    found: list[Any] = [(tag, -math.inf, *rest) for tag, *rest in totals(whole, _WHOLE) if tag not in handed_on]
    if handed_on:
        parts: Any = sa.select(visits.c.tag, periods.c.start_s, visits.c.zone).select_from(PARTS)
        found += totals(parts.where(among(connection, visits.c.tag, handed_on)), _PART)
    return found


def erase_visits(connection: sa.Connection, period: Period) -> None:
    """Delete the visits of a period. Of one that reaches beyond it, the rest stays."""
    tag, start_s, end_s, _ = period
    reaches = (visits.c.end_s > start_s) | (visits.c.start_s >= start_s)
    within = visits.c.tag == tag, visits.c.start_s < end_s, reaches
    beyond = records(
        connection, visits.select().where(*within, (visits.c.start_s < start_s) | (visits.c.end_s > end_s))
    )
    connection.execute(visits.delete().where(*within))
    rest = [visit | {"end_s": start_s} for visit in beyond if visit["start_s"] < start_s]
    insert_new(connection, visits, rest + [visit | {"start_s": end_s} for visit in beyond if visit["end_s"] > end_s])


def expire_visits(connection: sa.Connection, before_s: float, most: int) -> bool:
    """Delete some of the visits that ended before a time. Return whether more may be left."""
    old = sa.select(*visits.primary_key).where(visits.c.start_s < before_s, visits.c.end_s < before_s).limit(most)
    return connection.execute(visits.delete().where(sa.tuple_(*visits.primary_key).in_(old))).rowcount == most
