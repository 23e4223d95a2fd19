"""Tags' secret keys. They go in through one route, and leave the server only for its database."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from crossfix.fusion_server.gateways.bthome import ReplayGuard
from crossfix.fusion_server.history import keys as stored
from crossfix.fusion_server.history.database import Database
from crossfix.fusion_server.history.polling import poll, unless_away
from crossfix.shared.errors import InputError

#: Each new private address is tried against every IRK.
MAX_KEYED_TAGS = 10_000
#: A server learns of another's changes within this time, and stores how far the counters have come.
POLL_S = 1.0


@dataclass(frozen=True)
class TagKeys:
    """One tag's keys. Printing it shows neither."""

    #: The identity resolving key, which tells a device's changing addresses.
    irk: bytes | None = field(default=None, repr=False)
    bthome_key: bytes | None = field(default=None, repr=False)
    #: It changes whenever `bthome_key` is entered, which lets the tag's counter start again.
    entry: int = 0
    guard: ReplayGuard = field(default_factory=ReplayGuard, compare=False)


class KeyRing:
    """Safe to use from any thread. With no database, keys last until the server stops."""

    def __init__(self, database: Database | None) -> None:
        #: It is replaced and never changed.
        self.by_tag: dict[str, TagKeys] = {}
        self._database, self._lock, self._stop = database, threading.Lock(), threading.Event()
        self._stamp: tuple[int, int] | None = None
        #: By tag, the counter that the database has.
        self._stored: dict[str, int] = {}
        self._discarded: set[str] = set()
        if database:
            poll("keys", lambda: self._synchronise(database), POLL_S, database, self._stop)

    def enter(self, tag: str, keys: Mapping[str, bytes | None]) -> None:
        """Replace a tag's `irk`, its `bthome_key` or both. None removes one."""
        with self._lock:
            if tag not in self.by_tag and any(keys.values()) and len(self.by_tag) >= MAX_KEYED_TAGS:
                raise InputError(f"at most {MAX_KEYED_TAGS:,} tags may have keys")
            if self._database:
                with self._database.writing() as connection:
                    stored.write_keys(connection, tag, keys)
                with self._database.reading() as connection:
                    self._load(stored.read_stamp(connection), stored.read_keys(connection))
                if self._database.file and None in keys.values():
                    self._database.file.scrub()
                return
            own = self.by_tag.get(tag, TagKeys())
            own = replace(own, irk=keys.get("irk", own.irk))
            if "bthome_key" in keys:
                own = replace(own, bthome_key=keys["bthome_key"], guard=ReplayGuard())
            by_tag = self.by_tag | {tag: own}
            self.by_tag = {tag: each for tag, each in by_tag.items() if each.irk or each.bthome_key}

    def discard(self, tag: str) -> None:
        """Remove a tag's keys, without waiting for the database."""
        if tag in self.by_tag:
            self._discarded.add(tag)
            if not self._database:
                self._remove_discarded()

    def close(self) -> None:
        """Store the counters, and stop looking for other servers' changes."""
        self._stop.set()
        if self._database and not self._database.closed and self._advanced():
            self._refresh(self._database)

    def _synchronise(self, database: Database) -> None:
        self._refresh(database)
        with unless_away():
            self._remove_discarded()

    def _remove_discarded(self) -> None:
        for tag in self._discarded.copy():
            self.enter(tag, {"irk": None, "bthome_key": None})
            self._discarded.remove(tag)

    def _refresh(self, database: Database) -> None:
        with unless_away(), self._lock:
            if advanced := self._advanced():
                with database.writing() as connection:
                    stored.write_counters(connection, advanced)
                self._stored |= {tag: counter for tag, _, counter in advanced}
            with database.reading() as connection:
                if (stamp := stored.read_stamp(connection)) != self._stamp:
                    self._load(stamp, stored.read_keys(connection))

    def _advanced(self) -> list[tuple[str, int, int]]:
        """Return the tag, entry and counter of each key whose counter has risen since it was stored."""
        counters = ((tag, own.entry, own.guard.highest) for tag, own in self.by_tag.items())
        return [each for each in counters if each[2] > self._stored.get(each[0], -1)]

    def _load(self, stamp: tuple[int, int], rows: list[stored.Row]) -> None:
        by_tag = {}
        for tag, irk, bthome_key, entry, counter in rows:
            before = self.by_tag.get(tag)
            guard = before.guard if before and before.entry == entry else ReplayGuard(counter)
            by_tag[tag] = TagKeys(irk, bthome_key, entry, guard)
        self.by_tag, self._stored, self._stamp = by_tag, {row.tag: row.counter for row in rows}, stamp
