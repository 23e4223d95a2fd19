"""Asking the other workers where their tags are, and answering them."""

import secrets
import threading
from collections import deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Annotated

import orjson
from pydantic import BaseModel, Field

from crossfix.fusion_server.tags.records import Position
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import BadMessageError, Drops, parse_json
from crossfix.shared.transport.topics import Topics
from crossfix.shared.transport.wire import FIXES_PER_MESSAGE

#: Workers are given up on once none has sent any part of its answer for this long.
PATIENCE_S = 2.0


class _Question(BaseModel):
    """The payload of `ask/<worker>`. With no `tags` it is about all of the worker's."""

    asker: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
    number: int = Field(ge=0, lt=2**63)
    tags: list[str] | None


class _Answer(BaseModel):
    """The payload of `answer/<asker>`: one of so many `parts`."""

    worker: str
    number: int
    parts: int
    positions: list[Position]


@dataclass
class _Pending:
    """What has come in answer to one question."""

    awaited: set[str]
    parts: dict[str, list[list[Position]]] = field(default_factory=dict)
    progress: threading.Event = field(default_factory=threading.Event)


class Asking:
    """A `Task`, so that a long answer holds up no fix. `own` gives the latest positions of this worker's tags."""

    def __init__(
        self, topics: Topics, name: str, own: Callable[[Collection[str] | None], dict[str, Position]], drops: Drops
    ) -> None:
        self._topics, self._name, self._own, self._drops = topics, name, own, drops
        self._asker = secrets.token_hex(8)  # Servers with no partitions all have one name.
        self.subscriptions = [topics.of("ask", name), topics.of("answer", self._asker)]
        #: Its runner sets this to a function that brings the next step forward.
        self.wake: Callable[[], None] = lambda: None
        self._numbers = count()
        self._unsent: deque[Message] = deque()
        self._pending: dict[int, _Pending] = {}

    def ask(self, wanted: Mapping[str, list[str] | None]) -> dict[str, list[Position]]:
        """From any thread but the task's, ask workers for some of their tags or all. Return each whole answer."""
        number = next(self._numbers)
        pending = self._pending[number] = _Pending(set(wanted))
        for worker, tags in wanted.items():
            question = _Question(asker=self._asker, number=number, tags=tags)
            self._unsent.append(Message(self._topics.of("ask", worker), question.model_dump_json().encode()))
        self.wake()
        while pending.awaited and pending.progress.wait(PATIENCE_S):
            pending.progress.clear()
        del self._pending[number]
        answered = wanted.keys() - pending.awaited
        return {worker: [position for part in pending.parts[worker] for position in part] for worker in answered}

    def step(self, messages: list[Message], now_s: float) -> list[Message]:
        """Send questions, answer those of others, and take answers."""
        outgoing = [self._unsent.popleft() for _ in range(len(self._unsent))]
        for message in messages:
            try:
                if self._topics.parse(message.topic)[0] == "ask":
                    outgoing += self._answer(parse_json(_Question.model_validate_json, message.payload))
                else:
                    self._take(parse_json(_Answer.model_validate_json, message.payload))
            except BadMessageError as error:
                self._drops.refuse(message.topic, error)
        return outgoing

    def _answer(self, question: _Question) -> list[Message]:
        parts, topic = in_parts([*self._own(question.tags).values()]), self._topics.of("answer", question.asker)
        head = {"worker": self._name, "number": question.number, "parts": len(parts)}
        return [Message(topic, orjson.dumps(head | {"positions": part})) for part in parts]

    def _take(self, answer: _Answer) -> None:
        if (pending := self._pending.get(answer.number)) and answer.worker in pending.awaited:
            (parts := pending.parts.setdefault(answer.worker, [])).append(answer.positions)
            if len(parts) == answer.parts:
                pending.awaited.discard(answer.worker)
            pending.progress.set()


def in_parts(positions: list[Position]) -> list[list[Position]]:
    """Cut positions into parts that fit a message. There is always at least one."""
    return [positions[start : start + FIXES_PER_MESSAGE] for start in range(0, len(positions) or 1, FIXES_PER_MESSAGE)]
