"""The sample tiers' tables, for when the records are in PostgreSQL."""

from sqlalchemy import BigInteger, Column, LargeBinary, String, Table

from xpulse.store.records.schema import metadata

periods = Table(
    "sample_periods",
    metadata,
    Column("tier", String, primary_key=True),
    Column("start_ms", BigInteger, primary_key=True),
    Column("writer", String, primary_key=True),  # a share, in the tier that each server empties itself; else empty
    Column("written_ms", BigInteger, nullable=False),
)
pieces = Table(
    "sample_pieces",
    metadata,
    Column("tier", String, primary_key=True),
    Column("start_ms", BigInteger, primary_key=True),
    Column("node", String, primary_key=True),
    Column("part", String, primary_key=True),  # a metric's name, or a time of 15 digits
    Column("writer", String, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)
