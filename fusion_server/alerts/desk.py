"""The one door to a server's alerts."""

import logging
import math
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Literal

from pydantic import TypeAdapter
from sqlalchemy.exc import SQLAlchemyError

from crossfix.fusion_server.alerts.book import AlertBook
from crossfix.fusion_server.alerts.judge import Judge
from crossfix.fusion_server.alerts.record import SIGNATURES, Alert, AlertFilter, Condition, merged, stamped
from crossfix.fusion_server.alerts.wording import EXPIRY_RULE_NAME, about_expiry
from crossfix.fusion_server.history.alerts import alerts_by_id, last_alert_id, read_alerts, unended_alerts
from crossfix.fusion_server.history.database import Database, describe
from crossfix.fusion_server.history.last_seen import last_positions, stored_tags
from crossfix.fusion_server.history.pace import DAY_S, ExpiryPace, Pacer
from crossfix.fusion_server.history.writer import HistoryWriter
from crossfix.fusion_server.tags.forgotten import Forgotten
from crossfix.fusion_server.tags.records import Position, last_known
from crossfix.fusion_server.telemetry.desk import TelemetryNews
from crossfix.shared.site import Site
from crossfix.shared.transport.drops import parse_json

log = logging.getLogger(__name__)

EXPIRY_INTERVAL_S = 60.0
#: A history that was away at the start must be back for this long, so that the tags' kinds are read before the alerts.
RESTORE_AFTER_S = 3.0

Action = Literal["acknowledged_s", "cleared_s"]
_ALERTS = TypeAdapter(list[Alert])


