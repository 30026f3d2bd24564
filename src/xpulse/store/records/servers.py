"""The servers that share the records, whose share each node is in, and each server's word on its nodes' present."""

from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import BigInteger, Column, Connection, LargeBinary, String, Table, cast, func, insert, select, update

from xpulse.store.records.schema import metadata

servers = Table(
    "servers",
    metadata,
    Column("share", String, primary_key=True),
    Column("url", String, nullable=False),
    Column("stores", String, nullable=False),
    Column("seen_ms", BigInteger, nullable=False),
)
node_shares = Table(
    "node_shares", metadata, Column("node", String, primary_key=True), Column("share", String, nullable=False)
)
bulletins = Table(
    "bulletins",
    metadata,
    Column("share", String, primary_key=True),
    Column("kind", String, primary_key=True),
    Column("written_ms", BigInteger, nullable=False),
    Column("content", LargeBinary, nullable=False),
)
# The database's own clock, so that servers' clocks need not agree on who has fallen silent.
_NOW_MS = cast(1000 * func.extract("epoch", func.clock_timestamp()), BigInteger)


@dataclass(frozen=True)
class ServerRecord:
    """`stores` is the same on all servers that keep samples and artefacts in the same places."""

    share: str
    url: str
    stores: str


def check_in(connection: Connection, own: ServerRecord) -> dict[ServerRecord, float]:
    """Every server, with the seconds since it last did."""
    _put(connection, servers, {**asdict(own), "seen_ms": _NOW_MS})
    rows = connection.execute(select(servers.c.share, servers.c.url, servers.c.stores, _NOW_MS - servers.c.seen_ms))
    return {ServerRecord(share, url, stores): max(0, age_ms) / 1000 for share, url, stores, age_ms in rows}


def last_check_in(connection: Connection, share: str, within_s: float) -> int | None:
    is_recent = servers.c.seen_ms > _NOW_MS - round(1000 * within_s)
    seen_ms: int | None = connection.scalar(select(servers.c.seen_ms).where(servers.c.share == share, is_recent))
    return seen_ms


def load_peers(connection: Connection, own_share: str) -> dict[str, str]:
    """The share of each node that is another server's."""
    return {row.node: row.share for row in connection.execute(select(node_shares)) if row.share != own_share}


def save_share(connection: Connection, node: str, share: str) -> None:
    _put(connection, node_shares, {"node": node, "share": share})


def post_bulletin(connection: Connection, share: str, kind: str, content: bytes) -> None:
    _put(connection, bulletins, {"share": share, "kind": kind, "written_ms": _NOW_MS, "content": content})


def list_bulletins(connection: Connection) -> dict[tuple[str, str], tuple[int, float]]:
    """By share and kind: when it was written, and its age in seconds."""
    column = bulletins.c
    rows = connection.execute(select(column.share, column.kind, column.written_ms, _NOW_MS - column.written_ms))
    return {(share, kind): (written_ms, max(0, age_ms) / 1000) for share, kind, written_ms, age_ms in rows}


def read_bulletin(connection: Connection, share: str, kind: str) -> bytes:
    content: bytes = connection.execute(select(bulletins.c.content).filter_by(share=share, kind=kind)).scalar_one()
    return content


def _put(connection: Connection, table: Table, row: dict[str, Any]) -> None:
    key = {column.name: row[column.name] for column in table.primary_key}
    if not connection.execute(update(table).filter_by(**key).values(row)).rowcount:
        connection.execute(insert(table).values(row))
