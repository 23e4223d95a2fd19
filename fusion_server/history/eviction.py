"""Taking the database's locks from a server that hangs in the middle of a write."""

import logging
import socket
import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import psutil
import sqlalchemy as sa

from crossfix.fusion_server.history.database import Database, application_name
from crossfix.fusion_server.history.lease import SEAT_CHARACTERS

log = logging.getLogger(__name__)

#: An SQLite file that stays locked for this long is taken to be held by the server that hangs.
LOCKED_S = 0.2
_END_SESSIONS = sa.text("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = :name")


def has_ended(writer: sa.Row[Any]) -> bool:
    """Say whether a row of `crossfix_writers` is that of a process on this machine which no longer runs."""
    try:
        return writer.host == socket.gethostname() and psutil.Process(writer.pid).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


def evict(database: Database, writer: sa.Row[Any], other_files: Iterable[Path], *, has_broker: bool) -> None:
    """Free what a writer whose lease has run out holds of a database, and of other SQLite files that it shares.

    PostgreSQL ends its sessions. A lock on a file ends only with its process, so that is killed. With no broker to
    hear it by, a server that runs may only be in a long write, and is left alone.
    """
    files = [*other_files, *([database.file.path] if database.file else [])]
    if not database.file:
        with database.engine.connect() as connection:
            connection.execute(_END_SESSIONS, {"name": application_name(writer.id[SEAT_CHARACTERS:])})
    if writer.host != socket.gethostname() or has_ended(writer):
        return
    with suppress(psutil.Error):  # The claim then fails, which is reported.
        process = psutil.Process(writer.pid)
        if not has_broker and process.status() != psutil.STATUS_STOPPED:
            return
        # A process that has merely been given the same number has none of them open.
        opened = {Path(file.path) for file in process.open_files()} if process != psutil.Process() else set()
        if locked := next((path for path in files if path.resolve() in opened and _is_locked(path)), None):
            log.warning("killing the server that hangs (process %d), as it keeps %s locked", writer.pid, locked)
            process.kill()


def _is_locked(path: Path) -> bool:
    with closing(sqlite3.connect(path, timeout=LOCKED_S)) as connection:
        try:
            connection.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            return error.sqlite_errorname.startswith("SQLITE_BUSY")
    return False
