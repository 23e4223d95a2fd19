"""What only an SQLite history needs: a private file, a watch on it, and leaving no trace of deleted rows."""

import logging
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import staged

log = logging.getLogger(__name__)

#: How long a statement waits for a lock.
TIMEOUT_S = 3
_PRAGMAS = ("journal_mode = WAL", "synchronous = NORMAL", "secure_delete = ON", "wal_autocheckpoint = 10000")


def log_files(path: Path) -> list[Path]:
    """Return a database's write-ahead log and that log's index. Beside another database they would corrupt it."""
    return [path.with_name(path.name + suffix) for suffix in ("-wal", "-shm")]


def copy_into(connection: sa.Connection, empty_file: Path) -> None:
    """Write a database as it is at one moment, its write-ahead log included, while others go on using it."""
    connection.exec_driver_sql("VACUUM INTO ?", (str(empty_file),))


class SqliteFile:
    """The file of a history that is being served.

    SQLite goes on writing to a file that has been removed or replaced, where the rows last only as long as it is open.
    So one connection is kept open, through which they can be rescued.
    """

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._create()
        self.engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(self.path)), connect_args={"timeout": TIMEOUT_S}, hide_parameters=True
        )
        sa.event.listen(self.engine, "connect", _tune)
        #: Whether the log may hold deleted rows. At first it may, since the last run may have stopped too soon.
        self.log_holds_deleted = True
        self._scrubbing = threading.Lock()  # Of two checkpoints at once, one would fail.
        self._kept: sa.Connection | None = None
        self._identities: dict[Path, tuple[int, int] | None] = {}

    @property
    def moved(self) -> bool:
        """Whether one of the files that are open is no longer at its path."""
        return any(_identity(path) != identity for path, identity in self._identities.items())

    def hold(self) -> None:
        """Open the file, and note which one it is."""
        if self._kept is None:
            self._create()
            connection = self.engine.connect()
            connection.exec_driver_sql("PRAGMA schema_version").all()  # The first read opens the log.
            self._kept = connection
            self._identities = {path: _identity(path) for path in (self.path, *log_files(self.path))}

    def rescue(self) -> None:
        """Save the rows of a file that has moved: at its path if that is free, or else beside the new file."""
        assert self._kept is not None
        self._kept.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
        if _identity(self.path) == self._identities[self.path]:
            log.warning("the write-ahead log of %s was removed while in use; its rows are now in that file", self.path)
        else:
            for path in log_files(self.path):
                if _identity(path) == self._identities[path]:
                    path.unlink(missing_ok=True)
            replaced = self.path.exists() and self.path.stat().st_size > 0
            target = self.path.with_name(f"{self.path.name}.displaced-{time.time_ns()}") if replaced else self.path
            with staged(target, private=True) as partial:
                copy_into(self._kept, partial)
            what = "replaced" if replaced else "removed"
            log.warning("the history %s was %s while in use; all its rows are saved as %s", self.path, what, target)
        self.close()

    def scrub(self) -> None:
        """Rewrite the file without its deleted rows, and try to empty the log of them.

        `secure_delete` is not enough: when SQLite moves rows between pages, it leaves copies in their unused space.
        """
        with self._scrubbing:
            with self.engine.connect() as connection:
                connection.exec_driver_sql("VACUUM")
            self.log_holds_deleted = True
            self._empty_log(TIMEOUT_S)

    def finish_scrub(self) -> None:
        """Try again, without waiting, to empty a log that may hold deleted rows."""
        if self.log_holds_deleted and self._scrubbing.acquire(blocking=False):
            try:
                self._empty_log(0)
            finally:
                self._scrubbing.release()

    def close(self) -> None:
        """Close the file. `hold` opens whatever is at the path then."""
        if self._kept is not None:
            self._kept.close()
        self.engine.dispose()
        self._kept, self._identities = None, {}

    def _empty_log(self, wait_s: float) -> None:
        """Move the log into the file and cut it to nothing, unless a reader still needs the old pages."""
        with self.engine.connect() as connection:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {wait_s * 1000:.0f}")
            try:
                self.log_holds_deleted = bool(connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar())
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {TIMEOUT_S * 1000}")

    def _create(self) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if not self.path.exists():
                self.path.touch(mode=0o600)  # Positions are personal data. SQLite gives its log the same mode.
        except OSError as error:
            raise InputError(f"cannot keep history in {self.path}: {error.strerror}") from error
        if self.path.is_dir():
            raise InputError(f"cannot keep history in {self.path}: it is a folder. Name a file in it")


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def _tune(connection: Any, _record: Any) -> None:
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
