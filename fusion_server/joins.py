"""The server's joins: the one for its engine, and for a moment the one for the engine before."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from crossfix.fusion_server.latent_join import LatentJoin
from crossfix.fusion_server.measurement_join import MeasurementJoin
from crossfix.fusion_server.overload import Overload
from crossfix.fusion_server.rollout import Attendance
from crossfix.fusion_server.solved import Solved
from crossfix.locating.engine import Engine
from crossfix.shared.transport.drops import BadMessageError, Drops
from crossfix.shared.transport.wire import bundle_of

#: After a change of model, anchors that still run the old one are served for this long.
GRACE_S = 30.0


class Joins:
    """Hands each message to the join of the bundle that made it. Measurements are of no bundle."""

    def __init__(self, engine: Engine, drops: Drops, overload: Overload) -> None:
        self._drops, self._overload = drops, overload
        self._joins: dict[str | None, LatentJoin | MeasurementJoin] = {}
        #: When the join of each earlier bundle ends.
        self._until_s: dict[str | None, float] = {}
        self._now_s = 0.0
        self.reconfigure(engine)

    def reconfigure(self, engine: Engine) -> None:
        """Take another engine. Fixes that are under way are finished."""
        stages = engine.distributed
        #: The bundle whose latents the server takes; None if it takes measurements.
        self.bundle_id = stages.bundle_id if stages else None
        self._anchors = len(engine.site.anchors)
        join = self._joins.get(self.bundle_id)
        if isinstance(join, MeasurementJoin):
            join.reconfigure(engine)
        elif join and stages:
            join.reconfigure(stages)
        else:
            shared = self._drops, self._overload
            join = LatentJoin(stages, *shared) if stages else MeasurementJoin(engine, *shared)
        self._joins[self.bundle_id] = join
        earlier = self._joins.keys() - {self.bundle_id}
        self._until_s = {bundle_id: self._until_s.get(bundle_id, self._now_s + GRACE_S) for bundle_id in earlier}

    @property
    def deadline_s(self) -> float:
        """When `solve` is next due."""
        return min(join.deadline_s for join in self._joins.values())

    def receive(self, kind: str, anchor_id: str, payload: bytes, now_s: float) -> None:
        """Take one anchor's message from the `latent` or the `measurement` topic."""
        bundle_id = bundle_of(payload) if kind == "latent" else None
        if bundle_id not in self._joins:
            raise BadMessageError(bundle_misfit(bundle_id, self.bundle_id), "other_bundle")
        self._joins[bundle_id].receive(anchor_id, payload, now_s)

    def solve(self, attendance: Callable[[str | None], Attendance], now_s: float) -> Iterator[Solved]:
        """Solve what is complete or overdue. `attendance` says which anchors run a bundle."""
        self._now_s = now_s
        up_to_date = attendance(self.bundle_id)
        yield from self._solve(self.bundle_id, up_to_date, now_s)
        for bundle_id, until_s in list(self._until_s.items()):
            # An anchor that has just changed may still send the last of its old latents.
            awaited, left_out = attendance(bundle_id)
            solved = self._solve(bundle_id, Attendance(awaited + up_to_date.awaited, left_out), now_s)
            yield from map(self._without_anchors, solved)
            if now_s > until_s:
                del self._joins[bundle_id], self._until_s[bundle_id]

    def forget(self, tag: str) -> None:
        """Drop what has been learnt of a tag."""
        for join in self._joins.values():
            join.forget(tag)

    def _solve(self, bundle_id: str | None, attendance: Attendance, now_s: float) -> Iterator[Solved]:
        join = self._joins[bundle_id]
        if isinstance(join, MeasurementJoin):  # Its engine is told which anchors take part.
            return join.solve(attendance.awaited, now_s)
        return join.solve(attendance.awaited, attendance.left_out, now_s)

    def _without_anchors(self, solved: Solved) -> Solved:
        """Leave out all that names an anchor by its index in an earlier revision of the site."""
        bearings = np.full((len(solved.tag), self._anchors, 3), np.nan, np.float32)
        return solved._replace(estimates=replace(solved.estimates, bearings=bearings), joined=None)


def bundle_misfit(theirs: str | None, ours: str | None) -> str:
    """Say that an anchor and the server run different bundles."""
    anchor = f"runs bundle {theirs}" if theirs else "runs no bundle"
    server = f"runs bundle {ours}" if ours else "needs measurements, not latents"
    return f"the anchor {anchor} and the server {server}; give both the same --model"
