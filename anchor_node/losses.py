"""Noticing that an anchor's reports all come to nothing."""

import math

from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.status import SILENT_S

#: The causes under which an anchor drops its own reports. Of several, the last is named, as it got furthest.
CAUSES = (
    *("oversize", "malformed", "stale", "backlog", "stale_burst", "damaged", "pattern_mismatch"),
    *("no_sequence", "unusable", "unsurveyed"),
)


class Losses:
    """Compares an anchor's drops with what it passes on. Times are monotonic."""

    def __init__(self, drops: Drops) -> None:
        self._drops = drops
        #: When the anchor last passed a report on. The owner keeps it current.
        self.passed_s = -math.inf
        #: By cause, its count and when that was first seen.
        self._seen = dict.fromkeys(CAUSES, (0, -math.inf))

    def total_cause(self, now_s: float) -> str | None:
        """Return the cause under which reports have lately been dropped, if none has been passed on meanwhile."""
        for cause in CAUSES:
            if (count := self._drops.counts[cause]) > self._seen[cause][0]:
                self._seen[cause] = count, now_s
        if now_s <= self.passed_s + SILENT_S:
            return None
        since_s = max(now_s - SILENT_S, self.passed_s + SILENT_S / 2)  # Not the drops from among the last good reports.
        return next((cause for cause in reversed(CAUSES) if self._seen[cause][1] >= since_s), None)
