"""Numbering events, and reading them back from where a client left off."""

import threading
from collections import deque
from collections.abc import Sequence
from itertools import takewhile

from crossfix.fusion_server.assets.ledger import Period
from crossfix.fusion_server.assets.registry import Registry
from crossfix.fusion_server.history.store import Filter, Store
from crossfix.fusion_server.history.writer import HistoryWriter
from crossfix.fusion_server.tags.forgotten import Forgotten
from crossfix.fusion_server.tags.records import Event

MAX_RECENT = 20_000


class EventLog:
    """A server that makes all of a site's events numbers them itself, so that they flow with the database away.

    Its ids start from the time in microseconds, or from the last one stored if that is higher, so none comes twice.
    """

    def __init__(self, store: Store | None, assets: Registry, last_id: int) -> None:
        self.last_id = self._given_id = last_id
        self._store, self._assets = store, assets
        self._recent: deque[Event] = deque()
        self._complete_after = last_id  # Every later event is in `_recent`.
        self._lock = threading.Lock()

    def add(self, events: Sequence[Event]) -> None:
        """Take new events, before the history does. Give them their ids."""
        for event in events:
            event["id"] = self._given_id = self._given_id + 1

    def release(self, added: Sequence[Event]) -> Sequence[Event]:
        """Let readers have some events that were added. Return those that are new to readers since the last call."""
        if added:
            with self._lock:
                self._recent += added
                self.last_id = added[-1]["id"]
                while len(self._recent) > MAX_RECENT:
                    self._complete_after = self._recent.popleft()["id"]
        return added

    def newest_id(self) -> int:
        """Return an id that all events from now on will follow."""
        return self.last_id

    def needs_database(self, after: int) -> bool:
        """Whether `read` would block on a query."""
        return self._store is not None and after < self._complete_after

    def read(self, wanted: Filter, after: int, limit: int, *, newest_first: bool = False) -> list[Event]:
        """Return the first events that follow an id, or the last ones, with the names of their tags' bearers."""
        with self._lock:
            recent = list(takewhile(lambda event: event["id"] > after, reversed(self._recent)))[::-1]
            stored_too = self.needs_database(after)
        found = {event["id"]: event for event in recent if wanted.admits(event)}
        if stored_too and self._store:
            stored = self._store.events(wanted, after, limit, newest_first=newest_first)
            found |= {event["id"]: event for event in stored}
        events = [found[number] for number in sorted(found, reverse=newest_first)[:limit]]
        return [{**event, "name": self._assets.at(event["tag"], event["time_s"]).name} for event in events]

    def follow(self, wanted: Filter, after: int, limit: int) -> tuple[list[Event], int]:
        """Return the first events that follow an id, and the id after which to ask next."""
        newest_id = self.last_id
        events = self.read(wanted, after, limit)
        return events, max(events[-1]["id"] if events else after, newest_id if len(events) < limit else 0)

    def forget(self, tag: str) -> None:
        """Drop a tag's events from memory."""
        self.forget_period(Period(tag))

    def forget_period(self, period: Period) -> None:
        """Drop the events of one period of a tag from memory."""
        with self._lock:
            self._recent = deque(event for event in self._recent if not period.holds(event["tag"], event["time_s"]))
            if len(self._assets.ledger.periods.get(period.tag, ())) > 1:  # The history may keep other bearers' events.
                self._complete_after = self.last_id


class SharedEventLog(EventLog):
    """The database numbers the events of several workers, and is the only place where they can be read in order."""

    def __init__(self, history: HistoryWriter, assets: Registry, forgotten: Forgotten) -> None:
        super().__init__(history.store, assets, last_id=0)
        self._history, self._forgotten = history, forgotten

    def add(self, events: Sequence[Event]) -> None:
        """Leave new events to the history."""

    def release(self, added: Sequence[Event]) -> Sequence[Event]:
        """Return the events that the history has stored since the last call."""
        return [
            each for each in self._history.take_numbered() if not self._forgotten.covers(each["tag"], each["time_s"])
        ]

    def newest_id(self) -> int:
        """See `EventLog`."""
        return self._history.store.last_event_id()

    def needs_database(self, after: int) -> bool:
        """See `EventLog`."""
        return True
