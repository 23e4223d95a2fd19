"""How assets and rooms were used on some days, from the daily totals."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from crossfix.fusion_server.assets.choice import Choice
from crossfix.fusion_server.assets.ledger import UNKNOWN, Ledger
from crossfix.fusion_server.history.schema import summing, totals
from crossfix.fusion_server.history.sql import among
from crossfix.fusion_server.history.totals import BLOCK_DAYS, DAY, STAY, TotalsRow, read_totals
from crossfix.fusion_server.history.visits import OUTSIDE
from crossfix.fusion_server.reports.days import day_at, midnight_s
from crossfix.fusion_server.reports.sums import RunningTotals
from crossfix.shared.site import Site

#: A report adds up to this many positions that the stored totals still lack. On a small site it so reaches up to now.
MAX_FRESH_ROWS = 10_000
#: Rows are unpacked this many at a time, so that their records stay in the processor's cache.
CHUNK_ROWS = 256

Columns = dict[str, np.ndarray]


class Question(NamedTuple):
    """Which totals are wanted. None is "any"."""

    days: range
    assets: Choice | None = None
    tag: str | None = None
    #: The zones in which an asset is not in use.
    idle: Collection[str] = ()


class Usage(NamedTuple):
    """Two tables. A `day` counts from the first that was asked for."""

    #: The totals cover the time before this.
    until_s: float
    #: Each asset, or tag that had none: its `asset`, `tag`, `name` and `kind`.
    owners: list[dict[str, Any]]
    #: A row for each day on which an `owner`, which is an index, was heard.
    by_owner: Columns
    zones: list[str]
    #: Arrays (zone, day). `occupied_s` is there only if the question is about all tags, one kind, or one asset or tag.
    by_zone: Columns


def usage(connection: sa.Connection, site: Site, ledger: Ledger, question: Question, now_s: float) -> Usage:
    """Answer a question."""
    rows, zones, until_s = _read(connection, site, question, now_s)
    owners, owner, rows = _owners(ledger, question, rows)
    first, count = question.days.start, len(question.days)
    days, ends = _unpacked([row.days for row in rows], DAY)
    day = days["day"].astype(int) - first
    is_asked = (day >= 0) & (day < count)  # Other days come with the first and last blocks.
    keys, cell = np.unique((owner.repeat(np.diff(ends, prepend=0)) * count + day)[is_asked], return_inverse=True)
    by_owner = {"owner": keys // count, "day": keys % count}
    by_owner |= {name: _summed(cell, days[name][is_asked], len(keys)) for name in ("heard_s", "moving_s", "distance_m")}

    sources = {"visits": "visits", "duration_s": "duration_s", "occupied_s": _occupancy_source(question)}
    by_zone = {name: np.zeros(len(zones) * (count + 2)) for name, source in sources.items() if source}
    #: By zone, the column of `time_in_s` that it adds to: 0 for none, 1 if idle and 2 for the outside.
    column = np.array([2 if name == OUTSIDE else name in question.idle for name in zones], np.uint8)
    time_in_s = np.zeros((len(keys), 3))
    for start in range(0, len(rows), CHUNK_ROWS):
        stays, ends = _unpacked([row.stays for row in rows[start : start + CHUNK_ROWS]], STAY)
        zone, day = stays["zone"].astype(int), (stays["day"].astype(int) - first).clip(-1, count)
        cell = zone * (count + 2) + day + 1  # Each zone has a spare cell at either end, for those other days.
        for name, sums in by_zone.items():
            sums += _summed(cell, stays[sources[name] or ""], len(sums))
        own = np.flatnonzero((column[zone] > 0) & (day >= 0) & (day < count))
        row = keys.searchsorted(owner[start + ends.searchsorted(own, "right")] * count + day[own])
        np.add.at(time_in_s, (row, column[zone[own]]), stays["duration_s"][own].astype(float))
    by_owner |= {"used_s": (by_owner["heard_s"] - time_in_s[:, 1]).clip(0), "outside_s": time_in_s[:, 2]}
    by_room = {name: sums.reshape(len(zones), count + 2)[column != 2, 1:-1] for name, sums in by_zone.items()}
    return Usage(until_s, owners, by_owner, [name for name in zones if name != OUTSIDE], by_room)


def _read(
    connection: sa.Connection, site: Site, question: Question, now_s: float
) -> tuple[list[TotalsRow], list[str], float]:
    """Return the rows that may bear on a question, the zones that they name, and the time that they reach."""
    days, zone = question.days, site.local_time
    wanted: list[sa.ColumnElement[bool]] = [totals.c.block.between(days[0] // BLOCK_DAYS, days[-1] // BLOCK_DAYS)]
    if question.tag or question.assets:
        tags = {period.tag for period in question.assets.periods()} if question.assets else {question.tag or ""}
        wanted.append(among(connection, totals.c.tag, tags))
    while True:  # Until no day was completed, and nothing deleted, between the two reads.
        sums = RunningTotals(connection, site)
        rows = read_totals(connection, *wanted)
        state = connection.execute(sa.select(summing.c.stamp, summing.c.summed_s)).one()
        if state.stamp == sums.stamp or day_at(state.summed_s or 0, zone) == day_at(sums.summed_s or 0, zone):
            break
    until_s = min(now_s, midnight_s(days.stop, zone))
    while sums.positions < MAX_FRESH_ROWS and sums.add_slice(until_s, now_s, MAX_FRESH_ROWS - sums.positions):
        pass
    rows += [row for _, closed in sums.closed for row in closed] + sums.open_rows
    return rows, list(sums.zones), until_s if sums.summed_s is None else min(sums.summed_s, until_s)


def _owners(
    ledger: Ledger, question: Question, rows: list[TotalsRow]
) -> tuple[list[dict[str, Any]], np.ndarray, list[TotalsRow]]:
    """Return the chosen owners, and the rows that they have with the index of each row's owner."""
    indices: dict[tuple[str | None, str | None], int] = {}
    by_bearing: dict[tuple[str, float], int] = {}
    for tag, since_s in sorted({row[1:3] for row in rows}):
        id = ledger.period(tag, since_s).asset
        if question.tag in (None, tag) and (question.assets is None or question.assets.admits_asset(id)):
            by_bearing[tag, since_s] = indices.setdefault((id, ledger.tag_of(id) if id else tag), len(indices))
    described = (ledger.assets.get(id or "", UNKNOWN) for id, _ in indices)
    owners = [
        {"asset": id, "tag": tag, "name": name, "kind": kind}
        for (id, tag), (name, kind, _) in zip(indices, described, strict=True)
    ]
    rows = [row for row in rows if row[1:3] in by_bearing]
    return owners, np.array([by_bearing[row[1:3]] for row in rows], int), rows


def _unpacked(packed: list[bytes], record: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Return the records of some rows' cells, and where each row's end (row,)."""
    return np.frombuffer(b"".join(packed), record), np.cumsum(
        [len(each) for each in packed], dtype=int
    ) // record.itemsize


def _summed(cell: np.ndarray, values: np.ndarray, cells: int) -> np.ndarray:
    """Add values (record,) into their cells (record,)."""
    return np.bincount(cell, values, cells).astype(float, copy=False)


def _occupancy_source(question: Question) -> str | None:
    """Name the stored column that adds up to the time for which any of the chosen tags was in a zone, if one does."""
    choice = question.assets
    if question.tag or (choice and choice.asset):
        return "duration_s"
    if choice is None:
        return "share_s"
    return "kind_share_s" if len(choice.kinds or ()) == 1 and not choice.labels else None
