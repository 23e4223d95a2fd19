"""Adding to the audit and searching it. Nothing changes or removes a stored entry."""

import logging
import secrets
import threading
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from crossfix.fusion_server.audit.entries import REFUSALS, Action, Entry
from crossfix.fusion_server.history.database import Database, RefusedError, describe
from crossfix.fusion_server.history.memory import MemoryDatabase
from crossfix.fusion_server.history.schema import audit
from crossfix.fusion_server.history.sql import among, insert_new, records
from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import write_files

log = logging.getLogger(__name__)

RETRY_S = 2.0
#: At most this many entries are kept in memory: all of them with no history, or those that wait for the database.
MAX_IN_MEMORY = 100_000

#: An entry's time, and a random number that sets it apart from other servers' entries of that time.
Key = tuple[float, int]


class AuditFilter(NamedTuple):
    """Which entries are wanted. None is "any"."""

    who: str | None = None
    action: Action | None = None
    #: Of tags and assets. They also admit the readings and exports of many tags, which may have held these.
    ids: Collection[str] | None = None
    start_s: float | None = None
    end_s: float | None = None
    #: Each of these casefolded words must be in an entry, unless the ids given with the word admit it.
    words: Mapping[str, Collection[str]] = {}

    def conditions(self, connection: sa.Connection) -> list[sa.ColumnElement[bool]]:
        """Say the filter in SQL."""
        conditions: list[sa.ColumnElement[bool]] = [
            audit.c.words.contains(word, autoescape=True) | _concerns(connection, ids)
            for word, ids in self.words.items()
        ]
        if self.who is not None:
            conditions.append(audit.c.words.startswith(self.who.casefold() + "\n", autoescape=True))
        if self.action is not None:
            conditions.append(audit.c.action == self.action)
        if self.ids is not None:
            conditions.append(_concerns(connection, self.ids))
        if self.start_s is not None:
            conditions.append(audit.c.time_s >= self.start_s)
        if self.end_s is not None:
            conditions.append(audit.c.time_s < self.end_s)
        return conditions


class Trail:
    """Safe to use from any thread. While the database is away, entries wait in memory and in files `beside` it."""

    def __init__(self, database: Database | MemoryDatabase, beside: Path | None = None) -> None:
        self._database = database
        self._folder = beside and beside.with_name(beside.name + ".unwritten-audit")
        self._waiting: dict[int, Entry] = {}  # By nonce.
        self._lock, self._added = threading.Lock(), 0
        for path in self._folder.glob("[0-9]*.json") if self._folder else ():
            try:
                self._wait(int(path.stem), Entry(**orjson.loads(path.read_bytes())))
            except (OSError, ValueError, TypeError) as error:
                log.error("the audit's entry in %s cannot be read: %s", path, error)

    def record(self, entry: Entry) -> None:
        """Keep an entry. It is on the disk when this returns, unless no disk takes it."""
        nonce = secrets.randbits(53)
        if self._waiting or not self._store({nonce: entry}):
            if self._folder and len(self._waiting) < MAX_IN_MEMORY:
                with suppress(OSError, InputError):  # Memory has it.
                    self._folder.mkdir(mode=0o700, exist_ok=True)
                    write_files({self._folder / f"{nonce}.json": orjson.dumps(entry._asdict())}, private=True)
            self._wait(nonce, entry)

    def read(self, wanted: AuditFilter, before: Key | None, limit: int) -> list[dict[str, Any]]:
        """Return the newest entries that come before a key, each with its `nonce`."""
        query = sa.select(*(audit.c[name] for name in (*Entry._fields, "nonce")))
        if before is not None:
            query = query.where(audit.c.time_s <= before[0], sa.tuple_(*audit.primary_key) < before)
        query = query.order_by(audit.c.time_s.desc(), audit.c.nonce.desc()).limit(limit)
        with self._database.reading() as connection:
            return records(connection, query.where(*wanted.conditions(connection)))

    def _store(self, entries: Mapping[int, Entry]) -> bool:
        """Say whether the entries are stored. Storing one twice does no harm."""
        try:
            with self._database.writing() as connection:
                insert_new(connection, audit, [_row(nonce, entry) for nonce, entry in entries.items()])
                self._added += 1
                if isinstance(self._database, MemoryDatabase) and self._added % 1000 == 0:
                    newest = sa.select(audit.c.time_s).order_by(audit.c.time_s.desc()).offset(MAX_IN_MEMORY).limit(1)
                    connection.execute(audit.delete().where(audit.c.time_s <= newest.scalar_subquery()))
        except (SQLAlchemyError, RefusedError) as error:
            if not self._waiting:
                log.error("the audit's entries wait until the history can be written: %s", describe(error))
            return False
        return True

    def _wait(self, nonce: int, entry: Entry) -> None:
        with self._lock:
            if len(self._waiting) >= MAX_IN_MEMORY:
                log.error("the audit has no room for this entry: %s %s at %.0f", entry.who, entry.action, entry.time_s)
                return
            if not self._waiting:
                self._retry_later()
            self._waiting[nonce] = entry

    def _retry_later(self) -> None:
        timer = threading.Timer(RETRY_S, self._retry)
        timer.name, timer.daemon = "audit", True
        timer.start()

    def _retry(self) -> None:
        if self._database.closed:
            return
        with self._lock:
            entries = dict(self._waiting)
        stored = entries if self._store(entries) else {}
        for nonce in stored if self._folder else ():
            with suppress(OSError):  # Another server may have been first.
                Path(self._folder or "", f"{nonce}.json").unlink()
        with self._lock:
            self._waiting = {nonce: entry for nonce, entry in self._waiting.items() if nonce not in stored}
            if self._waiting:
                self._retry_later()


def _concerns(connection: sa.Connection, ids: Collection[str]) -> sa.ColumnElement[bool]:
    return (among(connection, audit.c.tag, ids) | audit.c.any_tag) if ids else sa.false()


def _row(nonce: int, entry: Entry) -> dict[str, Any]:
    """`words` begins with the name and a line break, which is what the filter `who` looks for."""
    outcome = "refused" if entry.status in REFUSALS else "failed" if (entry.status or 0) >= 400 else None
    texts = [entry.who, entry.role, entry.action, entry.request, entry.address, entry.tag, entry.detail, outcome]
    return entry._asdict() | {"nonce": nonce, "words": "\n".join(filter(None, texts)).casefold()}
