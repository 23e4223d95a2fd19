"""From fixes to positions and events: admission, tracking and zones."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from crossfix.fusion_server.assets.registry import Registry
from crossfix.fusion_server.tags import stores
from crossfix.fusion_server.tags.admission import Admission
from crossfix.fusion_server.tags.latest import LatestPositions
from crossfix.fusion_server.tags.records import Event, Position, add_degrees, event_at, positions_of
from crossfix.fusion_server.tags.stores import TagTable
from crossfix.joining.numbering import Unwrapper
from crossfix.locating.fixes import Fixes
from crossfix.locating.seen import Seen
from crossfix.locating.tracking import Tracker, Tracks
from crossfix.locating.zones import Zones
from crossfix.radio.learned import Learned
from crossfix.shared.site import Site
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.wire import SEQUENCE_MASK, Vectors


class Follower:
    """Holds all that is known of each tag that this process follows. Use it from one thread. Times are UTC."""

    def __init__(self, site: Site, assets: Registry, drops: Drops, started_utc_s: float) -> None:
        self.latest = LatestPositions(site, started_utc_s)
        self._building, self._world, self._assets = site.building, site.world, assets
        self._admission = Admission(site, assets, drops)
        self._unwrapper = Unwrapper()
        self._tracker = Tracker(site)
        self._zones = Zones(site)
        self._truths: TagTable[tuple[str, int], list[float]] = TagTable()
        self._events: list[Event] = []

    def reconfigure(self, site: Site, zone_names: dict[str, str | None]) -> None:
        """Take a changed site, given what became of the zone names that it lacks (see `lost_zone_names`)."""
        if site.world != self._world:
            self.latest.move_in(site.world)
        self._building, self._world = site.building, site.world
        for holder in (self.latest, self._admission, self._tracker, self._zones):
            holder.reconfigure(site)
        renamed = set(zone_names.values())
        for position in self.latest.rename_zones(zone_names):
            if renamed.intersection(position["zones"]):
                self._zones.restore(position["tag"], position["zones"])

    def restore(self, positions: list[Position], earlier: Mapping[str, list[Position]]) -> None:
        """Take up the tags that an earlier run followed. Those that the site no longer allows are lost.

        `earlier` holds, by tag, a few positions from before its last, the oldest first. They show its rhythm.
        """
        add_degrees(self._world, positions)
        for position in positions:
            if self._admission.restore(position["tag"]):
                self.latest.post([*earlier.get(position["tag"], ()), position])
                self._zones.restore(position["tag"], position["zones"])
            else:
                self._lose([position], None)

    def admit(self, tags: np.ndarray) -> np.ndarray:
        """Mark (fix,) the fixes whose tags (fix,) are to be followed."""
        kept, displaced = self._admission.admit(tags.tolist())
        self._lose([self.latest.by_tag[tag] for tag in displaced if tag in self.latest.by_tag], None)
        return np.ones(len(tags), bool) if kept is None else np.array(kept)

    def track(self, fixes: Fixes, seen: Seen, learned: Learned, posed: Site, still: np.ndarray | None) -> Tracks:
        """Take admitted fixes, and packets that gave none: those may still move a track that exists."""
        return self._tracker.update(fixes, seen, learned, posed, still)

    def follow(self, fixes: Fixes, tracks: Tracks) -> tuple[Tracks, list[Position], set[str]]:
        """Take the packets that `track` has placed, whose sequences are the counters as heard.

        Return their tracks and positions, and the tags that resume after a gap.
        """
        sequence = self._unwrapper.unwrap(fixes.tag, fixes.sequence, fixes.time_s)
        fixes, tracks = replace(fixes, sequence=sequence), replace(tracks, sequence=sequence)
        zones, changes = self._zones.update(tracks)
        positions = positions_of(self._building, fixes, tracks, zones, self._assets.names)
        add_degrees(self._world, positions)
        for position in positions if self._truths else ():
            if truth_m := self._truths.get((position["tag"], position["sequence"] & SEQUENCE_MASK)):
                position["true_x_m"], position["true_y_m"] = truth_m
        resumed = self.latest.post(positions)
        self._events += [event_at(positions[i], kind, zone, positions[i]["time_s"]) for i, kind, zone in changes]
        return tracks, positions, resumed

    def learn_truth(self, truth: Vectors) -> None:
        """Note where simulated or replayed packets were really sent from."""
        keys = zip(truth.tag.tolist(), truth.sequence.tolist(), strict=True)
        self._truths.update(zip(keys, truth.values.astype(float).round(4).tolist(), strict=True))
        while len(self._truths) > stores.MAX_TRUTHS:
            self._truths.popitem(last=False)

    def sweep(self, listening: list[str], utc_s: float) -> None:
        """Deal with the tags that have fallen silent, given the ids of the anchors that are listening."""
        self._lose(self.latest.sweep(listening, utc_s), utc_s)

    def forget(self, tag: str) -> None:
        """Drop all that is held of a tag."""
        self.latest.remove(tag)
        self._release(tag)
        self._truths = TagTable(item for item in self._truths.items() if item[0][0] != tag)
        self._events = [event for event in self._events if event["tag"] != tag]

    def take_events(self) -> list[Event]:
        """Return the events since the last call. They have no ids yet."""
        events, self._events = self._events, []
        return events

    def _release(self, tag: str) -> None:
        """Drop all of a tag but its rhythm."""
        self.latest.release(tag)
        for holder in (self._admission, self._unwrapper, self._tracker, self._zones):
            holder.forget(tag)

    def _lose(self, positions: list[Position], utc_s: float | None) -> None:
        for position in positions:
            self._release(position["tag"])
            named: Position = {**position, "name": self._assets.of(position["tag"]).name}
            self._events.append(event_at(named, "lost", None, utc_s or position["time_s"]))


def lost_zone_names(old: Site, new: Site) -> dict[str, str | None]:
    """Say what became of each zone name that a new site lacks: a new name of the same outline, or None."""
    before, after = ({zone.name: zone for zone in site.zones} for site in (old, new))
    added = {(zone.polygon_m, zone.floor): name for name, zone in after.items() if name not in before}
    return {name: added.pop((zone.polygon_m, zone.floor), None) for name, zone in before.items() if name not in after}
