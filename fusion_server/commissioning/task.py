"""The server's side of commissioning as one `Task`, beside the fusion loop."""

import math

from crossfix.fusion_server.commissioning.radios import Radios
from crossfix.fusion_server.commissioning.rollout import Rollout
from crossfix.fusion_server.commissioning.undo import Undo
from crossfix.fusion_server.editing.store import SiteStore
from crossfix.fusion_server.view import ServerView
from crossfix.locating.engine import Engine
from crossfix.shared.site.watch import SiteWatch
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import BadMessageError, RetainedError
from crossfix.shared.transport.levels import INTERVAL_S
from crossfix.shared.transport.topics import SERVER_NODE


class Commissioning:
    """Of servers that share a site only the first publishes the offer, but all wait for the anchors alike."""

    def __init__(self, server: ServerView, watch: SiteWatch[Engine], store: SiteStore) -> None:
        self._server = server
        self.rollout, self.radios = Rollout(watch, server.anchors), Radios()
        self.undo = Undo(store, overridden=watch.bundle is not None)
        self.subscriptions = [server.topics.of("levels")]
        #: Any thread sets this to have the placed anchors send their levels too, for the next few seconds.
        self.identifying = False
        self._sweep_s = -math.inf

    def step(self, messages: list[Message], now_s: float) -> list[Message]:
        """Take levels, move the rollout on, and return what to publish."""
        server = self._server
        for message in messages:
            if server.topics.parse(message.topic)[0] != "levels":
                continue  # The demo's embedded broker also hands over retained messages that others subscribed to.
            try:
                if message.retain:
                    raise RetainedError()
                self.radios.receive(server.site, server.topics.parse(message.topic)[1], message.payload, now_s)
            except BadMessageError as error:
                server.drops.refuse(message.topic, error)
        offered = self.rollout.step(now_s)
        self.undo.follow(self.rollout.running)
        outgoing = offered if server.team.name == SERVER_NODE else []
        if now_s >= self._sweep_s:
            self._sweep_s = now_s + INTERVAL_S / 2
            self.radios.sweep(now_s)
            if self.identifying:
                self.identifying = False
                outgoing.append(Message(server.topics.identify, b"1"))
        return outgoing
