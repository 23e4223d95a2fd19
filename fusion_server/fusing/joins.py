"""Running the engine on joined fixes. For a moment after a change of model, the engine before runs too."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crossfix.fusion_server.fusing.overload import Overload
from crossfix.fusion_server.fusing.support import Attendance, only_well_supported
from crossfix.joining.latents import LatentJoin
from crossfix.joining.measurements import MeasurementJoin
from crossfix.locating.engine import Engine, Latents
from crossfix.locating.fixes import Estimates
from crossfix.locating.seen import Seen, SeenBearings, seen_by
from crossfix.shared.transport.drops import BadMessageError, Drops
from crossfix.shared.transport.wire import Respell, bundle_of

#: After a change of model, anchors that still run the old one are served for this long.
GRACE_S = 30.0


class Solved(NamedTuple):
    """Fixes that have left a join, answered or not."""

    estimates: Estimates
    tag: np.ndarray  # (fix,)
    counter: np.ndarray  # (fix,), as heard, or NO_SEQUENCE
    opened_s: np.ndarray  # (fix,), monotonic
    seen: Seen


class Joins:
    """Hands each message to the join of the bundle that made it. Measurements are of no bundle.

    Beside a model that takes other receivers, measurements are joined too, and their fixes go to the same tracks.
    """

    def __init__(self, engine: Engine, drops: Drops, overload: Overload, respell: Respell) -> None:
        self._drops, self._overload, self._respell = drops, overload, respell
        self._joins: dict[str | None, LatentJoin | MeasurementJoin] = {}
        self._engines: dict[str | None, Engine] = {}
        #: When the join of each earlier bundle ends.
        self._until_s: dict[str | None, float] = {}
        #: When arrays that have a counter must have begun to run the model.
        self._iq_until_s = -math.inf
        self._now_s, self.takes_others = 0.0, False
        self.reconfigure(engine)

    def reconfigure(self, engine: Engine) -> None:
        """Take another engine. Fixes that are under way are finished."""
        stages, site, shared = engine.distributed, engine.site, (self._drops, self._overload, self._respell)
        #: The bundle whose latents the server takes; None if it takes measurements.
        self.bundle_id = stages.bundle_id if stages else None
        self._anchors, self._engines[self.bundle_id] = len(site.anchors), engine
        join = self._joins.get(self.bundle_id)
        if stages:
            tuples = [(spec.host, stages.part(n), len(spec.members)) for n, spec in enumerate(stages.layout.tuples)]
            if not isinstance(join, LatentJoin):
                join = LatentJoin(site, stages.bundle_id, stages.latent_size, len(tuples), *shared)
            join.reconfigure(stages.site, tuples)
        elif isinstance(join, MeasurementJoin):
            join.reconfigure(site)
        self._joins[self.bundle_id] = join or MeasurementJoin(site, *shared)
        earlier = self._joins.keys() - {self.bundle_id}
        if stages and not self.takes_others and None in earlier and None not in self._until_s:
            self._iq_until_s = self._now_s + GRACE_S
        #: Whether the server takes the measurements of the receivers that give its model nothing.
        self.takes_others = bool(stages and stages.takes_others)
        if self.takes_others:
            if isinstance(others := self._joins.get(None), MeasurementJoin):
                others.reconfigure(site)
            else:
                self._joins[None] = MeasurementJoin(site, *shared)
            self._engines[None] = engine
            earlier.discard(None)
        self._until_s = {bundle_id: self._until_s.get(bundle_id, self._now_s + GRACE_S) for bundle_id in earlier}

    @property
    def deadline_s(self) -> float:
        """When `solve` is next due."""
        return min(join.deadline_s for join in self._joins.values())

    def receive(self, kind: str, anchor_id: str, payload: bytes, now_s: float) -> None:
        """Take one anchor's message from the `latent` or the `measurement` topic."""
        bundle_id = bundle_of(payload) if kind == "latent" else None
        if (join := self._joins.get(bundle_id)) is None:
            raise BadMessageError(bundle_misfit(bundle_id, self.bundle_id), "other_bundle")
        if isinstance(join, MeasurementJoin) and self.takes_others and now_s > self._iq_until_s:
            join.receive(anchor_id, payload, now_s, bundle_misfit(None, self.bundle_id))
        else:
            join.receive(anchor_id, payload, now_s)

    def solve(self, attendance: Callable[[str | None], Attendance], now_s: float) -> Iterator[Solved]:
        """Solve what is complete or overdue. `attendance` says which anchors run a bundle."""
        self._now_s = now_s
        up_to_date = attendance(self.bundle_id)
        yield from self._solve(self.bundle_id, up_to_date, now_s)
        if self.takes_others:
            yield from self._solve(None, attendance(None), now_s)
        for bundle_id, until_s in list(self._until_s.items()):
            # An anchor that has just changed may still send the last of its old latents.
            awaited, left_out = attendance(bundle_id)
            for solved in self._solve(bundle_id, Attendance(awaited + up_to_date.awaited, left_out), now_s):
                # Nothing goes on that names an anchor by its index in an earlier revision of the site.
                bearings = np.full((len(solved.tag), self._anchors, 3), np.nan, np.float32)
                nothing = SeenBearings(bearings, self._engines[self.bundle_id].site)
                yield solved._replace(estimates=replace(solved.estimates, bearings=bearings), seen=nothing)
            if now_s > until_s:
                del self._joins[bundle_id], self._engines[bundle_id], self._until_s[bundle_id]

    def forget(self, tag: str) -> None:
        """Drop what has been learnt of a tag."""
        for join in self._joins.values():
            join.forget(tag)

    def _solve(self, bundle_id: str | None, attendance: Attendance, now_s: float) -> Iterator[Solved]:
        join, engine = self._joins[bundle_id], self._engines[bundle_id]
        if isinstance(join, MeasurementJoin):
            for joined, up, counter, opened_s in join.pop(attendance.awaited, now_s):
                estimates = engine.locate(joined, up=up)
                seen = seen_by(engine, joined, estimates, up)
                if engine.distributed and attendance.left_out and (modelled := seen.modelled).any():
                    estimates[modelled] = only_well_supported(engine.site, estimates[modelled], attendance.left_out)
                yield Solved(estimates, joined.tag, counter, opened_s, seen)
        elif (stages := engine.distributed) and (closed := join.pop(attendance.awaited, now_s)):
            bits, index = np.arange(stages.members.shape[1], dtype=np.uint64), join.tuple_of[closed.member]
            latents = Latents(closed.fix, index, closed.rows.heard[:, None] >> bits & 1 > 0, closed.rows.values)
            estimates = stages.combine(latents if index.min() >= 0 else latents[index >= 0], len(closed.tag), join.up)
            if attendance.left_out:
                estimates = only_well_supported(stages.site, estimates, attendance.left_out)
            seen = SeenBearings(estimates.bearings, engine.site)
            yield Solved(estimates, closed.tag, closed.sequence, closed.opened_s, seen)


def bundle_misfit(theirs: str | None, ours: str | None) -> str:
    """Say that an anchor and the server run different bundles."""
    anchor = f"runs bundle {theirs}" if theirs else "runs no bundle"
    server = f"runs bundle {ours}" if ours else "needs measurements, not latents"
    return f"the anchor {anchor} and the server {server}; give both the same --model"
