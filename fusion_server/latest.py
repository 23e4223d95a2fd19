"""The latest position of every tag."""

from collections.abc import Iterable

from crossfix.fusion_server.records import Position
from crossfix.locating.zones import OVERTAKEN_S


class LatestPositions:
    """One thread writes; any may read, since records are replaced and never changed.

    Ages are taken without sign, so a clock that is set back makes tags stale and not fresh.
    """

    def __init__(self, gone_s: float, started_utc_s: float) -> None:
        self.by_tag: dict[str, Position] = {}
        self.gone_s = gone_s
        self._started_utc_s = started_utc_s

    def post(self, positions: Iterable[Position]) -> None:
        """Take positions. One that was overtaken by a later one is passed over."""
        latest = self.by_tag
        for position in positions:
            shown = latest.get(position["tag"])
            if shown is None or not 0 < shown["time_s"] - position["time_s"] < OVERTAKEN_S:
                latest[position["tag"]] = position

    def rename_zones(self, names: dict[str, str | None]) -> list[Position]:
        """Give zones new names, or with None remove them. Return the positions that changed."""
        changed: list[Position] = [
            {**position, "zones": tuple(filter(None, (names.get(zone, zone) for zone in position["zones"])))}
            for position in self.by_tag.values()
            if not names.keys().isdisjoint(position["zones"])
        ]
        self.by_tag.update((position["tag"], position) for position in changed)
        return changed

    def sweep(self, utc_s: float) -> list[Position]:
        """Remove and return the tags that are gone. Those from before a restart get their full time to be heard."""
        if 0 <= utc_s - self._started_utc_s < self.gone_s:
            return []
        gone = [position for position in self.by_tag.values() if abs(utc_s - position["time_s"]) > self.gone_s]
        return [self.by_tag.pop(position["tag"]) for position in gone]
