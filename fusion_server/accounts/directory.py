"""Changing accounts and sessions, and keeping a server's roster in step with the database."""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa

from crossfix.fusion_server.accounts import passwords
from crossfix.fusion_server.accounts.account import (
    MAX_NAME_LENGTH,
    RESERVED_NAMES,
    Account,
    Grant,
    digest_of,
    grant_of,
    id_of,
    is_valid_name,
)
from crossfix.fusion_server.accounts.roster import EMPTY, read_accounts, read_roster
from crossfix.fusion_server.history.database import Database
from crossfix.fusion_server.history.memory import MemoryDatabase
from crossfix.fusion_server.history.polling import poll, unless_away
from crossfix.fusion_server.history.schema import accounts, accounts_stamp, sessions
from crossfix.fusion_server.history.sql import insert_new
from crossfix.shared.errors import InputError

KEY_PREFIX = "crossfix_"
MAX_ACCOUNTS = 20_000
#: An account's oldest session ends when it opens one more than this.
MAX_SESSIONS = 50
#: A server learns within this time of what another, or `crossfix users`, has changed.
POLL_S = 1.0


class NoAccountError(InputError):
    """No account has the name."""


class TakenError(InputError):
    """An account has the name already."""


class Directory:
    """Safe to use from any thread. While the database is away, those who are signed in stay so."""

    def __init__(self, database: Database | MemoryDatabase) -> None:
        self._database, self.roster = database, EMPTY
        #: Whether an account has ever been added. Removing the last one must not open a server to everyone.
        self.in_use = False
        self._marker: Path | None = None
        self._lock, self._stop = threading.Lock(), threading.Event()

    def follow(self, beside: Path) -> None:
        """Keep up with others' changes until `close`. A file keeps `in_use` for a start with the database away."""
        self._marker = beside.with_name(beside.name + ".has-accounts")
        self.in_use = self._marker.exists()
        poll("accounts", self.refresh, POLL_S, self._database, self._stop)

    def close(self) -> None:
        """Stop following."""
        self._stop.set()

    def refresh(self) -> None:
        """Bring the roster up to date, unless the database is away."""
        with unless_away(), self._database.reading() as connection, self._lock:
            self.roster = read_roster(connection, self.roster)
            was_in_use, self.in_use = self.in_use, self.roster.stamp is not None
            if self._marker and self.in_use != was_in_use:
                with suppress(OSError):  # With PostgreSQL, the working folder may be read-only.
                    (self._marker.touch if self.in_use else self._marker.unlink)()

    def listed(self) -> list[Account]:
        """Return the stored accounts in order of name."""
        with self._database.reading() as connection:
            return list(read_accounts(connection).values())

    def find(self, name: str) -> Account:
        """Return a stored account, or raise `NoAccountError`."""
        with self._database.reading() as connection:
            return _find(connection, name)

    def add(
        self, name: str, type: Literal["password", "key"], grant: Grant, password: str | None = None
    ) -> tuple[Account, str]:
        """Add an account. Return it with its key or password, which is a random one unless one is given."""
        if not is_valid_name(name := name.strip()):
            raise InputError(
                f"a name begins with a letter or digit, and has up to {MAX_NAME_LENGTH} printable characters"
            )
        secret, proof = _new_secret(type, password)
        with self._changing() as connection:
            if _is_taken(connection, name):
                raise TakenError(f"the name {name!r} is taken")
            passwords.forget_guesses(connection, name)
            return _insert(connection, Account(name, type, grant, proof, time.time())), secret

    def change(self, name: str, **changes: Any) -> Account:
        """Change some fields of an account's grant. It holds at once, also for those who are signed in."""
        with self._changing() as connection:
            account = _find(connection, name)
            if account.type == "sso":
                raise InputError(f"the role of {account.name} follows from their groups, at each sign-on")
            return _update(connection, account._replace(grant=grant_of(**account.grant.model_dump() | changes)))

    def reset(self, name: str, password: str | None = None) -> tuple[Account, str]:
        """Give an account a new key or password, as `add` does, and end its sessions."""
        if (before := self.find(name)).type == "sso":
            raise InputError(f"{before.name} has no password here, but at the provider of single sign-on")
        secret, proof = _new_secret(before.type, password)
        with self._changing() as connection:
            connection.execute(sessions.delete().where(sessions.c.account == id_of(name)))
            passwords.forget_guesses(connection, name)
            account = _find(connection, name, accounts.c.type == before.type)
            return _update(connection, account._replace(proof=proof)), secret

    def remove(self, name: str) -> Account:
        """Remove an account, and end its sessions."""
        with self._changing() as connection:
            account = _find(connection, name)
            connection.execute(sessions.delete().where(sessions.c.account == id_of(name)))
            connection.execute(accounts.delete().where(accounts.c.id == id_of(name)))
            return account

    def check_password(self, name: str, password: str) -> Account | None:
        """Return the account if the password is right. Raises `TooSoonError` after too many that were not."""
        with passwords.place_in_line():
            with self._database.writing() as connection:
                passwords.count_guess(connection, name)
                users = read_accounts(connection, accounts.c.id == id_of(name), accounts.c.type == "password")
            account = users.get(id_of(name))
            if not passwords.is_right(password, account.proof if account else None):
                return None
        with self._database.writing() as connection:
            passwords.forget_guesses(connection, name)
        return account

    def admit(self, identity: str, name: str, grant: Grant | None) -> Account | None:
        """Bring the account of someone who has signed on up to date, or with no grant remove it.

        Only the provider's `identity` says who that is. They may choose their name, so a taken one gets a suffix.
        """
        proof = digest_of(identity)
        with self._changing() as connection:
            for id, account in read_accounts(connection, accounts.c.type == "sso", accounts.c.proof == proof).items():
                if grant:
                    return _update(connection, account._replace(grant=grant))
                connection.execute(sessions.delete().where(sessions.c.account == id))
                connection.execute(accounts.delete().where(accounts.c.id == id))
            if grant is None:
                return None
            name = name if is_valid_name(name) else "user"
            if _is_taken(connection, name):
                name = f"{name[: MAX_NAME_LENGTH - 11]} ({proof[:8]})"
            return _insert(connection, Account(name, "sso", grant, proof, time.time()))

    def open_session(self, account: Account, lifetime_s: float) -> str:
        """Return a new cookie's value, unless the account's secret has changed since it was checked."""
        cookie, id, now_s = secrets.token_urlsafe(32), id_of(account.name), time.time()
        with self._changing() as connection:
            _find(connection, account.name, accounts.c.proof == account.proof)
            own = sa.select(sessions.c.digest).where(sessions.c.account == id).order_by(sessions.c.expires_s.desc())
            surplus = sessions.c.digest.in_(own.offset(MAX_SESSIONS - 1))
            connection.execute(sessions.delete().where(surplus | (sessions.c.expires_s < now_s)))
            connection.execute(
                sessions.insert().values(digest=digest_of(cookie), account=id, expires_s=now_s + lifetime_s)
            )
        return cookie

    def end_session(self, cookie: str) -> None:
        """Make a cookie worthless, at every server."""
        if self.roster.holder_of_cookie(cookie):
            with self._changing() as connection:
                connection.execute(sessions.delete().where(sessions.c.digest == digest_of(cookie)))

    @contextmanager
    def _changing(self) -> Iterator[sa.Connection]:
        """Give a transaction that all other changes wait for, and that every server will notice."""
        with self._database.writing() as connection:
            insert_new(connection, accounts_stamp, [{"id": 1, "stamp": 0}])
            connection.execute(accounts_stamp.update().values(stamp=secrets.randbits(63)))
            yield connection
        self.refresh()


