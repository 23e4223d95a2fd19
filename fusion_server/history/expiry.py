"""Deleting rows that are past the site's retention, and saying so."""

import logging
import time

from crossfix.fusion_server.history.store import Store

log = logging.getLogger(__name__)

INTERVAL_S = 60.0
#: The first removal is logged at once. Later ones are added up, and logged this often.
LOG_INTERVAL_S = 3600.0


class Expiry:
    """Works through the old rows a little at a time, so that new ones are written in between."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._positions = self._events = 0  # Removed, but not yet logged.
        self._retention_days = 0.0
        self._due_s = self._log_due_s = 0.0

    def step(self, retention_days: float) -> None:
        """Delete some old rows, if that is due."""
        if time.monotonic() < self._due_s:
            return
        self._retention_days = retention_days
        removed = self._store.expire(time.time() - retention_days * 86_400)
        self._positions += removed.positions
        self._events += removed.events
        if not removed.more:
            self._due_s = time.monotonic() + INTERVAL_S
            if time.monotonic() >= self._log_due_s:
                self.report()

    def report(self) -> None:
        """Log what has been removed since the last report."""
        if self._positions or self._events:
            message = "expiry removed %d positions and %d events older than retention_days = %g from the history"
            log.info(message, self._positions, self._events, self._retention_days)
            self._positions = self._events = 0
            self._log_due_s = time.monotonic() + LOG_INTERVAL_S
