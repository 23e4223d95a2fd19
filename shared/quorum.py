"""Deciding whom a fix still waits for."""

import numpy as np

from shared.columns import run_starts

#: In a site of up to this many anchors, any of them may hear any packet.
SMALL_SITE_ANCHORS = 12
MAX_TAGS = 50_000
#: When the table is full, tags that have been silent this long make room.
IDLE_S = 30.0


class Quorum:
    """A fix is complete when every member that is up has come."""

    def __init__(self, members: int) -> None:
        #: (member,): who is up. The owner keeps it current.
        self.awaited = np.ones(members, bool)

    def arrived(self, tag: np.ndarray, member: np.ndarray, now_s: float) -> None:
        """Note rows (row,), whether in time or late."""

    def closed(self, tag: np.ndarray, opened_s: np.ndarray) -> None:
        """Note fixes (fix,) that have left the gather."""

    def is_complete(self, tag: np.ndarray, fix: np.ndarray, member: np.ndarray) -> np.ndarray:
        """Mark (fix,) the complete fixes, given their tags (fix,) and the sorted fixes and members of rows (row,)."""
        first = run_starts(fix, member)
        return np.bincount(fix, self.awaited[member] & first) >= np.count_nonzero(self.awaited)


class LocalQuorum(Quorum):
    """For a large site: a fix waits only for the members that took part in its tag's last one, even if too late.

    So an anchor that a tag walks towards may miss one fix, and one that it leaves is waited for once.
    """

    def __init__(self, members: int) -> None:
        super().__init__(members)
        self._slots: dict[str, int] = {}
        self._heard_s = np.empty((0, members))  # (slot, member): the latest arrival
        self._since_s = np.empty(0)  # (slot,): when the last closed fix had opened

    def arrived(self, tag: np.ndarray, member: np.ndarray, now_s: float) -> None:
        """See `Quorum`."""
        if len(self._slots) > MAX_TAGS:
            self._drop_idle(now_s)
        slot = self._slots_of(tag)
        self._heard_s[slot, member] = now_s

    def closed(self, tag: np.ndarray, opened_s: np.ndarray) -> None:
        """See `Quorum`."""
        slot = self._slots_of(tag)
        np.maximum.at(self._since_s, slot, opened_s)

    def is_complete(self, tag: np.ndarray, fix: np.ndarray, member: np.ndarray) -> np.ndarray:
        """See `Quorum`. A tag's first fix waits for everyone."""
        slot = self._slots_of(tag)
        missing = (self._heard_s[slot] >= self._since_s[slot, None]) & self.awaited
        missing[fix, member] = False
        return ~missing.any(axis=1)

    def _slots_of(self, tag: np.ndarray) -> np.ndarray:
        slots = self._slots
        found = np.array([slots.setdefault(name, len(slots)) for name in tag.tolist()], np.int64)
        if len(slots) > len(self._since_s):
            self._heard_s = np.pad(self._heard_s, ((0, len(slots)), (0, 0)), constant_values=-np.inf)
            self._since_s = np.pad(self._since_s, (0, len(slots)), constant_values=-np.inf)
        return found

    def _drop_idle(self, now_s: float) -> None:
        active = np.flatnonzero(self._heard_s.max(axis=1) > now_s - IDLE_S)[: MAX_TAGS * 3 // 4]
        names = list(self._slots)
        self._slots = {names[old]: new for new, old in enumerate(active.tolist())}
        self._heard_s, self._since_s = self._heard_s[active], self._since_s[active]


def quorum_for(anchors: int, members: int) -> Quorum:
    """Return the quorum for a gather of some members, in a site of some anchors."""
    return Quorum(members) if anchors <= SMALL_SITE_ANCHORS else LocalQuorum(members)
