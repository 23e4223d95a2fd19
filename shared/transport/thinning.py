"""Choosing the packets that an overloaded site still works on, so that all of its nodes choose the same.

The server announces a limit: so many packets a second from each tag. Every packet has a *rank* from 0 to 1, which
follows from its tag and counter alone. A tag that sends faster than the limit keeps the packets whose rank is below
limit / rate. Slower tags keep all.

The rank is the van der Corput sequence (the counter's bits in reverse), started at a hash of the tag. So the packets
that stay are evenly spaced, with gaps under 2 / limit, and those kept under one limit are kept under any higher one.
Nodes that differ slightly on a tag's rate, or on the limit, then differ only on the few packets at the threshold.
"""

import zlib
from dataclasses import dataclass
from itertools import filterfalse

import numpy as np

from crossfix.shared.columns import Columns
from crossfix.shared.reports.sequences import COUNTS, counts_between
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.wire import SEQUENCE_MASK

#: The longest gap that thinning leaves, in units of 1 / limit, with a tenth to spare.
LONGEST_GAP = 2.2
#: A rate is measured over one to two such periods. The jitter of arrival then changes it by under 1%.
BASELINE_S = 4.0
#: Packets that come in one batch are taken to span this long, and a pause between two may seem longer by this much.
_BATCH_S, _JITTER_S = 0.05, 0.25
#: Past this many tags, all rates are learnt anew.
MAX_TAGS = 250_000

#: (count,): each count's bits in reverse, as a binary fraction.
_RANKS = np.unpackbits(np.arange(COUNTS, dtype="<u2").view(np.uint8), bitorder="little").reshape(-1, 16) @ (
    0.5 ** np.arange(1, 17, dtype=np.float32)
)
REASON = "the site is overloaded, so some packets of its fastest tags are left out"


@dataclass(frozen=True)
class _Tags(Columns):
    """What is known of each tag. Every field is (tag,), and times are monotonic."""

    hash: np.ndarray
    #: The packet from which the rate is measured, and the one that will take its place.
    base_counter: np.ndarray
    base_s: np.ndarray
    next_counter: np.ndarray
    next_s: np.ndarray
    last_counter: np.ndarray
    last_s: np.ndarray
    #: The least rise of its counter from one packet to the next.
    step: np.ndarray
    kept_counter: np.ndarray
    kept_s: np.ndarray


@dataclass(frozen=True)
class Ranked(Columns):
    """Packets as `TagRates` sees them. Every field is (packet,)."""

    row: np.ndarray  # Its tag's place in the table.
    counter: np.ndarray
    #: The limit above which it is kept: its rank times its tag's rate.
    needs_hz: np.ndarray
    baseline_s: np.ndarray  # The time over which that rate was measured.
    unkept_s: np.ndarray  # The time since a packet of its tag was kept.
    kept_before: np.ndarray  # Whether other rows of this very packet were.


