"""Keeping stale bursts out of any source."""

from crossfix.anchor_node.bursts import BurstSieve
from crossfix.anchor_node.level_meter import SignalLevel
from crossfix.anchor_node.sources.base import Source, Wanted
from crossfix.shared.reports import NO_SEQUENCE, Reports
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops


class Sieved(Source):
    """Sieves the angles and ranges that have no counter: they are joined by the time at which they arrive.

    Levels pass, since a gateway sends several of one tag together as a rule.
    """

    def __init__(self, source: Source, drops: Drops) -> None:
        self.name, self.subscriptions, self.whole_packets = source.name, source.subscriptions, source.whole_packets
        self._source, self._sieve = source, BurstSieve(drops)

    def read(self, messages: list[Message], now_s: float) -> list[Reports]:
        """Pass other reports on at once."""
        return self._sieved(self._source.read(messages, now_s), now_s)

    def read_wanted(self, messages: list[Message], wanted: Wanted, now_s: float) -> list[Reports]:
        """See `Source`."""
        return self._sieved(self._source.read_wanted(messages, wanted, now_s), now_s)

    def _sieved(self, read: list[Reports], now_s: float) -> list[Reports]:
        batches = []
        for reports in read:
            if (timed := reports.sequence == NO_SEQUENCE).any():
                timed &= ~reports.has_iq & reports.has_range_or_azimuth
                self._sieve.add(reports[timed])
                reports = reports[~timed]
            batches.append(reports)
        return batches + self._sieve.pop(now_s)

    def listen(self, messages: list[Message], now_s: float) -> list[SignalLevel]:
        """Levels need no sieving. What the sieve still held is dropped."""
        self._sieve.pop(now_s)
        return self._source.listen(messages, now_s)

    def salvage(self, message: Message) -> None:
        """See `Source`."""
        self._source.salvage(message)

    def take_messages(self) -> list[Message]:
        """See `Source`."""
        return self._source.take_messages()

    def due_s(self, now_s: float) -> float:
        """When the source or the sieve is next due."""
        return min(self._source.due_s(now_s), self._sieve.due_s)

    def close(self) -> None:
        """Close the source."""
        self._source.close()