class AlertDesk:
    """Keeps the book in step with the history, with people's requests, and with the other workers.

    Of the workers that share a site only one has a `judge`. All of them list, acknowledge and clear alerts.
    """

    def __init__(
        self, book: AlertBook, judge: Judge | None, history: HistoryWriter | None, forgotten: Forgotten, utc_s: float
    ) -> None:
        self.book, self.judge = book, judge
        self._history, self._forgotten = history, forgotten
        self._requests: deque[tuple[Alert, Action, str, Future[Alert]]] = deque()
        self._expired_s = self._failing_s = -math.inf
        self._restored, self._pacer = False, Pacer()
        self._judged_pace: ExpiryPace | None = None
        self._restore(utc_s)

    def read(self, wanted: AlertFilter, limit: int) -> list[Alert]:
        """From any thread, return the newest alerts that a filter admits. With the history away, memory serves."""
        found = {alert["id"]: alert for alert in self.book.alerts()}
        if self._history and self._history.healthy:
            found |= _with_stored(self._history.store.database, wanted, limit, found)
        newest = [found[id] for id in sorted(found, reverse=True) if wanted.admits(found[id])][:limit]
        return [*map(self.book.with_name, newest)]

    def request(self, alert: Alert, action: Action, by: str) -> "Future[Alert]":
        """From any thread, have the next step acknowledge or clear an alert for someone. It gives the result."""
        done: Future[Alert] = Future()
        self._requests.append((alert, action, by, done))
        return done

    def reconfigure(self, site: Site, zone_names: dict[str, str | None], utc_s: float) -> None:
        """Take a changed site, given what became of the zone names that it lacks."""
        if self.judge:
            self.judge.tags.rename_zones(zone_names)
            self.judge.reconfigure(site, utc_s)

    def follow(self, positions: Sequence[Position], utc_s: float) -> None:
        """Take new positions of any of the site's tags."""
        if self.judge:
            self.judge.tags.follow(positions, utc_s)

    def hear(self, news: TelemetryNews, utc_s: float) -> None:
        """Take what tags have said of themselves."""
        if self.judge:
            self.judge.hear(news, utc_s)

    def note_broker(self, now_s: float) -> None:
        """Note that a message has come, so the broker is there."""
        if self.judge:
            self.judge.message_s = now_s

    def note_clock_step(self, step_s: float, utc_s: float) -> None:
        """Note that the clock has been set ahead by some time, or back if that is negative."""
        if self.judge:
            self.judge.note_clock_step(step_s, utc_s)

    def receive(self, payload: bytes, utc_s: float) -> None:
        """Take a message of the alerts topic."""
        for alert in parse_json(_ALERTS.validate_json, payload):
            if alert["state"] != "waiting" and not self._deleted(alert):
                self.book.merge(alert, utc_s, own=False)

    def sweep(self, retention_days: float, now_s: float, utc_s: float) -> None:
        """Do what is due. Call it a few times a second."""
        while self._requests:
            alert, action, by, done = self._requests.popleft()
            if not self._deleted(alert):
                stamps: dict[str, object] = {action: round(utc_s, 6), SIGNATURES[action]: by}
                if alert["type"] == "press":  # It has no condition that could go on.
                    stamps["ended_s"] = stamps.get("cleared_s")
                alert = self.book.merge(stamped(alert, **stamps), utc_s, own=True)
            done.set_result(alert)
        if self._history and not self._history.healthy:
            self._failing_s = now_s
        elif now_s >= self._failing_s + RESTORE_AFTER_S:
            self._restore(utc_s)
        if self.judge:
            self.judge.sweep(now_s, utc_s)
        pace = self._history.expiry.pace if self._history else None
        if pace and self.judge and self._restored and pace is not self._judged_pace:
            self._judged_pace = pace
            self._judge_expiry(pace, retention_days, utc_s)
        if now_s >= self._expired_s + EXPIRY_INTERVAL_S:
            self._expired_s, retention_s = now_s, retention_days * DAY_S
            if self._history is None:
                pace = self._pacer.advance(now_s, utc_s, retention_s, self.book.has_raised)
            if pace:
                self.book.expire(min(pace.before_s, utc_s - retention_s), utc_s, own=self.judge is not None)

    def take(self) -> list[Alert]:
        """Hand this process's changes to the history, and return the alerts that have come into a new state."""
        unstored, untold = self.book.take()
        if unstored and self._history:
            self._history.keep_alerts(unstored)
        return untold

    def _deleted(self, alert: Alert) -> bool:
        return self._forgotten.covers(alert["tag"] or "", alert["time_s"])

    def _judge_expiry(self, pace: ExpiryPace, retention_days: float, utc_s: float) -> None:
        """Keep an alert while expiry waits. If what it would delete changes, so does the alert."""
        condition = Condition(EXPIRY_RULE_NAME)
        alert, known = about_expiry(pace.held_s, retention_days, utc_s), self.book.holding.get(condition)
        if known and (not pace.held_s or known["message"] != alert["message"]):
            self.book.end(condition, utc_s)
        if pace.held_s:
            self.book.begin(alert)
            self.book.raise_(condition, utc_s)

    def _restore(self, utc_s: float) -> None:
        """Take up the last run's alerts and lost tags, once. If the history is away at the start, this waits for it."""
        if self._restored or self._history is None or self.judge is None:
            return
        database = self._history.store.database
        try:
            self.book.last_id = max(self.book.last_id, last_alert_id(database))  # The clock may have been set back.
            if self.judge.tags.watches_leaving:
                with database.reading() as connection:
                    last = last_positions(connection, stored_tags(connection))
                self.judge.tags.restore_lost(map(last_known, last.values()))
            self.book.restore(unended_alerts(database), utc_s)
        except SQLAlchemyError as error:
            log.error("the open alerts cannot be read from the history yet: %s", describe(error))
            return
        self._restored = True
        self.judge.reassess(utc_s)


def _with_stored(database: Database, wanted: AlertFilter, limit: int, in_memory: dict[int, Alert]) -> dict[int, Alert]:
    """Return by id the stored alerts that may be among the newest wanted, each merged with its copy in memory.

    Either copy may be behind: the stored one while its change waits to be written, and the other if a message was lost.
    """

    def merge(rows: list[Alert]) -> dict[int, Alert]:
        return {row["id"]: merged(row, in_memory.get(row["id"], row)) for row in rows}

    stored = merge(rows := read_alerts(database, wanted, limit))
    while len(rows) == limit and sum(map(wanted.admits, stored.values())) < limit:
        stored |= merge(rows := read_alerts(database, wanted._replace(before=rows[-1]["id"]), limit))
    unconfirmed = sorted(id for id, alert in in_memory.items() if id not in stored and wanted.admits(alert))
    return stored | merge(alerts_by_id(database, unconfirmed[-limit:]))
