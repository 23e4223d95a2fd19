"""Keeping in the history how far the outbox has got, so that any server can go on from there.

The outbox is a file on one machine. Letters can be made again from the history's events and alerts, so it is enough to
store which have been delivered.
"""

import math
import threading
from collections.abc import Collection, Mapping
from contextlib import suppress

from sqlalchemy.exc import SQLAlchemyError

from crossfix.fusion_server.history.deliveries import Delivered, add_deliveries, move_deliveries, read_deliveries
from crossfix.fusion_server.outputs.outbox import Letter, Outbox
from crossfix.fusion_server.view import HistoryView

#: An event or an alert may reach the outbox this long after its time.
LATE_S = 60.0


class Progress:
    """Any thread may use it. `types` gives the types of letter that each receiver takes."""

    def __init__(self, history: HistoryView, outbox: Outbox, types: Mapping[str, Collection[str]]) -> None:
        self._history, self._database, self._outbox, self._types = history, history.store.database, outbox, types
        self._had: dict[str, Delivered] = {}
        #: By receiver, its `Delivered.since_s`, and the number of the last letter of which the history knows.
        self._since_s: dict[str, float] = {}
        self._stored = dict.fromkeys(types, 0)
        self._lock = threading.Lock()

    def load(self) -> float | None:
        """Return from when on letters may be owed, unless no server has had any of these receivers."""
        with self._database.reading() as connection:
            self._had = {name: had for name, had in read_deliveries(connection).items() if name in self._types}
        self._since_s = {name: had.since_s for name, had in self._had.items()}
        return min(self._since_s.values(), default=None)

    def take_up(self, letters: list[Letter], marks: Mapping[str, int]) -> None:
        """Add the letters that the outbox lacks, and have each receiver pass over those that it has had."""
        present, newest = {heading.id for heading in self._outbox.headings(0, math.inf)}, self._outbox.newest
        self._outbox.add([letter for letter in letters if letter.id not in present], marks)
        for name in self._types:
            had, waiting = self._had.pop(name, None), self._outbox.headings(self._outbox.mark(name) or 0, math.inf)
            self._outbox.passed_over[name] = {
                number
                for number, id, time_s in waiting
                if (time_s < had.since_s or id in had.ids if had else number > newest)
            }

    def is_behind(self, letters: list[Letter]) -> bool:
        """Say whether `advance` must be called for some new letters, as the history would count them as delivered."""
        return any(letter.time_s < max(self._since_s.values(), default=-math.inf) for letter in letters)

    def store(self, name: str) -> bool:
        """Store what a receiver has taken, and say whether that went through. If not, the next call stores it."""
        if not self._history.healthy or self._database.closed:
            return False
        with suppress(SQLAlchemyError), self._lock:  # The history's writer tells of that.
            taken = self._outbox.mark(name) or 0
            if headings := self._outbox.headings(self._stored[name], taken, self._since_s.get(name, -math.inf)):
                with self._database.writing() as connection:
                    add_deliveries(connection, name, (heading[1:] for heading in headings))
            self._stored[name] = taken
            return True
        return False

    def advance(self, utc_s: float) -> dict[str, int]:
        """Move each receiver's `since_s` on. Return the number of the last letter of which the history knows."""
        if all(map(self.store, self._types)):
            since_s = {
                name: min(
                    max(self._since_s.get(name, utc_s), utc_s - LATE_S),
                    utc_s,
                    self._outbox.oldest_waiting_s(name, types),
                )
                for name, types in self._types.items()
            }
            with suppress(SQLAlchemyError):
                with self._database.writing() as connection:
                    move_deliveries(connection, since_s)
                self._since_s = since_s
        return self._stored
