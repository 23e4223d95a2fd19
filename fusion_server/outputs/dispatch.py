"""Handing news to the history and to every other output."""

import math
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from crossfix.fusion_server.alerts.book import AlertBook
from crossfix.fusion_server.assets.ledger import Period
from crossfix.fusion_server.history.writer import HistoryWriter
from crossfix.fusion_server.outputs import News, Output
from crossfix.fusion_server.outputs.embargo import Embargo
from crossfix.fusion_server.tags.event_log import EventLog
from crossfix.shared.transport.broker import Message


class Dispatch:
    """The history comes first, because it may be the one that numbers the events."""

    def __init__(self, events: EventLog, book: AlertBook, history: HistoryWriter | None, outputs: list[Output]) -> None:
        #: More may be added until the first step.
        self.outputs = outputs
        #: The deleted tags that the next news will name.
        self.deleted: list[str] = []
        self._deleted_periods: list[Period] = []
        self._events, self._history, self._events_made = events, history, 0
        self.embargo = Embargo(history, book)

    def send(self, news: News) -> list[Message]:
        """Take news whose events have no ids yet, and return what the outputs want published."""
        if self.deleted:
            news, self.deleted = news._replace(forgotten=self.deleted), []
        if self._deleted_periods:
            news, self._deleted_periods = news._replace(forgotten_periods=self._deleted_periods), []
        if news.events:
            self._events_made += len(news.events)
            self._events.add(news.events)
        if self._history:
            self._history.send(news)
        news = self.embargo.pass_on(news)
        news = news._replace(events=self._events.release(news.events))
        self.embargo.release_alerts()  # After the events, so that no reader gets an alert before its event.
        return [message for output in self.outputs for message in output.send(news)]

    def forget(self, tag: str) -> None:
        """Have every output drop a tag."""
        self.forget_period(Period(tag))

    def forget_period(self, period: Period) -> None:
        """Have every output drop a period, and its tag's latest state unless it has ended."""
        self._deleted_periods.append(period)
        self.embargo.forget_period(period)
        if period.end_s == math.inf:
            self.deleted.append(period.tag)

    def collect(self) -> Iterator[Metric]:
        """From any thread, give the outputs' metrics."""
        yield CounterMetricFamily("crossfix_events", "Zone and lost events made.", self._events_made)
        up = GaugeMetricFamily("crossfix_output_up", "Whether another server takes what it is sent.", labels=["output"])
        for output in self.outputs:
            for name, problem in output.problems().items():
                up.add_metric([name], problem is None)
        yield up

    def close(self) -> None:
        """Let the outputs finish. The history is last, since a standby takes over when that lets go of its claim."""
        for output in filter(None, [*self.outputs, self._history]):
            output.close()
