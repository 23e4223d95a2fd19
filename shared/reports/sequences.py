"""Arithmetic on the tags' 16-bit counters."""

from typing import TypeVar

import numpy as np

from crossfix.shared.transport.wire import SEQUENCE_MASK

#: The number of values that a counter has.
COUNTS = SEQUENCE_MASK + 1


_Counter = TypeVar("_Counter", int, np.ndarray)


def counts_between(earlier: _Counter, later: _Counter) -> _Counter:
    """Return how far a counter has gone, the shorter way round. It is negative if the counter went back."""
    return ((later - earlier + COUNTS // 2) & SEQUENCE_MASK) - COUNTS // 2
