"""One anchor: reports in, latents or measurements out."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from crossfix.anchor_node.packets import PacketGather
from crossfix.anchor_node.sources.base import Source
from crossfix.anchor_node.submodels import Submodels
from crossfix.shared.reports import NO_SEQUENCE, Joined, Reports, group
from crossfix.shared.site import Site
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import BadMessageError, Drops
from crossfix.shared.transport.status import Status
from crossfix.shared.transport.topics import Topics
from crossfix.shared.transport.wire import SEQUENCE_MASK, encode_measurements, encode_truth

#: How long one message on the `tap` topic keeps the copies coming.
TAP_LEASE_S = 5.0


class AnchorNode:
    """A `Node`. With submodels it publishes latents; without, measurements for the server's engine."""

    def __init__(
        self, site: Site, anchor: int, source: Source, submodels: Submodels | None, drops: Drops, *, truth: bool = False
    ) -> None:
        self.name = site.anchor_ids[anchor]
        self.topics = Topics(site.name)
        self.drops = drops
        self._site, self._anchor, self._source, self._submodels = site, anchor, source, submodels
        self._packets = PacketGather(site.joining.anchor_window_s, drops)
        self._sends_truth = truth
        self._reports = 0
        self._heard_s: float | None = None
        self._tap_until_s = -math.inf
        peers = submodels.peers if submodels else []
        self.subscriptions = [self.topics.tap, *source.subscriptions, *(self.topics.of("embedding", p) for p in peers)]
        if self.topics.of("status") not in self.subscriptions:
            self.subscriptions += [self.topics.of("status", peer) for peer in peers]

    def step(self, messages: list[Message], now_s: float) -> list[Message]:
        """Take all that has arrived, and return what to publish."""
        for message in messages:
            try:
                self._receive(message, now_s)
            except BadMessageError as error:
                self.drops.refuse(message.topic, error)
        outgoing: list[Message] = []
        if batches := [reports for reports in self._source.read(messages, now_s) if len(reports)]:
            outgoing += self._take(Reports.concat(batches), now_s)
        if (packets := self._packets.pop(now_s)) is not None:
            outgoing += self._pass_on(packets, now_s)
        if self._submodels:
            outgoing += self._submodels.fuse(now_s)
        return outgoing

    def due_s(self, now_s: float) -> float:
        """When `step` must run even if nothing arrives."""
        fusing_s = self._submodels.deadline_s if self._submodels else math.inf
        return min(self._source.due_s(now_s), self._packets.gather.deadline_s, fusing_s)

    def status(self, now_s: float) -> Status:
        """Describe the anchor."""
        return Status(
            online=True,
            bundle=self._submodels.bundle_id if self._submodels else None,
            geometry=self._site.geometry_id,
            source=self._source.name,
            reports=self._reports,
            silent_s=None if self._heard_s is None else round(now_s - self._heard_s, 3),
            replay_s=self._source.position_s(now_s),
            drops=self.drops.counts,
            drop_reasons=self.drops.reasons,
        )

    def _receive(self, message: Message, now_s: float) -> None:
        kind, node = self.topics.parse(message.topic)
        if kind == "tap" and not message.retain:
            self._tap_until_s = now_s + TAP_LEASE_S
        elif kind == "status" and self._submodels:
            self._submodels.roster.update(node, message.payload, now_s)
        elif kind == "embedding" and self._submodels and node in self._submodels.peers and not message.retain:
            self._submodels.receive(node, message.payload, now_s)

    def _take(self, reports: Reports, now_s: float) -> Iterator[Message]:
        self._reports, self._heard_s = self._reports + len(reports), now_s
        counted = reports.sequence != NO_SEQUENCE
        reports = replace(reports, sequence=np.where(counted, reports.sequence & SEQUENCE_MASK, NO_SEQUENCE))
        if now_s < self._tap_until_s:
            for payload in encode_measurements(self._site, self._anchor, _singly(reports)):
                yield Message(self.topics.of("raw", self.name), payload)
        if self._sends_truth:
            yield from (Message(self.topics.of("truth", self.name), payload) for payload in encode_truth(reports))
        if not counted.all():
            if self._submodels:
                reason = "reports with no sequence can be joined only by the likelihood engine: leave out --model"
                self.drops.count("no_sequence", int((~counted).sum()), reason)
            else:
                yield from self._measurements(_singly(reports[~counted]))
            reports = reports[counted]
        if not self._source.whole_packets:
            self._packets.add(reports, now_s)
        elif len(reports):
            yield from self._pass_on(group(reports), now_s)

    def _pass_on(self, packets: Joined, now_s: float) -> Iterable[Message]:
        return self._submodels.embed(packets, now_s) if self._submodels else self._measurements(packets)

    def _measurements(self, packets: Joined) -> Iterator[Message]:
        partitions = self._site.joining.partitions
        for topic, fixes in self.topics.partitioned("measurement", self.name, packets.tag, partitions):
            for payload in encode_measurements(self._site, self._anchor, packets[fixes]):
                yield Message(topic, payload)


def _singly(reports: Reports) -> Joined:
    """Treat every row as a packet of its own."""
    return Joined(reports, np.arange(len(reports)))
