"""A server's signs of life through the broker, which keep its lease while the database is slow or away."""

import math
from contextlib import suppress

from pydantic import BaseModel, ConfigDict

from crossfix.fusion_server.history.claim import Claim
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import BadMessageError, parse_json
from crossfix.shared.transport.topics import Topics

PING_S = 0.25


class Ping(BaseModel):
    """The payload of `lease/<worker>`. A standby sends it back on `standby/<worker>`, as a promise to go on waiting."""

    model_config = ConfigDict(allow_inf_nan=False)

    claim: str
    #: On the sender's monotonic clock.
    sent_s: float


def read_ping(message: Message) -> Ping | None:
    """Return the ping in a message, unless it is old or damaged."""
    with suppress(BadMessageError):
        return None if message.retain else parse_json(Ping.model_validate_json, message.payload)
    return None


class Pinger:
    """A `Task` of the server that holds a claim."""

    def __init__(self, topics: Topics, name: str, claim: Claim) -> None:
        self.subscriptions = [topics.of("standby", name)]
        self._topic, self._claim, self._due_s = topics.of("lease", name), claim, -math.inf

    def step(self, messages: list[Message], now_s: float) -> list[Message]:
        """Take the standby's answers, and ping when that is due."""
        lease = self._claim.lease
        for ping in map(read_ping, messages):
            if ping and ping.claim == self._claim.id and ping.sent_s <= now_s:
                lease.note_answer(ping.sent_s)
        if now_s < self._due_s or lease.lost or lease.is_hung:
            return []
        self._due_s = now_s + PING_S
        return [Message(self._topic, Ping(claim=self._claim.id, sent_s=now_s).model_dump_json().encode())]
