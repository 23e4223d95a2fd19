"""Assets; visits, derived from the events; and the index of when each zone and floor had positions."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

SLOT_S = 600
ROWS_PER_BATCH = 10_000

#: Each tag's events, and its first position, which tells of the visits whose `enter` has expired. An event's `zones`
#: are those that the tag is in afterwards. A lost tag's visits end at `heard_s`, the time of its last position.
_MOVES = sa.text("""
    WITH RECURSIVE tags(tag) AS (
        SELECT min(tag) FROM crossfix_positions
        UNION ALL
        SELECT (SELECT min(p.tag) FROM crossfix_positions p WHERE p.tag > tags.tag) FROM tags WHERE tag IS NOT NULL
    )
    SELECT p.tag, p.time_s, 0 AS id, 'first' AS type, p.zones, p.floor, NULL AS heard_s
    FROM tags CROSS JOIN crossfix_positions p
    WHERE p.tag = tags.tag AND p.time_s = (SELECT min(q.time_s) FROM crossfix_positions q WHERE q.tag = tags.tag)
    UNION ALL
    SELECT tag, time_s, id, type, zones, floor, CASE WHEN type = 'lost' THEN
        (SELECT max(p.time_s) FROM crossfix_positions p WHERE p.tag = e.tag AND p.time_s <= e.time_s) END
    FROM crossfix_events e
    ORDER BY 1, 2, 3
""")


def upgrade() -> None:
    """Make the tables and fill them. It reads every position once, and rewrites none."""
    op.add_column("crossfix_meta", sa.Column("assets_stamp", sa.BigInteger, nullable=False, server_default="0"))
    op.create_table(
        "crossfix_assets",
        sa.Column("tag", sa.Text, primary_key=True),
        sa.Column("name", sa.Text),
        sa.Column("kind", sa.Text),
        sa.Column("labels", sa.JSON, nullable=False),
    )
    visits = op.create_table(
        "crossfix_visits",
        *(sa.Column(name, sa.Text, nullable=False) for name in ("tag", "zone")),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("start_s", "end_s")),
        sa.Column("floor", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("tag", "zone", "start_s"),
        sqlite_with_rowid=False,
    )
    places = op.create_table(
        "crossfix_places",
        *(sa.Column(name, sa.Text, nullable=False) for name in ("kind", "name")),
        sa.Column("slot", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("kind", "name", "slot"),
        sqlite_with_rowid=False,
    )
    connection = op.get_bind()
    _fill(visits, _visits(connection))
    _fill(places, _places(connection))
    op.create_index("crossfix_visits_by_start", "crossfix_visits", ["start_s", "tag", "zone", "end_s", "floor"])
    op.create_index("crossfix_visits_by_end", "crossfix_visits", ["tag", "end_s"])
    op.create_index("crossfix_places_by_slot", "crossfix_places", ["slot"])


def _fill(table: sa.Table, rows: Iterator[tuple[Any, ...]]) -> None:
    names = table.c.keys()
    while batch := [dict(zip(names, row, strict=True)) for row in islice(rows, ROWS_PER_BATCH)]:
        op.get_bind().execute(table.insert(), batch)


def _visits(connection: sa.Connection) -> Iterator[tuple[str, str, float, float, str]]:
    moves = connection.execute(_MOVES.execution_options(yield_per=ROWS_PER_BATCH))
    for tag, own in groupby(moves, lambda move: move[0]):
        # By key, since a tag that is lost and found at one time would have two visits with the same start.
        for (zone, start_s), (end_s, floor) in dict(_visits_of_one_tag(own)).items():
            yield tag, zone, start_s, end_s, floor


def _visits_of_one_tag(moves: Iterable[Any]) -> Iterator[tuple[tuple[str, float], tuple[float, str]]]:
    """Yield ((zone, start), (end, floor)). A visit that goes on ends at infinity."""
    entered: dict[str, tuple[float, str]] = {}
    for _, time_s, _, kind, cell, floor, heard_s in moves:
        zones = [] if kind == "lost" else _names(cell)
        for zone in entered.keys() - zones:
            start_s, first_floor = entered.pop(zone)
            yield (zone, start_s), (heard_s if heard_s is not None and heard_s >= start_s else time_s, first_floor)
        for zone in zones:
            entered.setdefault(zone, (time_s, floor))
    for zone, (start_s, floor) in entered.items():
        yield (zone, start_s), (math.inf, floor)


def _places(connection: sa.Connection) -> Iterator[tuple[str, str, int]]:
    # A cast to an integer rounds down in SQLite, which may lack floor(), and to the nearest in PostgreSQL.
    slot = f"time_s / {SLOT_S}" if connection.dialect.name == "sqlite" else f"floor(time_s / {SLOT_S})"
    query = sa.text(f"SELECT DISTINCT CAST({slot} AS BIGINT), zones, floor FROM crossfix_positions")
    found: set[tuple[str, str, int]] = set()
    for number, cell, floor in connection.execute(query.execution_options(yield_per=ROWS_PER_BATCH)):
        found.update(("zone", zone, number) for zone in _names(cell))
        if floor:
            found.add(("floor", floor, number))
    yield from sorted(found)


def _names(cell: str) -> list[str]:
    return cell.split("\n")[1:-1]
