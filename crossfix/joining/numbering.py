"""Giving rows that carry a tag's 16-bit counter the sequences of a recording, which do not wrap."""

from collections import OrderedDict
from dataclasses import replace

import numpy as np

from crossfix.shared.columns import run_starts
from crossfix.shared.reports import NO_SEQUENCE, Reports
from crossfix.shared.reports.sequences import REORDER_S, Unwrapper


class Numbering:
    """Rows of one tag and counter are one packet if they come within `REORDER_S` of the first."""

    def __init__(self) -> None:
        self._unwrapper = Unwrapper()
        self._packets: OrderedDict[tuple[str, int], tuple[int, float]] = OrderedDict()

    def apply(self, reports: Reports) -> Reports:
        """Take the next rows, in order of time. Those with no counter stay without."""
        starts = run_starts(reports.sequence, reports.tag, reports.time_s)
        heads, sequences = reports[starts], []
        for row, (key, time_s) in enumerate(
            zip(zip(heads.tag.tolist(), heads.sequence.tolist(), strict=True), heads.time_s.tolist(), strict=True)
        ):
            while self._packets and next(iter(self._packets.values()))[1] < time_s - REORDER_S:
                self._packets.popitem(last=False)
            if key not in self._packets:
                one = slice(row, row + 1)
                counted = key[1] != NO_SEQUENCE
                sequence = (
                    self._unwrapper.unwrap(heads.tag[one], heads.sequence[one], heads.time_s[one])[0]
                    if counted
                    else NO_SEQUENCE
                )
                self._packets[key] = (sequence, time_s)
            sequences.append(self._packets[key][0])
        return replace(reports, sequence=np.array(sequences, np.int64)[starts.cumsum() - 1])
