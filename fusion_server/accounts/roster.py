"""The accounts and sessions at one moment, in memory."""

import time
from typing import NamedTuple

import sqlalchemy as sa

from crossfix.fusion_server.accounts.account import Account, Grant, digest_of
from crossfix.fusion_server.accounts.callers import Caller
from crossfix.fusion_server.history.schema import accounts, accounts_stamp, sessions


class AccountRoster(NamedTuple):
    """It never changes, so any thread may read it."""

    #: None until the first account is added.
    stamp: int | None
    #: By `id_of` their names.
    accounts: dict[str, Account]
    #: By the digest of a key, its holder.
    keys: dict[str, Caller]
    #: By the digest of a cookie, its holder and when it expires.
    sessions: dict[str, tuple[Caller, float]]

    def holder_of_key(self, key: str) -> Caller | None:
        """Return whose an API key is."""
        return self.keys.get(digest_of(key))

    def holder_of_cookie(self, cookie: str) -> Caller | None:
        """Return whose a session is, unless it has ended."""
        caller, expires_s = self.sessions.get(digest_of(cookie), (None, 0.0))
        return caller if expires_s > time.time() else None


EMPTY = AccountRoster(None, {}, {}, {})


def read_roster(connection: sa.Connection, known: AccountRoster) -> AccountRoster:
    """Return the stored roster, which is the known one if nothing has changed."""
    if (stamp := connection.scalar(sa.select(accounts_stamp.c.stamp))) == known.stamp:
        return known
    stored = read_accounts(connection)
    callers = {id: account.caller for id, account in stored.items()}
    keys = {account.proof: callers[id] for id, account in stored.items() if account.type == "key"}
    # A key's cookie is for a screen on a wall. Like the token's, it only reads.
    callers |= {id: caller._replace(role="viewer") for id, caller in callers.items() if caller.type == "key"}
    rows = connection.execute(sa.select(sessions))
    return AccountRoster(
        stamp, stored, keys, {digest: (callers[id], end_s) for digest, id, end_s in rows if id in callers}
    )


def read_accounts(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> dict[str, Account]:
    """Return stored accounts in order of id."""
    return {
        row.id: Account(
            row.name, row.type, Grant(role=row.role, kinds=row.kinds, history=row.history), row.proof, row.created_s
        )
        for row in connection.execute(sa.select(accounts).where(*conditions).order_by(accounts.c.id))
    }
