"""An index of when any position was stored in each zone and on each floor.

A position's zones are one text cell, which no ordinary index can search. With this small table, a query reads only the
times at which its zone had somebody in it.
"""

from collections.abc import Iterable
from typing import Literal

import sqlalchemy as sa

from crossfix.fusion_server.history.schema import places
from crossfix.fusion_server.history.sql import insert_new
from crossfix.fusion_server.tags.records import Sample

#: Time is cut into slots of this length. The stored numbers depend on it, so changing it takes a migration.
SLOT_S = 600

Kind = Literal["zone", "floor"]


def note_places(connection: sa.Connection, samples: Iterable[Sample]) -> None:
    """Enter the places of positions that are being stored."""
    seen = {(row["zones"], row["floor"], int(row["time_s"] // SLOT_S)) for row in samples}
    keys = {("zone", zone, slot) for zones, _, slot in seen for zone in zones}
    keys |= {("floor", floor, slot) for _, floor, slot in seen if floor}
    # In one order, so that two workers that insert the same rows cannot each wait for the other.
    insert_new(connection, places, [{"kind": kind, "name": name, "slot": slot} for kind, name, slot in sorted(keys)])


def is_stored(connection: sa.Connection, kind: Kind, name: str) -> bool:
    """Whether the history has positions in a zone or on a floor."""
    return bool(connection.scalar(sa.select(sa.exists().where(places.c.kind == kind, places.c.name == name))))


def busy_periods(
    connection: sa.Connection, kind: Kind, name: str, start_s: float, end_s: float
) -> list[tuple[float, float]]:
    """Return the parts of a period, oldest first, outside which no position lies in a zone or on a floor."""
    periods: list[tuple[float, float]] = []
    slots = sa.select(places.c.slot).where(places.c.kind == kind, places.c.name == name).order_by(places.c.slot)
    for slot in connection.scalars(slots).all():
        low_s, high_s = max(start_s, slot * SLOT_S), min(end_s, (slot + 1) * SLOT_S)
        if low_s < high_s:
            periods.append((periods.pop()[0] if periods and periods[-1][1] == low_s else low_s, high_s))
    return periods


def expire_places(connection: sa.Connection, before_s: float) -> None:
    """Delete the slots that ended before some time."""
    connection.execute(places.delete().where(places.c.slot < int(before_s // SLOT_S)))
