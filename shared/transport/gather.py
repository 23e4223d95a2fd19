"""Collecting the parts of a fix as they arrive. Anchors, tuple hosts and the server all use this one gather.

Keys are kept in plain Python, which costs far less than array operations on a small batch. Rows stay in arrays.
"""

import math
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from itertools import count, repeat
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from crossfix.shared.columns import run_starts
from crossfix.shared.reports import Reports
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.quorum import PendingFix, Quorum
from crossfix.shared.transport.wire import Vectors

#: A key is remembered this long past its deadline, so that a straggler cannot make a second fix. Then it is free
#: again, which is all that a counter's wrap or restart needs.
MEMORY_S = 2.0
#: Past either limit the oldest fixes are dropped, which bounds the memory that a flood can take.
MAX_KEYS = 250_000
MAX_ROWS = 250_000

Rows = TypeVar("Rows", Reports, Vectors)


@dataclass(frozen=True)
class Closed(Generic[Rows]):
    """Finished fixes. Rows are in order of fix and member, and no pair of the two comes twice."""

    rows: Rows
    fix: np.ndarray  # (row,), from 0
    member: np.ndarray  # (row,)
    arrived_s: np.ndarray  # (row,)
    tag: np.ndarray  # (fix,)
    sequence: np.ndarray  # (fix,)
    opened_s: np.ndarray  # (fix,): when the first row came
    keys: list[tuple[str, Any]]  # (fix,): the tag and the key under which each was held

    def spread(self, column: np.ndarray, members: int) -> np.ndarray:
        """Lay a column (row, ...) out as (fix, member, ...), with zeros for members that did not come."""
        shape = (len(self.tag), members, *column.shape[1:])
        if len(column) == len(self.tag) * members:
            return column.reshape(shape)
        table = np.zeros(shape, column.dtype)
        table[self.fix, self.member] = column
        return table

    def where(self, rows: np.ndarray) -> "Closed[Rows] | None":
        """Keep the rows of a mask (row,). A fix that loses all its rows is gone, and with no fix left this is None."""
        if rows.all() or not rows.any():
            return self if rows[0] else None
        fix, arrived_s = self.fix[rows], self.arrived_s[rows]
        starts = run_starts(fix)
        old, opened_s = fix[starts], np.minimum.reduceat(arrived_s, np.flatnonzero(starts))
        by_fix = self.tag[old], self.sequence[old], opened_s, [self.keys[index] for index in old.tolist()]
        return Closed(self.rows[rows], starts.cumsum() - 1, self.member[rows], arrived_s, *by_fix)


class _Arrival(NamedTuple):
    """The fixes whose first rows came in one batch, and which so share a deadline."""

    time_s: float
    first_row: int
    fixes: list[PendingFix]


def _with_room(column: np.ndarray, rows: int) -> np.ndarray:
    return np.concatenate([column, np.empty((rows, *column.shape[1:]), column.dtype)])


class _Log(Generic[Rows]):
    """An append-only table of rows, with their arrival times and members.

    A row keeps its number for good. When the table is full, the rows that no open fix needs are dropped.
    """

    def __init__(self, like: Rows) -> None:
        self.end = 0
        self._base = 0
        self._kind: type[Rows] = type(like)
        self._columns: list[np.ndarray] = [
            column[:0] for column in (*vars(like).values(), np.empty(0), np.empty(0, int))
        ]

    def append(self, rows: Rows, member: np.ndarray | int, now_s: float, keep_from: int) -> None:
        if self.end + len(rows) > self._base + len(self._columns[0]):
            live = slice(keep_from - self._base, self.end - self._base)
            spare = 256 + self.end - keep_from + 4 * len(rows)
            self._columns = [_with_room(column[live], spare) for column in self._columns]
            self._base = keep_from
        start, self.end = self.end - self._base, self.end + len(rows)
        for column, values in zip(self._columns, (*vars(rows).values(), now_s, member), strict=True):
            column[start : self.end - self._base] = values

    def convert(self, conversion: Callable[[Rows], Rows]) -> None:
        self._columns[:-2] = vars(conversion(self._kind(*self._columns[:-2]))).values()

    def times_s(self, numbers: np.ndarray) -> np.ndarray:
        return self._columns[-2][numbers - self._base]

    def members(self, numbers: np.ndarray) -> np.ndarray:
        return self._columns[-1][numbers - self._base]

    def rows(self, numbers: np.ndarray) -> Rows:
        index = numbers - self._base
        return self._kind(*(column.take(index, axis=0) for column in self._columns[:-2]))


