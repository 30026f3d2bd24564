"""How a server tells its peers of its nodes' present. What seldom changes goes whole once a minute."""

import time
from dataclasses import dataclass

import msgspec
from sqlalchemy import Connection

from xpulse.formats import wire
from xpulse.server.nodes import Latest, Node, Nodes
from xpulse.store.records.nodes import NodeRecord, Tenure
from xpulse.store.records.servers import list_bulletins, post_bulletin, read_bulletin
from xpulse.store.samples.frames import compress, decompress
from xpulse.store.samples.series import Columns

_WHOLE_EVERY_S = 60
_REST_S_PER_NODE, _LONGEST_REST_S = 0.001, 4  # any longer, and a node could seem silent


class _About(msgspec.Struct, array_like=True):
    name: str
    claimed_name: str
    agent: str
    boot: str
    tenures: dict[str, list[Tenure]]
    notes: dict[str, bytes]


class _Present(msgspec.Struct, array_like=True):
    key: str
    last_seen_ms: int
    inventory: bytes  # its digest
    age_s: float | None = None
    skew_ms: int = 0
    report: msgspec.Raw = msgspec.Raw(b"\xc0")


class _Bulletin(msgspec.Struct):
    """The latest has only the nodes and definitions that differ from the whole one."""

    nodes: dict[str, _About] = {}
    definitions: dict[bytes, bytes] = {}
    presents: list[_Present] = []


class Poster:
    def __init__(self, nodes: Nodes, share: str) -> None:
        self._nodes, self._share = nodes, share
        self._whole, self._whole_at = _Bulletin(), 0.0

    def start_over(self) -> None:
        """After a failure, which may have lost what was posted."""
        self._whole_at = 0

    def post(self, connection: Connection) -> None:
        now, present = time.monotonic(), _Bulletin()
        for node in self._nodes.own():
            record, latest = node.record, node.latest
            about = _About(record.name, record.claimed_name, record.agent, record.boot, node.tenures, node.notes)
            present.nodes[node.key] = about
            inventory = record.inventory or wire.encode(wire.Inventory())
            present.definitions[digest := wire.digest_of(inventory)] = inventory
            present.presents.append(one := _Present(node.key, record.last_seen_ms, digest))
            if latest:
                present.definitions[latest.columns.digest] = latest.columns.definition
                one.age_s, one.skew_ms = now - latest.received_at, latest.skew_ms
                one.report = msgspec.Raw(wire.encode(latest.report))
        if not self._whole_at or now - self._whole_at > _WHOLE_EVERY_S:
            self._whole, self._whole_at = _Bulletin(present.nodes, present.definitions), now
            post_bulletin(connection, self._share, "whole", compress(wire.encode(self._whole)))
        present.nodes = {key: one for key, one in present.nodes.items() if one != self._whole.nodes.get(key)}
        present.definitions = {
            key: one for key, one in present.definitions.items() if key not in self._whole.definitions
        }
        post_bulletin(connection, self._share, "latest", compress(wire.encode(present)))


@dataclass
class _Heard:
    whole: _Bulletin
    whole_ms: int
    latest_ms: int = 0


class Listener:
    def __init__(self, nodes: Nodes, share: str) -> None:
        self._nodes, self._share = nodes, share
        self._heard: dict[str, _Heard] = {}
        self._taken: dict[str, _About] = {}
        self._newly_named: dict[str, str] = {}  # keys by name
        self._listened_at = 0.0

    def listen(self, connection: Connection) -> None:
        if time.monotonic() - self._listened_at < min(_LONGEST_REST_S, _REST_S_PER_NODE * len(self._taken)):
            return
        listed, listed_at = list_bulletins(connection), time.monotonic()
        self._listened_at = listed_at
        for (share, kind), (latest_ms, age_s) in listed.items():
            if kind != "latest" or share == self._share or (share, "whole") not in listed:
                continue
            heard, whole_ms = self._heard.get(share), listed[share, "whole"][0]
            if heard is None or heard.whole_ms != whole_ms:
                heard = self._heard[share] = _Heard(_read(connection, share, "whole"), whole_ms)
            if heard.latest_ms != latest_ms:
                latest = _read(connection, share, "latest")
                nodes, definitions = heard.whole.nodes | latest.nodes, heard.whole.definitions | latest.definitions
                for present in latest.presents:
                    if present.key in nodes and (node := self._node_of(share, present, nodes[present.key])):
                        _show(node, present, definitions, listed_at - age_s)
                heard.latest_ms = latest_ms
        self._yield_names()

    def _node_of(self, share: str, present: _Present, about: _About) -> Node | None:
        """None if this is old news: a node is in the share of whoever heard from it last."""
        node, names = self._nodes.by_key(present.key), (about.name, about.claimed_name, about.agent)
        if node and node.peer != share and node.record.last_seen_ms >= present.last_seen_ms:
            return None
        if node is None or (node.name, node.record.claimed_name, node.record.agent) != names:
            node = self._nodes.add(NodeRecord(present.key, *names, about.boot, present.last_seen_ms), share)
            self._taken.pop(node.key, None)
            self._newly_named[node.name] = node.key
        if node.peer != share or self._taken.get(node.key) is not about:
            self._taken[node.key] = about
            node.peer, node.tenures, node.notes = share, about.tenures, about.notes
            self._nodes.note_boot(node, about.boot)
        return node

    def _yield_names(self) -> None:
        """Two servers may each have admitted a node of one name in the same moment."""
        for node in self._nodes.own() if self._newly_named else ():
            if node.key > self._newly_named.get(node.name, node.key):
                self._nodes.amend(node, name=f"{node.name}~{node.key[:6]}")
                node.is_saved = False
        self._newly_named.clear()


def _read(connection: Connection, share: str, kind: str) -> _Bulletin:
    return wire.decode(decompress(read_bulletin(connection, share, kind)), _Bulletin)


def _show(node: Node, present: _Present, definitions: dict[bytes, bytes], posted_at: float) -> None:
    if present.inventory != node.inventory_digest and (inventory := definitions.get(present.inventory)):
        node.inventory, node.inventory_digest = wire.decode(inventory, wire.Inventory), present.inventory
        node.record.inventory = inventory
    if present.age_s is not None and (node.latest is None or present.last_seen_ms != node.record.last_seen_ms):
        report = wire.decode(present.report, wire.Report)
        columns = node.latest.columns if node.latest and node.latest.columns.digest == report.layout else None
        node.heard_at = posted_at - present.age_s
        node.latest = Latest(report, columns or Columns(definitions[report.layout]), node.heard_at, present.skew_ms)
    node.record.last_seen_ms = present.last_seen_ms
