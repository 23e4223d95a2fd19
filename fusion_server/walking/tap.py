"""Listening to a live site's uncalibrated reports, whatever its anchors' sources and models."""

import time
from collections.abc import Iterable

from crossfix.joining.numbering import Numbering
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Reports
from crossfix.shared.site import Site
from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.broker import BrokerConnection, Message
from crossfix.shared.transport.drops import BadMessageError, Drops
from crossfix.shared.transport.topics import Topics
from crossfix.shared.transport.wire import decode_measurements

CONNECT_S = 5.0
POLL_S = 0.1
#: An anchor sends copies for a few seconds after each request. They are asked for this often, so that none is missed.
RENEW_S = 0.5


class Tap:
    """Asks the anchors for copies for as long as it is polled. Reports are timed in UTC on arrival."""

    def __init__(self, site: Site, broker: BrokerAddress, topics: Iterable[str] = ()) -> None:
        self.drops = Drops()
        self._site, self._topics = site, Topics(site.name)
        self.connection = BrokerConnection(broker, [self._topics.of("raw"), *topics], self.drops)
        self._numbering = Numbering()
        self._renew_s = 0.0
        self._utc_offset_s = time.time() - time.monotonic()  # Setting the clock must not reorder a recording.
        self._early: list[Message] = []

    def connect(self) -> None:
        """Wait until the broker has accepted the connection, or say why it has not."""
        deadline_s = time.monotonic() + CONNECT_S
        while not self.connection.ready:
            self._early += self.connection.poll(POLL_S)
            if not self.connection.ready and (self.connection.problem or time.monotonic() > deadline_s):
                self.connection.close()
                raise InputError(
                    self.connection.problem or f"{self.connection.address} does not answer as an MQTT broker does"
                )

    def now_s(self) -> float:
        """Return the time that a report would get if it came now."""
        return time.monotonic() + self._utc_offset_s

    def poll(self) -> tuple[Reports, list[Message]]:
        """Wait a moment, and return the new reports and any other messages."""
        if not self.connection.ready:
            self._renew_s = 0
        elif time.monotonic() >= self._renew_s:
            self.connection.publish(Message(self._topics.tap, b"1"))
            self._renew_s = time.monotonic() + RENEW_S
        messages, self._early = self._early + self.connection.poll(POLL_S), []
        time_s, batches, others = self.now_s(), [], []
        for message in messages:
            kind, node = self._topics.parse(message.topic)
            try:
                if kind != "raw":
                    others.append(message)
                elif node not in self._site.anchor_index:
                    raise BadMessageError("the site has no such anchor", "unknown_anchor")
                elif not message.retain:
                    batches.append(
                        decode_measurements(message.payload, self._site, self._site.anchor_index[node], time_s)
                    )
            except BadMessageError as error:
                self.drops.refuse(message.topic, error)
        return self._numbering.apply(Reports.concat(batches or [Reports.build(self._site, 0)])), others
