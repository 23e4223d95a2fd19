"""Recognising stale reports that come in a burst, under fresh timestamps.

An anchor goes on measuring while nobody reads it. When reading starts, its buffers empty at once.
"""

import math
from collections import OrderedDict, deque
from collections.abc import Hashable

import numpy as np

from crossfix.shared.columns import factorize
from crossfix.shared.reports import POLARIZATIONS, Reports
from crossfix.shared.transport.drops import Drops

#: One packet gives an anchor up to three reports, and a tag sends one at most every 20 ms. So this many reports of a
#: tag within `BURST_S` were not heard just now.
CROWD = 4
BURST_S = 0.04
#: Only a stream that is new, or has been silent this long, can open with a burst, which lasts at most `OPENING_S`.
SILENCE_S = 1.5
OPENING_S = 2.0
#: Reports that arrive within `BURST_S` are a burst too if the anchor's own clock puts them this far apart.
MAX_LEAD_S = 0.3
REASON = "dropped a burst of reports that had waited in a buffer"


class BurstFinder:
    """Takes one anchor's reports in order of arrival. `CROWD` of them within `crowd_s` are a burst."""

    def __init__(self, crowd_s: float = BURST_S) -> None:
        self._crowd_s = crowd_s
        #: The reports found stale, numbered from 0.
        self.stale: set[int] = set()
        self._count = self._marked = 0
        #: A stream is one tag's reports in one polarisation. For each: when its latest report came, when it opened
        #: (minus infinity once it is past its opening), and the times and numbers of its last few reports.
        self._streams: OrderedDict[Hashable, tuple[float, float, deque[tuple[float, int]]]] = OrderedDict()
        #: For each report of the last `BURST_S`: its arrival, its time on the anchor's clock, and its number.
        self._clocks: deque[tuple[float, float, int]] = deque()

    def add(self, reports: Reports, clock_s: np.ndarray | None = None) -> None:
        """Take reports, whose `time_s` is their arrival, and the anchor's own time (row,) of each if it gives one."""
        streams = zip(reports.tag.tolist(), reports.polarization.tolist(), strict=True)
        clocks_s = [None] * len(reports) if clock_s is None else clock_s.tolist()
        for stream, arrival_s, own_s in zip(streams, reports.time_s.tolist(), clocks_s, strict=True):
            self._by_rate(stream, arrival_s)
            if own_s is not None:
                self._by_clock(arrival_s, own_s)
            self._count += 1

    def _by_rate(self, stream: Hashable, arrival_s: float) -> None:
        while self._streams and next(iter(self._streams.values()))[0] < arrival_s - SILENCE_S:
            self._streams.popitem(last=False)
        _, opened_s, latest = self._streams.pop(stream, None) or (0, arrival_s, deque(maxlen=CROWD))
        if arrival_s < opened_s + OPENING_S:
            latest.append((arrival_s, self._count))
            if len(latest) == CROWD and arrival_s < latest[0][0] + self._crowd_s:
                self.stale.update(number for _, number in latest)
            elif len(latest) == CROWD:
                opened_s = -math.inf
        self._streams[stream] = (arrival_s, opened_s, latest)

    def _by_clock(self, arrival_s: float, own_s: float) -> None:
        self._clocks.append((arrival_s, own_s, self._count))
        while self._clocks[0][0] < arrival_s - BURST_S:
            self._clocks.popleft()
        _, oldest_s, first = self._clocks[0]
        if own_s > oldest_s + MAX_LEAD_S:
            self.stale.update(range(max(first, self._marked), self._count + 1))
            self._marked = self._count + 1


class BurstSieve:
    """Holds live reports for `BURST_S`, and lets through those that turn out fresh."""

    def __init__(self, drops: Drops) -> None:
        self._drops = drops
        self._finder = BurstFinder()
        self._held: deque[Reports] = deque()
        self._judged = 0

    @property
    def due_s(self) -> float:
        """When `pop` is next due."""
        return float(self._held[0].time_s[0]) + BURST_S if self._held else math.inf

    def add(self, reports: Reports, clock_s: np.ndarray | None = None) -> None:
        """Take reports that arrived together."""
        if len(reports):
            self._finder.add(reports, clock_s)
            self._held.append(reports)

    def pop(self, now_s: float) -> list[Reports]:
        """Return the fresh reports that have waited long enough."""
        released = []
        while now_s >= self.due_s:
            reports, stale = self._held.popleft(), self._finder.stale
            numbers = range(self._judged, self._judged + len(reports))
            fresh = reports[np.array([number not in stale for number in numbers])]
            stale.difference_update(numbers)
            self._judged = numbers.stop
            self._drops.count("stale_burst", len(reports) - len(fresh), REASON)
            released.append(fresh)
        return released


def stale_rows(reports: Reports, clock_s: np.ndarray | None = None) -> np.ndarray:
    """Mark (row,) the bursts in a log, whose `time_s` is the time of arrival.

    A log shows how fast its tags really send, so slower bursts stand out here than live.
    """
    stale = np.zeros(len(reports), bool)
    order = np.lexsort((reports.time_s, reports.anchor))
    for rows in np.split(order, np.flatnonzero(np.diff(reports.anchor[order])) + 1):
        finder = BurstFinder(max(BURST_S, _usual_crowd_s(reports[rows]) / 4))
        finder.add(reports[rows], None if clock_s is None else clock_s[rows])
        stale[rows[list(finder.stale)]] = True
    return stale


def _usual_crowd_s(reports: Reports) -> float:
    """Return how long `CROWD` reports of one stream usually take. The rows are one anchor's, in order of time."""
    stream = factorize(reports.tag)[1] * len(POLARIZATIONS) + reports.polarization
    order = np.argsort(stream, kind="stable")
    early, late = order[: 1 - CROWD], order[CROWD - 1 :]
    spans_s = (reports.time_s[late] - reports.time_s[early])[stream[late] == stream[early]]
    return float(np.median(spans_s)) if len(spans_s) else 0.0
