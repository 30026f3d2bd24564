"""What servers need to share PostgreSQL. In SQLite these tables stay empty."""

import sqlalchemy as sa
from alembic import op

revision = "sharing"
down_revision = "requests"


def upgrade() -> None:
    is_postgres = op.get_bind().dialect.name == "postgresql"
    op.create_table(
        "servers",
        sa.Column("share", sa.String, nullable=False),
        sa.Column("url", sa.String, nullable=False),
        sa.Column("stores", sa.String, nullable=False),
        sa.Column("seen_ms", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("share", name="pk_servers"),
    )
    op.create_table(
        "node_shares",
        sa.Column("node", sa.String, nullable=False),
        sa.Column("share", sa.String, nullable=False),
        sa.PrimaryKeyConstraint("node", name="pk_node_shares"),
    )
    op.create_table(
        "bulletins",
        sa.Column("share", sa.String, nullable=False),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("written_ms", sa.BigInteger, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("share", "kind", name="pk_bulletins"),
        prefixes=["UNLOGGED"] if is_postgres else [],  # rewritten every few seconds, so not worth a place in the WAL
    )
    op.create_table(
        "news",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), nullable=False),
        sa.Column("topic", sa.String, nullable=False),
        sa.Column("time_ms", sa.BigInteger, nullable=False),
        sa.Column("keys", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_news"),
    )
    op.create_index("ix_news_topic_id", "news", ["topic", "id"])
    op.create_table(
        "sample_periods",
        sa.Column("tier", sa.String, nullable=False),
        sa.Column("start_ms", sa.BigInteger, nullable=False),
        sa.Column("writer", sa.String, nullable=False),
        sa.Column("written_ms", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("tier", "start_ms", "writer", name="pk_sample_periods"),
    )
    op.create_table(
        "sample_pieces",
        sa.Column("tier", sa.String, nullable=False),
        sa.Column("start_ms", sa.BigInteger, nullable=False),
        sa.Column("node", sa.String, nullable=False),
        sa.Column("part", sa.String, nullable=False),
        sa.Column("writer", sa.String, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("tier", "start_ms", "node", "part", "writer", name="pk_sample_pieces"),
    )
