"""The thread that writes the history, so that a slow or absent database never holds up a fix."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy.exc import SQLAlchemyError

from crossfix.fusion_server.alerts.record import Alert, named
from crossfix.fusion_server.assets.ledger import Period
from crossfix.fusion_server.history.changes import Changes
from crossfix.fusion_server.history.claim import BEAT_S, Claim
from crossfix.fusion_server.history.database import RefusedError, describe, files_beside
from crossfix.fusion_server.history.expiry import Expiry
from crossfix.fusion_server.history.leftovers import erase_leftovers
from crossfix.fusion_server.history.sampler import HistorySampler
from crossfix.fusion_server.history.spool import Spool
from crossfix.fusion_server.history.store import Store
from crossfix.fusion_server.outputs import News, Output
from crossfix.fusion_server.tags.records import Event
from crossfix.shared.errors import InputError
from crossfix.shared.site import Site
from crossfix.shared.transport.drops import Drops

log = logging.getLogger(__name__)

FLUSH_S = 0.2
#: Writes that something waits for are at least this far apart.
HURRIED_S = 0.02
RETRY_S = 1.0
#: A write that takes this long counts as failing.
STUCK_S = 10.0
#: How long a stopping server waits for the database. Docker kills it after 10 s.
CLOSE_S = 5.0
#: While the database is away, rows go to a file of the spool when this many wait.
SPOOL_ROWS = 25_000
#: If the spool cannot take them, this many positions and as many events wait in memory, and older ones are dropped.
MAX_WAITING = 100_000


class Erased(NamedTuple):
    """How many positions and events were deleted, and each file that may still hold some, with the reason."""

    rows: int
    failures: list[str]


class HistoryWriter(Output):
    """Takes news from the fusion thread, and stores its samples and events a few times a second."""

    def __init__(
        self,
        store: Store,
        site: Site,
        drops: Drops,
        partitions: Sequence[int] | None = None,
        *,
        adopt: bool = False,
        claim: Claim | None = None,
        on_refusal: Callable[[], None] = lambda: None,
    ) -> None:
        """Claim some partitions (by default all) and start, or raise RefusedError. A standby brings its `claim`.

        If the database is away, the refusal can only come later. `on_refusal` is then called, and `failure` is set.
        """
        self.store = store
        #: Replace it to change `sample_s` or `retention_days`.
        self.site = site
        #: Raised in an overload. It does not hold for a site that stores every fix.
        self.least_sample_s = 0.0
        self.written = 0
        #: Why the writer had to stop, or lost rows as it closed.
        self.failure: InputError | None = None
        own, database = range(site.joining.partitions) if partitions is None else partitions, store.database
        self._drops, self._on_refusal = drops, on_refusal
        self._sampler, self.expiry = HistorySampler(), Expiry(store, leads=0 in own)
        #: The names of the server's other files begin with this path.
        self.beside = files_beside(database, site.name)
        self.claim = claim or Claim(database, site, own, adopt=adopt)
        self.lease, database.may_commit = self.claim.lease, self.claim.may_commit
        #: How many times rows have been queued, and how many of those are stored.
        self.queued = self.stored = 0
        self._spool = Spool(self.beside, site, own)
        self._claimed = self._ever_claimed = claim is not None
        self._is_replaced = False
        self._numbered: deque[Event] = deque()
        self._waiting, self._sending = Changes(), Changes()
        self._lock = threading.Lock()  # Guards `_waiting` and `_sending`.
        self._writing = threading.Lock()
        self._stop, self._hurry = threading.Event(), threading.Event()
        self._problem: str | None = None
        self._beat_due_s, self._done_s = 0.0, time.monotonic()
        self._attempt()  # At once, so that what the last run left in the spool is there when its tags are taken up.
        if self.failure:
            database.close()
            raise self.failure
        self._thread = threading.Thread(target=self._run, name="history", daemon=True)
        self._thread.start()

    @property
    def healthy(self) -> bool:
        """Whether the last write went through, and none is stuck."""
        return self._problem is None and time.monotonic() < self._done_s + STUCK_S

    @property
    def backlog(self) -> int:
        """The number of rows that wait in memory."""
        return self._waiting.rows + self._sending.rows

    def send(self, news: News) -> tuple[()]:
        """Queue what is to be stored of some news."""
        self.lease.note_step()
        sample_s = self.site.history.sample_s
        if changes := self._sampler.changes(news, sample_s and max(sample_s, self.least_sample_s)):
            self._queue(changes)
        return ()

    def hurry(self) -> None:
        """Have what is queued stored at once."""
        self._hurry.set()

    def keep_alerts(self, alerts: list[Alert]) -> None:
        """Queue new and changed alerts. Like every row, they are stored without their tags' names."""
        self._queue(Changes(alerts=[named(alert, {}) for alert in alerts]))

    def take_numbered(self) -> list[Event]:
        """Return the events to which the database has given ids since the last call."""
        return [self._numbered.popleft() for _ in range(len(self._numbered))]

    def erase(self, what: str | Period, utc_s: float) -> Erased:
        """Delete all of a tag, or of one period, up to some time, also from the files beside the history."""
        period = Period(what) if isinstance(what, str) else what
        if not period.is_all_time:  # Rows of earlier bearers may wait, and must not be kept out.
            with self._writing:
                self._spool.drain(self._write)
                self._flush(self._write)
        rows = self.store.erase(period, utc_s)
        with self._writing:
            self._spool.drain(self._write)
        return Erased(rows, erase_leftovers(self.beside, period, utc_s))

    def close(self) -> None:
        """Store what waits, in the database or else in the spool, and stop."""
        if self._stop.is_set():
            return
        self._queue(Changes(self._sampler.last_positions(math.inf)))
        self._stop.set()
        self.hurry()
        self._thread.join(CLOSE_S)
        self.expiry.report()
        unwritten = Changes()
        with self._lock:  # A write that is stuck may yet go through, but storing its rows twice does no harm.
            unwritten.extend(self._sending)
            unwritten.extend(self._waiting)
        # Or else they are another server's to store. A standby has made them again from what it had heard.
        if unwritten and (self._ever_claimed or not self.failure) and not self._is_replaced:
            try:
                path = self._spool.save(unwritten)
                log.warning("%d rows could not be written, and wait in %s for the next start", unwritten.rows, path)
            except InputError as error:
                self.failure = InputError(f"{unwritten.rows} rows are lost: the history is away, and {error}")
        if not self._thread.is_alive():
            self.store.database.close()

    def _queue(self, changes: Changes) -> None:
        with self._lock:
            self.queued += 1
            waiting = self._waiting
            waiting.extend(changes)
            for rows in (
                waiting.samples,
                waiting.events,
                waiting.alerts,
                waiting.moved,
                waiting.resumed,
                waiting.telemetry,
                waiting.presses,
            ):
                if len(rows) > MAX_WAITING:
                    excess = len(rows) - MAX_WAITING * 9 // 10
                    self._drops.count("history_full", excess, "the history is too far behind; its oldest rows are lost")
                    del rows[:excess]
            if len(waiting.presence) > 2 * MAX_WAITING:
                waiting.presence = dict(list(waiting.presence.items())[-MAX_WAITING:])

    def _run(self) -> None:
        stopping = False
        while not stopping and not self.failure:
            if not self._stop.wait(RETRY_S if self._problem else HURRIED_S):
                self._hurry.wait(0 if self._problem else FLUSH_S - HURRIED_S)
            self._hurry.clear()
            stopping = self._stop.is_set()
            self._attempt()
        if self._problem is None:
            with suppress(SQLAlchemyError):  # The claim then runs out by itself.
                self.claim.release()

    def _attempt(self) -> None:
        """Do the work that is due, and deal with any failure."""
        with self._writing:
            self.lease.is_held()  # It notices a pause before this attempt, which then counts as made after it.
            started_s = time.monotonic()
            try:
                self._work()
            except RefusedError as error:
                self._is_replaced, self.lease.lost = self.lease.lost, True
                self.failure, self._problem = error, str(error)
                self._on_refusal()
            except (SQLAlchemyError, InputError, OSError) as error:
                self.lease.note_failure(started_s)
                if self._problem is None:
                    log.error("cannot write the history; positions go on, and rows wait: %s", describe(error))
                self._problem, self._claimed = describe(error), False
                if self.backlog >= SPOOL_ROWS:
                    with suppress(InputError):  # They wait in memory for as long as there is room.
                        self._flush(self._spool.save)
            else:
                if self._problem:
                    log.info("the history is being written again")
                self._problem = None
        self._done_s = time.monotonic()

    def _work(self) -> None:
        database = self.store.database
        if self.lease.is_hung and not self._stop.is_set():  # Any write would renew the claim.
            return
        if not self._claimed or (database.file and database.file.moved):
            database.recover()
            self.claim.take()
            self._claimed = self._ever_claimed = True
        if self.lease.is_held():  # Expiry comes first, since on a full disk it is what makes room.
            self.expiry.step(self.site.history.retention_days, time.monotonic(), time.time())
        self._spool.drain(self._write)
        if self._waiting or time.monotonic() >= self._beat_due_s:
            queued = self.queued
            self._flush(self._write)  # An empty write renews the claim, and shows that the database is still there.
            self.stored, self._beat_due_s = queued, time.monotonic() + BEAT_S
        if database.file:
            database.file.finish_scrub()

    def _flush(self, write: Callable[[Changes], object]) -> None:
        """Hand over what waits. If that fails, it waits again."""
        with self._lock:
            self._sending, self._waiting = self._waiting, Changes()
        try:
            write(self._sending)
            self._sending = Changes()
        finally:
            with self._lock:
                self._sending.extend(self._waiting)
                self._sending, self._waiting = Changes(), self._sending

    def _write(self, changes: Changes) -> None:
        started_s = time.monotonic()
        self._numbered += self.store.write(changes, self.claim, self.site.building.floor_names)
        self.lease.note_renewal(started_s)
        self.written += changes.rows
