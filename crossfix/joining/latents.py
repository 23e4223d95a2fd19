"""Joining the tuples' latents at the server, for a model whose first stages run on the anchors."""

import numpy as np

from crossfix.joining.gather import Closed, Gather, Shedding
from crossfix.joining.quorum import quorum_for
from crossfix.joining.strays import StrayFilter
from crossfix.shared.site import Site
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.wire import Respell, Vectors, decode_vectors


class LatentJoin:
    """Joins one bundle's latents by tag and counter. It takes none until `reconfigure` has named the tuples."""

    def __init__(
        self, site: Site, bundle: str, features: int, tuples: int, drops: Drops, shedding: Shedding, respell: Respell
    ) -> None:
        self._bundle_id, self._features, self._shedding = bundle, features, shedding
        self._respell, self._quorum = respell, quorum_for(len(site.anchors))
        self._gather: Gather[Vectors] = Gather(site.joining.server_deadline_s, self._quorum, drops)
        self._strays = StrayFilter(site.joining, drops, tuples)
        #: A sender is a host's id and the part that its latents carry. It keeps its number through all revisions.
        self._senders: dict[tuple[str, int], int] = {}
        self._received: list[tuple[Vectors, int]] = []

    def reconfigure(self, site: Site, tuples: list[tuple[int, int, int]]) -> None:
        """Take a revision of the site, and for each of its tuples the host, the part and the number of members."""
        self._strays.joining, self._gather.wait_s = site.joining, site.joining.server_deadline_s
        self._quorum = self._gather.quorum = quorum_for(len(site.anchors), self._quorum)
        #: By anchor id, the parts that it may send and the number of members of each.
        self._hosted: dict[str, dict[int, int]] = {name: {} for name in site.anchor_ids}
        numbers = []
        for host, part, members in tuples:
            self._hosted[site.anchor_ids[host]][part] = members
            numbers.append(self._senders.setdefault((site.anchor_ids[host], part), len(self._senders)))
        #: (sender,): its tuple's index, or -1 if this revision has no such tuple.
        self.tuple_of = np.full(len(self._senders), -1)
        self.tuple_of[numbers] = range(len(numbers))
        self._awaited: list[str] = []
        #: (anchor,): those that were awaited at the last `pop`.
        self.up = np.zeros(len(site.anchors), bool)

    @property
    def deadline_s(self) -> float:
        """When `pop` is next due."""
        return self._gather.deadline_s

    def receive(self, name: str, payload: bytes, now_s: float) -> None:
        """Take one anchor's message. It is gathered by the `pop` that follows, together with the others."""
        part, latents = decode_vectors(
            payload, self._bundle_id, self._hosted.get(name, {}), self._features, self._respell
        )
        sender = self._senders[name, part]
        if self._shedding.limit_hz:
            self._strays.blur(now_s)
        self._received.append((self._strays.admit(latents, sender, now_s), sender))

    def pop(self, awaited: list[str], now_s: float) -> Closed[Vectors] | None:
        """Return the fixes that have a latent from every awaited anchor, or have had their time."""
        if awaited is not self._awaited:
            self._awaited, self.up = awaited, np.isin(list(self._hosted), awaited)
            up = {self._senders[name, part] for name in awaited for part in self._hosted.get(name, ())}
            self._quorum.awaited = sum(1 << sender for sender in up)
        if self._received:
            batches, senders = zip(*self._received, strict=True)
            sender = senders[0] if len(senders) == 1 else np.repeat(senders, [len(batch) for batch in batches])
            self._received = []
            self._gather.add(Vectors.concat(batches), sender, now_s)
        # A busy host takes one batch to start waiting for its neighbour, and another to stop.
        busy_s = 0 if self._shedding.limit_hz else 2 * self._shedding.anchors_lag_s
        self._gather.wait_s = self._strays.joining.server_deadline_s + busy_s
        closed = self._strays.sift(self._gather.pop(now_s))
        if not (closed and self._shedding.limit_hz):
            return closed
        whole = closed.whole.copy()
        # A host that has waited out its deadline lacks a member. The factor allows for the 16 bits of `waited_s`.
        whole[closed.fix[closed.rows.waited_s > 0.99 * self._strays.joining.tuple_deadline_s]] = False
        return self._shedding.sift(closed, closed.sequence, whole, now_s)

    def forget(self, tag: str) -> None:
        """Drop what has been learnt of a tag."""
        self._strays.forget(tag)
        self._gather.forget(tag)
