"""The gateways that have been heard of, and what each would say of itself if it were an anchor of ours."""

import heapq
import math
from dataclasses import dataclass, field

from crossfix.fusion_server.gateways.adverts import Advert, Make
from crossfix.fusion_server.gateways.makes.espresense import NODE_PREFIX
from crossfix.shared.errors import InputError
from crossfix.shared.reports.identities import address_of
from crossfix.shared.reports.reports import ANCHOR_TAG
from crossfix.shared.reports.rows import MAX_TAG_LENGTH
from crossfix.shared.site import MAX_ANCHORS, Site
from crossfix.shared.transport.backlog import BacklogFilter
from crossfix.shared.transport.drops import BadMessageError, Drops
from crossfix.shared.transport.levels import INTERVAL_S, MAX_TAGS, LevelsMessage
from crossfix.shared.transport.status import Status
from crossfix.shared.transport.topics import check_anchor_id

#: Besides the site's anchors, this many gateways are kept.
MAX_OTHERS = MAX_ANCHORS


@dataclass(eq=False)
class Gateway:
    """Times are monotonic."""

    #: The id of its anchor, or else the name in its topics.
    name: str
    make: Make
    drops: Drops = field(default_factory=lambda: Drops(logged=False))
    #: Whether it has last said that it is online or offline. None if it has said neither.
    said_online: bool | None = None
    #: When its last message came, and its last advertisement.
    message_s: float = -math.inf
    heard_s: float | None = None
    reports: int = 0
    #: The cause in `drops` for which nothing comes of it, if there is one.
    problem: str | None = None
    #: Whether its last status said that it is online.
    announced: bool = False
    #: By known tag, when it was last heard and how strongly. It is kept only while `levels` are wanted.
    tag_levels: dict[str, tuple[float, float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.backlog = BacklogFilter(self.drops)

    def is_online(self, now_s: float) -> bool:
        """A gateway that has said so is online until its last will comes. Any other must be heard from."""
        return now_s < self.message_s + self.make.expiry_s if self.said_online is None else self.said_online

    def status(self, site: Site, anchor: int, now_s: float) -> Status:
        """Describe the gateway. Strangers count as reports, since they too show that it hears."""
        return Status(
            online=True,
            revision=site.revision,
            setup=site.setup_id(anchor),
            source=self.make.name,
            reports=self.reports,
            silent_s=None if self.heard_s is None else round(now_s - self.heard_s, 3),
            pause_s=self.make.pause_s,
            dropping=self.problem,
            drops=self.drops.counts,
            drop_reasons=self.drops.reasons,
        )

    def levels(self, now_s: float) -> LevelsMessage:
        """Return the last level of the strongest known tags that it has heard since its last pause."""
        since_s = now_s - self.make.pause_s - 2 * INTERVAL_S
        self.tag_levels = {tag: each for tag, each in self.tag_levels.items() if each[0] > since_s}
        strongest = heapq.nlargest(MAX_TAGS, ((level, tag) for tag, (_, level) in self.tag_levels.items()))
        return LevelsMessage(source=self.make.name, rssi_dbm={tag: round(level, 1) for level, tag in strongest})


class GatewayRoster:
    """A gateway is the anchor that has no array and whose id is its name, in any letter case or spelling."""

    def __init__(self, site: Site) -> None:
        #: By the name in their topics.
        self.gateways: dict[str, Gateway] = {}
        self.reconfigure(site)

    def reconfigure(self, site: Site) -> None:
        """Take another revision of the site."""
        self.site = site
        #: By id, the index of each anchor that a gateway may be.
        self.placed = {each.id: index for index, each in enumerate(site.anchors) if each.array is None}
        self._by_key = {_key(name): name for name in self.placed}
        #: The ids of those that are named by their address, by that address.
        self.by_address = {found: name for name in self.placed if (found := address_of(name))}
        for name, gateway in self.gateways.items():
            gateway.name = self.anchor_id(name) or name

    def anchor_id(self, name: str) -> str | None:
        """Return the id of the anchor that a gateway's name or address spells."""
        return name if name in self.placed else self._by_key.get(_key(name))

    def sender_of(self, advert: Advert) -> str | None:
        """If a placed gateway has sent an advertisement, return the tag's id under which its level is passed on."""
        if advert.alias and advert.alias.startswith(NODE_PREFIX):
            name = self.anchor_id(advert.alias.removeprefix(NODE_PREFIX))
        else:
            name = self.by_address.get(advert.address)
        return name and (ANCHOR_TAG + name)[:MAX_TAG_LENGTH]

    def gateway(self, name: str, make: Make, now_s: float) -> Gateway:
        """Return the gateway of a name, which may be new. A flood of new ones cannot push out those that are known."""
        if (found := self.gateways.get(name)) and found.make is make:
            return found
        if found and found.is_online(now_s):
            raise BadMessageError(f"a gateway of another make is online as {name!r}: rename one", "other_anchor")
        if (anchor_id := self.anchor_id(name)) is None:
            try:
                check_anchor_id(name)
            except InputError:
                raise BadMessageError("its name cannot be an anchor's id: rename it") from None
            if name in self.site.anchor_index:
                raise BadMessageError(f"the anchor {name!r} has an array, so it is no gateway", "other_anchor")
            if len(self.gateways) >= len(self.placed) + MAX_OTHERS:
                raise BadMessageError(f"at most {MAX_OTHERS:,} unplaced gateways are kept", "too_many_radios")
        found = self.gateways[name] = Gateway(anchor_id or name, make)
        return found

    def sweep(self, now_s: float) -> None:
        """Forget the gateways that are neither placed nor online."""
        self.gateways = {
            name: each for name, each in self.gateways.items() if each.name in self.placed or each.is_online(now_s)
        }


def _key(name: str) -> str:
    return address_of(name) or name.casefold()
