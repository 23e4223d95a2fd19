"""The thread that writes the history, so that a slow or absent database never holds up a fix."""

import logging
import threading
import time
from collections import deque

from sqlalchemy.exc import SQLAlchemyError

from crossfix.fusion_server.history.sampler import Sampler
from crossfix.fusion_server.history.store import Changes, Store
from crossfix.fusion_server.outputs import News, Output
from crossfix.fusion_server.records import Event
from crossfix.shared.errors import InputError
from crossfix.shared.site import Site
from crossfix.shared.transport.drops import Drops

log = logging.getLogger(__name__)

FLUSH_S = 0.2
RETRY_S = 1.0
EXPIRY_INTERVAL_S = 60.0
#: A write that takes this long counts as failing.
STUCK_S = 10.0
#: While the database is away, this many positions and as many events wait. Past that, the oldest are dropped.
MAX_WAITING = 50_000


class HistoryWriter(Output):
    """Takes changes from the fusion thread, and stores them a few times a second."""

    def __init__(self, store: Store, site: Site, drops: Drops) -> None:
        self.store, self.site = store, site
        self._sampler = Sampler()
        #: Events that the database has numbered, for the fusion thread to publish.
        self._numbered: deque[Event] = deque()
        self.written = 0
        self._retention_s = site.history.retention_days * 86_400
        self._drops = drops
        self._waiting = Changes()
        self._lock = threading.Lock()  # Guards `_waiting`.
        self._writing = threading.Lock()
        self._stop = threading.Event()
        self._problem: str | None = None
        self._done_s = time.monotonic()
        self._expiry_due_s = 0.0
        self._thread = threading.Thread(target=self._run, name="history", daemon=True)
        self._thread.start()

    @property
    def healthy(self) -> bool:
        """Whether the last write went through, and none is stuck."""
        return self._problem is None and time.monotonic() < self._done_s + STUCK_S

    @property
    def backlog(self) -> int:
        """The number of rows that wait."""
        return len(self._waiting.samples) + len(self._waiting.events)

    def send(self, news: News) -> tuple[()]:
        """Queue what is to be stored of some news."""
        if changes := self._sampler.changes(news, self.site.history.sample_s):
            self._add(changes)
        return ()

    def take_numbered(self) -> list[Event]:
        """Return the events to which the database has given ids since the last call."""
        return [self._numbered.popleft() for _ in range(len(self._numbered))]

    def _add(self, changes: Changes) -> None:
        """Queue changes."""
        with self._lock:
            waiting = self._waiting
            waiting.extend(changes)
            for rows in (waiting.samples, waiting.events):
                if len(rows) > MAX_WAITING:
                    excess = len(rows) - MAX_WAITING * 9 // 10
                    self._drops.count("history_full", excess, "the history is too far behind; its oldest rows are lost")
                    del rows[:excess]
            if len(waiting.presence) > 2 * MAX_WAITING:
                waiting.presence = dict(list(waiting.presence.items())[-MAX_WAITING:])

    def erase(self, tag: str) -> int:
        """Store what waits, then delete all of a tag. Return the number of rows."""
        with self._writing:
            self._flush()
            return self.store.erase(tag)

    def close(self) -> None:
        """Store what waits, and stop."""
        self._stop.set()
        self._thread.join(STUCK_S / 2)
        self.store.engine.dispose()

    def _run(self) -> None:
        stopping = False
        while not stopping:
            stopping = self._stop.wait(RETRY_S if self._problem else FLUSH_S)
            try:
                with self._writing:
                    self._work()
            except (SQLAlchemyError, InputError) as error:
                problem = describe(error)
                if self._problem is None:
                    log.error("cannot write the history; positions go on, and rows wait in memory: %s", problem)
                self._problem = problem
            else:
                if self._problem:
                    log.info("the history is being written again")
                self._problem = None
            self._done_s = time.monotonic()

    def _work(self) -> None:
        # Expiry comes first, since on a full disk it is what makes room.
        if time.monotonic() >= self._expiry_due_s and not self.store.expire(time.time() - self._retention_s):
            self._expiry_due_s = time.monotonic() + EXPIRY_INTERVAL_S
        if not self._flush():
            self.store.last_event_id()  # Shows that an idle database is still there.

    def _flush(self) -> bool:
        with self._lock:
            changes, self._waiting = self._waiting, Changes()
        if not changes:
            return False
        try:
            self._numbered += self.store.write(changes)
        except (SQLAlchemyError, InputError):
            with self._lock:
                changes.extend(self._waiting)
                self._waiting = changes
            raise
        self.written += len(changes.samples) + len(changes.events)
        return True


def describe(error: Exception) -> str:
    """Return the driver's own words for a failure, without the statement."""
    return str(getattr(error, "orig", None) or error).partition("\n")[0]
