"""The server's joins: the one for its engine, and for a moment the one for the engine before."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from crossfix.fusion_server.latent_join import LatentJoin
from crossfix.fusion_server.measurement_join import MeasurementJoin
from crossfix.fusion_server.solved import Solved
from crossfix.locating.engine import Engine
from crossfix.shared.transport.drops import BadMessageError, Drops
from crossfix.shared.transport.wire import bundle_of

#: After a change of model, anchors that still run the old one are served for this long.
GRACE_S = 30.0


@dataclass
class _Entry:
    join: LatentJoin | MeasurementJoin
    anchor_ids: list[str]
    until_s: float = math.inf


class Joins:
    """Hands each message to the join of the bundle that made it. Measurements are of no bundle."""

    def __init__(self, engine: Engine, drops: Drops) -> None:
        self._drops = drops
        self._entries: dict[str | None, _Entry] = {}
        self._now_s = 0.0
        self.reconfigure(engine)

    def reconfigure(self, engine: Engine) -> None:
        """Take another engine. Fixes that are under way are finished."""
        stages = engine.distributed
        #: The bundle whose latents the server takes; None if it takes measurements.
        self.bundle_id = stages.bundle_id if stages else None
        self._anchor_ids = engine.site.anchor_ids
        join = entry.join if (entry := self._entries.pop(self.bundle_id, None)) else None
        if isinstance(join, MeasurementJoin):
            join.reconfigure(engine)
        elif join and stages:
            join.reconfigure(stages)
        else:
            join = LatentJoin(stages, self._drops) if stages else MeasurementJoin(engine, self._drops)
        for entry in self._entries.values():
            entry.until_s = min(entry.until_s, self._now_s + GRACE_S)
        self._entries[self.bundle_id] = _Entry(join, self._anchor_ids)

    @property
    def deadline_s(self) -> float:
        """When `solve` is next due."""
        return min(entry.join.deadline_s for entry in self._entries.values())

    def receive(self, kind: str, anchor_id: str, payload: bytes, now_s: float) -> None:
        """Take one anchor's message from the `latent` or the `measurement` topic."""
        bundle_id = bundle_of(payload) if kind == "latent" else None
        entry = self._entries.get(bundle_id)
        if entry is None or (entry.until_s < math.inf and anchor_id not in entry.anchor_ids):
            raise BadMessageError(bundle_misfit(bundle_id, self.bundle_id), "other_bundle")
        entry.join.receive(anchor_id, payload, now_s)

    def solve(self, awaited: Callable[[str | None], list[str]], now_s: float) -> Iterator[Solved]:
        """Solve what is complete or overdue. `awaited` gives the ids of the working anchors that run a bundle."""
        self._now_s = now_s
        for bundle_id, entry in list(self._entries.items()):
            for solved in entry.join.solve(awaited(bundle_id), now_s):
                yield solved if entry.anchor_ids == self._anchor_ids else self._without_anchors(solved)
            if now_s > entry.until_s:
                del self._entries[bundle_id]

    def forget(self, tag: str) -> None:
        """Drop what has been learnt of a tag."""
        for entry in self._entries.values():
            entry.join.forget(tag)

    def _without_anchors(self, solved: Solved) -> Solved:
        """Leave out all that is given by the index of an anchor in an earlier revision of the site."""
        bearings = np.full((len(solved.tag), len(self._anchor_ids), 3), np.nan, np.float32)
        return solved._replace(estimates=replace(solved.estimates, bearings=bearings), joined=None)


def bundle_misfit(theirs: str | None, ours: str | None) -> str:
    """Say that an anchor and the server run different bundles."""
    anchor = f"runs bundle {theirs}" if theirs else "runs no bundle"
    server = f"runs bundle {ours}" if ours else "needs measurements, not latents"
    return f"the anchor {anchor} and the server {server}; give both the same --model"
