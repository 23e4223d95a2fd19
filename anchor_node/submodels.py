"""An anchor's share of a distributed model: its encoder, and the tuples that it hosts."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from crossfix.joining.gather import Gather
from crossfix.joining.quorum import as_bits, quorum_for
from crossfix.joining.strays import StrayFilter
from crossfix.locating.engine import NeuralEngine
from crossfix.locating.engines import bundle_engine
from crossfix.shared.bundles.bundle import load_bundle
from crossfix.shared.reports import NO_SEQUENCE, Joined, Reports
from crossfix.shared.reports.correction import apply_calibration
from crossfix.shared.site import Site
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.status import Roster
from crossfix.shared.transport.topics import Topics
from crossfix.shared.transport.wire import Vectors, decode_vectors, encode_vectors


class Submodels:
    """Turns packets into embeddings, and its members' embeddings into latents."""

    def __init__(self, engine: NeuralEngine, anchor: int, drops: Drops) -> None:
        self._engine, self._anchor, self._drops = engine, anchor, drops
        self._site = site = engine.site
        self._name = site.anchor_ids[anchor]
        self._topics = Topics(site.name)
        self.bundle_id, self.takes_others = engine.bundle_id, engine.takes_others
        tuples = engine.layout.tuples
        self._hosted = {index: spec.members for index, spec in enumerate(tuples) if spec.host == anchor}
        self._parts = {index: engine.part(index) for index in self._hosted}
        # Embeddings wait for nobody, so they come close together, and lingering for them costs little.
        self._quorums = {index: quorum_for(len(site.anchors), always_lingers=True) for index in self._hosted}
        self._gathers: dict[int, Gather[Vectors]] = {
            index: Gather(site.joining.tuple_deadline_s, quorum, drops) for index, quorum in self._quorums.items()
        }
        self._strays = {
            index: StrayFilter(site.joining, drops, len(members), members.index(anchor) if anchor in members else None)
            for index, members in self._hosted.items()
        }
        readers = sorted({spec.host for spec in tuples if anchor in spec.members} - {anchor})
        self._embedding_topics = [self._topics.embedding(self._name, site.anchor_ids[host]) for host in readers]
        #: The other anchors whose embeddings this one needs.
        self.peers = sorted({site.anchor_ids[m] for members in self._hosted.values() for m in members} - {self._name})
        self.roster = Roster(self.peers)
        engine.prepare_anchor(anchor)

    def fits(self, engine: NeuralEngine) -> bool:
        """Say whether another revision of the site leaves the anchors, their tuples and their latents as they are."""
        return (engine.site.geometry_id, engine.layout.tuples) == (self._site.geometry_id, self._engine.layout.tuples)

    def reconfigure(self, engine: NeuralEngine) -> None:
        """Take the same bundle for a revision that `fits`."""
        self._engine, self._site = engine, engine.site
        for index, gather in self._gathers.items():
            gather.wait_s, self._strays[index].joining = engine.site.joining.tuple_deadline_s, engine.site.joining

    @property
    def deadline_s(self) -> float:
        """When `fuse` is next due."""
        return min((gather.deadline_s for gather in self._gathers.values()), default=np.inf)

    def blur(self, now_s: float) -> None:
        """Note that this process lags, so that a late embedding is not taken for one with another counter."""
        for strays in self._strays.values():
            strays.blur(now_s)

    def left_to_server(self, reports: Reports) -> np.ndarray:
        """Mark (row,) the rows that go to the server as they are: those with no IQ, or no counter to join them by."""
        if not (self.takes_others and self._site.surveyed[self._anchor]):
            return np.zeros(len(reports), bool)
        return self._engine.left_to_others(reports) | (reports.sequence == NO_SEQUENCE)

    def usable(self, packets: Joined) -> Joined:
        """Calibrate the anchor's own packets, and keep the rows that its encoder can use."""
        packets = Joined(apply_calibration(self._site, packets.reports), packets.fix)
        usable = self._engine.usable(self._anchor, packets.reports)
        if usable.all():
            return packets
        cause, reason = self._why_unusable(packets.reports[~usable])
        self._drops.count(cause, int((~usable).sum()), reason)
        return packets.where(usable)

    def embed(self, packets: Joined, now_s: float) -> list[Message]:
        """Encode `usable` packets, for the anchor's own tuples and for other hosts."""
        values = self._engine.embed(self._anchor, packets)
        embeddings = Vectors.fresh(packets.tag, packets.sequence, values)
        self._deliver(self._anchor, embeddings, now_s)
        payloads = encode_vectors(self.bundle_id, 0, embeddings, 1) if self._embedding_topics else ()
        return [Message(topic, payload) for payload in payloads for topic in self._embedding_topics]

    def receive(self, peer: str, payload: bytes, now_s: float) -> None:
        """Take another anchor's embeddings."""
        features = self._engine.embedding_size(next(iter(self._hosted)))
        _, embeddings = decode_vectors(payload, self.bundle_id, {0: 1}, features)
        self._deliver(self._site.anchor_index[peer], embeddings, now_s)

    def fuse(self, now_s: float) -> Iterator[Message]:
        """Make the latents of the fixes whose members are all in, or have had their time."""
        for index, members in self._hosted.items():
            names = [self._site.anchor_ids[member] for member in members]
            awaited = [name == self._name or self.roster.runs(name, self.bundle_id, now_s) for name in names]
            self._quorums[index].awaited = as_bits(awaited)
            if (closed := self._strays[index].sift(self._gathers[index].pop(now_s))) is None:
                continue
            heard = closed.spread(closed.rows.heard, len(members))
            values = self._engine.fuse(index, closed.spread(closed.rows.values, len(members)), heard)
            bits = (heard << np.arange(len(members), dtype=np.uint64)).sum(axis=1)
            latents = Vectors(closed.tag, closed.sequence, bits, values, (now_s - closed.opened_s).astype(np.float16))
            for topic, rows in self._topics.partitioned(
                "latent", self._name, latents.tag, self._site.joining.partitions
            ):
                for payload in encode_vectors(self.bundle_id, self._parts[index], latents[rows], len(members)):
                    yield Message(topic, payload)

    def _why_unusable(self, reports: Reports) -> tuple[str, str]:
        """Return the cause to count some unusable rows under, and what to tell the user."""
        model = f"the {self._engine.layout.architecture} model"
        if not self._site.surveyed[self._anchor]:
            return (
                "unsurveyed",
                "the anchor has `surveyed = false`, so is left out until `crossfix calibrate` places it",
            )
        if self._engine.layout.encoders[self._anchor] is None:
            return "unusable", f"{model} has no encoder for this anchor: check its array in the site file"
        reason = f"{model} cannot use these measurements or channels"
        if not reports.has_iq.any() and self._site.element_counts[self._anchor]:
            reason += ": have the radio send IQ, or delete `model` from the site file to use its angles and ranges"
        return "unusable", reason

    def _deliver(self, anchor: int, embeddings: Vectors, now_s: float) -> None:
        for index, members in self._hosted.items():
            if anchor in members:
                member = members.index(anchor)
                self._gathers[index].add(self._strays[index].admit(embeddings, member, now_s), member, now_s)


def open_distributed(site: Site, model: Path | None) -> NeuralEngine | None:
    """Return a bundle that has work for the anchors; None without one, or for one that runs on the server alone."""
    bundle = None if model is None else load_bundle(model, site)
    return bundle_engine(site, bundle) if bundle and bundle.manifest.distributed else None
