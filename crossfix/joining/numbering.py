"""Giving live fixes and rows sequences that do not wrap, in place of their 16-bit counters."""

from collections import OrderedDict
from dataclasses import replace

import numpy as np

from crossfix.shared.columns import run_starts
from crossfix.shared.reports import NO_SEQUENCE, Reports
from crossfix.shared.transport.wire import SEQUENCE_MASK

#: A counter a little behind the newest, a moment after it, is a packet that was overtaken. Any other step back is a
#: restart.
REORDER_COUNTS = 256
REORDER_S = 2.0


class Unwrapper:
    """Gives each tag a sequence that never repeats: its counter, plus 65,536 for every wrap or restart."""

    def __init__(self) -> None:
        self._newest: dict[str, tuple[int, float]] = {}  # The sequence, and when it came.

    def unwrap(self, tag: np.ndarray, counter: np.ndarray, time_s: np.ndarray) -> np.ndarray:
        """Return sequences (fix,). A negative counter, from hardware that has none, takes the next number."""
        sequences, known = [], self._newest
        for name, heard, now_s in zip(tag.tolist(), counter.tolist(), time_s.tolist(), strict=True):
            newest, newest_s = known.get(name) or (-1, -np.inf)
            skipped = 0 if heard < 0 else (heard - newest - 1) & SEQUENCE_MASK
            behind = SEQUENCE_MASK - skipped
            if 0 < behind <= REORDER_COUNTS and behind <= newest and now_s < newest_s + REORDER_S:
                sequence = newest - behind
            else:
                known[name] = (sequence := newest + 1 + skipped, now_s)
            sequences.append(sequence)
        return np.array(sequences, np.int64)

    def forget(self, tag: str) -> None:
        """Drop a tag that is gone. If it returns, its sequence starts from its counter again."""
        self._newest.pop(tag, None)


class Numbering:
    """Rows of one tag and counter are one packet if they come within `REORDER_S` of the first."""

    def __init__(self) -> None:
        self._unwrapper = Unwrapper()
        self._packets: OrderedDict[tuple[str, int], tuple[int, float]] = OrderedDict()

    def apply(self, reports: Reports) -> Reports:
        """Take the next rows, in order of time. Those with no counter stay without."""
        starts = run_starts(reports.sequence, reports.tag, reports.time_s)
        heads, sequences = reports[starts], []
        for tag, counter, time_s in zip(
            heads.tag.tolist(), heads.sequence.tolist(), heads.time_s.tolist(), strict=True
        ):
            while self._packets and next(iter(self._packets.values()))[1] < time_s - REORDER_S:
                self._packets.popitem(last=False)
            if (tag, counter) not in self._packets:
                packet = np.array([[tag], [counter], [time_s]], object)
                sequence = NO_SEQUENCE if counter == NO_SEQUENCE else self._unwrapper.unwrap(*packet)[0]
                self._packets[tag, counter] = (sequence, time_s)
            sequences.append(self._packets[tag, counter][0])
        return replace(reports, sequence=np.array(sequences, np.int64)[starts.cumsum() - 1])
