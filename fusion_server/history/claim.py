"""A history belongs to one site, and each of its partitions to one writer."""

import logging
import math
import os
import socket
import time
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from crossfix.fusion_server.history.database import Database, RefusedError, UnavailableError
from crossfix.fusion_server.history.eviction import has_ended
from crossfix.fusion_server.history.lease import SEAT_CHARACTERS, Lease
from crossfix.fusion_server.history.schema import events, meta, writers
from crossfix.shared.site import Site

log = logging.getLogger(__name__)

#: A writer renews its claim at least this often.
BEAT_S = 0.5
#: To a newcomer that is no standby, one that does not for this long has died, and its partitions are free.
LEASE_S = 5.0
#: How many of its newest events show whose history a database is, if it names no site.
_TELLING_EVENTS = 1000


class OccupiedError(RefusedError):
    """Another server writes some of the same partitions."""


class Claim:
    """A lease on some partitions: a row of `crossfix_writers`, whose count of beats rises with every write.

    A newcomer watches the count, so no two clocks need agree. A writer that was only paused finds its row gone at its
    next write, and that write fails: there are never two.
    """

    def __init__(self, database: Database, site: Site, partitions: Sequence[int], *, adopt: bool = False) -> None:
        """With `adopt`, take a history that belongs to a site of another name."""
        self.partitions = sorted(partitions)
        self._database, self._site, self._adopt = database, site, adopt
        self.lease, self._is_taken = Lease(), False

    @property
    def id(self) -> str:
        """The id of its row. From it a successor learns the writer's seat at the broker, and its database sessions."""
        return self.lease.seat_name + self._database.id

    @property
    def _own(self) -> sa.ColumnElement[bool]:
        return writers.c.id == self.id

    def rivals(self) -> list[sa.Row[Any]]:
        """Return the other writers of its partitions, or refuse another site's history. This migrates nothing."""
        with self._database.engine.connect() as connection:
            if not sa.inspect(connection).has_table(writers.name):
                return []
            self._refuse_foreign(connection, owner := connection.scalar(sa.select(meta.c.site)))
            others = connection.execute(sa.select(writers).where(~self._own)).all()
        return [other for other in others if owner != self._site.name or self._overlaps(other)]

    def take(self, expired: Mapping[str, int] | None = None) -> None:
        """Claim the partitions or raise RefusedError. It takes up to `LEASE_S` to tell whether a writer has died.

        `expired` gives the beats, by id, of those that the caller has watched for long enough.
        """
        # By rival: its beats, and when they were read.
        first_seen = {id: (beats, -math.inf) for id, beats in (expired or {}).items()}
        while True:
            started_s = time.monotonic()
            with self._database.writing(checks_claim=True) as connection:
                if self._is_taken and not connection.scalar(sa.select(sa.exists().where(self._own))):
                    self._note_gone()
                owner = connection.scalar(sa.select(meta.c.site).with_for_update())  # One newcomer at a time.
                self._refuse_foreign(connection, owner)
                others = connection.execute(sa.select(writers).where(~self._own).with_for_update()).all()
                rivals = [other for other in others if owner != self._site.name or self._overlaps(other)]
                dead = [self._has_died(rival, first_seen) for rival in rivals]
                if all(dead):
                    self._enter(connection, owner, rivals)
            if all(dead):
                self._is_taken = bool(self.partitions)
                self.lease.note_renewal(started_s)
                return
            time.sleep(BEAT_S / 2)

    def renew(self, connection: sa.Connection) -> None:
        """Make a transaction depend on the claim."""
        beat = writers.update().where(self._own).values(beats=writers.c.beats + 1)
        if self.partitions and not connection.execute(beat).rowcount:
            self._note_gone()
            raise UnavailableError("this server's claim on the history is gone")

    def may_commit(self, connection: sa.Connection) -> bool:
        """Say whether a transaction may end. A lease runs out when the server is merely slow, so then the row decides.

        The lock on the row keeps a successor out until the commit, and does not hold up a renewal.
        """
        if self.lease.is_held():
            return True
        row = sa.select(writers.c.id).where(self._own).with_for_update(read=True, key_share=True)
        return not self.lease.lost and (not self.partitions or connection.scalar(row) is not None)

    def release(self) -> None:
        """Free the partitions at once."""
        with self._database.writing(checks_claim=True) as connection:
            connection.execute(writers.delete().where(self._own))

    def _note_gone(self) -> None:
        self._is_taken = False
        self.lease.note_claim_gone()
        if self.lease.lost:
            raise OccupiedError(f"a standby has taken over {self._database.name}. Start this server with --standby")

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
            raise OccupiedError(
                f"another server (process {rival.pid} on {rival.host}) is already writing {share}"
                f"{self._database.name}. Stop it first, give this one --standby, or give each its own --partitions"
            )
        return has_ended(rival) or time.monotonic() > seen_s + LEASE_S

    def _enter(self, connection: sa.Connection, owner: str | None, rivals: list[sa.Row[Any]]) -> None:
        connection.execute(writers.delete().where(writers.c.id.in_([self.id, *(rival.id for rival in rivals)])))
        if rivals and len(rivals[0].id) == len(self.id):
            self.lease.inherit_seat(rivals[0].id[:SEAT_CHARACTERS])
        if self.partitions:
            process = {"id": self.id, "host": socket.gethostname(), "pid": os.getpid()}
            share = {"partitions": self.partitions, "partition_count": self._site.joining.partitions}
            connection.execute(writers.insert().values(**process, **share, beats=0))
        if owner != self._site.name:
            connection.execute(meta.update().values(site=self._site.name))
            log.info("%s now belongs to site %r", self._database.name, self._site.name)
        self._adopt = False
