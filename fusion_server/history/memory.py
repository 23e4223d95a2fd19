"""Where accounts and the audit are kept by a server that keeps no history."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from crossfix.fusion_server.history.schema import accounts, accounts_stamp, audit, guesses, sessions


class MemoryDatabase:
    """Stands in for a `Database`, with only the tables of accounts and of the audit."""

    closed = False

    def __init__(self) -> None:
        self._engine = sa.create_engine("sqlite://", poolclass=sa.StaticPool, connect_args={"check_same_thread": False})
        self._lock, self._prepared = threading.Lock(), False

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """Give the one connection, in a transaction."""
        with self._lock:
            if not self._prepared:
                accounts.metadata.create_all(self._engine, [accounts, accounts_stamp, audit, guesses, sessions])
                self._prepared = True
            with self._engine.begin() as connection:
                yield connection

    reading = writing
