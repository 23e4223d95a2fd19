"""Assets apart from tags; visits to the outside; daily totals."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

#: A stay outside ends at its last position, if the next one is this much later.
GAP_S = 300.0

#: Those of a tag's positions at which a stay outside may begin or end, each with the time of the next.
_TURNS = sa.text("""
    SELECT time_s, inside, floor, next_s FROM (
        SELECT time_s, inside, floor, lag(inside) OVER own AS was_inside, lag(time_s) OVER own AS last_s,
               lead(time_s) OVER own AS next_s
        FROM crossfix_positions WHERE tag = :tag WINDOW own AS (ORDER BY time_s)
    ) AS steps
    WHERE inside <> was_inside
       OR (NOT inside AND (last_s IS NULL OR next_s IS NULL OR time_s - last_s > :gap OR next_s - time_s > :gap))
    ORDER BY time_s
""")


def upgrade() -> None:
    """Make each described tag's asset its bearer for all time. It reads every position once, and rewrites none."""
    connection = op.get_bind()
    old = sa.table("crossfix_assets", *map(sa.column, ("tag", "name", "kind")), sa.column("labels", sa.JSON))
    described = connection.execute(sa.select(old).order_by(old.c.tag)).all()
    op.drop_table("crossfix_assets")
    assets = op.create_table(
        "crossfix_assets",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text),
        sa.Column("kind", sa.Text),
        sa.Column("labels", sa.JSON, nullable=False),
    )
    periods = op.create_table(
        "crossfix_periods",
        sa.Column("tag", sa.Text, nullable=False),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("start_s", "end_s")),
        sa.Column("asset", sa.Text),
        sa.PrimaryKeyConstraint("tag", "end_s"),
        sqlite_with_rowid=False,
    )
    spellings: dict[str, str] = {}  # The commonest of each kind.
    for kind, _ in Counter(row.kind for row in described if row.kind).most_common():
        spellings.setdefault(kind.casefold(), kind)
    op.bulk_insert(
        assets,
        [
            {"id": _id(tag), "name": name, "kind": kind and spellings[kind.casefold()], "labels": labels}
            for tag, name, kind, labels in described
        ],
    )
    op.bulk_insert(
        periods, [{"tag": tag, "start_s": -math.inf, "end_s": math.inf, "asset": _id(tag)} for tag, *_ in described]
    )
    op.create_table(
        "crossfix_erased_periods",
        sa.Column("tag_digest", sa.Text, nullable=False),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("start_s", "end_s")),
        sa.PrimaryKeyConstraint("tag_digest", "start_s", "end_s"),
    )
    visits = sa.table("crossfix_visits", *map(sa.column, ("tag", "zone", "start_s", "end_s", "floor")))
    present = set(connection.scalars(sa.text("SELECT tag FROM crossfix_present")))
    for tag in connection.scalars(sa.text("SELECT DISTINCT tag FROM crossfix_positions WHERE NOT inside")).all():
        stays = {stay["start_s"]: stay for stay in _stays_outside(connection, tag, is_present=tag in present)}
        op.bulk_insert(visits, list(stays.values()))
    _make_totals()


def _id(tag: str) -> str:
    return "asset-" + hashlib.sha256(tag.encode()).hexdigest()[:16]


def _stays_outside(connection: sa.Connection, tag: str, *, is_present: bool) -> Iterator[dict[str, Any]]:
    stay = None
    for time_s, inside, floor, next_s in connection.execute(_TURNS, {"tag": tag, "gap": GAP_S}).all():
        if stay is None and not inside:
            stay = {"tag": tag, "zone": "", "start_s": time_s, "floor": floor}
        if stay and (inside or next_s is None or next_s - time_s > GAP_S):
            yield stay | {"end_s": math.inf if is_present and next_s is None and not inside else time_s}
            stay = None


def _make_totals() -> None:
    op.create_table(
        "crossfix_totals",
        sa.Column("block", sa.Integer, nullable=False),
        sa.Column("tag", sa.Text, nullable=False),
        sa.Column("since_s", sa.Double, nullable=False),
        *(sa.Column(name, sa.LargeBinary, nullable=False) for name in ("days", "stays")),
        sa.Column("odometer", sa.LargeBinary),
        sa.PrimaryKeyConstraint("block", "tag", "since_s"),
    )
    op.create_index("crossfix_totals_by_tag", "crossfix_totals", ["tag"])
    summing = op.create_table(
        "crossfix_summing",
        sa.Column("stamp", sa.BigInteger, nullable=False),
        *(sa.Column(name, sa.Double) for name in ("summed_s", "late_s")),
        sa.Column("zones", sa.JSON, nullable=False),
        sa.Column("pace", sa.JSON),
    )
    op.bulk_insert(summing, [{"stamp": 0, "zones": []}])
