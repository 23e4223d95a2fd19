"""The last few batches of fixes, for streams and for a close look at one tag."""

import threading
from collections import deque
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from crossfix.fusion_server.tags.records import Position
from crossfix.locating.fixes import Fixes
from crossfix.locating.seen import Seen

MAX_BATCHES = 2000
#: Counted in fixes, with a report's row as a quarter of one, and the bearings of 100 anchors as one. A fix
#: takes about 1.5 kB here. Even at a server's highest rate, this holds the last half second.
MAX_WEIGHT = 15_000


class Located(NamedTuple):
    """Single fixes, and what the anchors saw of them."""

    fixes: Fixes
    seen: Seen

    def where(self, kept: np.ndarray) -> "Located":
        """Keep the marked (fix,) fixes."""
        return self if kept.all() else Located(self.fixes[kept], self.seen[kept])


@dataclass(frozen=True, slots=True)
class RecentBatch:
    """Positions, with the fixes behind them where this process has those."""

    number: int
    positions: list[Position]
    located: Located | None

    @property
    def weight(self) -> int:
        """Roughly its size."""
        behind = self.located.seen.rows // 4 + self.located.fixes.bearings.size // 300 if self.located else 0
        return len(self.positions) + behind

    def without(self, tag: str) -> "RecentBatch":
        """Return the batch with one tag left out."""
        positions = [position for position in self.positions if position["tag"] != tag]
        if self.located is None or not (others := self.located.fixes.tag != tag).any():
            return RecentBatch(self.number, positions, None)
        return RecentBatch(self.number, positions, self.located.where(others))


class Recent:
    """Adding costs the same however many read, and however slowly: a reader that falls behind misses batches."""

    def __init__(self) -> None:
        #: The number of the newest batch.
        self.number = 0
        self._batches: deque[RecentBatch] = deque()
        self._weight = 0
        self._lock = threading.Lock()

    def add(self, positions: list[Position], located: Located | None = None) -> None:
        """Take a batch, and let the oldest go. Positions that came from a track alone have no fix."""
        located = located if located and len(located.fixes) else None
        with self._lock:
            self.number += 1
            self._batches.append(RecentBatch(self.number, positions, located))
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
            self._batches = deque(RecentBatch(batch.number, batch.positions, None) for batch in self._batches)
            self._weight = sum(batch.weight for batch in self._batches)

    def last_of(self, tag: str) -> Located | None:
        """Return a tag's last fix, if it is still here."""
        for batch in reversed(self.after(0)):
            if batch.located and len(found := np.flatnonzero(batch.located.fixes.tag == tag)[-1:]):
                return Located(batch.located.fixes[found], batch.located.seen[found])
        return None
