"""How far expiry has come; last positions after a clock was set back; alerts without names."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    """Add two tables. Put the tag's id in the place of its name, with which an alert's message began."""
    op.create_table(
        "crossfix_expiry",
        *(sa.Column(name, sa.Double, nullable=False) for name in ("before_s", "held_s", "leap_s", "waited_s")),
    )
    op.create_table(
        "crossfix_rewound",
        sa.Column("tag", sa.Text, primary_key=True),
        sa.Column("time_s", sa.Double, nullable=False),
    )
    op.execute(
        "UPDATE crossfix_alerts SET message = tag || substr(message, length(name) + 1), name = NULL "
        "WHERE name IS NOT NULL"
    )
