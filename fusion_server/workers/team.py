"""A server's dealings with the other workers of its site. A server that has all partitions has none."""

import math
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from pydantic import TypeAdapter
from sqlalchemy.exc import SQLAlchemyError

from crossfix.fusion_server.alerts.anchor_rules import deaf_anchors
from crossfix.fusion_server.anchors.health import AnchorWatch
from crossfix.fusion_server.history.store import Store
from crossfix.fusion_server.tags.forgotten import Forgotten
from crossfix.fusion_server.tags.latest import LatestPositions
from crossfix.fusion_server.tags.records import Position, last_known
from crossfix.fusion_server.workers.asking import Asking
from crossfix.fusion_server.workers.moves import MoveLog, MoveMirror, Moves
from crossfix.shared.site import Site
from crossfix.shared.site.alerts import rules_in_force
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops, parse_json
from crossfix.shared.transport.status import Roster, Status
from crossfix.shared.transport.topics import SERVER_NODE, Topics, partition_of, worker_name

#: One call of `follow_all` keeps the other workers' positions coming for this long.
LEASE_S = 5.0
#: A worker looks for deaf anchors this often, and its status has room for so many of their ids.
UNHEARD_INTERVAL_S, MAX_UNHEARD = 1.0, 300

_UNANSWERED = "a worker did not answer: the broker must let servers publish to ask/+, answer/+ and moves/+"
_POSITIONS = TypeAdapter(list[Position])


