"""While a standby waits, nothing but positions is told before it is stored.

The standby goes on from the history. It would make an event again, under another id, if that was told and not stored.
"""

import time
from collections import deque
from typing import Any, NamedTuple

from crossfix.fusion_server.alerts.book import AlertBook
from crossfix.fusion_server.assets.ledger import Period
from crossfix.fusion_server.history.writer import HistoryWriter
from crossfix.fusion_server.outputs import News

#: An alarm waits no longer for a database that is slow, and not at all for one that is away.
MAX_WAIT_S = 3.0
_KINDS = ("events", "alerts", "telemetry", "presses")


class _Held(NamedTuple):
    #: By the name of their field in `News`.
    records: dict[str, list[Any]]
    #: `HistoryWriter.queued` and `AlertBook.newest_change` when they came.
    queued: int
    change: int
    until_s: float


class Embargo:
    """It is true while anything waits. Use it from the fusion thread."""

    def __init__(self, history: HistoryWriter | None, book: AlertBook) -> None:
        self._history, self._book = history, book
        self._held: deque[_Held] = deque()
        self._stored_change: int | None = None

    def __bool__(self) -> bool:
        return bool(self._held)

    def pass_on(self, news: News) -> News:
        """Take news that the history has queued. Return it with only those records, old or new, that may be told."""
        history, held, change = self._history, self._held, self._book.newest_change
        applies = history is not None and history.lease.is_paired and history.healthy
        if history is None or not (applies or held):
            self._stored_change = None
            return news
        now_s, records = time.monotonic(), {kind: list(getattr(news, kind)) for kind in _KINDS}
        if self._stored_change is None:  # Readers may have had all changes up to now.
            self._stored_change = change
        if any(records.values()) or change != (held[-1].change if held else self._stored_change):
            held.append(_Held(records, history.queued, change, now_s + MAX_WAIT_S))
            if news.events or news.alerts or news.presses:
                history.hurry()
        due: dict[str, Any] = {kind: [] for kind in _KINDS}
        while held and (not applies or held[0].queued <= history.stored or now_s >= held[0].until_s):
            first = held.popleft()
            self._stored_change = first.change
            for kind, each in first.records.items():
                due[kind] += each
        return news._replace(**due)

    def release_alerts(self) -> None:
        """Let the book's readers have the changes that were passed on."""
        self._book.stored_change = self._stored_change

    def forget_period(self, period: Period) -> None:
        """Drop what waits of one period of a tag."""
        for records in (records for held in self._held for records in held.records.values()):
            records[:] = [record for record in records if not period.holds(record["tag"], record["time_s"])]
