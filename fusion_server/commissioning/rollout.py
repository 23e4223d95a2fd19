"""Offering each revision to the anchors, and choosing the moment at which the server changes to it.

Anchors that run a model can make a fix together only on the same model and geometry, so a rollout has two phases.
First the anchors fetch and open the new revision, while all go on with the old one. Then the server changes, and its
status message makes all of them change at once. Where the anchors run no model, or only what stays on the server has
changed, the server does not wait.
"""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from typing_extensions import TypedDict

from crossfix.fusion_server.view import AnchorsView
from crossfix.locating.engine import Engine
from crossfix.shared.errors import InputError
from crossfix.shared.site import Site
from crossfix.shared.site.watch import SiteWatch, refusal_of
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.offer import Files, Offer, make_offer, pieces_of
from crossfix.shared.transport.status import Status
from crossfix.shared.transport.topics import Topics

log = logging.getLogger(__name__)

#: The server waits this long for the slowest anchor. One that takes longer joins in when it is ready.
WAIT_S = 20.0


class AnchorProgress(TypedDict):
    """How far one anchor has come with the newest revision."""

    id: str
    #: `own_file`: it reads a site file of its own, so nothing is shipped to it. `ready`: it waits for the server.
    state: Literal["current", "fetching", "ready", "refused", "own_file", "offline"]
    revision: str | None
    bundle: str | None
    refusal: str | None


@dataclass
class Shipment:
    """One revision that the server has prepared, and its offer."""

    site: Site
    engine: Engine
    #: None if it is beyond the anchors' limits, which `problem` then explains.
    offer: Offer | None = None
    offer_id: str | None = None
    files: dict[str, Files] = field(default_factory=dict)
    problem: str | None = None

    @staticmethod
    def of(site: Site, engine: Engine) -> "Shipment":
        """Pack what the anchors need."""
        stages = engine.distributed
        try:
            offer, files = make_offer(site, stages.bundle if stages else None)
        except InputError as error:
            log.warning("%s", error)
            return Shipment(site, engine, problem=str(error))
        return Shipment(site, engine, offer, offer.id, files)

    @property
    def bundle_id(self) -> str | None:
        """The id of the bundle that the anchors run."""
        return stages.bundle_id if (stages := self.engine.distributed) else None


class Rollout:
    """The server's `RevisionSource`. One thread steps it, the fusion thread takes from it, and any thread reads."""

    def __init__(self, watch: SiteWatch[Engine], anchors: AnchorsView) -> None:
        self._watch, self._anchors = watch, anchors
        self._topics = Topics(watch.first[0].name)
        self.running = Shipment.of(*watch.first)
        #: The revision that the anchors are fetching, while the server waits.
        self.pending: Shipment | None = None
        self._until_s = 0.0
        self._withdrawn: str | None = None
        self._ready: deque[tuple[Site, Engine]] = deque(maxlen=1)
        self._offered: Offer | None = None
        #: Its runner sets this to a function that says why the broker does not pass the offer on, if so.
        self.undelivered: Callable[[], str | None] = lambda: None

    @property
    def newest(self) -> Shipment:
        """The revision that is on offer."""
        return self.pending or self.running

    @property
    def refusal(self) -> str | None:
        """Why the server does not run its files as they now are."""
        return self._watch.refusal or self._withdrawn or (self.undelivered() if self.pending else None)

    @property
    def problem(self) -> str | None:
        """Why the files as they now are do not run, or do not reach the anchors."""
        return self.refusal or self.running.problem or self.undelivered()

    def take(self) -> tuple[Site, Engine] | None:
        """Return the revision that the server is to change to now, if there is one."""
        return self._ready.popleft() if self._ready else None

    def step(self, now_s: float) -> list[Message]:
        """Move the rollout on, and return the retained messages that change."""
        if prepared := self._watch.take():
            self.pending, self._until_s, self._withdrawn = Shipment.of(*prepared), now_s + WAIT_S, None
        if self.pending:
            self._decide(self.pending, now_s)
        return self._offer(self.newest)

    def progress(self, now_s: float) -> list[AnchorProgress]:
        """Describe each anchor of the running site."""
        newest, progress = self.newest, []
        for name in self.running.site.anchor_ids:
            status = self._anchors.status(name, now_s) or Status(online=False)
            described = AnchorProgress(
                id=name, state="fetching", revision=status.revision, bundle=status.bundle, refusal=status.refusal
            )
            if not status.online:
                described["state"] = "offline"
            elif status.pause_s is not None:  # A gateway, for which the server itself speaks.
                described["state"] = "current"
            elif status.offer is None:
                described["state"] = "refused" if status.refusal else "own_file"
            elif status.offer == newest.offer_id:
                runs = (status.revision, status.bundle) == (newest.site.revision, newest.bundle_id)
                described["state"] = "refused" if status.refusal else "current" if runs else "ready"
            progress.append(described)
        return progress

    def _decide(self, pending: Shipment, now_s: float) -> None:
        """Change to a revision, withdraw it, or go on waiting."""
        if (pending.bundle_id or self.running.bundle_id) and pending.files != self.running.files:
            names = pending.site.anchor_index
            statuses = {name: self._anchors.status(name, now_s) for name in names}
            followers = {name: status for name, status in statuses.items() if status and status.offer}
            answers = {name: status.refusal for name, status in followers.items() if status.offer == pending.offer_id}
            if followers and pending.problem:
                self._withdraw(pending.problem)
                return
            if len(answers) < len(followers) and now_s < self._until_s:
                return
            refusals = [f"anchor {name}: {refusal}" for name, refusal in answers.items() if refusal]
            if 2 * len(refusals) > len(followers):
                self._withdraw(f"{len(refusals)} of {len(followers)} anchors refuse it, such as {refusals[0]}")
                return
            if 2 * (len(answers) - len(refusals)) < len(followers):  # On a slow network, most are still fetching.
                return
        self.running, self.pending = pending, None
        self._ready.append((pending.site, pending.engine))

    def _withdraw(self, reason: str) -> None:
        self.pending, self._withdrawn = None, refusal_of(InputError(reason))
        log.error("revision %s runs on, as the new one is withdrawn: %s", self.running.site.revision, self._withdrawn)

    def _offer(self, shipment: Shipment) -> list[Message]:
        """Replace the pieces that differ from the last offer's, clear those left over, and then replace the offer."""
        if (offer := shipment.offer) is None or offer is self._offered:
            return []
        messages = []
        for kind in ("site", "model"):
            before = self._offered.packages.get(kind) if self._offered else None
            if before != offer.packages.get(kind):
                pieces = pieces_of(shipment.files.get(kind, {}))
                pieces += [b""] * (len(before.pieces()) - len(pieces) if before else 0)
                messages += [Message(self._topics.piece(kind, n), each, retain=True) for n, each in enumerate(pieces)]
        self._offered = offer
        return [*messages, Message(self._topics.rollout, offer.model_dump_json().encode(), retain=True)]
