"""Collecting the parts of a fix as they arrive. Anchors, tuple hosts and the server all use this one gather.

Rows are numbered as they come, and a fix goes by the number of its first row. One dictionary look-up finds each row's
fix, and all else is done on arrays.
"""

import math
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import chain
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
    whole: np.ndarray  # (fix,): whether every sender that was waited for has come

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
        by_fix = self.tag[old], self.sequence[old], opened_s, self.keys[old], self.whole[old]
        return Closed(self.rows[rows], starts.cumsum() - 1, self.member[rows], arrived_s, *by_fix)


class Shedding(Protocol):
    """Chooses among finished fixes while a site is overloaded, which is while it has a `limit_hz`."""

    limit_hz: float | None
    #: The longest that any anchor now takes over a batch.
    anchors_lag_s: float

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
    """What is held beside each row. `key` and the last three fields count only in a fix's first row."""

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
        #: When the oldest fix that has all its expected senders will have lingered for others.
        self._lingering_until_s = math.inf

    @property
    def deadline_s(self) -> float:
        """When `pop` is next due."""
        return min(self._waiting[0].time_s + self.wait_s, self._lingering_until_s) if self._waiting else math.inf

    def add(self, rows: Rows, member: np.ndarray | int, now_s: float, keys: np.ndarray | None = None) -> int:
        """Take rows, each from some member (row,), and return how many came too late.

        `keys` (row,) are objects that tell all fixes apart, if the rows' tags and sequences do not.
        """
        self._free_keys(now_s - self.wait_s - MEMORY_S)
        head, lengths, head_keys, bits = self._runs(rows, member, keys)
        log = self._log = self._log or _Log(rows, head_keys.dtype)
        start, listed = log.end, head_keys.tolist()
        oldest = self._waiting[0].start if self._waiting else start
        added, notes, number = log.append(rows, oldest), log.notes, head + start
        fix = np.fromiter(map(self._fixes.setdefault, listed, number.tolist()), int, len(listed))
        index, opens, too_late = added if lengths is None else head + added.start, fix == number, 0
        notes.arrived_s[added], notes.member[added], notes.is_open[added] = now_s, member, False
        notes.key[index], notes.senders[index], notes.is_open[index] = head_keys, bits, opens
        if opening := np.count_nonzero(opens):
            opened = listed if opening == len(listed) else head_keys[opens].tolist()
            self._waiting.append(_Arrival(now_s, start, log.end, opened))
            if isinstance(self.quorum, LocalQuorum):
                notes.expected[fix[opens] - log.base] = self.quorum.expected(rows.tag[head[opens]])
            else:
                notes.expected[index] = EVERYONE
        if opening < len(listed):
            joining = (~opens).nonzero()[0]
            if len(late := joining[self._join_earlier(log, number[joining], fix[joining], oldest, now_s)]):
                fix[late], too_late = number[late], len(late) if lengths is None else int(lengths[late].sum())
                self._drops.count("late", too_late)
        notes.fix[added] = fix if lengths is None else fix.repeat(lengths)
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
        opened_s, whole = notes.arrived_s[first], np.zeros(len(first), bool)
        done, self._lingering_until_s = opened_s + self.wait_s <= now_s, math.inf
        if quorum:
            self._judged_with = quorum.awaited
            ready = whole = quorum.complete(notes.senders[first], notes.expected[first])
            if isinstance(quorum, LocalQuorum) and (linger_s := quorum.linger_s(now_s)):
                ready = whole & (opened_s + linger_s <= now_s)
                ready[whole] |= Quorum.complete(quorum, notes.senders[first[whole]], notes.expected[first[whole]])
                self._lingering_until_s = opened_s[whole & ~ready & ~done].min(initial=math.inf) + linger_s
            done |= ready
        closing = np.count_nonzero(done)
        closed = self._close(log, first[done], whole[done], held) if closing else None
        oldest_open = log.end if closing == len(done) else int(first[done.argmin()]) + log.base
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

    def _runs(
        self, rows: Rows, member: np.ndarray | int, keys: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None, np.ndarray, np.ndarray | int]:
        """Take each run of reports of one fix as one. Return the first row, length, key and senders (run,) of each.

        Vectors come one to a fix, and are given no lengths.
        """
        bits = 1 << (member if isinstance(member, int) else (member // self._members_per_sender).astype(object))
        if isinstance(rows, Vectors):
            return np.arange(len(rows)), None, packet_keys(rows.tag, rows.sequence) if keys is None else keys, bits
        head = (run_starts(rows.sequence, rows.tag) if keys is None else run_starts(keys)).nonzero()[0]
        keys = packet_keys(rows.tag[head], rows.sequence[head]) if keys is None else keys[head]
        senders = bits if isinstance(bits, int) else np.bitwise_or.reduceat(bits, head)
        return head, np.concatenate([head[1:], [len(rows)]]) - head, keys, senders

    def _join_earlier(
        self, log: _Log[Rows], number: np.ndarray, fix: np.ndarray, oldest: int, now_s: float
    ) -> np.ndarray:
        """Enter the senders of new rows, by `number` (row,), in their fixes (row,). Mark (row,) those that have closed.

        No fix before row number `oldest` is open.
        """
        notes, first = log.notes, np.maximum(fix, oldest) - log.base
        late, sender = (fix < oldest) | ~notes.is_open[first], notes.senders[number - log.base]
        if too_late := np.count_nonzero(late):
            if isinstance(self.quorum, LocalQuorum):
                self.quorum.note_late(log.rows.tag[number[late] - log.base], sender[late])
                self._note_early_closes(self.quorum, fix[late], now_s)
            first, sender = first[~late], sender[~late]
        if too_late < len(late):
            if isinstance(self.quorum, LocalQuorum):
                unexpected = int(np.count_nonzero(sender & notes.expected[first] == 0))
                self.quorum.note_parts(unexpected, now_s - notes.arrived_s.item(first.min()))
            np.bitwise_or.at(notes.senders, first, sender)
        return late

    def _note_early_closes(self, quorum: LocalQuorum, fix: np.ndarray, now_s: float) -> None:
        """Of the fixes (row,) that rows came too late for, note those that closed before their deadline."""
        delay_s, unexpected = 0.0, 0
        for arrival in chain(reversed(self._waiting), reversed(self._remembered)):
            if arrival.time_s + self.wait_s <= now_s:
                break
            if own := int(np.count_nonzero((fix >= arrival.start) & (fix < arrival.stop))):
                delay_s, unexpected = now_s - arrival.time_s, unexpected + own
        quorum.note_parts(unexpected, delay_s)

    def _close(self, log: _Log[Rows], first: np.ndarray, whole: np.ndarray, held: slice) -> Closed[Rows]:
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
        by_fix = tag, log.rows.sequence[first], notes.arrived_s[first], notes.key[first], whole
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
