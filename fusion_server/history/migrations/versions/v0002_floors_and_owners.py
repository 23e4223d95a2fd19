"""Floors and the outside; the site and the writers that a history belongs to; deleted tags."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    """Add columns with constant defaults, for which neither database rewrites a row."""
    for table in ("crossfix_positions", "crossfix_events"):  # Release 0.1.0 knew one open floor, and no outside.
        op.add_column(table, sa.Column("floor", sa.Text, nullable=False, server_default=""))
        op.add_column(table, sa.Column("inside", sa.Boolean, nullable=False, server_default=sa.true()))
    op.add_column("crossfix_meta", sa.Column("site", sa.Text))
    op.add_column("crossfix_meta", sa.Column("erasures", sa.BigInteger, nullable=False, server_default="0"))
    op.create_table(
        "crossfix_writers",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("host", sa.Text, nullable=False),
        sa.Column("pid", sa.BigInteger, nullable=False),
        sa.Column("partitions", sa.JSON, nullable=False),
        sa.Column("partition_count", sa.Integer, nullable=False),
        sa.Column("beats", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "crossfix_erased",
        sa.Column("tag_digest", sa.Text, primary_key=True),
        sa.Column("time_s", sa.Double, nullable=False),
    )
