"""Faults, a row for each burst."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import msgspec
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Index,
    Select,
    String,
    Table,
    Text,
    insert,
    select,
    update,
)

from xpulse.model.faults import Sighting
from xpulse.store.records.schema import metadata
from xpulse.store.records.servers import node_shares

faults = Table(
    "faults",
    metadata,
    Column("id", String, primary_key=True),
    Column("node", String, nullable=False),
    Column("slot", String),
    Column("time_ms", BigInteger, nullable=False),
    Column("last_ms", BigInteger, nullable=False),
    Column("severity", String, nullable=False),
    Column("count", BigInteger, nullable=False),
    Column("cause", Text, nullable=False),
    Column("sightings", Text, nullable=False),
    Column("needs_alert", Boolean, nullable=False),
    Index(None, "node", "last_ms"),
    Index(None, "time_ms"),
    Index(None, "needs_alert"),
)


@dataclass(frozen=True)
class Burst:
    """`sightings` holds the first of each fault in it, and `count` counts all. `slot` is the cause's card."""

    id: str
    node: str
    slot: str | None
    cause: Sighting
    sightings: tuple[Sighting, ...]
    last_ms: int
    count: int
    needs_alert: bool = False


def save_burst(connection: Connection, burst: Burst) -> None:
    values = {
        **vars(burst),
        "time_ms": burst.cause.time_ms,
        "severity": burst.cause.fault.meaning.severity,
        "cause": msgspec.json.encode(burst.cause).decode(),
        "sightings": msgspec.json.encode(burst.sightings).decode(),
    }
    if not connection.execute(update(faults).where(faults.c.id == burst.id), values).rowcount:
        connection.execute(insert(faults), values)


def bursts_during(
    connection: Connection, nodes: Collection[str] | None, start_ms: int, end_ms: int, limit: int
) -> list[Burst]:
    """Oldest first. Past the limit, the mildest and then the oldest are left out."""
    query = select(faults).where(faults.c.last_ms >= start_ms, faults.c.time_ms <= end_ms)
    query = query if nodes is None else query.where(faults.c.node.in_(nodes))
    order = (faults.c.severity != "critical", faults.c.severity == "info", faults.c.time_ms.desc())
    return sorted(_load(connection, query.order_by(*order).limit(limit)), key=lambda burst: burst.cause.time_ms)


def burst_by_id(connection: Connection, burst_id: str) -> Burst | None:
    return next(iter(_load(connection, select(faults).where(faults.c.id == burst_id))), None)


def bursts_needing_alerts(connection: Connection, share: str) -> list[Burst]:
    query = select(faults).where(faults.c.needs_alert.is_(True)).order_by(faults.c.time_ms).limit(500)
    own = select(node_shares.c.node).where(node_shares.c.share == share)
    return _load(connection, query.where(faults.c.node.in_(own)) if share else query)


def mark_alerted(connection: Connection, ids: Collection[str]) -> None:
    connection.execute(update(faults).where(faults.c.id.in_(ids)), {"needs_alert": False})


def _load(connection: Connection, query: Select[Any]) -> list[Burst]:
    return [
        Burst(
            row["id"],
            row["node"],
            row["slot"],
            msgspec.json.decode(row["cause"], type=Sighting),
            msgspec.json.decode(row["sightings"], type=tuple[Sighting, ...]),
            row["last_ms"],
            row["count"],
            row["needs_alert"],
        )
        for row in connection.execute(query).mappings()
    ]
