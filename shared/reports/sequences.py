"""Unwrapping the tags' 16-bit counters."""

from typing import TypeVar

import numpy as np

from crossfix.shared.transport.wire import SEQUENCE_MASK

#: A counter a little behind the newest, a moment after it, is a packet that was overtaken. Any other step back is a
#: restart.
REORDER_COUNTS = 256
REORDER_S = 2.0
#: The number of values that a counter has.
COUNTS = SEQUENCE_MASK + 1


_Counter = TypeVar("_Counter", int, np.ndarray)


def counts_between(earlier: _Counter, later: _Counter) -> _Counter:
    """Return how far a counter has gone, the shorter way round. It is negative if the counter went back."""
    return ((later - earlier + COUNTS // 2) & SEQUENCE_MASK) - COUNTS // 2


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
