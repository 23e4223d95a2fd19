"""A heavy, steady load made from a short recording, for benchmarks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from crossfix.shared.columns import Columns
from crossfix.shared.reports import Joined, Reports
from crossfix.shared.site import Site

MAX_FIXES = 10_000
TAG_RATE_HZ = 10.0
#: After this many packets a tag is replaced by one with a new id. Tag 0 stays.
LIFE_PACKETS = 1200


@dataclass(frozen=True)
class TickPackets(Columns):
    """What some ticks play. Every field is (tick,)."""

    tag: np.ndarray
    number: np.ndarray  # The number in its id. Divided by the count of tags, it leaves the tag.
    counter: np.ndarray
    fix: np.ndarray  # Of the recording.


class Load:
    """Many tags each play the recording's fixes forwards and back, from different places, and send in turn.

    A tick is one packet: tick n is tag n % tags with the counter n // tags. Its id is `load` and a number.
    """

    def __init__(self, site: Site, recording: Path, tags: int, rate_hz: float | None, anchors: Sequence[int]) -> None:
        # It brings pyarrow, which a live anchor does without.
        from crossfix.joining.recordings import read_joined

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
        self._route = np.lexsort((joined.time_s, joined.tag))
        self._route = np.concatenate([self._route, self._route[::-1]])
        own = np.isin(joined.reports.anchor, anchors)
        self._rows = joined.reports[own]
        self._bounds = joined.fix[own].searchsorted(np.arange(len(joined) + 1))
        self._counts = np.diff(self._bounds)
        self._hears_all = bool(self._counts.all())
        #: (tag,): where on the route each tag starts, and how many packets it has sent with its first id by then.
        self._first_step, self._first_age = np.arange(tags) * [[len(self._route)], [LIFE_PACKETS]] // tags
        #: (tag,): the id that each tag last had, and the number in it.
        self._ids, self._numbers = np.full(tags, "", object), np.full(tags, -1)

    def recorded(self, fix: int) -> Reports:
        """Return the rows of one of the recording's fixes."""
        return self._rows[self._bounds[fix] : self._bounds[fix + 1]]

    def packets(self, ticks: np.ndarray) -> TickPackets:
        """Say what some ticks (tick,) play."""
        counter = ticks // self._tags
        tag = ticks - counter * self._tags
        number = tag + self._tags * (tag > 0) * ((counter + self._first_age[tag]) // LIFE_PACKETS)
        return TickPackets(tag, number, counter, self._route[(counter + self._first_step[tag]) % len(self._route)])

    def reports(
        self,
        ticks: range,
        anchors: Sequence[int] | None = None,
        wanted: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
    ) -> Reports:
        """Return the rows of some ticks, for the anchors that this load was made for.

        `wanted` marks the packets to be kept, given the tags (packet,) and counters (packet,) of those that are heard.
        """
        packets = self.packets(np.arange(ticks.start, ticks.stop))
        if not self._hears_all:
            packets = packets[self._counts[packets.fix] > 0]
        ids, counter, fix = self._ids_of(packets), packets.counter, packets.fix
        if wanted:
            kept = np.flatnonzero(wanted(ids, counter))
            ids, counter, fix = ids[kept], counter[kept], fix[kept]
        first, count = self._bounds[fix], self._counts[fix]
        rows = (first - count.cumsum() + count).repeat(count) + np.arange(count.sum())
        return replace(self._rows[rows], tag=ids.repeat(count), sequence=counter.repeat(count))

    def _ids_of(self, packets: TickPackets) -> np.ndarray:
        """Return str objects (packet,). An id is spelt out only when a tag takes a new one."""
        ids, changed = self._ids[packets.tag], np.flatnonzero(self._numbers[packets.tag] != packets.number)
        if len(changed):
            tag, number = packets.tag[changed], packets.number[changed]
            self._ids[tag] = ids[changed] = [f"load{each}" for each in number.tolist()]
            self._numbers[tag] = number
        return ids
