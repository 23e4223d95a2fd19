"""Accounts, their sessions, and the audit."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    """Add five tables."""
    op.create_table(
        "crossfix_accounts",
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("name", "type", "role")),
        sa.Column("kinds", sa.JSON, nullable=False),
        sa.Column("history", sa.Boolean, nullable=False),
        sa.Column("proof", sa.Text, nullable=False),
        sa.Column("created_s", sa.Double, nullable=False),
    )
    op.create_table(
        "crossfix_sessions",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("account", sa.Text, nullable=False),
        sa.Column("expires_s", sa.Double, nullable=False),
    )
    op.create_table(
        "crossfix_accounts_stamp",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("stamp", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "crossfix_guesses",
        sa.Column("name_digest", sa.Text, primary_key=True),
        sa.Column("count", sa.Integer, nullable=False),
        sa.Column("time_s", sa.Double, nullable=False),
    )
    op.create_table(
        "crossfix_audit",
        sa.Column("time_s", sa.Double, nullable=False),
        sa.Column("nonce", sa.BigInteger, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("who", "action", "request", "words")),
        *(sa.Column(name, sa.Text) for name in ("role", "address", "tag", "detail")),
        sa.Column("any_tag", sa.Boolean, nullable=False),
        sa.Column("status", sa.Integer),
        sa.PrimaryKeyConstraint("time_s", "nonce"),
        sqlite_with_rowid=False,
    )
