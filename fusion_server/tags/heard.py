"""Who hears a tag, and how strongly, when its packets give no position."""

from crossfix.fusion_server.assets.registry import Registry
from crossfix.fusion_server.tags.stores import TagTable
from crossfix.locating.fixes import Fixes
from crossfix.locating.seen import Seen
from crossfix.shared.site import Site

#: By anchor's id: when it last heard a tag, in UTC, and the RSSI in dBm, which is NaN if it is not known.
Listeners = dict[str, tuple[float, float]]
#: A tag's list starts afresh when it is this long, so that no tag takes more memory in a large site.
MAX_LISTENERS = 32


def listeners_of(site: Site, fixes: Fixes, seen: Seen) -> list[Listeners]:
    """Say who heard each fix."""
    fix, anchor, rssi_dbm = seen.links()
    anchor_ids, times_s = site.anchor_ids, fixes.time_s.tolist()
    listeners: list[Listeners] = [{} for _ in times_s]
    for index, number, level_dbm in zip(fix.tolist(), anchor.tolist(), rssi_dbm.tolist(), strict=True):
        listeners[index][anchor_ids[number]] = times_s[index], level_dbm
    return listeners


class HeardTags:
    """The listeners of packets that gave no position, under the same `[tracking]` limits as the tags that have one.

    One thread writes; any may read, since a tag's listeners are replaced and never changed.
    """

    def __init__(self, assets: Registry) -> None:
        self._assets = assets
        #: The tag that has been silent for longest comes first.
        self.by_tag: TagTable[str, Listeners] = TagTable()

    def add(self, site: Site, fixes: Fixes, seen: Seen) -> None:
        """Take fixes that have no position, and what the anchors saw of them."""
        by_tag, settings, listed = self.by_tag, site.tracking, self._assets.by_tag
        for tag, listeners in zip(fixes.tag.tolist(), listeners_of(site, fixes, seen), strict=True):
            if listeners and (not settings.only_listed or tag in listed):
                merged = by_tag.get(tag, {}) | listeners
                by_tag.put(tag, merged if len(merged) <= MAX_LISTENERS else listeners, settings.max_tags + len(listed))

    def forget(self, tag: str) -> None:
        """Drop a tag."""
        self.by_tag.pop(tag, None)

    def sweep(self, gone_s: float, utc_s: float) -> None:
        """Remove the tags that nobody has heard for `gone_s`."""
        while self.by_tag and abs(utc_s - last_heard_s(next(iter(self.by_tag.values())))) > gone_s:
            self.by_tag.popitem(last=False)


def last_heard_s(listeners: Listeners) -> float:
    """Return when any of them last heard the tag."""
    return max(time_s for time_s, _ in listeners.values())
