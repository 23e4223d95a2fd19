"""Collecting the parts of a fix as they arrive. Anchors, tuple hosts and the server all use this one gather.

Rows are numbered as they come, and a fix goes by the number of its first row. One dictionary look-up finds each row's
fix, and all else is done on arrays.
"""

import math
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import compress, count
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from crossfix.joining.quorum import EVERYONE, LocalQuorum, Quorum
from crossfix.shared.columns import Columns, run_starts
from crossfix.shared.reports import Reports
from crossfix.shared.reports.reports import packet_keys
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.wire import Vectors

#: A key is remembered this long past its deadline, so that a straggler cannot make a second fix. Then it is free
#: again, which is all that a counter's wrap or restart needs.
MEMORY_S = 2.0
#: Past either limit the oldest fixes are dropped, which bounds the memory that a flood can take.
MAX_KEYS = 250_000
MAX_ROWS = 250_000

Rows = TypeVar("Rows", Reports, Vectors)
_Table = TypeVar("_Table", bound=Columns)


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
    keys: np.ndarray  # (fix,): the key under which each was held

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
        by_fix = self.tag[old], self.sequence[old], opened_s, self.keys[old]
        return Closed(self.rows[rows], starts.cumsum() - 1, self.member[rows], arrived_s, *by_fix)


class Shedding(Protocol):
    """Chooses among finished fixes while a site is overloaded, which is while it has a `limit_hz`."""

    limit_hz: float | None

    def sift(self, closed: Closed[Rows], counter: np.ndarray, whole: np.ndarray, now_s: float) -> Closed[Rows] | None:
        """Keep the fixes to be solved, given each one's counter (fix,) and whether it has all its anchors (fix,)."""


class _Arrival(NamedTuple):
    """A batch that opened some fixes, which so share a deadline."""

    time_s: float
    #: The numbers of its first row and of the one after its last.
    start: int
    stop: int
    #: The keys of those fixes.
    keys: list[Hashable]


@dataclass(frozen=True)
class _Notes(Columns):
    """What is held beside each row. The last three fields count only in a fix's first row."""

    arrived_s: np.ndarray
    member: np.ndarray
    key: np.ndarray
    fix: np.ndarray  # The number of its fix's first row, or its own if it came too late.
    is_open: np.ndarray
    senders: np.ndarray  # int objects: who has come
    expected: np.ndarray  # int objects: who is worth waiting for, if up


class _Log(Generic[Rows]):
    """An append-only table of rows and their notes. Row number `base` is at index 0.

    When the table is full, the rows that no open fix needs are dropped.
    """

    def __init__(self, like: Rows, key_type: np.dtype) -> None:
        self.base = self.end = 0
        self.rows: Rows = like[:0]
        types = (float, int, key_type, int, bool, object, object)
        self.notes = _Notes(*(np.empty(0, each) for each in types))

    def append(self, rows: Rows, keep_from: int) -> slice:
        """Take rows, and return their indices. Their notes are still to be written."""
        if self.end + len(rows) > self.base + len(self.notes):
            live, spare = slice(keep_from - self.base, self.end - self.base), 256 + self.end - keep_from + 4 * len(rows)
            self.rows, self.notes = _with_room(self.rows[live], spare), _with_room(self.notes[live], spare)
            self.base = keep_from
        added = slice(self.end - self.base, self.end - self.base + len(rows))
        self.rows[added], self.end = rows, self.end + len(rows)
        return added


def _with_room(table: _Table, rows: int) -> _Table:
    columns = vars(table).values()
    return type(table)(*(np.concatenate([each, np.empty((rows, *each.shape[1:]), each.dtype)]) for each in columns))


