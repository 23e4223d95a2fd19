"""What the site has learned from its traffic."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    """Add a table."""
    op.create_table(
        "crossfix_learning",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("stamp", sa.BigInteger, nullable=False),
        sa.Column("knowledge", sa.Text, nullable=False),
        sa.Column("sample", sa.LargeBinary),
    )
