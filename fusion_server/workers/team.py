"""The servers of a site, as one of them sees them."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from crossfix.fusion_server.anchors.health import AnchorWatch
from crossfix.fusion_server.tags.latest import LatestPositions
from crossfix.fusion_server.tags.records import Position
from crossfix.fusion_server.workers.asking import Asking
from crossfix.fusion_server.workers.moves import MoveMirror
from crossfix.shared.site import Site
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.status import Status
from crossfix.shared.transport.topics import SERVER_NODE


class Team:
    """A team of one, which has all partitions. `Worker` extends it for a server that has only some.

    Any thread may call `latest`, `own_latest`, `owns` and `follow_all`. The rest is for the fusion thread.
    `now_s` is monotonic.
    """

    def __init__(self, own: LatestPositions) -> None:
        #: The tags that this server follows.
        self.own = own
        #: The server that `leads` judges the alerts, sets the limit in an overload, and serves the outputs.
        self.name, self.leads = SERVER_NODE, True
        #: The partitions whose batches it takes, as a level of a topic.
        self.partition_filters: Sequence[int | str] = ["+"]
        #: By name, the other workers that are up. It is replaced and never changed.
        self.others: dict[str, Status] = {}
        #: What the judge knows of the others' tags, while the site has rules about tags.
        self.mirror: MoveMirror | None = None
        #: The task that asks the others for their tags.
        self.asking: Asking | None = None

    @property
    def subscriptions(self) -> list[str]:
        """The topics on which the fusion thread hears from the other workers."""
        return []

    @property
    def tags(self) -> int:
        """The number of the site's tags that are not gone."""
        return len(self.own.by_tag) + sum(status.tags or 0 for status in self.others.values())

    @property
    def leaders_revision(self) -> str | None:
        """For any thread, the revision of the site that the server which leads runs, if that is another and is up."""
        return status.revision if (status := self.others.get(SERVER_NODE)) else None

    @property
    def placed(self) -> dict[str, Position]:
        """For the judge, a position of each tag in the zones that it is in now."""
        return self.mirror.latest.by_tag | self.own.by_tag if self.mirror else self.own.by_tag

    def own_latest(self, tags: Collection[str] | None = None) -> dict[str, Position]:
        """Return the latest positions of some of this server's tags, or of all. This never waits."""
        by_tag = self.own.by_tag
        return by_tag.copy() if tags is None else {tag: position for tag in tags if (position := by_tag.get(tag))}

    def latest(self, tags: Collection[str] | None = None) -> dict[str, Position]:
        """Return the latest positions of some of the site's tags, or of all. This may wait for other workers."""
        return self.own_latest(tags)

    def owns(self, tags: Sequence[str]) -> np.ndarray:
        """Mark (tag,) the tags of this server's partitions."""
        return np.ones(len(tags), bool)

    def follow_all(self) -> bool:
        """Have the other workers' positions come for a while, for a stream. Say whether they are still to start."""
        return False

    def reconfigure(self, site: Site, zone_names: dict[str, str | None]) -> None:
        """Take a changed site, given what became of the zone names that it lacks."""

    def status(self) -> dict[str, Any]:
        """Return the keys of the server's status that only the other workers read."""
        return {}

    def take_status(self, node: str, payload: bytes, now_s: float) -> Status | None:
        """Take a status message, and return the status if it is another worker's."""
        return None

    def take_positions(self, payload: bytes) -> list[Position]:
        """Return the positions in a message, unless they are this server's own."""
        return []

    def take_moves(self, worker: str, payload: bytes) -> list[Position]:
        """Take a message of moves, and return the positions that the rules must see."""
        return []

    def follow(self, positions: list[Position]) -> None:
        """Take this server's new positions."""

    def sweep(self, site: Site, anchors: AnchorWatch, now_s: float) -> list[Message]:
        """Do what is due, and return what to publish. Call it a few times a second."""
        return []

    def pass_on_deletions(self, tags: list[str]) -> list[Message]:
        """Return the messages that have the other workers delete some tags too."""
        return []

    def forget(self, tag: str) -> None:
        """Drop what is held of a tag for the others' sake."""
