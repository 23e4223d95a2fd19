"""Collecting the parts of a fix as they arrive. Anchors, tuple hosts and the server all use this one gather."""

import math
from collections import deque
from dataclasses import dataclass
from itertools import compress, count
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from shared.columns import run_starts
from shared.drops import Drops
from shared.quorum import Quorum
from shared.reports import Reports
from shared.wire import Vectors

#: A key is remembered this long past its deadline, so that a straggler cannot make a second fix. Then it is free
#: again, which is all that a counter's wrap or restart needs.
MEMORY_S = 2.0
MAX_KEYS = 250_000
MAX_ROWS = 250_000

Rows = TypeVar("Rows", Reports, Vectors)


@dataclass(frozen=True)
class Closed(Generic[Rows]):
    """Finished fixes. Rows are in order of fix and member, and no pair of the two comes twice."""

    rows: Rows
    fix: np.ndarray  # (row,), from 0
    member: np.ndarray  # (row,)
    opened_s: np.ndarray  # (fix,): when the first row came

    def keys(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the tags (fix,) and sequences (fix,)."""
        first = run_starts(self.fix)
        return self.rows.tag[first], self.rows.sequence[first]

    def spread(self, column: np.ndarray, members: int) -> np.ndarray:
        """Lay a column (row, ...) out as (fix, member, ...), with zeros for members that did not come."""
        table = np.zeros((len(self.opened_s), members, *column.shape[1:]), column.dtype)
        table[self.fix, self.member] = column
        return table


class _Arrival(NamedTuple):
    """The keys that one batch opened."""

    time_s: float
    keys: list[tuple[str, int]]
    end_id: int


class Gather(Generic[Rows]):
    """Holds rows by (tag, sequence) until their fix is complete or has waited `wait_s`. Time is monotonic.

    Each row has a member, and a second row of one fix and member is a duplicate. The quorum knows every `slots`
    members as one. With no quorum the gather is a time window: a key closes at its deadline, and is then free.
    """

    def __init__(self, wait_s: float, quorum: Quorum | None, drops: Drops, slots: int = 1) -> None:
        self._wait_s = wait_s
        self._drops = drops
        self._quorum, self._slots = quorum, slots
        self._ids: dict[tuple[str, int], int] = {}  # Every key, open or remembered. Ids only grow.
        self._next_id = 0
        self._arrivals: deque[_Arrival] = deque()
        self._open_ids = np.empty(0, np.int64)
        self._opened_s = np.empty(0)
        self._parts: list[tuple[Rows, np.ndarray, np.ndarray]] = []  # rows, ids (row,), members (row,)
        self._rows = 0
        self._changed = False

    @property
    def deadline_s(self) -> float:
        """When `pop` is next due."""
        return float(self._opened_s[0]) + self._wait_s if len(self._opened_s) else math.inf

    def add(self, rows: Rows, member: np.ndarray | int, now_s: float) -> int:
        """Take rows, each from some member (row,). Return how many came too late."""
        self._forget(now_s - self._wait_s - MEMORY_S)
        starts = run_starts(rows.sequence, rows.tag)
        keys = list(zip(rows.tag[starts].tolist(), rows.sequence[starts].tolist(), strict=True))
        first_id, self._next_id = self._next_id, self._next_id + len(keys)
        ids = np.fromiter(map(self._ids.setdefault, keys, count(first_id)), np.int64, len(keys))
        new = ids == np.arange(first_id, self._next_id)
        if opened := list(compress(keys, new.tolist())):
            self._arrivals.append(_Arrival(now_s, opened, self._next_id))
            self._open_ids = np.concatenate([self._open_ids, ids[new]])
            self._opened_s = np.concatenate([self._opened_s, np.full(len(opened), now_s)])
        ids, members = ids[starts.cumsum() - 1], np.full(len(rows), member, np.int64)
        if self._quorum:
            self._quorum.arrived(rows.tag, members // self._slots, now_s)
        in_time = self._open_ids.searchsorted(ids) < self._open_ids.searchsorted(ids, "right")
        if late := len(rows) - np.count_nonzero(in_time):
            self._drops.count("late", int(late))
            rows, ids, members = rows[in_time], ids[in_time], members[in_time]
        if len(rows):
            self._parts.append((rows, ids, members))
            self._rows += len(rows)
            self._changed = True
        while self._rows > MAX_ROWS or len(self._ids) > MAX_KEYS:
            self._forget(self._arrivals[0].time_s)
        return int(late)

    def pop(self, now_s: float) -> Closed[Rows] | None:
        """Remove and return the fixes that are complete or overdue."""
        self._forget(now_s - self._wait_s - MEMORY_S)
        if not self._parts or not (self._changed or now_s >= self.deadline_s):
            return None
        self._changed = False
        rows, ids, members = self._waiting()
        order = np.lexsort((members, ids))
        order = order[run_starts(ids[order], members[order])]
        self._drops.count("duplicate", len(ids) - len(order))
        ids, members = ids[order], members[order]
        fix = run_starts(ids).cumsum() - 1
        done = self._opened_s + self._wait_s <= now_s
        if self._quorum:
            tag = rows.tag[order[run_starts(ids)]]
            done |= self._quorum.is_complete(tag, fix, members // self._slots)
            self._quorum.closed(tag[done], self._opened_s[done])
        elif done.any():
            self._release(self._opened_s[done][-1])
        leaving = done[fix]
        closed = Closed(rows[order[leaving]], done.cumsum()[fix[leaving]] - 1, members[leaving], self._opened_s[done])
        self._keep(~done, rows[order[~leaving]], ids[~leaving], members[~leaving])
        return closed if len(closed.fix) else None

    def _waiting(self) -> tuple[Rows, np.ndarray, np.ndarray]:
        rows, ids, members = zip(*self._parts, strict=True)
        return type(rows[0]).concat(rows), np.concatenate(ids), np.concatenate(members)

    def _keep(self, fixes: np.ndarray, rows: Rows, ids: np.ndarray, members: np.ndarray) -> None:
        self._open_ids, self._opened_s = self._open_ids[fixes], self._opened_s[fixes]
        self._parts = [(rows, ids, members)] if len(rows) else []
        self._rows = len(rows)

    def _release(self, until_s: float) -> int:
        """Free the keys that were opened up to some time. Return an id above all of theirs."""
        end_id = 0
        while self._arrivals and self._arrivals[0].time_s <= until_s:
            _, keys, end_id = self._arrivals.popleft()
            deque(map(self._ids.pop, keys), maxlen=0)
        return end_id

    def _forget(self, until_s: float) -> None:
        """Free old keys, and shed any of their fixes that are still open."""
        end_id = self._release(until_s)
        if len(self._open_ids) and self._open_ids[0] < end_id:
            rows, ids, members = self._waiting()
            kept = ids >= end_id
            self._drops.count(
                "shed", int((self._open_ids < end_id).sum()), "dropped fixes that could not be made in time"
            )
            self._keep(self._open_ids >= end_id, rows[kept], ids[kept], members[kept])
