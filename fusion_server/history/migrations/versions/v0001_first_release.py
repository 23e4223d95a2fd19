"""The tables of release 0.1.0."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    """Make the tables."""
    meta = op.create_table(
        "crossfix_meta",
        sa.Column("schema_version", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("last_event_id", sa.BigInteger, nullable=False),
    )
    op.bulk_insert(meta, [{"schema_version": 1, "last_event_id": 0}])
    op.create_table(
        "crossfix_positions",
        sa.Column("tag", sa.Text, nullable=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("time_s", "x_m", "y_m", "z_m", "radius95_m")),
        sa.Column("anchors", sa.Integer, nullable=False),
        sa.Column("zones", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("tag", "time_s", "sequence"),
        sqlite_with_rowid=False,
    )
    op.create_index("crossfix_positions_by_time", "crossfix_positions", ["time_s"])
    op.create_table(
        "crossfix_events",
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("type", sa.Text, nullable=False),
        sa.Column("tag", sa.Text, nullable=False),
        sa.Column("zone", sa.Text),
        sa.Column("zones", sa.Text, nullable=False),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("time_s", "x_m", "y_m")),
        sqlite_with_rowid=False,
    )
    op.create_index(
        "crossfix_events_once", "crossfix_events", ["tag", "time_s", "type", sa.text("coalesce(zone, '')")], unique=True
    )
    op.create_index("crossfix_events_by_time", "crossfix_events", ["time_s"])
    op.create_table("crossfix_present", sa.Column("tag", sa.Text, primary_key=True))