class TagRates:
    """Measures how fast each tag sends by how fast its counter rises, which lost packets do not change.

    A node that `sees_all` packets, and not only those that are kept, also learns the counter's step, since
    some tags count in twos.
    """

    def __init__(self, *, sees_all: bool) -> None:
        self._sees_all = sees_all
        self._rows: dict[str, int] = {}
        self._tags = self._first([], np.empty(0, int), 0.0)

    def rank(self, tag: np.ndarray, counter: np.ndarray, now_s: float) -> Ranked:
        """Take the tags (packet,) and counters (packet,) of packets that have just come."""
        counter = counter & SEQUENCE_MASK
        row, tags = self._find(tag.tolist(), counter, now_s), self._tags
        ahead = counts_between(tags.base_counter[row], counter)
        if (due := (ahead < 0) | (tags.next_s[row] < now_s - BASELINE_S)).any():
            own, restarted = row[due], ahead[due] < 0
            tags.base_counter[own] = np.where(restarted, counter[due], tags.next_counter[own])
            tags.base_s[own] = np.where(restarted, now_s, tags.next_s[own])
            tags.next_counter[own], tags.next_s[own] = counter[due], now_s
            ahead[due] = counts_between(tags.base_counter[own], counter[due])
        baseline_s = now_s - tags.base_s[row]
        rate_hz, packet = ahead / np.maximum(baseline_s, _BATCH_S), counter
        if self._sees_all:
            rise, pause_s = counts_between(tags.last_counter[row], counter), now_s - tags.last_s[row]
            tags.last_counter[row], tags.last_s[row] = counter, now_s
            if (smaller := (rise > 0) & (rise < tags.step[row])).any():
                np.minimum.at(tags.step, row[smaller], rise[smaller])
            # A tag that has just slowed down shows it in its last pause, seconds before the baseline does.
            slowed = np.flatnonzero((rise > 0) & (rise < rate_hz * (pause_s - _JITTER_S)))
            rate_hz[slowed] = rise[slowed] / pause_s[slowed]
            if (step := tags.step[row]).max(initial=1) > 1:
                # Low bits that never change say nothing. `step & -step` is the power of two in the step.
                rate_hz, packet = rate_hz / step, counter // (step & -step)
        needs_hz, unkept_s = _RANKS[(packet + tags.hash[row]) & SEQUENCE_MASK] * rate_hz, now_s - tags.kept_s[row]
        return Ranked(row, counter, needs_hz, baseline_s, unkept_s, tags.kept_counter[row] == counter)

    def note_kept(self, packets: Ranked, kept: np.ndarray, now_s: float) -> None:
        """Note which (packet,) of the packets that were just ranked go on."""
        row = packets.row[kept]
        self._tags.kept_counter[row], self._tags.kept_s[row] = packets.counter[kept], now_s

    def forget(self, tag: str) -> None:
        """Drop a tag. Rows are numbered by their count, so its row stays, blank and under a key that is no id."""
        if (row := self._rows.pop(tag, None)) is not None:
            self._rows[f"\0{row}"] = row
            self._tags[np.array([row])] = self._first([""], np.zeros(1, int), 0.0)

    def _find(self, tags: list[str], counter: np.ndarray, now_s: float) -> np.ndarray:
        """Return each tag's row, and start one for each new tag at its first packet."""
        if len(self._rows) > MAX_TAGS:
            self._rows = {}
        rows = self._rows
        try:
            return np.fromiter(map(rows.__getitem__, tags), int, len(tags))
        except KeyError:
            start, new = len(rows), list(dict.fromkeys(filterfalse(rows.__contains__, tags)))
        rows.update(zip(new, range(start, start + len(new)), strict=True))
        if len(rows) > len(self._tags):  # Room for as many again, so that few batches have to copy the table.
            self._tags = _Tags.concat([self._tags, self._first([""] * len(rows), np.zeros(len(rows), int), now_s)])
        row = np.fromiter(map(rows.__getitem__, tags), int, len(tags))
        fresh = np.flatnonzero(row >= start)
        first = fresh[np.unique(row[fresh], return_index=True)[1]]
        self._tags[row[first]] = self._first(new, counter[first], now_s)
        return row

    def _first(self, tags: list[str], counter: np.ndarray, now_s: float) -> _Tags:
        hashes = np.array([zlib.crc32(tag.encode()) >> 16 for tag in tags], int)
        time_s, step = np.full(len(tags), now_s), np.full(len(tags), COUNTS)
        return _Tags(hashes, counter, time_s, counter, time_s, counter, time_s, step, np.full(len(tags), -1), time_s)


class Thinning:
    """An anchor's part: it sheds packets as soon as their tags and counters are known."""

    def __init__(self, limit_hz: float, drops: Drops) -> None:
        self.limit_hz, self._drops = limit_hz, drops
        self._rates = TagRates(sees_all=True)

    def keeps(self, tag: np.ndarray, counter: np.ndarray, now_s: float) -> np.ndarray:
        """Mark (packet,) the packets to go on with, and count the others. One with no counter is left to the server."""
        if (kept := counter < 0).any():
            kept[~kept] = self.keeps(tag[~kept], counter[~kept], now_s)
            return kept
        packets = self._rates.rank(tag, counter, now_s)
        kept = (packets.needs_hz < self.limit_hz) | packets.kept_before
        # However its counter behaves, no tag falls silent. One lost packet must not set this off, hence two gaps.
        kept |= packets.unkept_s > max(2 * LONGEST_GAP / self.limit_hz, 1.0)
        self._rates.note_kept(packets, kept, now_s)
        self._drops.count("shed", len(kept) - int(np.count_nonzero(kept)), REASON)
        return kept
