"""Changing the assets, and keeping the registry in step with the history's database."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext

import sqlalchemy as sa

from crossfix.fusion_server.assets.changes import Draft
from crossfix.fusion_server.assets.edits import Edit
from crossfix.fusion_server.assets.ledger import Ledger
from crossfix.fusion_server.assets.registry import Registry
from crossfix.fusion_server.history.assets import read_ledger, read_stamp, write_ledger
from crossfix.fusion_server.history.database import Database
from crossfix.fusion_server.history.polling import poll, unless_away
from crossfix.fusion_server.history.totals import note_late
from crossfix.shared.errors import InputError

MAX_ASSETS = 100_000
#: A server learns of another's changes within this time.
POLL_S = 1.0


class AssetKeeper:
    """Safe to use from any thread. With no database, changes last until the server stops."""

    def __init__(self, registry: Registry, database: Database | None, utc_s: Callable[[], float] = time.time) -> None:
        self._registry, self._database, self._utc_s = registry, database, utc_s
        self._stamp: int | None = None  # That of the stored assets that are in the registry.
        self._lock, self._stop = threading.Lock(), threading.Event()
        if database:
            poll("assets", lambda: self._refresh(database), POLL_S, database, self._stop)

    @contextmanager
    def changing(self) -> Iterator[Draft]:
        """Give a draft of the newest assets, and take all of its changes unless the block raises."""
        with self._lock:
            with self._database.writing() if self._database else nullcontext() as connection:
                if connection:
                    self._load(connection, read_stamp(connection, lock=True))
                before, stamp = self._registry.stored, self._stamp
                yield (draft := Draft(before, self._registry.site_names, self._utc_s()))
                _check_size(draft.ledger)
                if draft.ledger == before:
                    return
                if connection:
                    stamp = write_ledger(connection, before, draft.ledger)
                    note_late(connection, draft.since_s)
            self._stamp = stamp
            self._registry.adopt(draft.ledger.copy())

    def edit(self, edits: Mapping[str, Edit | None]) -> int:
        """Make all of some changes or none: see `Draft.edit`."""
        with self.changing() as draft:
            return draft.edit(edits)

    def close(self) -> None:
        """Stop looking for other servers' changes."""
        self._stop.set()

    def _refresh(self, database: Database) -> None:
        with unless_away(), database.reading() as connection, self._lock:
            self._load(connection, read_stamp(connection))

    def _load(self, connection: sa.Connection, stamp: int) -> None:
        if stamp != self._stamp:
            self._registry.adopt(read_ledger(connection))
            self._stamp = stamp


def _check_size(ledger: Ledger) -> None:
    if (count := len(ledger.assets)) > MAX_ASSETS:
        raise InputError(f"that would make {count:,} assets, and a site may have {MAX_ASSETS:,}: remove former ones")
