"""Keeping a copy in memory in step with what a site's other servers store."""

import threading
from collections.abc import Callable
from contextlib import suppress

from sqlalchemy.exc import SQLAlchemyError

from crossfix.fusion_server.history.database import Database, RefusedError
from crossfix.fusion_server.history.memory import MemoryDatabase


def unless_away() -> suppress:
    """Give up a block if the database is away. The history's writer reports that, and the copy serves meanwhile."""
    return suppress(SQLAlchemyError, RefusedError)


def poll(
    name: str, refresh: Callable[[], None], every_s: float, database: Database | MemoryDatabase, stop: threading.Event
) -> None:
    """Call `refresh` now, and then on a thread of that name until `stop` is set or the database is closed."""

    def repeat() -> None:
        while not stop.wait(every_s) and not database.closed:
            refresh()

    refresh()
    threading.Thread(target=repeat, name=name, daemon=True).start()
