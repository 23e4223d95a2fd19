"""Deciding whom a fix still waits for. A set of senders is an integer with one bit for each."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

#: In a site of up to this many anchors, any of them may hear any packet.
SMALL_SITE_ANCHORS = 12
#: `LocalQuorum` keeps its tags in two generations, and drops the older after this long or at this many tags.
IDLE_S = 30.0
MAX_TAGS = 50_000
EVERYONE = -1
#: Fixes linger for unexpected senders while there is one of those to this many fixes, or more.
FIXES_PER_SURPRISE = 500
#: They linger twice as long as the slowest part has lately taken, but at most `MOST_SPARE_S` longer than it. "Lately"
#: is the last one or two of these periods.
LINGER_PERIOD_S, MOST_SPARE_S = 10.0, 0.06


@dataclass
class _Period:
    """What a `LocalQuorum` has seen since some time."""

    since_s: float
    fixes: int = 0
    unexpected: int = 0
    slowest_s: float = 0.0


class Quorum:
    """A fix is complete when every sender that is up has come."""

    def __init__(self) -> None:
        #: Who is up. The owner keeps it current.
        self.awaited = 0

    def complete(self, senders: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Mark (fix,) the fixes with nobody left to wait for, given who has come (fix,) and who is expected (fix,)."""
        return np.asarray(senders & self.awaited == self.awaited)

    def forget(self, tag: str) -> None:
        """Drop what is known of a tag."""


class LocalQuorum(Quorum):
    """For a large site: a fix waits only for the senders that took part in its tag's last two, even if too late.

    So an anchor that loses one packet is still waited for, and one that a tag leaves holds up two fixes. A tag's first
    fix waits for everyone. An anchor that a tag walks towards is unexpected. Where that is common, fixes also linger
    for as long as parts have been taking to come.
    """

    def __init__(self, *, always_lingers: bool = False) -> None:
        super().__init__()
        self._always_lingers = always_lingers
        #: By tag: the senders of its last fix, and of its last two.
        self._last: dict[str, tuple[int, int]] = {}
        self._older: dict[str, tuple[int, int]] = {}
        self._turned_s = 0.0
        self._period, self._period_before = _Period(0.0), _Period(0.0)

    def complete(self, senders: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """See `Quorum`."""
        return np.asarray(expected & self.awaited & ~senders == 0)

    def expected(self, tags: np.ndarray) -> list[int]:
        """Return who is expected in the next fix of each of some tags (fix,)."""
        last, older = self._last.get, self._older.get
        return [(last(tag) or older(tag) or (0, EVERYONE))[1] for tag in tags.tolist()]

    def linger_s(self, now_s: float) -> float:
        """Return how long after its first part a fix stays open, even if all who are expected have come."""
        if now_s > self._period.since_s + LINGER_PERIOD_S:
            self._period_before, self._period = self._period, _Period(now_s)
        one, two = self._period_before, self._period
        common = (one.unexpected + two.unexpected) * FIXES_PER_SURPRISE > one.fixes + two.fixes
        slowest_s = max(one.slowest_s, two.slowest_s)
        return slowest_s + min(slowest_s, MOST_SPARE_S) if common or self._always_lingers else 0.0

    def note_parts(self, unexpected: int, slowest_s: float) -> None:
        """Note parts that came before their deadlines: how many were unexpected, and the longest that one took."""
        self._period.unexpected += unexpected
        self._period.slowest_s = max(self._period.slowest_s, slowest_s)

    def note_closed(self, tags: np.ndarray, senders: np.ndarray, now_s: float) -> None:
        """Note who (fix,) took part in fixes of some tags (fix,)."""
        if len(self._last) > MAX_TAGS or now_s > self._turned_s + IDLE_S:
            self._older, self._last, self._turned_s = self._last, {}, now_s
        self._period.fixes += len(tags)
        last, older = self._last, self._older
        for tag, came in zip(tags.tolist(), senders.tolist(), strict=True):
            last[tag] = came, came | (last.get(tag) or older.get(tag) or (0, 0))[0]

    def forget(self, tag: str) -> None:
        """See `Quorum`."""
        self._last.pop(tag, None)
        self._older.pop(tag, None)

    def note_late(self, tags: np.ndarray, senders: np.ndarray) -> None:
        """Note senders (row,) that came too late for the last fix of some tags (row,)."""
        for tag, came in zip(tags.tolist(), senders.tolist(), strict=True):
            if known := self._last.get(tag) or self._older.get(tag):
                self._last[tag] = known[0] | came, known[1] | came


def quorum_for(anchors: int, present: Quorum | None = None, *, always_lingers: bool = False) -> Quorum:
    """Return the quorum that suits a site of some anchors. The present one is kept if it does."""
    new = Quorum() if anchors <= SMALL_SITE_ANCHORS else LocalQuorum(always_lingers=always_lingers)
    return present if present and type(present) is type(new) else new


def as_bits(flags: Iterable[bool]) -> int:
    """Turn a flag for each sender into a set of senders."""
    return sum(1 << sender for sender, flag in enumerate(flags) if flag)
