"""A Silicon Labs locator, through the topics of its host app."""

import math
import re
from collections.abc import Iterator
from itertools import compress

import numpy as np
import orjson

from crossfix.anchor_node.level_meter import SignalLevel
from crossfix.anchor_node.sources.base import Source, Wanted
from crossfix.anchor_node.vendors.silabs import MAX_PAYLOAD_BYTES, Payload, canonical_id, reports_from_payloads
from crossfix.shared.reports import NO_SEQUENCE, Reports
from crossfix.shared.site import Site
from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.broker import BrokerConnection, Message
from crossfix.shared.transport.drops import BadMessageError, Drops, RetainedError
from crossfix.shared.transport.topics import level

#: How often a source that has an input of its own looks at it.
POLL_S = 0.005
#: The vendor's messages are flat, and have their counter before their samples.
_COUNTER = re.compile(rb'"sequence"\s*:\s*(\d{1,9})\s*[,}]')


class Silabs(Source):
    """Takes IQ reports and angles from the site's broker, or from one of its own."""

    name = "silabs"

    def __init__(self, site: Site, anchor: int, drops: Drops, broker: BrokerAddress | None = None) -> None:
        self._site, self._anchor, self._drops = site, anchor, drops
        anchor_id = site.anchor_ids[anchor]
        self._prefixes = tuple(
            f"silabs/aoa/{kind}/{level(locator)}/"
            for kind in ("iq_report", "angle")
            for locator in sorted({anchor_id, canonical_id(anchor_id)})
        )
        filters = tuple(prefix + "+" for prefix in self._prefixes)
        self._connection = None if broker is None else BrokerConnection(broker, filters, drops)
        self.subscriptions = () if self._connection else filters

    def read(self, messages: list[Message], now_s: float) -> list[Reports]:
        """Convert all that has come as one batch."""
        return self._reports(self._own(messages), now_s)

    def read_wanted(self, messages: list[Message], wanted: Wanted, now_s: float) -> list[Reports]:
        """See `Source`. A message that is shed is not parsed."""
        messages = self._own(messages)
        counters = [
            int(match[1]) if (match := _COUNTER.search(message.payload)) else NO_SEQUENCE for message in messages
        ]
        kept = wanted(np.array([_tag(message) for message in messages], object), np.array(counters, int))
        return self._reports(list(compress(messages, kept.tolist())), now_s)

    def listen(self, messages: list[Message], now_s: float) -> list[SignalLevel]:
        """Read only the level of each IQ report. Angles come with none."""
        payloads = self._payloads(self._own(messages), now_s)
        return [SignalLevel(tag, body.get("rssi")) for tag, _, body in payloads if isinstance(body, dict)]

    def _own(self, messages: list[Message]) -> list[Message]:
        if self._connection:
            messages = self._connection.poll(0)
            if self._connection.problem and self._connection.problem != self._drops.reasons.get("no_input"):
                self._drops.count("no_input", reason=self._connection.problem)
        return [message for message in messages if message.topic.startswith(self._prefixes)]

    def _reports(self, messages: list[Message], now_s: float) -> list[Reports]:
        return reports_from_payloads(self._site, self._anchor, self._payloads(messages, now_s), self._drops)

    def _payloads(self, messages: list[Message], now_s: float) -> Iterator[Payload]:
        """Parse one message at a time, so that its numbers are packed while they are in the processor's cache."""
        for message in messages:
            try:
                yield Payload(_tag(message), now_s, _body(message))
            except BadMessageError as error:
                self._drops.refuse(message.topic, error)

    def due_s(self, now_s: float) -> float:
        """A broker of the source's own has to be polled."""
        return now_s + POLL_S if self._connection else math.inf

    def close(self) -> None:
        """Leave the source's own broker."""
        if self._connection:
            self._connection.close()


def _tag(message: Message) -> str:
    return canonical_id(message.topic.rpartition("/")[2])


def _body(message: Message) -> object:
    if message.retain:
        raise RetainedError()
    if len(message.payload) > MAX_PAYLOAD_BYTES:
        raise BadMessageError(f"a report may hold at most {MAX_PAYLOAD_BYTES} bytes", "oversize")
    try:
        return orjson.loads(message.payload.rstrip(b"\0"))
    except orjson.JSONDecodeError as error:
        raise BadMessageError(f"it is not JSON: {error}") from error
