"""How long each tag usually stays silent, so that one which sends once a minute is neither stale nor lost."""

from typing import NamedTuple

from crossfix.fusion_server.tags import stores
from crossfix.fusion_server.tags.stores import TagTable

#: A tag is stale after this many of its usual pauses, and gone after this many: by then it has missed three packets.
STALE_PAUSES, GONE_PAUSES = 1.5, 3.5
#: A pause belongs to a rhythm if the tag was heard for less than this share of it since the pause before. So a tag
#: that sends a burst each time has one, and a tag that walks in and out of range has none.
BURST_SHARE = 0.2
#: A rhythm is kept while a tag sends quickly, since tags that wake on motion fall back to it. It lasts this long.
KEPT_S = 3600.0
#: Pauses under this share of the usual one count as sending quickly.
QUICKER_SHARE = 0.4
#: No silence longer than this is a pause.
LONGEST_S = 6 * 3600.0


class _Rhythm(NamedTuple):
    resumed_s: float  # When the last pause ended, or the tag was first heard.
    last_pause_s: float | None  # None before the first.
    usual_pause_s: float
    #: Until when the usual pause holds, if no other pause comes.
    until_s: float


class Rhythms:
    """Learns from the pauses between tags' fixes, and remembers the tags that are gone too. Times are UTC."""

    def __init__(self) -> None:
        self._rhythms: TagTable[str, _Rhythm] = TagTable()
        #: When each tag that is gone was last heard.
        self._left_s: dict[str, float] = {}
        #: The tags that have a usual pause.
        self.slow: set[str] = set()

    def arrive(self, tag: str, time_s: float) -> None:
        """Note a tag's first fix, or its first since it was lost."""
        if 0 < time_s - (left_s := self._left_s.pop(tag, time_s)) < LONGEST_S:
            self.resume(tag, left_s, time_s)
        else:
            self.restart(tag, time_s)

    def restart(self, tag: str, time_s: float) -> None:
        """Note a fix before which the server was not listening. What was known of the tag still holds."""
        usual_s = self._rhythms[tag].usual_pause_s if tag in self.slow else 0.0
        self._keep(tag, _Rhythm(time_s, usual_s or None, usual_s, time_s + KEPT_S))

    def resume(self, tag: str, since_s: float, time_s: float) -> None:
        """Note that a tag was silent from one time to another."""
        pause_s = time_s - since_s
        resumed_s, last_s, usual_s, until_s = self._rhythms.get(tag, _Rhythm(-LONGEST_S, 0.0, 0.0, 0.0))
        if since_s - resumed_s < BURST_SHARE * pause_s:
            # Of two pauses the shorter counts, as the other may hold a missed packet. A first one holds for a moment.
            found_s = pause_s if last_s is None else min(pause_s, last_s)
            if found_s > QUICKER_SHARE * usual_s or time_s > until_s:
                usual_s, until_s = found_s, time_s + (BURST_SHARE * pause_s if last_s is None else KEPT_S)
        self._keep(tag, _Rhythm(time_s, pause_s, usual_s if time_s <= until_s else 0.0, until_s))

    def leave(self, tag: str, time_s: float) -> None:
        """Note when a tag that is gone was last heard."""
        if tag in self._rhythms:
            self._left_s[tag] = time_s

    def usual_pause_s(self, tag: str, time_s: float) -> float:
        """Return the pause that may follow a tag's fix at some time: 0 for a tag that sends all the time."""
        rhythm = self._rhythms.get(tag)
        if rhythm and time_s <= rhythm.until_s:
            return rhythm.usual_pause_s
        self.slow.discard(tag)
        return 0.0

    def is_unknown(self, tag: str, time_s: float) -> bool:
        """Say whether a tag's fix at some time is the only one known, so that its next may take any time."""
        rhythm = self._rhythms.get(tag)
        return rhythm is not None and rhythm.last_pause_s is None and rhythm.resumed_s == time_s

    def forget(self, tag: str) -> None:
        """Drop a tag."""
        self._rhythms.pop(tag, None)
        self._left_s.pop(tag, None)
        self.slow.discard(tag)

    def _keep(self, tag: str, rhythm: _Rhythm) -> None:
        (self.slow.add if rhythm.usual_pause_s else self.slow.discard)(tag)
        if (dropped := self._rhythms.put(tag, rhythm, stores.MAX_RHYTHMS)) is not None:
            self.forget(dropped)
