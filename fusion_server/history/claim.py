"""A history belongs to one site, and each of its partitions to one writer."""

import logging
import os
import secrets
import socket
import time
from collections.abc import Sequence
from typing import Any

import psutil
import sqlalchemy as sa

from crossfix.fusion_server.history.database import Database, RefusedError, UnavailableError
from crossfix.fusion_server.history.schema import events, meta, writers
from crossfix.shared.site import Site

log = logging.getLogger(__name__)

#: A writer renews its claim at least this often.
BEAT_S = 1.0
#: One that is seen not to for this long has died, and its partitions are free.
LEASE_S = 5.0
#: How many of its newest events show whose history a database is, if it names no site.
_TELLING_EVENTS = 1000


class Claim:
    """A lease on some partitions: a row of `crossfix_writers`, whose count of beats rises with every write.

    A newcomer watches the count, so no two clocks need agree. A writer that was only paused finds its row gone at its
    next write, and that write fails: there are never two.
    """

    def __init__(self, database: Database, site: Site, partitions: Sequence[int], *, adopt: bool = False) -> None:
        """With `adopt`, take a history that belongs to a site of another name."""
        self.partitions = sorted(partitions)
        self._database, self._site, self._adopt = database, site, adopt
        self._id = secrets.token_hex(8)
        self._own = writers.c.id == self._id

    def take(self) -> None:
        """Claim the partitions or raise RefusedError. It takes up to `LEASE_S` to tell whether a writer has died."""
        first_seen: dict[str, tuple[int, float]] = {}  # By rival: its beats, and when they were read.
        while True:
            with self._database.writing() as connection:
                owner = connection.scalar(sa.select(meta.c.site).with_for_update())  # One newcomer at a time.
                self._refuse_foreign(connection, owner)
                others = connection.execute(sa.select(writers).where(~self._own).with_for_update()).all()
                rivals = [other for other in others if owner != self._site.name or self._overlaps(other)]
                dead = [self._has_died(rival, first_seen) for rival in rivals]
                if all(dead):
                    self._enter(connection, owner, rivals)
                    return
            time.sleep(BEAT_S / 4)

    def renew(self, connection: sa.Connection) -> None:
        """Make a transaction depend on the claim."""
        beat = writers.update().where(self._own).values(beats=writers.c.beats + 1)
        if self.partitions and not connection.execute(beat).rowcount:
            raise UnavailableError("this server's claim on the history is gone")

    def release(self) -> None:
        """Free the partitions at once."""
        with self._database.writing() as connection:
            connection.execute(writers.delete().where(self._own))

    def _refuse_foreign(self, connection: sa.Connection, owner: str | None) -> None:
        if owner == self._site.name or self._adopt:
            return
        if owner is None:  # It is new, or release 0.1.0 wrote it. Then only its zones say whose it is.
            newest = sa.select(events.c.zone).order_by(events.c.id.desc()).limit(_TELLING_EVENTS)
            zones = set(connection.scalars(newest)) - {None}
            if not zones or zones & {zone.name for zone in self._site.zones}:
                return
            whose = f"a site with other zones, such as {min(zones)!r}"
        else:
            whose = f"site {owner!r}"
        raise RefusedError(
            f"{self._database.name} is the history of {whose}. Give site {self._site.name!r} its own --history or, "
            "if it is that site under a new name, start it once with --adopt-history"
        )

    def _overlaps(self, other: sa.Row[Any]) -> bool:
        """Whether another writer has some of the same tags, as it must if it splits them another way."""
        same_split = other.partition_count == self._site.joining.partitions
        return bool(set(self.partitions).intersection(other.partitions) if same_split else self.partitions)

    def _has_died(self, rival: sa.Row[Any], first_seen: dict[str, tuple[int, float]]) -> bool:
        """Return False while it is too soon to tell, and refuse if the rival is at work."""
        beats, seen_s = first_seen.setdefault(rival.id, (rival.beats, time.monotonic()))
        if rival.beats != beats:
            share = f"partitions {rival.partitions} of {rival.partition_count} of " * (rival.partition_count > 1)
            raise RefusedError(
                f"another server (process {rival.pid} on {rival.host}) is already writing {share}"
                f"{self._database.name}. Stop it first, or give each server its own --partitions"
            )
        ended = rival.host == socket.gethostname() and not psutil.pid_exists(rival.pid)
        return ended or time.monotonic() > seen_s + LEASE_S

    def _enter(self, connection: sa.Connection, owner: str | None, rivals: list[sa.Row[Any]]) -> None:
        connection.execute(writers.delete().where(writers.c.id.in_([self._id, *(rival.id for rival in rivals)])))
        if self.partitions:
            process = {"id": self._id, "host": socket.gethostname(), "pid": os.getpid()}
            share = {"partitions": self.partitions, "partition_count": self._site.joining.partitions}
            connection.execute(writers.insert().values(**process, **share, beats=0))
        if owner != self._site.name:
            connection.execute(meta.update().values(site=self._site.name))
            log.info("%s now belongs to site %r", self._database.name, self._site.name)
        self._adopt = False
