"""The fusion server as a node: the anchors' messages in, fixes out."""

import time
from collections.abc import Callable
from typing import Protocol

import numpy as np

from fusion_server.joining import LatentJoin, MeasurementJoin
from fusion_server.sequences import Unwrapper
from shared.drops import BadMessageError, Drops
from shared.fixes import Engine, Fixes
from shared.link import Message
from shared.neural import NeuralEngine
from shared.reports import Joined
from shared.site import Site
from shared.status import Roster, Status
from shared.topics import SERVER_NODE, Topics


class Sink(Protocol):
    """What the server does with its fixes."""

    def take(self, fixes: Fixes, joined: Joined | None) -> None:
        """Take answered fixes, timed in UTC, and their calibrated reports where the server has them."""

    def flush(self, utc_s: float) -> list[Message]:
        """End a step, of which there are at least ten a second, and return what to publish."""


class FusionNode:
    """A `shared.node.Node`."""

    name = SERVER_NODE

    def __init__(
        self, site: Site, engine: Engine, sink: Sink, drops: Drops, utc_s: Callable[[], float] = time.time
    ) -> None:
        self.site, self.engine, self.drops = site, engine, drops
        self.topics = Topics(site.name)
        self.roster = Roster(site.anchor_ids)
        self.join = (
            LatentJoin(engine, drops)
            if isinstance(engine, NeuralEngine) and engine.layout.distributed
            else MeasurementJoin(site, engine, drops)
        )
        #: Bytes of latents or measurements received (anchor,).
        self.received_bytes = np.zeros(len(site.anchors), np.int64)
        self._sink, self._utc_s = sink, utc_s
        self._unwrapper = Unwrapper()
        self.subscriptions = [self.topics.of("status"), self.topics.of(self.join.kind, partition="+")]

    def step(self, messages: list[Message], now_s: float) -> list[Message]:
        """Take all that has arrived, and return what to publish."""
        utc_s = self._utc_s()
        for message in messages:
            try:
                self._receive(message, now_s)
            except BadMessageError as error:
                self.drops.refuse(message.topic, error)
        awaited = [self.roster.runs(name, self.join.bundle_id, now_s) for name in self.site.anchor_ids]
        for estimates, tag, counter, opened_s, joined in self.join.solve(awaited, now_s):
            answered = estimates.answered
            if not answered.all():
                self.drops.count("no_fix", int((~answered).sum()))
                estimates, tag, counter, opened_s = (part[answered] for part in (estimates, tag, counter, opened_s))
                joined = None if joined is None else joined[answered]
            if len(tag):
                sequence = self._unwrapper.unwrap(tag, counter, opened_s)
                self._sink.take(Fixes.of(estimates, tag, sequence, opened_s + (utc_s - now_s)), joined)
        return self._sink.flush(utc_s)

    def due_s(self, now_s: float) -> float:
        """When `step` must run even if nothing arrives."""
        return self.join.deadline_s

    def status(self, now_s: float) -> Status:
        """Describe the server."""
        return Status(
            online=True,
            bundle=self.join.bundle_id,
            geometry=self.site.geometry_id,
            drops=self.drops.counts,
            drop_reasons=self.drops.reasons,
        )

    def misfit(self, status: Status) -> str | None:
        """Say why the server cannot use what an anchor with this status sends."""
        if status.bundle == self.join.bundle_id:
            return None
        theirs = f"runs bundle {status.bundle}" if status.bundle else "runs no bundle"
        ours = f"runs bundle {self.join.bundle_id}" if self.join.bundle_id else "needs measurements, not latents"
        return f"the anchor {theirs} and the server {ours}; give both the same --model"

    def _receive(self, message: Message, now_s: float) -> None:
        kind, node = self.topics.parse(message.topic)
        if kind == "status":
            status = self.roster.update(node, message.payload, now_s)
            if status and status.online and (misfit := self.misfit(status)):
                raise BadMessageError(misfit, "other_bundle")
        elif node not in self.site.anchor_index:
            raise BadMessageError("the site has no such anchor", "unknown_anchor")
        elif message.retain:
            raise BadMessageError("it was retained by the broker, so its age is unknown", "stale")
        else:
            self.received_bytes[self.site.anchor_index[node]] += len(message.payload)
            self.join.receive(self.site.anchor_index[node], message.payload, now_s)