class Gather(Generic[Rows]):
    """Holds rows by (tag, sequence) until their fix is complete or has waited `wait_s`. Time is monotonic.

    A row's member is a number that says which part of the fix it is, such as one anchor's report on one channel. A
    second row of one fix and member is a duplicate. Each sender has `members_per_sender` consecutive members.

    The quorum says when enough senders have come. Without one, a fix closes at its deadline, and its key is then free.
    """

    def __init__(self, wait_s: float, quorum: Quorum | None, drops: Drops, members_per_sender: int = 1) -> None:
        self.wait_s, self.quorum, self._drops = wait_s, quorum, drops
        self._members_per_sender = members_per_sender
        self._fixes: dict[Hashable, int] = {}  # By key, open or remembered.
        self._waiting: deque[_Arrival] = deque()  # Before their deadline, oldest first.
        self._remembered: deque[_Arrival] = deque()  # After it, or with no fix left open.
        self._log: _Log[Rows] | None = None
        #: Who was up when the open fixes were last judged. None if rows have come since.
        self._judged_with: int | None = None

    @property
    def deadline_s(self) -> float:
        """When `pop` is next due."""
        return self._waiting[0].time_s + self.wait_s if self._waiting else math.inf

    def add(self, rows: Rows, member: np.ndarray | int, now_s: float, keys: np.ndarray | None = None) -> int:
        """Take rows, each from some member (row,), and return how many came too late.

        `keys` (row,) are objects that tell all fixes apart, if the rows' tags and sequences do not.
        """
        self._free_keys(now_s - self.wait_s - MEMORY_S)
        keys = packet_keys(rows.tag, rows.sequence) if keys is None else keys
        log = self._log = self._log or _Log(rows, keys.dtype)
        start, listed = log.end, keys.tolist()
        oldest = self._waiting[0].start if self._waiting else start
        added, notes = log.append(rows, oldest), log.notes
        fix = np.fromiter(map(self._fixes.setdefault, listed, count(start)), int, len(listed))
        notes.arrived_s[added], notes.member[added], notes.key[added], notes.fix[added] = now_s, member, keys, fix
        notes.is_open[added] = opens = fix == np.arange(start, log.end)
        if opened := list(compress(listed, opens.tolist())):
            self._waiting.append(_Arrival(now_s, start, log.end, opened))
            if isinstance(self.quorum, LocalQuorum):
                notes.expected[added][opens] = self.quorum.expected(rows.tag[opens])
            else:
                notes.expected[added] = EVERYONE
        bits = 1 << (member if isinstance(member, int) else (member // self._members_per_sender).astype(object))
        notes.senders[added] = bits
        too_late = self._join_earlier(log, added, oldest) if len(opened) < len(listed) else 0
        self._judged_with = None
        while len(self._fixes) > MAX_KEYS or (self._waiting and log.end - self._waiting[0].start > MAX_ROWS):
            self._free_keys((self._remembered or self._waiting)[0].time_s)
        return too_late

    def pop(self, now_s: float) -> Closed[Rows] | None:
        """Remove and return the fixes that are overdue or complete."""
        self._free_keys(now_s - self.wait_s - MEMORY_S)
        log, quorum, waiting = self._log, self.quorum, self._waiting
        changed = quorum is not None and quorum.awaited != self._judged_with
        if log is None or not waiting or not (changed or now_s >= self.deadline_s):
            return None
        held, notes = slice(waiting[0].start - log.base, log.end - log.base), log.notes
        first = notes.is_open[held].nonzero()[0] + held.start
        done = notes.arrived_s[first] + self.wait_s <= now_s
        if quorum:
            self._judged_with = quorum.awaited
            done |= quorum.complete(notes.senders[first], notes.expected[first])
        closed = self._close(log, first[done], held) if done.any() else None
        oldest_open = log.end if done.all() else int(first[done.argmin()]) + log.base
        while waiting and waiting[0].stop <= oldest_open:
            self._remembered.append(waiting.popleft())
        if not quorum and self._remembered:
            self._free_keys(self._remembered[-1].time_s)
        return closed

    def revise(self, quorum: Quorum | None, conversion: Callable[[Rows], Rows]) -> None:
        """Take another quorum, and convert the rows that are held to the shape of those to come."""
        self.quorum = quorum
        if self._log:
            self._log.rows = conversion(self._log.rows)

    def forget(self, tag: str) -> None:
        """Drop what is known of a tag, with its open fixes."""
        if self.quorum:
            self.quorum.forget(tag)
        if log := self._log:
            own = np.flatnonzero(log.rows.tag == tag)
            log.rows.tag[own], log.notes.is_open[own] = "", False

    def _join_earlier(self, log: _Log[Rows], added: slice, oldest: int) -> int:
        """Enter the senders of new rows in their fixes, unless those have closed. Return how many rows came too late.

        No fix before row number `oldest` is open.
        """
        notes, fix, sender = log.notes, log.notes.fix[added], log.notes.senders[added]
        late = (fix < oldest) | ~notes.is_open[np.maximum(fix, oldest) - log.base]
        if too_late := int(np.count_nonzero(late)):
            fix[late] = log.base + added.start + np.flatnonzero(late)
            self._drops.count("late", too_late)
            if isinstance(self.quorum, LocalQuorum):
                self.quorum.note_late(log.rows.tag[added][late], sender[late])
        np.bitwise_or.at(notes.senders, fix - log.base, sender.copy())
        return too_late

    def _close(self, log: _Log[Rows], first: np.ndarray, held: slice) -> Closed[Rows]:
        """Close fixes, given the indices (fix,) of their first rows and of all rows that open fixes may have."""
        notes = log.notes
        notes.is_open[first] = False
        closes = np.zeros(held.stop, bool)
        closes[first] = True
        first_of_row = notes.fix[held] - log.base
        row = (closes[np.maximum(first_of_row, 0)] & (first_of_row >= 0)).nonzero()[0]
        key = first_of_row[row] << 32 | notes.member[held][row]
        order = key.argsort(kind="stable")
        rows, starts = log.rows[row[order] + held.start], run_starts(key[order])
        if duplicates := len(row) - int(np.count_nonzero(starts)):
            self._drops.count("duplicate", duplicates)
            rows, order = rows.merged_runs(starts), order[starts]
        fix, row, tag = first.searchsorted(key[order] >> 32), row[order] + held.start, log.rows.tag[first]
        if isinstance(self.quorum, LocalQuorum):
            self.quorum.note_closed(tag, notes.senders[first], notes.arrived_s.item(first[0]))
        by_fix = tag, log.rows.sequence[first], notes.arrived_s[first], notes.key[first]
        return Closed(rows, fix, notes.member[row], notes.arrived_s[row], *by_fix)

    def _free_keys(self, until_s: float) -> None:
        """Free the keys that were opened up to some time, and drop any of their fixes that are still open."""
        for arrivals in (self._remembered, self._waiting):
            while arrivals and arrivals[0].time_s <= until_s:
                _, start, stop, keys = arrivals.popleft()
                deque(map(self._fixes.__delitem__, keys), 0)  # Twice as quick as a loop.
                if arrivals is self._waiting and self._log:
                    is_open = self._log.notes.is_open[start - self._log.base : stop - self._log.base]
                    self._drops.count("overflow", int(is_open.sum()), "dropped fixes that could not be made in time")
                    is_open[:] = False
