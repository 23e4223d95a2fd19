"""Collecting an anchor's own rows of each packet."""

import math
from dataclasses import replace

import numpy as np

from crossfix.joining.gather import Gather
from crossfix.joining.quorum import Quorum
from crossfix.shared.reports import Joined, Reports
from crossfix.shared.site import Site
from crossfix.shared.transport.drops import Drops

#: At the start, and after a row has come too late, no packet is closed early for this long. That shows how many rows
#: a packet has.
LEARNING_S = 1.0
#: That number of rows is lowered once no packet has reached it for this long.
MEMORY_S = 5.0


class _EnoughRows(Quorum):
    """A packet is complete when it has `needed` different kinds of row."""

    needed = 0.0

    def complete(self, senders: np.ndarray, expected: np.ndarray) -> np.ndarray:
        return np.bitwise_count(senders) >= self.needed


class PacketGather:
    """A packet closes once it has as many rows as packets have lately had, or else at the end of its window.

    So hardware that sends a packet in one message waits for nothing, and hardware that sends a message for each
    channel or polarisation loses nothing.
    """

    def __init__(self, window_s: float, drops: Drops) -> None:
        self._quorum = _EnoughRows()
        self.gather: Gather[Reports] = Gather(window_s, self._quorum, drops)
        self._usual_rows = 0
        self._usual_seen_s = self._learning_until_s = -math.inf

    def reconfigure(self, site: Site, anchor: int) -> None:
        """Take another revision of the site, in which the anchor may have another index. Held rows go on."""
        self.gather.wait_s = site.joining.anchor_window_s
        self.gather.revise(
            self._quorum, lambda held: replace(held.fitted(site), anchor=np.full_like(held.anchor, anchor))
        )

    def add(self, reports: Reports, now_s: float) -> None:
        """Take rows that have a counter."""
        if self.gather.add(reports, reports.row_kind, now_s) or not self._usual_rows:
            self._learning_until_s = now_s + LEARNING_S

    def pop(self, now_s: float) -> Joined | None:
        """Return the packets that are finished."""
        self._quorum.needed = math.inf if now_s < self._learning_until_s else self._usual_rows
        closed = self.gather.pop(now_s)
        if closed is None:
            return None
        rows = int(np.bincount(closed.fix).max())
        if rows >= self._usual_rows or now_s > self._usual_seen_s + MEMORY_S:
            self._usual_rows, self._usual_seen_s = rows, now_s
        return Joined(closed.rows, closed.fix)
