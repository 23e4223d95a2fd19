"""The server's gather: latents or measurements in, estimates out."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crossfix.locating.engine import Engine
from crossfix.locating.engines.neural import NeuralEngine
from crossfix.locating.fixes import Estimates
from crossfix.shared.reports import NO_SEQUENCE, ROW_KINDS, Joined, Reports
from crossfix.shared.reports.correction import apply_calibration
from crossfix.shared.site import Site
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.gather import Closed, Gather
from crossfix.shared.transport.quorum import as_bits, quorum_for
from crossfix.shared.transport.wire import Vectors, decode_measurements, decode_vectors

#: A tag that was reported without a counter is joined by time, whoever reports it, for this long.
UNCOUNTED_S = 10.0
MAX_UNCOUNTED_TAGS = 100_000


class Solved(NamedTuple):
    """Fixes that have left a gather, answered or not."""

    estimates: Estimates
    tag: np.ndarray  # (fix,)
    counter: np.ndarray  # (fix,), as heard, or NO_SEQUENCE
    opened_s: np.ndarray  # (fix,), monotonic
    joined: Joined | None  # The reports, where the server has them.


class LatentJoin:
    """Joins the tuples' latents and runs the combination model."""

    kind = "latent"

    def __init__(self, engine: NeuralEngine, drops: Drops) -> None:
        self._engine = engine
        self._tuples = engine.layout.tuples
        self._features = engine.latent_size
        self._quorum = quorum_for(len(engine.site.anchors))
        self._gather: Gather[Vectors] = Gather(engine.site.joining.server_deadline_s, self._quorum, drops)
        self.bundle_id: str | None = engine.bundle.manifest.id
        self._hosted: list[dict[int, int]] = [{} for _ in engine.site.anchors]
        self._members = np.zeros((len(self._tuples), max(len(spec.members) for spec in self._tuples)), np.int64)
        for index, spec in enumerate(self._tuples):
            self._hosted[spec.host][index] = len(spec.members)
            self._members[index, : len(spec.members)] = spec.members

    @property
    def deadline_s(self) -> float:
        """When `solve` is next due."""
        return self._gather.deadline_s

    def receive(self, anchor: int, payload: bytes, now_s: float) -> None:
        """Take one anchor's message."""
        index, latents = decode_vectors(payload, self._engine.bundle.manifest.id, self._hosted[anchor], self._features)
        self._gather.add(latents, index, now_s)

    def solve(self, awaited: list[bool], now_s: float) -> Iterator[Solved]:
        """Solve the fixes that have a latent from every awaited anchor (anchor,), or have had their time."""
        self._quorum.awaited = as_bits(awaited[spec.host] for spec in self._tuples)
        closed = self._gather.pop(now_s)
        if closed is None:
            return
        row, bit = np.nonzero(closed.rows.heard[:, None] >> np.arange(self._members.shape[1], dtype=np.uint64) & 1)
        heard = np.zeros((len(closed.opened_s), len(awaited)), bool)
        heard[closed.fix[row], self._members[closed.member[row], bit]] = True
        latents = closed.spread(closed.rows.values, len(self._tuples))
        present = closed.spread(np.ones(len(closed.fix), bool), len(self._tuples))
        yield Solved(self._engine.combine(latents, present, heard), closed.tag, closed.sequence, closed.opened_s, None)


class MeasurementJoin:
    """Joins the anchors' measurements, by counter or else by time, and runs a central engine."""

    kind = "measurement"
    bundle_id: str | None = None

    def __init__(self, site: Site, engine: Engine, drops: Drops) -> None:
        self._site, self._engine = site, engine
        self._quorum = quorum_for(len(site.anchors))
        self._by_counter: Gather[Reports] = Gather(site.joining.tuple_deadline_s, self._quorum, drops, ROW_KINDS)
        self._by_time: Gather[Reports] = Gather(site.joining.window_s, None, drops)
        self._uncounted_until_s: dict[str, float] = {}

    @property
    def deadline_s(self) -> float:
        """When `solve` is next due."""
        return min(self._by_counter.deadline_s, self._by_time.deadline_s)

    def receive(self, anchor: int, payload: bytes, now_s: float) -> None:
        """Take one anchor's message."""
        reports = apply_calibration(self._site, decode_measurements(payload, self._site, anchor, now_s))
        uncounted = self._uncounted(reports, now_s)
        if uncounted.any():
            timed = replace(reports[uncounted], sequence=np.full(uncounted.sum(), NO_SEQUENCE))
            self._by_time.add(timed, anchor * ROW_KINDS + timed.row_kind, now_s)
            reports = reports[~uncounted]
        self._by_counter.add(reports, anchor * ROW_KINDS + reports.row_kind, now_s)

    def solve(self, awaited: list[bool], now_s: float) -> Iterator[Solved]:
        """Solve the fixes that every awaited anchor (anchor,) has reported, or that have had their time."""
        self._quorum.awaited = as_bits(awaited)
        closed: Closed[Reports]
        for closed in filter(None, [self._by_counter.pop(now_s), self._by_time.pop(now_s)]):
            joined = Joined(closed.rows, closed.fix)
            yield Solved(self._engine.locate(joined), closed.tag, closed.sequence, closed.opened_s, joined)

    def _uncounted(self, reports: Reports, now_s: float) -> np.ndarray:
        """Mark (row,) the reports that are to be joined by time."""
        until_s = self._uncounted_until_s
        if len(until_s) > MAX_UNCOUNTED_TAGS:
            until_s.clear()
        until_s.update(dict.fromkeys(reports.tag[reports.sequence == NO_SEQUENCE].tolist(), now_s + UNCOUNTED_S))
        if not until_s:
            return np.zeros(len(reports), bool)
        return np.array([until_s.get(tag, now_s) > now_s for tag in reports.tag.tolist()], bool)