class Team:
    """Any thread may call `latest` and `follow_all`. The rest is for the fusion thread. `now_s` is monotonic."""

    def __init__(
        self,
        site: Site,
        partitions: Sequence[int] | None,
        own: LatestPositions,
        store: Store | None,
        forgotten: Forgotten,
        drops: Drops,
        utc_s: Callable[[], float],
    ) -> None:
        self._count, self._topics = site.joining.partitions, Topics(site.name)
        self.partitions = sorted(range(self._count) if partitions is None else partitions)
        self.name, self.shared = worker_name(self.partitions), len(self.partitions) < self._count
        self.leads = 0 in self.partitions
        self.own, self._store, self._forgotten, self._drops, self._utc_s = own, store, forgotten, drops, utc_s
        self.asking = Asking(self._topics, self.name, self._own_positions, drops)
        self._roster = Roster({worker_name([partition]) for partition in range(self._count)} - {self.name})
        #: By name, the other workers that are up. It is replaced and never changed.
        self.others: dict[str, Status] = {}
        #: The silent anchors that have one of this worker's tags near.
        self._unheard: set[str] = set()
        self._unheard_due_s = -math.inf
        #: While the site has rules about tags, the judge has a mirror and each other worker a log.
        self.mirror: MoveMirror | None = None
        self._log: MoveLog | None = None
        self._following_until_s = -math.inf
        self.reconfigure(site, {}, starting=True)

    def reconfigure(self, site: Site, zone_names: dict[str, str | None], *, starting: bool = False) -> None:
        """Take a changed site, given what became of the zone names that it lacks."""
        rules = [rule for rule in rules_in_force(site.alerts).values() if rule.when != "anchor"]
        self._quiet_s = min((rule.for_s for rule in rules if rule.when == "silent" and rule.for_s), default=math.inf)
        if not (rules and self.shared and self.partitions):
            self.mirror = self._log = None
        elif self.leads:
            if self.mirror is None:
                stored = self._stored(set(range(self._count)).difference(self.partitions), None)
                self.mirror = MoveMirror(site, stored, self._utc_s(), rules_are_new=not starting)
            self.mirror.latest.rename_zones(zone_names)
        else:
            self._log = self._log or MoveLog(self.partitions)

    @property
    def subscriptions(self) -> list[str]:
        """The topics on which the fusion thread hears from the other workers."""
        topics = self._topics
        wanted = {
            topics.alerts: self.shared,
            topics.forget: self.shared,
            topics.of("moves"): self.mirror is not None,
            topics.positions: self.shared and self._utc_s() < self._following_until_s,
        }
        return [topic for topic in wanted if wanted[topic]]

    @property
    def tags(self) -> int:
        """The number of the site's tags that are not gone."""
        return len(self.own.by_tag) + sum(status.tags or 0 for status in self.others.values())

    @property
    def placed(self) -> dict[str, Position]:
        """For the judge, a position of each tag in the zones that it is in now."""
        return self.mirror.latest.by_tag | self.own.by_tag if self.mirror else self.own.by_tag

    def latest(self, tags: Collection[str] | None = None) -> dict[str, Position]:
        """Return the latest positions of some of the site's tags, or of all. This may wait for other workers.

        For the partitions of a worker that is down or does not answer, the last stored positions stand in.
        """
        found = self._own_positions(tags)
        if self.shared:
            found += self._forgotten.remaining(self._of_others(tags))
        return {position["tag"]: position for position in found}

    def owns(self, tags: Sequence[str]) -> np.ndarray:
        """Mark (tag,) the tags of this worker's partitions."""
        return np.isin(partition_of(np.array(tags, object), self._count), self.partitions)

    def follow_all(self) -> bool:
        """Have the other workers' positions come for a while, for a stream. Say whether they are still to start."""
        starts, self._following_until_s = self._utc_s() >= self._following_until_s, self._utc_s() + LEASE_S
        return starts and self.shared

    def status(self) -> dict[str, Any]:
        """Return the keys of a worker's status that only the other workers read."""
        if not self.shared:
            return {}
        missed = None if self.mirror is None else sorted(self.others.keys() - self.mirror.numbers.keys())
        unheard = sorted(self._unheard)[:MAX_UNHEARD]
        return {"partitions": self.partitions, "tags": len(self.own.by_tag), "unheard": unheard, "missed": missed}

    def take_status(self, node: str, payload: bytes, now_s: float) -> Status | None:
        """Take a status message, and return the status if it is another worker's."""
        if status := self._roster.update(node, payload, now_s):
            self._count_others(now_s)
        return status

    def take_positions(self, payload: bytes) -> list[Position]:
        """Return the positions in a message, unless they are this worker's own."""
        positions = self._forgotten.remaining(parse_json(_POSITIONS.validate_json, payload))
        return [] if self.owns([position["tag"] for position in positions[:1]]).any() else positions

    def take_moves(self, worker: str, payload: bytes) -> list[Position]:
        """Take a message of moves, and return the positions that the rules must see."""
        if self.mirror is None:
            return []
        moves = parse_json(Moves.model_validate_json, payload)
        moves.positions = self._forgotten.remaining(moves.positions)
        return self.mirror.take(worker, moves)

    def follow(self, positions: list[Position]) -> None:
        """Take this worker's new positions."""
        if self._log:
            self._log.follow(positions)

    def sweep(self, site: Site, anchors: AnchorWatch, now_s: float) -> list[Message]:
        """Do what is due, and return what to publish. Call it a few times a second."""
        self._count_others(now_s)
        if self.partitions and not self.leads and now_s >= self._unheard_due_s:
            self._unheard_due_s = now_s + UNHEARD_INTERVAL_S
            self._unheard = deaf_anchors(site, anchors.health(now_s), self.own.by_tag, self._utc_s())
        if self._log is None:
            return []
        judge = self.others.get(SERVER_NODE)
        missed = judge is not None and self.name in (judge.missed or ())
        payloads = self._log.payloads(self.own.by_tag, self._quiet_s, self._utc_s(), missed=missed)
        return [Message(self._topics.of("moves", self.name), payload) for payload in payloads]

    def forget(self, tag: str) -> None:
        """Drop a tag that was deleted."""
        for holder in filter(None, [self.mirror, self._log]):
            holder.forget(tag)

    def _count_others(self, now_s: float) -> None:
        if self.shared:
            heard = [node for node, status in self._roster.statuses.items() if status]
            self.others = {node: status for node in heard if (status := self._roster.up(node, now_s))}

    def _own_positions(self, tags: Collection[str] | None) -> list[Position]:
        by_tag = self.own.by_tag
        return [*by_tag.copy().values()] if tags is None else [*filter(None, map(by_tag.get, tags))]

    def _of_others(self, tags: Collection[str] | None) -> list[Position]:
        ids = np.array([*(tags or ())], object)
        partition = partition_of(ids, self._count)
        needed = set(range(self._count) if tags is None else partition.tolist()).difference(self.partitions)
        theirs = {node: sorted(needed.intersection(status.partitions or ())) for node, status in self.others.items()}
        answers = self.asking.ask(
            {
                node: None if tags is None else ids[np.isin(partition, own)].tolist()
                for node, own in theirs.items()
                if own
            }
        )
        self._drops.count("unanswered", sum(map(bool, theirs.values())) - len(answers), _UNANSWERED)
        stored = self._stored(needed.difference(*(theirs[node] for node in answers)), tags)
        return [position for positions in (stored, *answers.values()) for position in positions]

    def _stored(self, partitions: set[int], tags: Collection[str] | None) -> list[Position]:
        """Return the last stored positions in some partitions, of some tags or all."""
        samples = []
        if partitions and self._store:
            with suppress(SQLAlchemyError):  # The history's writer tells of that.
                samples = self._store.last_known(tags)
        partition = partition_of(np.array([sample["tag"] for sample in samples], object), self._count).tolist()
        return [last_known(sample) for sample, own in zip(samples, partition, strict=True) if own in partitions]
