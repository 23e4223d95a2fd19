"""Alerts."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    """Add their table."""
    op.create_table(
        "crossfix_alerts",
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("waiting", sa.Boolean, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("type", "rule", "message")),
        *(sa.Column(name, sa.Text) for name in ("tag", "name", "zone", "anchor", "cause", "floor")),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("since_s", "time_s")),
        *(sa.Column(name, sa.Double) for name in ("x_m", "y_m", "acknowledged_s", "cleared_s", "ended_s")),
        sqlite_with_rowid=False,
    )
    op.create_index("crossfix_alerts_by_time", "crossfix_alerts", ["time_s"])
    op.create_index("crossfix_alerts_by_tag", "crossfix_alerts", ["tag", "id"])
    op.create_index("crossfix_alerts_by_end", "crossfix_alerts", ["ended_s", "id"])