def _new_secret(type: str, password: str | None) -> tuple[str, str]:
    """Return a key or a password, and its proof."""
    if type == "password":
        secret = passwords.new_password() if password is None else password
        return secret, passwords.hash_password(secret)
    if password is not None:
        raise InputError("a key has no password: it is made at random")
    key = KEY_PREFIX + secrets.token_hex(24)
    return key, digest_of(key)


def _is_taken(connection: sa.Connection, name: str) -> bool:
    return id_of(name) in RESERVED_NAMES or bool(read_accounts(connection, accounts.c.id == id_of(name)))


def _find(connection: sa.Connection, name: str, *conditions: sa.ColumnElement[bool]) -> Account:
    for account in read_accounts(connection, accounts.c.id == id_of(name), *conditions).values():
        return account
    raise NoAccountError(f"there is no user or key {name[:MAX_NAME_LENGTH]!r}")


def _insert(connection: sa.Connection, account: Account) -> Account:
    if connection.execute(sa.select(sa.func.count()).select_from(accounts)).scalar_one() >= MAX_ACCOUNTS:
        raise InputError(f"a site may have {MAX_ACCOUNTS:,} accounts: remove some")
    connection.execute(accounts.insert().values(id=id_of(account.name), **_columns(account)))
    return account


def _update(connection: sa.Connection, account: Account) -> Account:
    connection.execute(accounts.update().where(accounts.c.id == id_of(account.name)).values(_columns(account)))
    return account


def _columns(account: Account) -> dict[str, Any]:
    columns = account._asdict()
    return columns.pop("grant").model_dump() | columns
