"""Keeping retained messages at a broker, and noticing when it does not take them.

MQTT 3.1.1 has no way to refuse a message. A broker drops one that is too large or not allowed, or hangs up. So the
largest message is read back: if that one returns, the broker takes the others too.
"""

import logging
import math
from itertools import product

from crossfix.shared.transport.broker import BrokerConnection, Message

log = logging.getLogger(__name__)

#: The broker has this long to return the largest message. If it does not, all are sent again this often.
PATIENCE_S = 10.0
#: A broker that hangs up on a message is reconnected to at once. One that stays away this long is simply down.
AWAY_S = 2.0


class Retained:
    """One connection's retained messages. They go out again after a reconnection, as the broker may have lost them."""

    def __init__(self) -> None:
        #: Why the messages are not at the broker, though it is up. Any thread may read it.
        self.problem: str | None = None
        #: By topic, in the order in which they go out.
        self._messages: dict[str, Message] = {}
        self._unsent: dict[str, Message] = {}
        self._largest: Message | None = None
        self._returned = False
        self._connections = 0
        self._ready_s, self._due_s = -math.inf, math.inf

    @property
    def subscriptions(self) -> list[str]:
        """The topic that is read back."""
        return [self._largest.topic] if self._largest else []

    def add(self, messages: list[Message]) -> None:
        """Replace the messages of some topics."""
        if not messages:
            return
        for message, queue in product(messages, (self._messages, self._unsent)):
            queue.pop(message.topic, None)
            queue[message.topic] = message
        largest = max(self._messages.values(), key=lambda each: len(each.payload))
        if largest != self._largest:
            self._largest, self._returned = largest, False

    def step(self, connection: BrokerConnection, received: list[Message], now_s: float) -> None:
        """Look for the largest message among those just received, and publish what is due."""
        if (largest := self._largest) is None:
            return
        if self._connections != connection.connections:
            self._connections, self._returned = connection.connections, False
            if not self.problem:  # Otherwise it would only hang up again at once.
                self._unsent = dict(self._messages)
        if connection.ready:
            self._ready_s = now_s
        self._returned |= any(each[:2] == largest[:2] for each in received)
        if self._returned and self.problem:
            log.info("the broker takes the messages on %s again", largest.topic)
            self.problem = None
        if self._returned or now_s > self._ready_s + AWAY_S:
            self._due_s = math.inf
        elif now_s < self._due_s:
            self._due_s = min(self._due_s, now_s + PATIENCE_S)
        else:
            self._complain(largest)
            self._unsent, self._due_s = dict(self._messages), now_s + PATIENCE_S
        for topic, message in list(self._unsent.items()):
            if not connection.publish(message):  # The broker is away, or enough is on its way to it.
                break
            del self._unsent[topic]

    def _complain(self, message: Message) -> None:
        problem = (
            f"the broker does not take a retained message of {len(message.payload):,} bytes on {message.topic}: "
            "let it take messages of 128 kB, and let this login publish and read there"
        )
        if problem != self.problem:
            log.error("%s", problem)
        self.problem = problem
