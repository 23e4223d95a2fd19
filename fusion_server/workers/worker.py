"""A server's dealings with the other workers of its site."""

import math
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from pydantic import TypeAdapter
from sqlalchemy.exc import SQLAlchemyError

from crossfix.fusion_server.alerts.anchor_rules import deaf_anchors
from crossfix.fusion_server.alerts.motion_rules import tags_in_motion_rules
from crossfix.fusion_server.alerts.scopes import Scopes
from crossfix.fusion_server.anchors.health import AnchorWatch
from crossfix.fusion_server.assets.registry import Registry
from crossfix.fusion_server.history.store import Store
from crossfix.fusion_server.tags.forgotten import Forgotten
from crossfix.fusion_server.tags.latest import LatestPositions
from crossfix.fusion_server.tags.records import Position, add_degrees, last_known
from crossfix.fusion_server.workers.asking import Asking
from crossfix.fusion_server.workers.moves import MoveLog, MoveMirror, Moves
from crossfix.fusion_server.workers.team import Team
from crossfix.shared.site import Site
from crossfix.shared.site.alerts import rules_in_force
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops, parse_json
from crossfix.shared.transport.status import Roster, Status
from crossfix.shared.transport.topics import SERVER_NODE, Topics, partition_of, worker_name

#: One call of `follow_all` keeps the other workers' positions coming for this long.
LEASE_S = 5.0
#: A worker looks for deaf anchors this often, and its status has room for this many of their ids.
UNHEARD_INTERVAL_S, MAX_UNHEARD = 1.0, 300

_UNANSWERED = "a worker did not answer: the broker must let servers publish to ask/+, answer/+ and moves/+"
_POSITIONS = TypeAdapter(list[Position])


class Worker(Team):
    """A server that has only some of the site's partitions, or none. `Team` says what each method is for."""

    asking: Asking

    def __init__(
        self,
        site: Site,
        partitions: Sequence[int],
        own: LatestPositions,
        assets: Registry,
        store: Store | None,
        forgotten: Forgotten,
        drops: Drops,
        utc_s: Callable[[], float],
    ) -> None:
        super().__init__(own)
        self._count, self._topics = site.joining.partitions, Topics(site.name)
        self.partition_filters = self.partitions = sorted(partitions)
        self.name, self.leads = worker_name(self.partitions), 0 in partitions
        self._store, self._forgotten, self._drops, self._utc_s = store, forgotten, drops, utc_s
        self.asking = Asking(self._topics, self.name, self.own_latest, drops)
        self._roster = Roster({worker_name([partition]) for partition in range(self._count)} - {self.name})
        #: The silent anchors that have one of this worker's tags near.
        self._unheard: set[str] = set()
        self._unheard_due_s = -math.inf
        #: While the site has rules about tags, each worker but the judge has a log.
        self._log: MoveLog | None = None
        self._assets, self._following_until_s = assets, -math.inf
        self.reconfigure(site, {}, starting=True)

    def reconfigure(self, site: Site, zone_names: dict[str, str | None], *, starting: bool = False) -> None:
        self._world = site.world
        rules = [rule for rule in rules_in_force(site.alerts).values() if rule.needs_positions]
        self._scopes = Scopes(self._assets, site, rules)
        #: The tags whose every move the judge needs (None is all), and the assets that they were chosen from.
        self._watched: set[str] | None = None
        self._watched_of: object = None
        self._quiet_s = min((rule.for_s for rule in rules if rule.when == "silent" and rule.for_s), default=math.inf)
        if not (rules and self.partitions):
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
        topics = [self._topics.alerts]
        topics += [self._topics.of("moves")] if self.mirror else []
        return topics + ([self._topics.positions] if self._utc_s() < self._following_until_s else [])

    def latest(self, tags: Collection[str] | None = None) -> dict[str, Position]:
        """For the partitions of a worker that is down or does not answer, the last stored positions stand in."""
        return self.own_latest(tags) | {each["tag"]: each for each in self._forgotten.remaining(self._of_others(tags))}

    def owns(self, tags: Sequence[str]) -> np.ndarray:
        return np.isin(partition_of(np.array(tags, object), self._count), self.partitions)

    def follow_all(self) -> bool:
        starts, self._following_until_s = self._utc_s() >= self._following_until_s, self._utc_s() + LEASE_S
        return starts

    def status(self) -> dict[str, Any]:
        missed = None if self.mirror is None else sorted(self.others.keys() - self.mirror.numbers.keys())
        unheard = sorted(self._unheard)[:MAX_UNHEARD]
        return {"partitions": self.partitions, "tags": len(self.own.by_tag), "unheard": unheard, "missed": missed}

    def take_status(self, node: str, payload: bytes, now_s: float) -> Status | None:
        if status := self._roster.update(node, payload, now_s):
            self._count_others(now_s)
        return status

    def take_positions(self, payload: bytes) -> list[Position]:
        positions = self._forgotten.remaining(parse_json(_POSITIONS.validate_json, payload))
        return [] if self.owns([position["tag"] for position in positions[:1]]).any() else positions

    def take_moves(self, worker: str, payload: bytes) -> list[Position]:
        if self.mirror is None:
            return []
        moves = parse_json(Moves.model_validate_json, payload)
        moves.positions = self._forgotten.remaining(moves.positions)
        return self.mirror.take(worker, moves)

    def follow(self, positions: list[Position]) -> None:
        if self._log:
            self._log.follow(positions)

    def sweep(self, site: Site, anchors: AnchorWatch, now_s: float) -> list[Message]:
        self._count_others(now_s)
        if self.partitions and not self.leads and now_s >= self._unheard_due_s:
            self._unheard_due_s = now_s + UNHEARD_INTERVAL_S
            self._unheard = deaf_anchors(site, anchors.health(now_s), self.own.by_tag, self._utc_s())
        if self._log is None:
            return []
        if self._watched_of is not self._assets.by_tag:
            self._watched_of, self._watched = self._assets.by_tag, tags_in_motion_rules(self._scopes)
        self._log.follow_motion(self.own_latest(self._watched).values(), site.tracking.stale_s)
        judge = self.others.get(SERVER_NODE)
        missed = judge is not None and self.name in (judge.missed or ())
        payloads = self._log.payloads(self.own.by_tag, self._quiet_s, self._utc_s(), missed=missed)
        return [Message(self._topics.of("moves", self.name), payload) for payload in payloads]

    def pass_on_deletions(self, tags: list[str]) -> list[Message]:
        return [Message(self._topics.forget, tag.encode(), qos=1) for tag in tags]

    def forget(self, tag: str) -> None:
        for holder in filter(None, [self.mirror, self._log]):
            holder.forget(tag)

    def _count_others(self, now_s: float) -> None:
        heard = [node for node, status in self._roster.statuses.items() if status]
        self.others = {node: status for node in heard if (status := self._roster.up(node, now_s))}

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
        add_degrees(self._world, samples)
        partition = partition_of(np.array([sample["tag"] for sample in samples], object), self._count).tolist()
        return [last_known(sample) for sample, own in zip(samples, partition, strict=True) if own in partitions]