class Gather(Generic[Rows]):
    """Holds rows by (tag, sequence) until their fix is complete or has waited `wait_s`. Time is monotonic.

    A row's member is a number that says which part of the fix it is, such as one anchor's report on one channel. A
    second row of one fix and member is a duplicate. Each sender has `members_per_sender` consecutive members.

    The quorum says when enough senders have come. Without one, a fix closes at its deadline, and its key is then free.
    """

    def __init__(self, wait_s: float, quorum: Quorum | None, drops: Drops, members_per_sender: int = 1) -> None:
        self.wait_s, self.quorum, self._drops = wait_s, quorum, drops
        self._members_per_sender = members_per_sender
        self._fixes: dict[tuple[str, Hashable], PendingFix] = {}  # Open or remembered.
        self._waiting: deque[_Arrival] = deque()  # Before their deadline, oldest first.
        self._remembered: deque[_Arrival] = deque()  # After it.
        self._touched: list[PendingFix] = []  # Those that may have become complete.
        self._log: _Log[Rows] | None = None
        self._awaited = 0

    @property
    def deadline_s(self) -> float:
        """When `pop` is next due."""
        return self._waiting[0].time_s + self.wait_s if self._waiting else math.inf

    def add(self, rows: Rows, member: np.ndarray | int, now_s: float, keys: list[Hashable] | None = None) -> int:
        """Take rows, each from some member (row,), and return how many came too late.

        `keys` (row,) tell a tag's fixes apart, if the rows' sequences do not.
        """
        self._forget(now_s - self.wait_s - MEMORY_S)
        log = self._log = self._log or _Log(rows)
        first_row = log.end
        log.append(rows, member, now_s, self._waiting[0].first_row if self._waiting else first_row)
        bits: Iterable[int] = (
            repeat(1 << member)
            if isinstance(member, int)
            else [1 << sender for sender in (member // self._members_per_sender).tolist()]
        )
        tagged = zip(rows.tag.tolist(), keys or rows.sequence.tolist(), strict=True)
        fixes, touch, opened, late = self._fixes, self._touched.append, [], 0
        for number, key, bit in zip(count(first_row), tagged, bits):
            fix = fixes.get(key)
            if fix is None:
                fix = fixes[key] = PendingFix(key, now_s)
                opened.append(fix)
            fix.senders |= bit
            if fix.rows is None:
                late += 1
            else:
                fix.rows.append(number)
                touch(fix)
        if opened:
            self._waiting.append(_Arrival(now_s, first_row, opened))
        self._drops.count("late", late)
        while len(fixes) > MAX_KEYS or (self._waiting and log.end - self._waiting[0].first_row > MAX_ROWS):
            self._forget((self._remembered or self._waiting)[0].time_s)
        return late

    def pop(self, now_s: float) -> Closed[Rows] | None:
        """Remove and return the fixes that are overdue or complete."""
        self._forget(now_s - self.wait_s - MEMORY_S)
        touched, self._touched = self._touched, []
        done: list[PendingFix] = []
        while now_s >= self.deadline_s:
            self._remembered.append(self._waiting.popleft())
            done += self._remembered[-1].fixes
        if self.quorum:
            if self.quorum.awaited != self._awaited:
                self._awaited = self.quorum.awaited
                touched = [fix for arrival in self._waiting for fix in arrival.fixes]
            done += self.quorum.complete(dict.fromkeys(touched))
        done = [fix for fix in dict.fromkeys(done) if fix.rows]
        closed = self._close(done, self._log) if done and self._log else None
        # Arrivals with nothing left open need no deadline.
        while self._waiting and not any(fix.rows for fix in self._waiting[0].fixes):
            self._remembered.append(self._waiting.popleft())
        if not self.quorum:
            self._forget(now_s - self.wait_s)
        return closed

    def revise(self, quorum: Quorum | None, conversion: Callable[[Rows], Rows]) -> None:
        """Take another quorum, and convert the rows that are held to the shape of those to come."""
        self.quorum = quorum
        if self._log:
            self._log.convert(conversion)

    def _close(self, fixes: list[PendingFix], log: _Log[Rows]) -> Closed[Rows]:
        numbers: list[int] = []
        counts = []
        for entry in fixes:
            rows, entry.rows = entry.rows or [], None
            numbers += rows
            counts.append(len(rows))
        if self.quorum:
            self.quorum.closed(fixes)
        row, fix = np.array(numbers), np.arange(len(fixes)).repeat(counts)
        member = log.members(row)
        key = fix << 32 | member
        order = key.argsort(kind="stable")
        order = order[run_starts(key[order])]
        self._drops.count("duplicate", len(row) - len(order))
        fix, taken = fix[order], log.rows(row[order])
        first, opened_s = fix.searchsorted(np.arange(len(fixes))), np.array([entry.opened_s for entry in fixes])
        keys = [entry.key for entry in fixes]
        arrived_s = log.times_s(row[order])
        return Closed(taken, fix, member[order], arrived_s, taken.tag[first], taken.sequence[first], opened_s, keys)

    def _forget(self, until_s: float) -> None:
        """Free the keys that were opened up to some time, and drop any of their fixes that are still open."""
        for arrivals in (self._remembered, self._waiting):
            while arrivals and arrivals[0].time_s <= until_s:
                for fix in arrivals.popleft().fixes:
                    del self._fixes[fix.key]
                    if fix.rows:
                        fix.rows = None
                        self._drops.count("overflow", reason="dropped fixes that could not be made in time")
