"""Deleting a tag from the files that have been left beside a history."""

import glob
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from sqlalchemy.exc import SQLAlchemyError

from crossfix.fusion_server.assets.ledger import Period
from crossfix.fusion_server.history.database import describe
from crossfix.fusion_server.history.spool import erase_from_file
from crossfix.fusion_server.history.sqlite_file import log_files
from crossfix.fusion_server.history.store import Store
from crossfix.fusion_server.outputs.outbox import erase_letters, outbox_beside
from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import partial_files

#: A file that has been written within this time may be some process's work in hand.
IDLE_S = 60.0


def erase_leftovers(beside: Path, period: Period, utc_s: float) -> list[str]:
    """Delete a period's rows up to some time, and keep all others. Say of each file that may still hold some, why."""
    outbox, failures = outbox_beside(beside), []
    work = {path: partial(_erase_displaced, path, period, utc_s) for path in _named(beside, ".displaced-*[0-9]")}
    work |= {path: partial(erase_from_file, path, period, utc_s) for path in _named(beside, ".unwritten-*.json")}
    work |= {path: partial(path.unlink, missing_ok=True) for path in partial_files(beside) if _is_idle(path)}
    if outbox.exists() and _is_idle(log_files(outbox)[0]):  # One that is in use is told of deletions by its server.
        work[outbox] = partial(erase_letters, outbox, period)
    for path, erase in work.items():
        try:
            erase()
        except (SQLAlchemyError, InputError, OSError) as error:
            failures.append(f"{path}: {describe(error)}")
    return failures


def _erase_displaced(path: Path, period: Period, utc_s: float) -> None:
    store = Store(str(path))
    with closing(store.database):
        store.erase(period, utc_s, asset_too=True)
        if store.database.file and store.database.file.log_holds_deleted:
            raise InputError("another program is reading it")


def _named(beside: Path, suffix: str) -> list[Path]:
    return sorted(beside.parent.glob(glob.escape(beside.name) + suffix))


def _is_idle(path: Path) -> bool:
    try:
        return abs(time.time() - path.stat().st_mtime) > IDLE_S
    except FileNotFoundError:
        return True
