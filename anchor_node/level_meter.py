"""Averaging how strongly an anchor hears each tag, for telling radios apart."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean
from typing import Any, NamedTuple

from crossfix.shared.reports import Reports
from crossfix.shared.reports.rows import is_valid_tag
from crossfix.shared.transport.levels import INTERVAL_S, MAX_DBM, MAX_TAGS, MIN_DBM, LevelsMessage

#: About what a 0 dBm tag gives at one metre in free space. It turns a range into a level.
_AT_ONE_METRE_DBM = -40.0
#: Rows beyond this many in one interval are left out.
_MAX_ROWS = 50_000


class SignalLevel(NamedTuple):
    """What a report says of a tag's nearness. The values are as they came, and need not be valid."""

    tag: Any
    rssi_dbm: Any
    range_m: Any = None


def signal_levels_of(batches: Iterable[Reports]) -> list[SignalLevel]:
    """Return one for each row."""
    return [
        SignalLevel(*row)
        for reports in batches
        for row in zip(reports.tag.tolist(), reports.rssi_dbm.tolist(), reports.range_m.tolist(), strict=True)
    ]


class LevelMeter:
    """Gives the mean level of the strongest tags once an interval. Times are monotonic."""

    def __init__(self) -> None:
        self._rows: list[SignalLevel] = []
        self._due_s = -math.inf

    def measure(self, signals: list[SignalLevel], source: str, now_s: float) -> LevelsMessage | None:
        """Take what has been heard, and return the levels if they are due."""
        if now_s > self._due_s + INTERVAL_S:  # What is held is from an earlier spell of measuring.
            self._rows.clear()
        self._rows += signals[: _MAX_ROWS - len(self._rows)]
        if now_s < self._due_s:
            return None
        by_tag: dict[str, list[float]] = defaultdict(list)
        for signal in self._rows:
            if isinstance(signal.tag, str) and is_valid_tag(signal.tag) and (level := _level_dbm(signal)) is not None:
                by_tag[signal.tag].append(level)
        self._rows, self._due_s = [], now_s + INTERVAL_S
        strongest = heapq.nlargest(MAX_TAGS, ((round(fmean(levels), 1), tag) for tag, levels in by_tag.items()))
        return LevelsMessage(source=source, rssi_dbm={tag: level for level, tag in strongest})


def _level_dbm(signal: SignalLevel) -> float | None:
    """Return the reported level, or else that of the reported range in free space."""
    if type(signal.rssi_dbm) in (int, float) and MIN_DBM <= signal.rssi_dbm <= MAX_DBM:
        return signal.rssi_dbm
    if type(signal.range_m) in (int, float) and 0 <= signal.range_m <= 1e4:
        return _AT_ONE_METRE_DBM - 20 * math.log10(max(signal.range_m, 0.1))
    return None
