"""Tags' keys."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    """Add a table."""
    op.create_table(
        "crossfix_keys",
        sa.Column("tag", sa.Text, primary_key=True),
        *(sa.Column(name, sa.LargeBinary) for name in ("irk", "bthome_key")),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("entry", "counter", "stamp")),
    )
