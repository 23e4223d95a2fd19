"""The tags that were deleted a moment ago."""

import math

from crossfix.fusion_server.assets.ledger import Period
from crossfix.fusion_server.tags.records import Position

#: A deleted id stays in memory this long: far longer than a fix is under way, or a stream takes to be told.
KEEP_S = 60.0


class Forgotten:
    """Keeps a packet that was under way at a deletion from bringing its tag back, and lets streams tell of it.

    One thread writes; any may read `deleted_s`, which is replaced and never changed.
    """

    def __init__(self) -> None:
        #: When each tag was deleted, in UTC.
        self.deleted_s: dict[str, float] = {}
        #: What is older than this was an earlier bearer's, and stays.
        self._since_s: dict[str, float] = {}

    def add(self, period: Period, utc_s: float) -> None:
        """Note the deletion of a period that has not ended."""
        self._since_s[period.tag] = min(period.start_s, self._since_s.get(period.tag, math.inf))
        self.deleted_s = self.deleted_s | {period.tag: utc_s}

    def covers(self, tag: str, time_s: float) -> bool:
        """Whether what was heard of a tag at some time has been deleted."""
        return tag in self.deleted_s and self._since_s.get(tag, -math.inf) <= time_s <= self.deleted_s[tag]

    def remaining(self, positions: list[Position]) -> list[Position]:
        """Return the positions that no deletion covers."""
        if not self.deleted_s:
            return positions
        return [position for position in positions if not self.covers(position["tag"], position["time_s"])]

    def sweep(self, utc_s: float) -> None:
        """Let old deletions go."""
        self.deleted_s = {tag: time_s for tag, time_s in self.deleted_s.items() if abs(utc_s - time_s) < KEEP_S}
        self._since_s = {tag: self._since_s[tag] for tag in self.deleted_s}
