"""The thread that keeps the stored daily totals up with the history, and lets old ones expire."""

import logging
import math
import threading
import time
from collections.abc import Callable

import sqlalchemy as sa

from crossfix.fusion_server.history.pace import DAY_S, ExpiryPace, Pacer
from crossfix.fusion_server.history.polling import unless_away
from crossfix.fusion_server.history.schema import expiry, summing, totals
from crossfix.fusion_server.history.totals import BLOCK_DAYS, append_day, keep_days, replace_open_day
from crossfix.fusion_server.history.writer import HistoryWriter
from crossfix.fusion_server.reports.days import day_at, midnight_s
from crossfix.fusion_server.reports.sums import RunningTotals

log = logging.getLogger(__name__)

INTERVAL_S = 20.0
SLICE_ROWS = 50_000
#: Rows are stored and lost tags are noticed within this time, beyond the site's `sample_s` and `gone_s`.
SETTLE_S = 5.0
#: With much to catch up on, as after an upgrade, it rests this many times as long as it works.
REST = 3.0
EXPIRY_INTERVAL_S = 3600.0


class TotalsKeeper:
    """One of a site's servers runs it. Should two, the stamp of the table `summing` lets only one store each slice."""

    def __init__(self, history: HistoryWriter, utc_s: Callable[[], float]) -> None:
        self._history, self._database, self._utc_s = history, history.store.database, utc_s
        self._pacer, self._expiry_due_s = Pacer(), -math.inf
        self._stop = threading.Event()

    def start(self) -> None:
        """Go on by itself."""
        threading.Thread(target=self._run, name="totals", daemon=True).start()

    def close(self) -> None:
        """Stop. What is not summed yet is summed by the next run."""
        self._stop.set()

    def step(self) -> bool:
        """Sum and store one slice, and return whether more are due."""
        site, now_s = self._history.site, self._utc_s()
        until_s = now_s - site.history.sample_s - site.tracking.gone_s - SETTLE_S
        self._go_back(now_s)
        with self._database.reading() as connection:
            sums = RunningTotals(connection, site)
            before_s, added = sums.summed_s, sums.add_slice(until_s, now_s, SLICE_ROWS)
        if sums.summed_s != before_s:
            with self._database.writing() as connection:
                state = summing.update().values(stamp=sums.stamp + 1, summed_s=sums.summed_s, zones=list(sums.zones))
                if connection.execute(state.where(summing.c.stamp == sums.stamp)).rowcount and added:
                    for day, rows in sums.closed:
                        append_day(connection, day, rows)
                    replace_open_day(connection, sums.open_rows)
        return added and sums.summed_s != until_s

    def expire(self, now_s: float) -> None:
        """Delete the days past `totals_days`, at the pace of real time: see `pace.py`. `now_s` is monotonic."""
        site = self._history.site

        def has_rows(start_s: float, end_s: float) -> bool:
            first, last = (day_at(time_s, site.local_time) // BLOCK_DAYS for time_s in (start_s, end_s))
            return bool(connection.scalar(sa.select(sa.exists().where(totals.c.block.between(first, last)))))

        with self._database.writing() as connection:
            stored = connection.scalar(summing.update().values(stamp=summing.c.stamp + 1).returning(summing.c.pace))
            self._pacer.pace = before = ExpiryPace(*stored) if stored else None
            pace = self._pacer.advance(now_s, self._utc_s(), site.history.totals_days * DAY_S, has_rows)
            connection.execute(summing.update().values(pace=list(pace)))
            first_day = day_at(pace.before_s, site.local_time)
            if before is None or first_day != day_at(before.before_s, site.local_time):
                keep_days(connection, first_day, math.inf)
        if pace.held_s and not (before and before.held_s):
            log.warning(
                "%.0f days of totals would expire at once, and wait for 7 days: check the clock", pace.held_s / DAY_S
            )

    def _run(self) -> None:
        rest_s = INTERVAL_S
        while not self._stop.wait(rest_s) and not self._database.closed:
            started_s, rest_s = time.monotonic(), INTERVAL_S
            with unless_away():
                if self._history.healthy and self.step():
                    rest_s = REST * (time.monotonic() - started_s)
                elif self._history.healthy and started_s >= self._expiry_due_s:
                    self.expire(started_s)
                    self._expiry_due_s = started_s + EXPIRY_INTERVAL_S

    def _go_back(self, now_s: float) -> None:
        """Drop the totals from the day of whatever came late, or of a clock that was set back, to be summed anew."""
        zone = self._history.site.local_time
        is_due = summing.c.late_s.is_not(None) | (summing.c.summed_s > now_s)
        with self._database.reading() as connection:
            if not connection.scalar(sa.select(is_due)):
                return
        with self._database.writing() as connection:
            state = connection.execute(summing.select().with_for_update()).one()
            day = day_at(min(now_s, now_s if state.late_s is None else state.late_s), zone)
            if (expired_s := connection.scalar(sa.select(expiry.c.before_s))) is not None:
                day = max(day, day_at(expired_s, zone) + 1)  # A day that has lost positions keeps its totals.
            summed_s = min(state.summed_s, midnight_s(day, zone))
            if summed_s < state.summed_s:
                keep_days(connection, -math.inf, day)
            connection.execute(summing.update().values(stamp=state.stamp + 1, summed_s=summed_s, late_s=None))
