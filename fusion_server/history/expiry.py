"""Deleting rows that are past the site's retention, at the pace of real time, and saying so."""

import logging
import math
from functools import partial

import sqlalchemy as sa

from crossfix.fusion_server.fusing.clock import ClockSteps
from crossfix.fusion_server.history.pace import DAY_S, GRACE_S, ExpiryPace, Pacer
from crossfix.fusion_server.history.schema import DATED, expiry
from crossfix.fusion_server.history.store import Store

log = logging.getLogger(__name__)

INTERVAL_S = 60.0
#: While a leap waits, an admin's word is looked for this often.
WAITING_INTERVAL_S = 2.0
#: The first removal is logged at once. Later ones are added up, and logged this often.
LOG_INTERVAL_S = 3600.0


class Expiry:
    """Works through the old rows a little at a time, so that new ones are written in between.

    Of several workers only the one that `leads` does, by its clock and its site file. The others read how far it is.
    Any thread may read `pace` and call `go_ahead`.
    """

    def __init__(self, store: Store, *, leads: bool) -> None:
        #: None until the history has been read.
        self.pace: ExpiryPace | None = None
        self._store, self._leads = store, leads
        self._pacer, self._clock = Pacer(), ClockSteps()
        self._positions = self._events = 0  # Removed, but not yet logged.
        self._retention_days = 0.0
        self._due_s = self._log_due_s = -math.inf

    def step(self, retention_days: float, now_s: float, utc_s: float) -> None:
        """Delete some old rows, if that is due. `now_s` is monotonic."""
        if retention_days < self._retention_days:
            log.warning("retention_days has fallen from %g to %g", self._retention_days, retention_days)
        if self._clock.step_s(now_s, utc_s) or retention_days != self._retention_days:
            self._retention_days, self._due_s = retention_days, -math.inf
        if now_s < self._due_s:
            return
        if self._leads:
            self._expire(now_s, utc_s)
        else:
            with self._store.database.reading() as connection:
                self.pace, self._due_s = _stored_pace(connection), now_s + INTERVAL_S

    def go_ahead(self) -> float | None:
        """End the grace of all that waits. Return the time before which rows will then go, or None if nothing waits."""
        with self._store.database.writing() as connection:
            word = expiry.update().where(expiry.c.held_s > 0).values(leap_s=expiry.c.held_s, waited_s=GRACE_S)
            pace = _stored_pace(connection) if connection.execute(word).rowcount else None
        return pace.before_s + pace.held_s if pace else None

    def report(self) -> None:
        """Log what has been removed since the last report."""
        if self._positions or self._events:
            message = "expiry removed %d positions and %d events older than retention_days = %g from the history"
            log.info(message, self._positions, self._events, self._retention_days)
            self._positions = self._events = 0

    def _expire(self, now_s: float, utc_s: float) -> None:
        retention_s = self._retention_days * DAY_S
        with self._store.database.writing() as connection:
            stored = _stored_pace(connection, lock=True)
            self._pacer.pace = stored or _first_pace(connection, retention_s)
            pace = self._pacer.advance(now_s, utc_s, retention_s, partial(_has_rows, connection))
            connection.execute((expiry.update() if stored else expiry.insert()).values(pace._asdict()))
        self.pace = pace
        self._store.redate_deletions(utc_s)
        removed = self._store.expire(pace.before_s)
        self._positions += removed.positions
        self._events += removed.events
        if not removed.more:
            self._due_s = now_s + (WAITING_INTERVAL_S if pace.held_s else INTERVAL_S)
            if now_s >= self._log_due_s and (self._positions or self._events):
                self._log_due_s = now_s + LOG_INTERVAL_S
                self.report()


def _stored_pace(connection: sa.Connection, *, lock: bool = False) -> ExpiryPace | None:
    query = sa.select(*(expiry.c[name] for name in ExpiryPace._fields))
    row = connection.execute(query.with_for_update() if lock else query).first()
    return ExpiryPace(*row) if row else None


def _first_pace(connection: sa.Connection, retention_s: float) -> ExpiryPace | None:
    """Judge how far an earlier release had come: not past its oldest row, and its clock had read its newest."""
    ends = (sa.select(end(table.c.time_s)) for table in DATED for end in (sa.func.min, sa.func.max))
    times_s = [time_s for time_s in map(connection.scalar, ends) if time_s is not None]
    return ExpiryPace(min(*times_s, max(times_s) - retention_s)) if times_s else None


def _has_rows(connection: sa.Connection, start_s: float, end_s: float) -> bool:
    dated = (sa.exists().where(table.c.time_s >= start_s, table.c.time_s < end_s) for table in DATED)
    return bool(connection.scalar(sa.select(sa.or_(*dated))))
