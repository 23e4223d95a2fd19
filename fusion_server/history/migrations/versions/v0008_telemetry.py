"""Tags' telemetry and presses; where an alert happened, and who dealt with it."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    """Add two tables, and three columns."""
    op.create_table(
        "crossfix_telemetry",
        sa.Column("tag", sa.Text, nullable=False),
        sa.Column("time_s", sa.Double, nullable=False),
        *(sa.Column(name, sa.Double) for name in ("battery_percent", "battery_v", "temperature_c")),
        *(sa.Column(name, sa.Boolean) for name in ("battery_low", "moving")),
        sa.PrimaryKeyConstraint("tag", "time_s"),
        sqlite_with_rowid=False,
    )
    op.create_index("crossfix_telemetry_by_time", "crossfix_telemetry", ["time_s"])
    op.create_table(
        "crossfix_presses",
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("tag", "button", "zones")),
        sa.Column("packet", sa.BigInteger),
        sa.Column("time_s", sa.Double, nullable=False),
        *(sa.Column(name, sa.Double) for name in ("x_m", "y_m", "seen_s")),
        sa.Column("floor", sa.Text),
        sa.Column("inside", sa.Boolean),
        sqlite_with_rowid=False,
    )
    op.create_index("crossfix_presses_by_time", "crossfix_presses", ["time_s"])
    op.create_index("crossfix_presses_by_tag", "crossfix_presses", ["tag", "time_s"])
    for name in ("zones", "acknowledged_by", "cleared_by"):
        op.add_column("crossfix_alerts", sa.Column(name, sa.Text))
