"""Deciding whom a fix still waits for. A set of senders is an integer with one bit for each."""

from collections.abc import Hashable, Iterable

#: In a site of up to this many anchors, any of them may hear any packet.
SMALL_SITE_ANCHORS = 12
#: `LocalQuorum` keeps its tags in two generations, and drops the older after this long or at this many tags.
IDLE_S = 30.0
MAX_TAGS = 50_000


class PendingFix:
    """A fix whose rows a `Gather` is collecting, or has lately closed."""

    __slots__ = ("key", "opened_s", "rows", "senders")

    def __init__(self, key: tuple[str, Hashable], opened_s: float) -> None:
        self.key, self.opened_s = key, opened_s
        #: Who has sent anything, even too late.
        self.senders = 0
        #: The numbers of its rows. None once the fix has closed.
        self.rows: list[int] | None = []


class Quorum:
    """A fix is complete when every sender that is up has come."""

    def __init__(self) -> None:
        #: Who is up. The owner keeps it current.
        self.awaited = 0

    def complete(self, fixes: Iterable[PendingFix]) -> list[PendingFix]:
        """Return the fixes that have nobody left to wait for."""
        awaited = self.awaited
        return [fix for fix in fixes if fix.senders & awaited == awaited]

    def closed(self, fixes: list[PendingFix]) -> None:
        """Note fixes that have left the gather."""


class LocalQuorum(Quorum):
    """For a large site: a fix waits only for the senders that took part in its tag's last two, even if too late.

    So an anchor that loses one packet is still waited for. One that a tag walks towards may miss one fix, and one that
    it leaves holds up two. A tag's first fix waits for everyone.
    """

    def __init__(self) -> None:
        super().__init__()
        #: By tag: its last fix, and the senders of the one before.
        self._last: dict[str, tuple[PendingFix, int]] = {}
        self._older: dict[str, tuple[PendingFix, int]] = {}
        self._turned_s = 0.0

    def complete(self, fixes: Iterable[PendingFix]) -> list[PendingFix]:
        """See `Quorum`."""
        pairs = ((fix, self._last.get(fix.key[0]) or self._older.get(fix.key[0])) for fix in fixes)
        return [
            fix for fix, last in pairs if not self.awaited & ~fix.senders & (last[0].senders | last[1] if last else -1)
        ]

    def closed(self, fixes: list[PendingFix]) -> None:
        """See `Quorum`."""
        if len(self._last) > MAX_TAGS or fixes[0].opened_s > self._turned_s + IDLE_S:
            self._older, self._last, self._turned_s = self._last, {}, fixes[0].opened_s
        for fix in fixes:
            last = self._last.get(tag := fix.key[0]) or self._older.get(tag)
            if last is None or last[0].opened_s < fix.opened_s:
                self._last[tag] = fix, last[0].senders if last else 0


def quorum_for(anchors: int, present: Quorum | None = None) -> Quorum:
    """Return the quorum that suits a site of some anchors. The present one is kept if it does."""
    kind = Quorum if anchors <= SMALL_SITE_ANCHORS else LocalQuorum
    return present if present and type(present) is kind else kind()


def as_bits(flags: Iterable[bool]) -> int:
    """Turn a flag for each sender into a set of senders."""
    return sum(1 << sender for sender, flag in enumerate(flags) if flag)
