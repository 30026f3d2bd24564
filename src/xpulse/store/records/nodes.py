"""Nodes, the cards that their slots have held, and how far each agent's parcels have been taken."""

from dataclasses import dataclass

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    LargeBinary,
    String,
    Table,
    bindparam,
    delete,
    insert,
    select,
    update,
)

from xpulse.store.records.schema import metadata

nodes = Table(
    "nodes",
    metadata,
    Column("key", String, primary_key=True),
    Column("name", String, nullable=False),
    Column("claimed_name", String, nullable=False),
    Column("agent", String, nullable=False),
    Column("boot", String, nullable=False),
    Column("last_seen_ms", BigInteger, nullable=False),
    Column("inventory", LargeBinary),
)
tenures = Table(
    "card_tenures",
    metadata,
    Column("node", String, primary_key=True),
    Column("slot", String, primary_key=True),
    Column("since_ms", BigInteger, primary_key=True),
    Column("uid", String, nullable=False),
)
receipts = Table(
    "receipts",
    metadata,
    Column("node", String, primary_key=True),
    Column("stream", String, primary_key=True),
    Column("sequence", BigInteger, nullable=False),
)


# Built once: building a statement costs several times what running it does, and a whole fleet may join at once.
_FORGET_SLOTS = delete(tenures).where(
    tenures.c.node == bindparam("node"), tenures.c.slot.in_(bindparam("slots", expanding=True))
)
_UPDATE_NODE = update(nodes).where(nodes.c.key == bindparam("own_key"))


@dataclass
class NodeRecord:
    """`key` never changes. `name` is unique, and differs from `claimed_name` only if another node has that one."""

    key: str
    name: str
    claimed_name: str
    agent: str
    boot: str
    last_seen_ms: int
    inventory: bytes | None = None


@dataclass(frozen=True, order=True)
class Tenure:
    """A card in a slot, until the slot's next tenure. A slot's first tenure also covers the time before it."""

    since_ms: int
    uid: str


def load_nodes(connection: Connection, *conditions: ColumnElement[bool]) -> list[NodeRecord]:
    return [NodeRecord(**row) for row in connection.execute(select(nodes).where(*conditions)).mappings()]


def save_node(connection: Connection, record: NodeRecord) -> None:
    values = dict(vars(record))
    if not connection.execute(_UPDATE_NODE, {**values, "own_key": values["key"]}).rowcount:
        connection.execute(insert(nodes), values)


def load_tenures(connection: Connection) -> dict[str, dict[str, list[Tenure]]]:
    """By node, then slot, oldest first."""
    found: dict[str, dict[str, list[Tenure]]] = {}
    for row in connection.execute(select(tenures).order_by(tenures.c.since_ms)):
        found.setdefault(row.node, {}).setdefault(row.slot, []).append(Tenure(row.since_ms, row.uid))
    return found


def save_tenures(connection: Connection, node: str, slots: dict[str, list[Tenure]]) -> None:
    connection.execute(_FORGET_SLOTS, {"node": node, "slots": list(slots)})
    rows = [{"node": node, "slot": slot, **vars(tenure)} for slot, held in slots.items() for tenure in held]
    connection.execute(insert(tenures), rows)


def take_receipt(connection: Connection, node: str, stream: str, sequence: int) -> bool:
    """False if this report's parcels were taken before. An agent sends parcels in order, so one number is enough."""
    same = (receipts.c.node == node) & (receipts.c.stream == stream)
    last = connection.scalar(select(receipts.c.sequence).where(same))
    if last is None:
        connection.execute(insert(receipts), {"node": node, "stream": stream, "sequence": sequence})
    elif sequence > last:
        connection.execute(update(receipts).where(same), {"sequence": sequence})
    return last is None or sequence > last
