"""Adding the history to the daily totals, a slice of time after another. This only reads the database."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import sqlalchemy as sa

from crossfix.fusion_server.history.schema import assets, events, periods, positions, present, summing, totals, visits
from crossfix.fusion_server.history.sql import among, last_time_s
from crossfix.fusion_server.history.totals import DAY, OPEN_BLOCK, STAY, TotalsRow, read_totals
from crossfix.fusion_server.history.visits import OPEN, PART_END_S, PART_START_S, PARTS, VisitFilter
from crossfix.fusion_server.reports.days import day_at, midnight_s
from crossfix.fusion_server.reports.odometer import Odometer
from crossfix.shared.site import Site

#: A tag may sleep this long between positions. After a longer silence nobody knows where it was, lost or not.
SILENCE_S = 900.0
_MOST = np.iinfo(STAY["zone"]).max

#: A tag, and the start of one of its periods.
Bearing = tuple[str, float]


class RunningTotals:
    """The stored state of the summing, and all that has been added to it since it was read."""

    def __init__(self, connection: sa.Connection, site: Site) -> None:
        self._connection, self._zone = connection, site.local_time
        self._silence_s = max(SILENCE_S, site.tracking.gone_s) + site.history.sample_s
        state = connection.execute(summing.select()).one()
        self.stamp: int = state.stamp
        self.summed_s: float | None = state.summed_s
        self.zones: dict[str, int] = {name: number for number, name in enumerate(state.zones)}
        #: The days that have been completed, with their rows.
        self.closed: list[tuple[int, list[TotalsRow]]] = []
        #: The number of positions that have been added.
        self.positions = 0
        self._day = 0
        self._odometers: dict[Bearing, Odometer] = {}
        #: By zone: visits, duration, share, and share among its kind.
        self._stays: defaultdict[Bearing, dict[int, list[float]]] = defaultdict(dict)
        for row in read_totals(connection, totals.c.block == OPEN_BLOCK):
            self._day = int(np.frombuffer(row.days, DAY)["day"][0])
            self._odometers[row.tag, row.since_s] = Odometer.unpacked(row.odometer or b"")
            self._stays[row.tag, row.since_s] = {
                zone: sums for _, zone, *sums in np.frombuffer(row.stays, STAY).tolist()
            }

    @property
    def open_rows(self) -> list[TotalsRow]:
        """The totals of the day that is being summed."""
        rows = []
        for key, odometer in self._odometers.items():
            stays = [(self._day, zone, min(count, _MOST), *rest) for zone, (count, *rest) in self._stays[key].items()]
            arrays = np.array([(self._day, *odometer[:3])], DAY), np.array(stays, STAY)
            rows.append(TotalsRow(OPEN_BLOCK, *key, arrays[0].tobytes(), arrays[1].tobytes(), odometer.packed()))
        return rows

    def add_slice(self, until_s: float, now_s: float, rows: int) -> bool:
        """Add the next slice before some time, of about so many positions of one day. Return whether there was one."""
        connection, time_s = self._connection, positions.c.time_s
        start_s = -math.inf if self.summed_s is None else self.summed_s
        next_s = connection.scalar(sa.select(sa.func.min(time_s)).where(time_s >= start_s - self._silence_s))
        if start_s >= until_s or (next_s is None and self.summed_s is None):
            return False
        start_s = max(start_s, until_s if next_s is None else next_s)  # Times in which nothing was heard are skipped.
        if start_s >= until_s:
            self.summed_s = until_s
            return False
        if (day := day_at(start_s, self._zone)) != self._day:
            self.closed += [(self._day, self.open_rows)] if self._odometers else []
            self._day, self._odometers, self._stays = day, {}, defaultdict(dict)
        following = sa.select(time_s).where(time_s > start_s).order_by(time_s).offset(rows).limit(1)
        end_s = min(until_s, midnight_s(day + 1, self._zone), connection.scalar(following) or math.inf)
        self._add_positions(start_s, end_s)
        self._add_visits(start_s, end_s, now_s)
        self.summed_s = end_s
        return end_s > start_s

    def _add_positions(self, start_s: float, end_s: float) -> None:
        connection, row = self._connection, positions.c
        query = sa.select(row.tag, row.time_s, row.x_m, row.y_m, row.radius95_m).order_by(row.time_s)
        by_tag: defaultdict[str, list[Any]] = defaultdict(list)
        for found in connection.execute(query.where(row.time_s >= start_s, row.time_s < end_s)).all():
            by_tag[found[0]].append(found[1:])
        self.positions += sum(map(len, by_tag.values()))
        lost_s: defaultdict[str, list[float]] = defaultdict(list)
        lost = sa.select(events.c.tag, events.c.time_s).where(events.c.type == "lost").order_by(events.c.time_s)
        for tag, time_s in connection.execute(lost.where(events.c.time_s.between(start_s - self._silence_s, end_s))):
            lost_s[tag].append(time_s)
        borne = sa.select(periods.c.tag, periods.c.start_s).where(among(connection, periods.c.tag, by_tag))
        borne = borne.where(periods.c.end_s > start_s, periods.c.start_s > -math.inf, periods.c.start_s < end_s)
        starts_s: defaultdict[str, list[float]] = defaultdict(list)
        for tag, since_s in connection.execute(borne.order_by(periods.c.start_s.desc())):
            starts_s[tag].append(since_s)
        for tag, own in by_tag.items():
            for since_s in (*starts_s[tag], -math.inf):
                if later := own[bisect_left(own, (since_s,)) :]:
                    odometer = self._odometers.get((tag, since_s), Odometer())
                    self._odometers[tag, since_s] = odometer.after(later, lost_s[tag], self._silence_s)
                    own = own[: -len(later)]

    def _add_visits(self, start_s: float, end_s: float, now_s: float) -> None:
        connection = self._connection
        tags = {tag for tag, _ in self._odometers}.union(connection.scalars(sa.select(present.c.tag)))
        heard_s = sa.case((visits.c.end_s == OPEN, last_time_s(visits.c.tag)))
        query = sa.select(
            visits.c.zone, visits.c.tag, periods.c.start_s, assets.c.kind, PART_START_S, PART_END_S, heard_s
        )
        query = query.select_from(PARTS.outerjoin(assets, assets.c.id == periods.c.asset))
        wanted = VisitFilter(start_s, end_s, math.inf, outside_too=True).conditions(connection)
        rows = connection.execute(
            query.where(among(connection, visits.c.tag, tags), visits.c.end_s >= start_s, *wanted)
        )
        for zone, own in groupby(sorted(rows, key=itemgetter(0)), itemgetter(0)):
            if zone not in self.zones and len(self.zones) > _MOST:
                continue
            number, sums, spans_s, kinds = self.zones.setdefault(zone, len(self.zones)), [], [], []
            for _, tag, since_s, kind, from_s, to_s, last_s in own:
                if last_s is not None and now_s - last_s > self._silence_s:  # No server has run since, to end it.
                    to_s = min(to_s, last_s)
                if to_s >= start_s:
                    key = tag, -math.inf if since_s is None else since_s
                    self._odometers.setdefault(key, Odometer())
                    sums.append(self._stays[key].setdefault(number, [0, 0.0, 0.0, 0.0]))
                    sums[-1][0] += from_s >= start_s
                    spans_s.append((max(from_s, start_s), min(to_s, end_s)))
                    kinds.append(kind and kind.casefold())
            shares_s = _shares_s(spans_s, [None] * len(kinds)), _shares_s(spans_s, kinds)
            for each, (from_s, to_s), share_s, kind_share_s in zip(sums, spans_s, *shares_s, strict=True):
                each[1:] = each[1] + to_s - from_s, each[2] + share_s, each[3] + kind_share_s


def _shares_s(spans_s: list[tuple[float, float]], groups: Iterable[str | None]) -> list[float]:
    """Divide each moment equally among the spans (start, end) of one group that hold it, and return each span's sum."""
    groups = list(groups)
    edges = sorted((time_s, side, index) for index, span_s in enumerate(spans_s) for side, time_s in enumerate(span_s))
    shares_s, holding = [0.0] * len(spans_s), Counter[str | None]()
    #: By group: its last edge, and what a span would have got by then that had held all moments.
    running_s: dict[str | None, tuple[float, float]] = {}
    for time_s, is_end, index in edges:
        last_s, total_s = running_s.get(group := groups[index], (time_s, 0.0))
        total_s += (time_s - last_s) / holding[group] if holding[group] else 0.0
        running_s[group] = time_s, total_s
        holding[group] += -1 if is_end else 1
        shares_s[index] += total_s if is_end else -total_s
    return shares_s
