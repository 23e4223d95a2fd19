"""Which tags are followed. Ids come off the air, so anyone can send any number of new ones."""

from collections import OrderedDict

from crossfix.fusion_server.assets.registry import Registry
from crossfix.shared.site import Site
from crossfix.shared.transport.drops import Drops

#: A tag with this many fixes keeps its place until it is gone.
ESTABLISHED_FIXES = 3


class Admission:
    """When the table is full, a new tag takes the place of the oldest one that has barely been heard, or is refused.

    Tags that are listed, in the site file or as assets, are always let in.
    """

    def __init__(self, site: Site, assets: Registry, drops: Drops) -> None:
        self._assets, self._settings, self._drops = assets, site.tracking, drops
        self._established: set[str] = set()
        self._newcomers: OrderedDict[str, int] = OrderedDict()  # Their fixes so far.

    def reconfigure(self, site: Site) -> None:
        """Take a changed site. If it now allows only listed tags, the others get no more fixes."""
        self._settings = site.tracking
        if self._settings.only_listed:
            self._established.clear()
            self._newcomers.clear()

    def admit(self, tags: list[str]) -> tuple[list[bool] | None, list[str]]:
        """Take the tag of each fix. Return which fixes to keep (None for all), and the tags that lost their place."""
        listed = self._assets.by_tag
        strangers = [tag for tag in tags if tag not in self._established and tag not in listed]
        if not strangers:
            return None, []
        if self._settings.only_listed:
            self._drops.count("unlisted_tag", len(strangers))
            return [tag in listed for tag in tags], []
        displaced = [tag for stranger in strangers if (tag := self._count(stranger)) is not None]
        displaced = [tag for tag in displaced if not self._holds(tag)]
        reason = f"more than {self._settings.max_tags} tags are being heard; see max_tags under [tracking]"
        self._drops.count("too_many_tags", len(displaced), reason)
        return [self._holds(tag) for tag in tags] if displaced else None, displaced

    def restore(self, tag: str) -> bool:
        """Take up a tag that an earlier run followed, if the site file still allows it."""
        if tag not in self._assets.by_tag and not self._settings.only_listed:
            self._established.add(tag)
        return self._holds(tag)

    def forget(self, tag: str) -> None:
        """Free a tag's place."""
        self._established.discard(tag)
        self._newcomers.pop(tag, None)

    def _holds(self, tag: str) -> bool:
        return tag in self._established or tag in self._newcomers or tag in self._assets.by_tag

    def _count(self, tag: str) -> str | None:
        """Count one fix, and return the tag that it displaces, which may be its own."""
        if tag in self._established:
            return None
        self._newcomers[tag] = fixes = self._newcomers.get(tag, 0) + 1
        if fixes >= ESTABLISHED_FIXES:
            del self._newcomers[tag]
            self._established.add(tag)
        elif len(self._established) + len(self._newcomers) > self._settings.max_tags:
            return self._newcomers.popitem(last=False)[0]
        return None
