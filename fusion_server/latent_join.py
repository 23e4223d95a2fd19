"""Joining the tuples' latents at the server, for a model whose first stages run on the anchors."""

from collections.abc import Iterator

import numpy as np

from crossfix.fusion_server.solved import Solved
from crossfix.locating.engines.neural import Latents, NeuralEngine
from crossfix.shared.transport.counter_check import CounterCheck
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.gather import Gather
from crossfix.shared.transport.quorum import quorum_for
from crossfix.shared.transport.wire import Vectors, decode_vectors


class LatentJoin:
    """Joins one bundle's latents by tag and counter, and runs its combination model."""

    def __init__(self, engine: NeuralEngine, drops: Drops) -> None:
        self._engine, site, tuples = engine, engine.site, engine.layout.tuples
        self._features = engine.latent_size
        self._quorum = quorum_for(len(site.anchors))
        self._gather: Gather[Vectors] = Gather(site.joining.server_deadline_s, self._quorum, drops)
        self._counters = CounterCheck(site.joining, drops, len(tuples))
        #: By anchor id, the tuples that it hosts and the number of members of each.
        self._hosted: dict[str, dict[int, int]] = {name: {} for name in site.anchor_ids}
        for index, spec in enumerate(tuples):
            self._hosted[site.anchor_ids[spec.host]][index] = len(spec.members)
        self._awaited: list[str] = []

    def reconfigure(self, engine: NeuralEngine) -> None:
        """Take the same bundle for another revision of the site."""
        self._engine, self._counters.joining = engine, engine.site.joining
        self._gather.wait_s = engine.site.joining.server_deadline_s

    @property
    def deadline_s(self) -> float:
        """When `solve` is next due."""
        return self._gather.deadline_s

    def receive(self, name: str, payload: bytes, now_s: float) -> None:
        """Take one anchor's message."""
        index, latents = decode_vectors(payload, self._engine.bundle_id, self._hosted.get(name, {}), self._features)
        self._gather.add(self._counters.admit(latents, index, now_s), index, now_s)

    def solve(self, awaited: list[str], now_s: float) -> Iterator[Solved]:
        """Solve the fixes that have a latent from every awaited anchor, or have had their time."""
        if awaited is not self._awaited:
            self._awaited = awaited
            self._quorum.awaited = sum(1 << index for name in awaited for index in self._hosted.get(name, ()))
        closed = self._counters.sift(self._gather.pop(now_s))
        if closed is None:
            return
        bits = np.arange(self._engine.members.shape[1], dtype=np.uint64)
        latents = Latents(closed.fix, closed.member, closed.rows.heard[:, None] >> bits & 1 > 0, closed.rows.values)
        yield Solved(self._engine.combine(latents, len(closed.tag)), closed.tag, closed.sequence, closed.opened_s, None)

    def forget(self, tag: str) -> None:
        """Drop what has been learnt of a tag."""
        self._counters.forget(tag)
