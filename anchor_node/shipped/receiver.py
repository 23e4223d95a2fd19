"""Fetching and checking what the server offers, while the last good revision runs."""

import logging
import math
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

from crossfix.anchor_node.shipped.shelf import Shelf
from crossfix.shared.errors import InputError
from crossfix.shared.site import Site
from crossfix.shared.site.watch import refusal_of
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import BadMessageError
from crossfix.shared.transport.offer import SITE_FILE, Files, Offer, PackageKind, ShippedSite, sha256
from crossfix.shared.transport.status import HEARTBEAT_S, Status
from crossfix.shared.transport.topics import ANY_SERVER, SERVER_NODE, Topics, site_name_of

log = logging.getLogger(__name__)

#: An anchor that knows no site yet listens for this long after the first server, in case the broker has several sites.
CHOOSING_S = 0.5
#: An offer whose next part has not come for this long is refused. So is one that fails a check, and either is tried
#: again after `RETRY_S`, since the cause may pass, as a full disk does.
PART_WAIT_S, RETRY_S = 30.0, 30.0

Model = TypeVar("Model")


class Receiver(Generic[Model]):
    """A `Task` that does for shipped revisions what `SiteWatch` does for a site file.

    A revision that has passed its checks is held until the server runs it. Only then is it kept on the disk as good.

    `prepare` opens the model for a site, given the folder of its bundle and the id that it must have, and raises to
    refuse them. `builtin_files` gives this release's built-in model, which needs no fetching.
    `name` is the anchor's id.
    """

    def __init__(
        self,
        shelf: Shelf,
        name: str,
        site_name: str | None,
        prepare: Callable[[Site, Path | None, str | None], Model],
        builtin_files: Callable[[], Files],
    ) -> None:
        self._shelf, self._name, self._prepare, self._builtin_files = shelf, name, prepare, builtin_files
        #: Once chosen, the site never changes: an anchor must not drift to a neighbour's while its server is away.
        self._site_name = site_name or shelf.site_name
        self.subscriptions = [Topics(self._site_name).rollout if self._site_name else ANY_SERVER]
        #: The id of the last offer that was taken or refused, and why it was refused.
        self.offer_id: str | None = None
        self.refusal: str | None = None
        self._verdicts: deque[tuple[str | None, str | None]] = deque(maxlen=1)
        self._ready: deque[tuple[Site, Model]] = deque(maxlen=1)
        #: The sites to choose from.
        self._running: set[str] = set()
        #: The latest payload of `rollout`, and the last that was tried.
        self._payload = self._tried = b""
        self._choose_s = self._heartbeat_s = math.inf
        #: The id of the last that was tried, if it is an offer.
        self._begun: str | None = None
        self._retry_s = self._part_due_s = math.inf
        #: The offer that is being fetched, and by kind the parts so far of the packages that are still lacking.
        self._fetching: Offer | None = None
        self._parts: dict[PackageKind, list[bytes]] = {}
        #: By topic, the pieces of each such package's next part. One that has not come is empty.
        self._pieces: dict[str, bytes] = {}
        self._held: tuple[Offer, tuple[Site, Model]] | None = None
        self._good: Offer | None = None
        self._server = Status(online=False)
        self._refused: tuple[str | None, str | None] = None, None
        if self._site_name and self._site_name == shelf.site_name:
            self._start_from_disk(self._site_name)

    def take(self) -> tuple[Site, Model] | None:
        """Return the newest site and model that have not been taken yet. Call it from the nodes' thread."""
        prepared = self._ready.popleft() if self._ready else None
        if self._verdicts:
            self.offer_id, self.refusal = self._verdicts.popleft()
        return prepared

    def step(self, messages: list[Message], now_s: float) -> list[Message]:
        """Take offers and parts. Checking a finished one may take seconds."""
        if self._site_name is None:
            self._choose_site(messages, now_s)
            return []
        topics = Topics(self._site_name)
        for message in messages:
            if message.topic == topics.of("status", SERVER_NODE):
                self._server = _status_of(message)
            elif message.topic == topics.rollout:
                self._payload = message.payload
        try:
            if self._payload and (self._payload != self._tried or now_s >= self._retry_s):
                self._begin(self._payload, now_s)
            if self._fetching:
                self._fetch(self._fetching, topics, messages, now_s)
            if self._fetching and not self._parts:
                self._check(self._fetching, self._site_name)
            if self._held and (self._good is None or self._server_runs(self._held[0])):
                self._release(*self._held, self._site_name)
        except Exception as error:  # Whatever is wrong with the offer, the last good revision goes on.
            self._refuse(error, now_s)
        self.subscriptions = [topics.rollout, topics.of("status", SERVER_NODE)]
        wanted = [topic for kind in self._parts for topic in self._next_pieces(kind, topics)]
        self._pieces = {topic: self._pieces.get(topic, b"") for topic in wanted}
        self.subscriptions += wanted
        return self._tell_refusal(topics, now_s)

    def _start_from_disk(self, site_name: str) -> None:
        for offer in self._shelf.offers:
            try:
                self._ready.append(self._open(offer, site_name))
            except Exception as error:
                log.warning("revision %s on the disk is passed over: %s", offer.revision, refusal_of(error))
            else:
                self._good, self.offer_id = offer, offer.id
                return

    def _choose_site(self, messages: list[Message], now_s: float) -> None:
        """Join the one site whose server is running. A broker may also retain the offers of sites that have ended."""
        self._running |= {site_name_of(message.topic) for message in messages if _status_of(message).online}
        if self._running:
            self._choose_s = min(self._choose_s, now_s + CHOOSING_S)
        if now_s < self._choose_s:
            return
        if len(self._running) > 1:
            names = ", ".join(map(repr, sorted(self._running)[:10]))
            raise InputError(f"the broker has several sites ({names}): say which with --site-name")
        (self._site_name,) = self._running
        self.subscriptions = [Topics(self._site_name).rollout]

    def _begin(self, payload: bytes, now_s: float) -> None:
        self._tried, self._retry_s = payload, math.inf
        self._fetching, self._parts, self._held, self._begun = None, {}, None, None
        self._fetching = offer = Offer.parse(payload)
        self._begun = offer.id
        self._shelf.tidy(sparing=offer)
        self._part_due_s = now_s + PART_WAIT_S
        for kind, package in offer.packages.items():
            if self._shelf.get(package) is not None:
                continue
            if kind == "model" and (files := self._builtin_files()) and package.of(files) == package:
                self._shelf.put(package, files)
            else:
                self._parts[kind] = []

    def _fetch(self, offer: Offer, topics: Topics, messages: list[Message], now_s: float) -> None:
        """Take each package's next part. One with another digest is of an earlier offer, and will be replaced."""
        self._pieces |= {message.topic: message.payload for message in messages}
        for kind, package in offer.packages.items():
            if (parts := self._parts.get(kind)) is None:
                continue
            part = b"".join(self._pieces.get(topic, b"") for topic in self._next_pieces(kind, topics))
            if sha256(part) == package.parts[len(parts)]:
                parts.append(part)
                self._part_due_s = now_s + PART_WAIT_S
            if len(parts) == len(package.parts):
                self._shelf.put(package, package.unpack(self._parts.pop(kind)))
            elif now_s > self._part_due_s:
                raise InputError(
                    f"part {len(parts)} of the {kind} is missing at the broker, or does not match its digest"
                )

    def _next_pieces(self, kind: PackageKind, topics: Topics) -> list[str]:
        """Return the topics of a lacking package's next part."""
        numbers = self._fetching.packages[kind].pieces(len(self._parts[kind])) if self._fetching else ()
        return [topics.piece(kind, number) for number in numbers]

    def _check(self, offer: Offer, site_name: str) -> None:
        if offer != self._good:
            self._held = offer, self._open(offer, site_name)
        self._fetching = None
        self._verdicts.append((offer.id, None))

    def _server_runs(self, offer: Offer) -> bool:
        return (self._server.revision, self._server.bundle) == (offer.revision, offer.bundle)

    def _release(self, offer: Offer, prepared: tuple[Site, Model], site_name: str) -> None:
        """Hand a revision to the nodes first, since a memory card can take a second to write."""
        self._ready.append(prepared)
        self._good, self._held = offer, None
        try:
            self._shelf.keep(site_name, offer)
        except InputError as error:
            log.error("revision %s runs, but a restart will have to fetch it again: %s", offer.revision, error)
        self._shelf.tidy(sparing=offer)

    def _open(self, offer: Offer, site_name: str) -> tuple[Site, Model]:
        """Check an offer's packages as they are on the disk, and open them."""
        files = {}
        for kind, package in offer.packages.items():
            if (found := self._shelf.get(package)) is None:
                raise InputError(f"the files in {self._shelf.folder_of(package)} do not match their digests")
            files[kind] = found
        site = ShippedSite.parse(files["site"][SITE_FILE], offer.revision)
        if site.name != site_name:
            raise InputError(f"the offer on the topic of site {site_name!r} holds site {site.name!r}")
        model = offer.packages.get("model")
        return site, self._prepare(site, self._shelf.folder_of(model) if model else None, offer.bundle)

    def _refuse(self, error: Exception, now_s: float) -> None:
        self._refused = self._begun, refusal_of(error)
        log.error("the server's offer is refused: %s", self._refused[1])
        self._verdicts.append(self._refused)
        self._fetching, self._parts, self._held = None, {}, None
        self._retry_s, self._heartbeat_s = now_s + RETRY_S, now_s
        self._shelf.tidy(sparing=self._good)

    def _tell_refusal(self, topics: Topics, now_s: float) -> list[Message]:
        """Until there is a good revision there is no node, so nothing else would tell the server what is wrong."""
        if self._good or now_s < self._heartbeat_s:
            return []
        self._heartbeat_s = now_s + HEARTBEAT_S
        status = Status(online=True, offer=self._refused[0], refusal=self._refused[1])
        return [status.message(topics, self._name)._replace(retain=False)]


def _status_of(message: Message) -> Status:
    with suppress(BadMessageError):  # The nodes count it.
        return Status.parse(message.payload)
    return Status(online=False)
