"""Changing the assets, and keeping the registry in step with the history's database."""

import threading
from collections.abc import Mapping
from contextlib import suppress

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from crossfix.fusion_server.assets.edits import Edit
from crossfix.fusion_server.assets.registry import UNKNOWN, Asset, Registry
from crossfix.fusion_server.history.assets import read_assets, read_stamp, write_assets
from crossfix.fusion_server.history.database import Database, RefusedError
from crossfix.shared.errors import InputError

MAX_ASSETS = 100_000
#: A server learns of another's changes within this time.
POLL_S = 1.0


class InUseError(InputError):
    """An asset that was to be new is there already."""


class AssetKeeper:
    """Safe to use from any thread. With no database, changes last until the server stops."""

    def __init__(self, registry: Registry, database: Database | None) -> None:
        self._registry, self._database = registry, database
        self._stamp: int | None = None  # That of the stored assets that are in the registry.
        self._lock, self._stop = threading.Lock(), threading.Event()
        if database:
            self._refresh(database)
            threading.Thread(target=self._poll, args=[database], name="assets", daemon=True).start()

    def edit(self, edits: Mapping[str, Edit | None], *, only_new: bool = False) -> int:
        """Make all of some changes or none, and return how many assets differ. None removes a tag's asset.

        With `only_new`, raise `InUseError` for a tag that has a name, a kind or a label already.
        """
        with self._lock:
            if self._database is None:
                changes = self._changes(edits, only_new)
            else:
                with self._database.writing() as connection:
                    self._load(connection, read_stamp(connection, lock=True))
                    changes = self._changes(edits, only_new)
                    stamp = write_assets(connection, changes) if changes else self._stamp
                self._stamp = stamp
            self._registry.update(changes)
        return len(changes)

    def close(self) -> None:
        """Stop looking for other servers' changes."""
        self._stop.set()

    def _changes(self, edits: Mapping[str, Edit | None], only_new: bool) -> dict[str, Asset]:
        entered, changes = self._registry.entered, {}
        for tag, edit in edits.items():
            if only_new and (asset := self._registry.by_tag.get(tag)):
                raise InUseError(f"the id {tag} is in use" + (f" by “{asset.name}”" if asset.name else ""))
            before = entered.get(tag, UNKNOWN)
            asset = UNKNOWN if edit is None else edit.applied_to(tag, before)
            if asset.name == self._registry.site_names.get(tag):  # So a later change in the site file still shows.
                asset = asset._replace(name=None)
            if asset != before:
                changes[tag] = asset
        if (count := sum(map(any, (entered | changes).values()))) > MAX_ASSETS:
            raise InputError(f"that would make {count:,} assets, and a site may have {MAX_ASSETS:,}")
        return changes

    def _poll(self, database: Database) -> None:
        while not self._stop.wait(POLL_S) and not database.closed:
            self._refresh(database)

    def _refresh(self, database: Database) -> None:
        # The history's writer reports a database that is away. The names in memory serve meanwhile.
        with suppress(SQLAlchemyError, RefusedError), database.reading() as connection, self._lock:
            self._load(connection, read_stamp(connection))

    def _load(self, connection: sa.Connection, stamp: int) -> None:
        if stamp != self._stamp:
            self._registry.update(dict.fromkeys(self._registry.entered, UNKNOWN) | read_assets(connection))
            self._stamp = stamp
