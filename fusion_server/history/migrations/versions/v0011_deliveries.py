"""Which webhooks and e-mails have been delivered."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    """Add a table."""
    op.create_table(
        "crossfix_deliveries",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("receiver", "letter")),
        sa.Column("time_s", sa.Double, nullable=False),
    )
