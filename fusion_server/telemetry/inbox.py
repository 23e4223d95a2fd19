"""Taking telemetry from the broker, apart from the fixes, so that an overload neither sheds nor delays it."""

import secrets
from collections import deque
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

from sqlalchemy.exc import SQLAlchemyError

from crossfix.fusion_server.assets.registry import Registry
from crossfix.fusion_server.tags.records import Sample
from crossfix.fusion_server.telemetry.records import Heard
from crossfix.fusion_server.workers.team import Team
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import BadMessageError, Drops, RetainedError
from crossfix.shared.transport.telemetry import Telemetry, parse_telemetry
from crossfix.shared.transport.topics import Topics

#: A press waits this long for another worker or the history to say where its tag is. Then it goes on with no place.
PLACE_WAIT_S = 0.3
#: When the fusion thread has left this many records waiting, readings are dropped, and at twice as many presses too.
MAX_WAITING = 100_000

LastSeen = Callable[[Collection[str]], Mapping[str, Sample]]


class TelemetryInbox:
    """A `Task`, with a thread and a connection of its own. The fusion thread calls `take`."""

    def __init__(
        self,
        topics: Topics,
        team: Team,
        assets: Registry,
        last_seen: LastSeen,
        drops: Drops,
        utc_s: Callable[[], float],
    ) -> None:
        self.subscriptions = [topics.of("telemetry")]
        self._team, self._last_seen, self._drops, self._utc_s = team, last_seen, drops, utc_s
        #: Its owner may set this to a function that gives the id of a tag, however it is spelt.
        self.id_of: Callable[[str], str] = str
        self._assets = assets
        self._waiting: deque[Heard] = deque()
        self._askers = ThreadPoolExecutor(4, "last places")
        #: See `Status.session`.
        self.session: str | None = None
        #: While this is set, as in a takeover, others are asked only once where a tag is. It holds their answers.
        self.asked: dict[str, Sample | None] | None = None

    def reconnected(self) -> None:
        """Have the anchors send again what may have been missed."""
        self.session = secrets.token_hex(8)

    def step(self, messages: list[Message], now_s: float) -> list[Message]:
        """Read all that has arrived. It publishes nothing."""
        utc_s = self._utc_s()
        records = self.read(messages)
        places = self._places({record.tag for record in records if record.button})
        for record in records:
            if len(self._waiting) < MAX_WAITING * (2 if record.button else 1):
                self._waiting.append(Heard(record, round(utc_s - record.age_s, 6), places.get(record.tag)))
            else:
                self._drops.count("telemetry_full", reason="more telemetry has come than the server can take")
        return []

    def read(self, messages: list[Message]) -> list[Telemetry]:
        """Return the records in some messages."""
        return [record for message in messages for record in self._read(message)]

    def take(self) -> list[Heard]:
        """Return what has come since the last call."""
        return [self._waiting.popleft() for _ in range(len(self._waiting))]

    def close(self) -> None:
        """Stop asking."""
        self._askers.shutdown(wait=False, cancel_futures=True)

    def _read(self, message: Message) -> list[Telemetry]:
        if not message.topic.startswith(self.subscriptions[0].removesuffix("+")):
            return []  # The demo's embedded broker also hands over retained messages that others subscribed to.
        try:
            if message.retain:
                raise RetainedError()
            records = parse_telemetry(message.payload)
            return [each.model_copy(update={"tag": self.id_of(each.tag)}) for each in records]
        except BadMessageError as error:
            self._drops.refuse(message.topic, error)
            return []

    def _places(self, tags: set[str]) -> dict[str, Sample]:
        """Return where some tags were last seen. The other workers and the history are asked side by side."""
        places: dict[str, Sample] = {**self._team.own_latest(tags)}
        asked = {} if self.asked is None else self.asked
        places |= {tag: place for tag in tags - places.keys() if (place := asked.get(tag))}
        if elsewhere := tags - places.keys() - asked.keys():
            answers = [self._askers.submit(ask, elsewhere) for ask in (self._last_seen, self._team.latest)]
            wait(answers, PLACE_WAIT_S)
            for answer in answers:
                if not answer.cancel() and answer.done():
                    with suppress(SQLAlchemyError):  # The history's writer tells of that.
                        places |= answer.result()
            asked.update((tag, places.get(tag)) for tag in elsewhere)
        return {tag: each for tag, each in places.items() if not self._assets.has_changed_hands(tag, each["time_s"])}
