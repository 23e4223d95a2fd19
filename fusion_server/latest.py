"""The latest position of every tag."""

from collections.abc import Collection, Iterable

from crossfix.fusion_server.outages import Outages
from crossfix.fusion_server.records import Position
from crossfix.fusion_server.rhythms import GONE_PAUSES, STALE_PAUSES, Rhythms
from crossfix.locating.zones import OVERTAKEN_S
from crossfix.shared.site import Site
from crossfix.shared.site.service import Tracking

#: A tag with a single fix has shown no rhythm yet, and is given this long for its second. A site that sets `gone_s`
#: below its default wants prompt word, and gets it.
UNKNOWN_S = 150.0
_DEFAULT_GONE_S = Tracking().gone_s


class LatestPositions:
    """One thread writes; any may read, since records are replaced and never changed.

    Ages are taken without sign, so a clock that is set back makes tags stale and not fresh.
    """

    def __init__(self, site: Site, started_utc_s: float) -> None:
        self.by_tag: dict[str, Position] = {}
        self._rhythms, self._outages = Rhythms(), Outages(site, started_utc_s)
        #: For each tag that is overdue but not gone: its position's time, and from when its silence was last counted.
        self._excused: dict[str, tuple[float, float]] = {}
        self.reconfigure(site)

    def reconfigure(self, site: Site) -> None:
        """Take a changed site."""
        self._tracking = site.tracking
        self._outages.reconfigure(site)

    def post(self, positions: Iterable[Position]) -> None:
        """Take new positions, and give those of slow tags their `stale_s`. One that was overtaken is passed over."""
        latest, rhythms, slow, stale_s = self.by_tag, self._rhythms, self._rhythms.slow, self._tracking.stale_s
        short_s = stale_s / GONE_PAUSES  # A rhythm of shorter pauses would change nothing.
        for position in positions:
            tag, time_s = position["tag"], position["time_s"]
            if (shown := latest.get(tag)) is None:
                rhythms.arrive(tag, time_s)
            elif "restored" in shown and "restored" not in position:
                rhythms.restart(tag, time_s)
            elif (pause_s := time_s - shown["time_s"]) > short_s:
                rhythms.resume(tag, shown["time_s"], time_s)
            elif -OVERTAKEN_S < pause_s < 0:
                continue
            if tag in slow and (own_s := STALE_PAUSES * rhythms.usual_pause_s(tag, time_s)) > stale_s:
                position["stale_s"] = round(own_s, 1)
            latest[tag] = position

    def remove(self, tag: str) -> None:
        """Drop all that is known of a tag."""
        self.by_tag.pop(tag, None)
        self._excused.pop(tag, None)
        self._rhythms.forget(tag)

    def rename_zones(self, names: dict[str, str | None]) -> list[Position]:
        """Give zones new names, or with None remove them. Return the positions that changed."""
        changed: list[Position] = [
            {**position, "zones": tuple(filter(None, (names.get(zone, zone) for zone in position["zones"])))}
            for position in self.by_tag.values()
            if not names.keys().isdisjoint(position["zones"])
        ]
        self.by_tag.update((position["tag"], position) for position in changed)
        return changed

    def sweep(self, listening: Collection[str], utc_s: float) -> list[Position]:
        """Remove and return the tags that are gone, given the ids of the anchors that are listening.

        A tag's silence counts only while its anchors listen. After an outage or a restart it gets its full time anew.
        """
        self._outages.note(listening, utc_s)
        least_s, gone = self._tracking.gone_s, []
        excused, self._excused = self._excused, {}
        for position in [position for position in self.by_tag.values() if abs(utc_s - position["time_s"]) > least_s]:
            tag, time_s = position["tag"], position["time_s"]
            allowed_s = max(least_s, GONE_PAUSES * self._rhythms.usual_pause_s(tag, time_s))
            if least_s >= _DEFAULT_GONE_S and self._rhythms.is_unknown(tag, time_s):
                allowed_s = max(allowed_s, UNKNOWN_S)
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
