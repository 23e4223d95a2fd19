"""Hashing passwords with argon2id, and slowing down whoever guesses them."""

import math
import secrets
import threading
import time
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import sqlalchemy as sa
from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from crossfix.fusion_server.accounts.account import digest_of, id_of
from crossfix.fusion_server.history.schema import guesses
from crossfix.fusion_server.history.sql import insert_new
from crossfix.shared.errors import InputError

MIN_LENGTH, MAX_LENGTH = 8, 1000
#: After this many wrong passwords for a name, the next try must wait `FIRST_WAIT_S`, and each later one twice as long.
FREE_GUESSES, FIRST_WAIT_S, MAX_WAIT_S = 5, 2.0, 900.0
#: A name's count is dropped when nobody has tried it for this long.
MEMORY_S = 86_400
#: A hash takes 64 MB and about 0.2 s of a core. So one is made at a time, and only this many wait their turn.
MAX_WAITING = 16

HASHER = PasswordHasher(parallelism=1)  # More lanes would take the fusion thread's core too.
_hashing, _places = threading.Lock(), threading.Semaphore(MAX_WAITING)


class TooSoonError(Exception):
    """A password may be tried only after a wait."""

    def __init__(self, wait_s: float) -> None:
        self.wait_s = math.ceil(wait_s)
        super().__init__(f"too many passwords have been tried; try again in {self.wait_s} s")


def new_password() -> str:
    """Return a password of 79 random bits that is easy to read out and type."""
    return "-".join("".join(secrets.choice("abcdefghjkmnpqrstuvwxyz23456789") for _ in range(4)) for _ in range(4))


def hash_password(password: str) -> str:
    """Check a new password's length, and hash it."""
    if not MIN_LENGTH <= len(password) <= MAX_LENGTH:
        raise InputError(f"a password needs {MIN_LENGTH} to {MAX_LENGTH} characters")
    with _hashing:
        return HASHER.hash(_encoded(password))


@contextmanager
def place_in_line() -> Iterator[None]:
    """Hold one of the places of those who try a password, so that a flood of them leaves threads for the map."""
    if not _places.acquire(blocking=False):
        raise TooSoonError(1)
    try:
        yield
    finally:
        _places.release()


def is_right(password: str, hashed: str | None) -> bool:
    """Check a password. With no hash that takes as long, so the time does not tell which names exist."""
    with _hashing:
        try:
            return HASHER.verify(hashed or _decoy(), _encoded(password))
        except VerificationError:
            return False


def count_guess(connection: sa.Connection, name: str) -> None:
    """Count a try, or raise `TooSoonError`. Call it before the check, so that tries in parallel gain nothing."""
    now_s, own = time.time(), guesses.c.name_digest == digest_of(id_of(name))
    connection.execute(guesses.delete().where(guesses.c.time_s < now_s - MEMORY_S))
    insert_new(connection, guesses, [{"name_digest": digest_of(id_of(name)), "count": 0, "time_s": now_s}])
    count, last_s = connection.execute(sa.select(guesses.c.count, guesses.c.time_s).where(own).with_for_update()).one()
    wait_s = min(FIRST_WAIT_S * 2 ** min(count - FREE_GUESSES, 20), MAX_WAIT_S) if count >= FREE_GUESSES else 0
    if (left_s := wait_s - abs(now_s - last_s)) > 0:  # The clock may have been set back.
        raise TooSoonError(left_s)
    connection.execute(guesses.update().where(own).values(count=count + 1, time_s=now_s))


def forget_guesses(connection: sa.Connection, name: str) -> None:
    """Start a name's count again."""
    connection.execute(guesses.delete().where(guesses.c.name_digest == digest_of(id_of(name))))


def _encoded(password: str) -> bytes:
    """Keyboards code the same accent in different ways."""
    return unicodedata.normalize("NFKC", password).encode(errors="replace")


@cache
def _decoy() -> str:
    return HASHER.hash(secrets.token_bytes())
