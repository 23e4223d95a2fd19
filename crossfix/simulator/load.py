"""A heavy, steady load made from a short recording, for benchmarks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from crossfix.shared.reports import Joined, Reports
from crossfix.shared.site import Site

MAX_FIXES = 10_000
TAG_RATE_HZ = 10.0
#: After this many packets a tag is replaced by one with a new id. Tag 0 stays.
LIFE_PACKETS = 1200


class Load:
    """Many tags each play the recording's fixes forwards and back, from different places, and send in turn.

    A tick is one packet: tick n is tag n % tags with the counter n // tags. Its id is `load` and a number.
    """

    def __init__(self, site: Site, recording: Path, tags: int, rate_hz: float | None, anchors: Sequence[int]) -> None:
        # It brings pyarrow, which a live anchor does without.
        from crossfix.shared.reports.recording import read_joined

        parts: list[Joined] = []
        for part in read_joined(site, recording, calibrated=False):
            parts.append(part)
            if sum(map(len, parts)) >= MAX_FIXES:
                break
        joined = Joined.concat(parts)[:MAX_FIXES]
        self.fixes = len(joined)
        self.rate_hz = tags * (rate_hz or TAG_RATE_HZ)
        self._tags = tags
        #: The recording's fixes, one tag's after another's.
        self._route = np.lexsort((joined.sequence, joined.tag))
        self._route = np.concatenate([self._route, self._route[::-1]])
        own = np.isin(joined.reports.anchor, anchors)
        self._rows = joined.reports[own]
        self._bounds = joined.fix[own].searchsorted(np.arange(len(joined) + 1))
        self._counts = np.diff(self._bounds)
        #: (tag,): the id that each tag last had, and the number in it.
        self._ids, self._numbers = np.full(tags, "", object), np.full(tags, -1)

    def recorded(self, fix: int) -> Reports:
        """Return the rows of one of the recording's fixes."""
        return self._rows[self._bounds[fix] : self._bounds[fix + 1]]

    def recorded_fix(self, ticks: np.ndarray) -> np.ndarray:
        """Return which of the recording's fixes (tick,) each tick plays."""
        counter, tag = np.divmod(ticks, self._tags)
        return self._route[(counter + tag * len(self._route) // self._tags) % len(self._route)]

    def numbers(self, ticks: np.ndarray) -> np.ndarray:
        """Return the number in each tick's id (tick,). Divided by the count of tags, it leaves the tag."""
        counter, tag = np.divmod(ticks, self._tags)
        return tag + self._tags * (tag > 0) * ((counter + tag * LIFE_PACKETS // self._tags) // LIFE_PACKETS)

    def reports(
        self,
        ticks: range,
        anchors: Sequence[int] | None = None,
        wanted: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
    ) -> Reports:
        """Return the rows of some ticks, for the anchors that this load was made for.

        `wanted` marks the packets to be kept, given the tags (packet,) and counters (packet,) of those that are heard.
        """
        tick = np.arange(ticks.start, ticks.stop)
        fix = self.recorded_fix(tick)
        heard = self._counts[fix] > 0
        tick, fix = tick[heard], fix[heard]
        ids, counter = self._ids_of(tick), tick // self._tags
        if wanted:
            kept = wanted(ids, counter)
            ids, counter, fix = ids[kept], counter[kept], fix[kept]
        first, count = self._bounds[fix], self._counts[fix]
        rows = (first - count.cumsum() + count).repeat(count) + np.arange(count.sum())
        return replace(self._rows[rows], tag=ids.repeat(count), sequence=counter.repeat(count))

    def _ids_of(self, ticks: np.ndarray) -> np.ndarray:
        """Return str objects (tick,). An id is spelt out only when a tag takes a new one."""
        tag, number = ticks % self._tags, self.numbers(ticks)
        ids, changed = self._ids[tag], np.flatnonzero(self._numbers[tag] != number)
        ids[changed] = [f"load{each}" for each in number[changed].tolist()]
        self._ids[tag[changed]], self._numbers[tag[changed]] = ids[changed], number[changed]
        return ids
