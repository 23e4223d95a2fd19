"""The last few batches of fixes, for streams and for a close look at one tag."""

import threading
from collections import deque
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from crossfix.fusion_server.tags.records import Position
from crossfix.locating.fixes import Fixes
from crossfix.shared.reports import Joined

MAX_BATCHES = 2000
#: Counted in fixes, with a report's row as a quarter of one, and the bearings of 100 anchors as one. A fix
#: takes about 1.5 kB here. Even at a server's highest rate, this holds the last half second.
MAX_WEIGHT = 15_000


@dataclass(frozen=True, slots=True)
class RecentBatch:
    """Positions, with the fixes and reports behind them where this process has those."""

    number: int
    positions: list[Position]
    fixes: Fixes | None
    joined: Joined | None

    @property
    def weight(self) -> int:
        """Roughly its size."""
        rows = 0 if self.joined is None else len(self.joined.fix)
        bearings = 0 if self.fixes is None else self.fixes.bearings.size // 3
        return len(self.positions) + rows // 4 + bearings // 100

    def without(self, tag: str) -> "RecentBatch":
        """Return the batch with one tag left out."""
        positions = [position for position in self.positions if position["tag"] != tag]
        if self.fixes is None or (others := self.fixes.tag != tag).all():
            return RecentBatch(self.number, positions, self.fixes, self.joined)
        if not others.any():
            return RecentBatch(self.number, positions, None, None)
        return RecentBatch(self.number, positions, self.fixes[others], self.joined and self.joined[others])


class Recent:
    """Adding costs the same however many read, and however slowly: a reader that falls behind misses batches."""

    def __init__(self) -> None:
        #: The number of the newest batch.
        self.number = 0
        self._batches: deque[RecentBatch] = deque()
        self._weight = 0
        self._lock = threading.Lock()

    def add(self, positions: list[Position], fixes: Fixes | None = None, joined: Joined | None = None) -> None:
        """Take a batch, and let the oldest go. Positions that came from a track alone have no fix."""
        if fixes is not None and not len(fixes):
            fixes = joined = None
        with self._lock:
            self.number += 1
            self._batches.append(RecentBatch(self.number, positions, fixes, joined))
            self._weight += self._batches[-1].weight
            while len(self._batches) > MAX_BATCHES or (self._weight > MAX_WEIGHT and len(self._batches) > 1):
                self._weight -= self._batches.popleft().weight

    def after(self, number: int) -> list[RecentBatch]:
        """Return the batches since some number, oldest first."""
        with self._lock:
            return list(takewhile(lambda batch: batch.number > number, reversed(self._batches)))[::-1]

    def forget(self, tag: str) -> None:
        """Take a tag out of every batch."""
        with self._lock:
            self._batches = deque(batch.without(tag) for batch in self._batches)
            self._weight = sum(batch.weight for batch in self._batches)

    def keep_positions_only(self) -> None:
        """Drop the fixes and reports, which name anchors by their index in a site that has been replaced."""
        with self._lock:
            self._batches = deque(RecentBatch(batch.number, batch.positions, None, None) for batch in self._batches)
            self._weight = sum(batch.weight for batch in self._batches)

    def last_of(self, tag: str) -> tuple[Fixes, Joined | None] | None:
        """Return a tag's last fix and its reports, if they are still here."""
        for batch in reversed(self.after(0)):
            if batch.fixes is not None and len(found := np.flatnonzero(batch.fixes.tag == tag)[-1:]):
                return batch.fixes[found], None if batch.joined is None else batch.joined[found]
        return None
