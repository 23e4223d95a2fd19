"""The latest position of every tag."""

from collections.abc import Collection, Iterable

from crossfix.fusion_server.tags.outages import Outages
from crossfix.fusion_server.tags.records import Position, add_degrees, with_renamed_zones, without_degrees
from crossfix.fusion_server.tags.rhythms import GONE_PAUSES, STALE_PAUSES, Rhythms
from crossfix.locating.zones import OVERTAKEN_S, SETTLED_M, VAGUE_DWELL_S
from crossfix.shared.site import Site
from crossfix.shared.site.service import Tracking
from crossfix.shared.site.world import World

#: A tag with a single fix has shown no rhythm yet, and is given this long for its second. A site that sets `gone_s`
#: below its default wants prompt word, and gets it.
UNKNOWN_S = 150.0
_DEFAULT_GONE_S = Tracking().gone_s
#: A tag that is found in the same zones after an outage of at most this long is taken to have stayed there.
BRIDGED_S = 300.0


class LatestPositions:
    """One thread writes; any may read, since records are replaced and never changed.

    Ages are taken without sign, so a clock that is set back makes tags stale and not fresh.
    """

    def __init__(self, site: Site, started_utc_s: float) -> None:
        self.by_tag: dict[str, Position] = {}
        self._rhythms, self._outages = Rhythms(), Outages(site, started_utc_s)
        #: For each tag that is overdue but not gone: its position's time, and from when its silence was last counted.
        self._excused: dict[str, tuple[float, float]] = {}
        #: When each track that is still settling began.
        self._settling_s: dict[str, float] = {}
        self.reconfigure(site)

    def reconfigure(self, site: Site) -> None:
        """Take a changed site."""
        self._tracking = site.tracking
        self._outages.reconfigure(site)

    def post(self, positions: Iterable[Position]) -> set[str]:
        """Take new positions, and set their `stale_s` and `settling`. One that was overtaken is passed over.

        Return the tags whose positions follow a gap: see `_is_gap`. Those that are new or were lost count too.
        """
        latest, rhythms, slow, stale_s = self.by_tag, self._rhythms, self._rhythms.slow, self._tracking.stale_s
        short_s = stale_s / GONE_PAUSES  # A rhythm of shorter pauses would change nothing.
        gone_s, settling_s, resumed = self._tracking.gone_s, self._settling_s, set()
        for position in positions:
            tag, time_s = position["tag"], position["time_s"]
            if (shown := latest.get(tag)) is None:
                resumed.add(tag)
                settling_s[tag] = time_s
                rhythms.arrive(tag, time_s)
            elif "restored" in shown and "restored" not in position:
                if self._is_gap(shown, position):
                    resumed.add(tag)
                settling_s[tag] = time_s
                rhythms.restart(tag, time_s)
            elif (pause_s := time_s - shown["time_s"]) > short_s:
                if pause_s > gone_s and pause_s > self._allowed_silence_s(tag, shown["time_s"]):  # An outage.
                    settling_s[tag] = time_s
                    if self._is_gap(shown, position):
                        resumed.add(tag)
                rhythms.resume(tag, shown["time_s"], time_s)
            elif pause_s <= -OVERTAKEN_S:
                resumed.add(tag)
                settling_s[tag] = time_s
                rhythms.restart(tag, time_s)
            elif pause_s < 0:
                continue
            if tag in settling_s:
                self._settle(position)
            if tag in slow and (own_s := STALE_PAUSES * rhythms.usual_pause_s(tag, time_s)) > stale_s:
                position["stale_s"] = round(own_s, 1)
            latest[tag] = position
        return resumed

    def excuse_all(self, utc_s: float) -> None:
        """Give every tag its full time anew, as when the clock has been set."""
        self._excused = {tag: (position["time_s"], utc_s) for tag, position in self.by_tag.items()}

    def release(self, tag: str) -> None:
        """Drop all that is known of a tag but its rhythm."""
        for by_tag in (self.by_tag, self._excused, self._settling_s):
            by_tag.pop(tag, None)

    def remove(self, tag: str) -> None:
        """Drop all that is known of a tag."""
        self.release(tag)
        self._rhythms.forget(tag)

    def rename_zones(self, names: dict[str, str | None]) -> list[Position]:
        """Give zones new names, or with None remove them. Return the positions that changed."""
        changed = with_renamed_zones(self.by_tag.values(), names)
        self.by_tag.update((position["tag"], position) for position in changed)
        return changed

    def move_in(self, world: World | None) -> None:
        """Give every position its latitude and longitude anew, when the site's place in the world has changed."""
        moved = list(map(without_degrees, self.by_tag.values()))
        add_degrees(world, moved)
        self.by_tag.update((position["tag"], position) for position in moved)

    def sweep(self, listening: Collection[str], utc_s: float) -> list[Position]:
        """Remove and return the tags that are gone, given the ids of the anchors that are listening.

        A tag's silence counts only while its anchors listen. After an outage or a restart it gets its full time anew.
        """
        self._outages.note(listening, utc_s)
        least_s, gone = self._tracking.gone_s, []
        excused, self._excused = self._excused, {}
        for position in [position for position in self.by_tag.values() if abs(utc_s - position["time_s"]) > least_s]:
            tag, time_s = position["tag"], position["time_s"]
            allowed_s = self._allowed_silence_s(tag, time_s)
            of_s, since_s = excused.get(tag, (time_s, time_s))
            since_s = since_s if of_s == time_s else time_s
            if abs(utc_s - since_s) > allowed_s:
                since_s = max(self._outages.covered_since_s(position), time_s)
            if abs(utc_s - since_s) > allowed_s:
                self._rhythms.leave(tag, time_s)
                gone.append(self.by_tag.pop(tag))
            else:
                self._excused[tag] = time_s, since_s
        return gone

    def _allowed_silence_s(self, tag: str, time_s: float) -> float:
        """Return how long after its fix at some time a tag is gone, if its anchors listen."""
        allowed_s = max(self._tracking.gone_s, GONE_PAUSES * self._rhythms.usual_pause_s(tag, time_s))
        unknown = self._tracking.gone_s >= _DEFAULT_GONE_S and self._rhythms.is_unknown(tag, time_s)
        return max(allowed_s, UNKNOWN_S) if unknown else allowed_s

    def _is_gap(self, before: Position, position: Position) -> bool:
        """Whether the clock went back between two positions, or only an outage kept the tag from being lost."""
        pause_s = position["time_s"] - before["time_s"]
        if pause_s <= self._tracking.gone_s:
            return pause_s <= -OVERTAKEN_S
        bridged = pause_s <= BRIDGED_S and position["zones"] == before["zones"]
        return not bridged and pause_s > self._allowed_silence_s(before["tag"], before["time_s"])

    def _settle(self, position: Position) -> None:
        young = abs(position["time_s"] - self._settling_s[position["tag"]]) < VAGUE_DWELL_S
        if young and position["radius95_m"] > SETTLED_M and "restored" not in position:
            position["settling"] = True
        else:
            del self._settling_s[position["tag"]]
