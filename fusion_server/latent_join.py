"""Joining the tuples' latents at the server, for a model whose first stages run on the anchors."""

from collections.abc import Iterator

import numpy as np

from crossfix.fusion_server.overload import Overload
from crossfix.fusion_server.rollout import only_well_supported
from crossfix.fusion_server.solved import Solved
from crossfix.joining.counter_check import CounterCheck
from crossfix.joining.gather import Gather
from crossfix.joining.quorum import quorum_for
from crossfix.locating.engines.neural import Latents, NeuralEngine
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.wire import Vectors, decode_vectors


class LatentJoin:
    """Joins one bundle's latents by tag and counter, and runs its combination model."""

    def __init__(self, engine: NeuralEngine, drops: Drops, overload: Overload) -> None:
        self._engine, self._drops, self._overload, site = engine, drops, overload, engine.site
        self._features = engine.latent_size
        self._quorum = quorum_for(len(site.anchors))
        self._gather: Gather[Vectors] = Gather(site.joining.server_deadline_s, self._quorum, drops)
        self._counters = CounterCheck(site.joining, drops, len(engine.layout.tuples))
        #: A sender is a host's id and the part that its latents carry. It keeps its number through all revisions.
        self._senders: dict[tuple[str, int], int] = {}
        self._received: list[tuple[Vectors, int]] = []
        self._present: set[int] = set()
        self.reconfigure(engine)

    def reconfigure(self, engine: NeuralEngine) -> None:
        """Take the same bundle for another revision of the site, in which anchors may have come, gone or moved."""
        self._engine, site = engine, engine.site
        self._counters.joining, self._gather.wait_s = site.joining, site.joining.server_deadline_s
        self._quorum = self._gather.quorum = quorum_for(len(site.anchors), self._quorum)
        #: By anchor id, the parts that it may send and the number of members of each.
        self._hosted: dict[str, dict[int, int]] = {name: {} for name in site.anchor_ids}
        numbers = []
        for index, spec in enumerate(engine.layout.tuples):
            name, part = site.anchor_ids[spec.host], engine.part(index)
            self._hosted[name][part] = len(spec.members)
            numbers.append(self._senders.setdefault((name, part), len(self._senders)))
        if not self._present.issubset(numbers):
            # A sender that has gone can never agree with its successor, so a chance clash would shut that out for good.
            self._counters = CounterCheck(site.joining, self._drops, len(numbers))
        self._present = set(numbers)
        #: (sender,): its tuple's index, or -1 if this revision has no such tuple.
        self._index = np.full(len(self._senders), -1)
        self._index[numbers] = range(len(numbers))
        self._awaited: list[str] = []

    @property
    def deadline_s(self) -> float:
        """When `solve` is next due."""
        return self._gather.deadline_s

    def receive(self, name: str, payload: bytes, now_s: float) -> None:
        """Take one anchor's message. It is gathered by the `solve` that follows, together with the others."""
        part, latents = decode_vectors(payload, self._engine.bundle_id, self._hosted.get(name, {}), self._features)
        sender = self._senders[name, part]
        if self._overload.limit_hz:
            self._counters.blur(now_s)
        self._received.append((self._counters.admit(latents, sender, now_s), sender))

    def solve(self, awaited: list[str], left_out: list[str], now_s: float) -> Iterator[Solved]:
        """Solve the fixes that have a latent from every awaited anchor, or have had their time.

        `left_out` names the anchors that are at work, but send nothing that this join can use.
        """
        if awaited is not self._awaited:
            self._awaited = awaited
            up = {self._senders[name, part] for name in awaited for part in self._hosted.get(name, ())}
            self._quorum.awaited = sum(1 << sender for sender in up)
        if self._received:
            batches, senders = zip(*self._received, strict=True)
            sender = senders[0] if len(senders) == 1 else np.repeat(senders, [len(batch) for batch in batches])
            self._received = []
            self._gather.add(Vectors.concat(batches), sender, now_s)
        closed = self._counters.sift(self._gather.pop(now_s))
        if closed and self._overload.limit_hz:
            whole = now_s < closed.opened_s + self._gather.wait_s
            # A host that has waited out its deadline lacks a member. The factor allows for the 16 bits of `waited_s`.
            whole[closed.fix[closed.rows.waited_s > 0.99 * self._engine.site.joining.tuple_deadline_s]] = False
            closed = self._overload.sift(closed, closed.sequence, whole, now_s)
        if closed is None:
            return
        bits, index = np.arange(self._engine.members.shape[1], dtype=np.uint64), self._index[closed.member]
        latents = Latents(closed.fix, index, closed.rows.heard[:, None] >> bits & 1 > 0, closed.rows.values)
        estimates = self._engine.combine(latents if index.min() >= 0 else latents[index >= 0], len(closed.tag))
        if left_out:
            estimates = only_well_supported(self._engine.site, estimates, left_out)
        yield Solved(estimates, closed.tag, closed.sequence, closed.opened_s, None)

    def forget(self, tag: str) -> None:
        """Drop what has been learnt of a tag."""
        self._counters.forget(tag)
