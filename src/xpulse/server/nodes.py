"""The nodes that the server knows, and the latest word from each."""

import bisect
import contextlib
import hashlib
import math
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

from xpulse.formats import wire
from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError
from xpulse.model.readings import Device, Worker
from xpulse.server.misnamed import not_found
from xpulse.server.replies import Refusal
from xpulse.store.records.nodes import NodeRecord, Tenure
from xpulse.store.samples.series import Columns, Values

MAX_NODES = 20_000
_SILENT_AFTER_REPORTS = 5
_SILENT_AFTER_MS = 10_000
_Label = tuple[str, ...]


@dataclass(frozen=True)
class Latest:
    """A node's last live report. It is replaced whole, so any thread may read it."""

    report: wire.Report
    columns: Columns
    received_at: float  # monotonic
    skew_ms: int  # how far the node's clock is ahead of ours, less the time on the way

    @cached_property
    def values(self) -> Values:
        """In the order of `columns.keys`, repeated ones included. Unknown is NaN."""
        scaled = list(self.report.values)
        for position, value in self.report.repeated.items():
            scaled[position] = value
        return self.columns.unscale(scaled)

    def metrics(self, entity: str) -> dict[str, float]:
        return self._by_entity.get(entity, {})

    @cached_property
    def _by_entity(self) -> dict[str, dict[str, float]]:
        found: dict[str, dict[str, float]] = {}
        for (metric, entity), value in zip(self.columns.keys, self.values.tolist(), strict=True):
            if not math.isnan(value):
                found.setdefault(entity, {})[metric] = value
        return found


@dataclass(eq=False)
class Node:
    record: NodeRecord
    inventory: wire.Inventory = field(default_factory=wire.Inventory)
    inventory_digest: bytes = b""
    layouts: dict[bytes, Columns] = field(default_factory=dict)
    recorded_layout: bytes = b""  # the layout whose cards the tenures last took in
    tenures: dict[str, list[Tenure]] = field(default_factory=dict)
    latest: Latest | None = None
    heard_at: float | None = None  # monotonic; None until this process hears of a report
    is_saved: bool = True
    has_earlier_token: bool = False
    peer: str | None = None  # the share that it is in, if that is another server's
    is_out_of_sight: bool = False  # that server is not heard, so its silence says nothing of the node
    notes: dict[str, bytes] = field(default_factory=dict)  # what features keep of its present; replaced whole

    @property
    def is_own(self) -> bool:
        """Whether this server takes its reports, and so judges it and writes its records."""
        return self.peer is None

    @property
    def key(self) -> str:
        return self.record.key

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def silent_after_s(self) -> float:
        return max(_SILENT_AFTER_MS, _SILENT_AFTER_REPORTS * self.inventory.interval_ms) / 1000

    @property
    def is_silent(self) -> bool:
        return self.latest is None or time.monotonic() - self.latest.received_at > self.silent_after_s

    def metrics(self, entity: str) -> dict[str, float]:
        """The host's entity is "". A silent node has none: its old values are not the present."""
        return {} if self.latest is None or self.is_silent else self.latest.metrics(entity)

    def devices(self) -> list[Device]:
        if self.is_silent:
            return [
                replace(one, health="lost" if one.health == "lost" else "unknown", processes=())
                for one in self.inventory.devices
            ]
        return [replace(one, metrics=self.metrics(one.slot)) for one in self.inventory.devices]

    def workers(self) -> list[Worker]:
        return [] if self.is_silent else [replace(w, metrics=self.metrics(w.entity)) for w in self.inventory.workers]

    def tenures_after(self, uids: dict[str, str], time_ms: int) -> dict[str, list[Tenure]]:
        """The slots whose tenures change, given that they held these cards at that time. Reports come in any order."""
        changed = {}
        for slot, uid in uids.items():
            held = self.tenures.get(slot, [])
            at = bisect.bisect_right([tenure.since_ms for tenure in held], time_ms)
            if at and (held[at - 1].uid == uid or held[at - 1].since_ms == time_ms):
                continue
            later = held[at + 1 :] if at < len(held) and held[at].uid == uid else held[at:]
            changed[slot] = [*held[:at], Tenure(time_ms, uid), *later]
        return changed


class Nodes:
    """Agents are identified on the event loop only; any thread may read."""

    def __init__(self, records: Iterable[NodeRecord] = ()) -> None:
        self._by_key: dict[str, Node] = {}
        self._by_claim: dict[tuple[str, str], Node] = {}
        self._by_label: dict[_Label, dict[str, Node]] = {}  # then by key
        self._labelling = threading.RLock()
        self._knocking: dict[tuple[str, str], float] = {}
        self._started_at = time.monotonic()
        for record in records:
            self.add(record)

    def __iter__(self) -> Iterator[Node]:
        return iter(list(self._by_key.values()))

    def __len__(self) -> int:
        return len(self._by_key)

    def by_key(self, key: str) -> Node | None:
        return self._by_key.get(key)

    def by_claim(self, agent: str, name: str) -> Node | None:
        return self._by_claim.get((agent, name))

    def by_name(self, name: str) -> Node | None:
        return self._first(("name", name))

    def named(self, name: str) -> Node:
        if node := self.by_name(name):
            return node
        raise self.not_found(name)

    def not_found(self, name: str) -> Refusal:
        return not_found("server.no_node", name, (node.name for node in self))

    def own(self) -> list[Node]:
        return [node for node in self if node.is_own]

    def names(self) -> dict[str, str]:
        return {node.key: node.name for node in self}

    def is_own(self, key: str) -> bool:
        node = self._by_key.get(key)
        return node is not None and node.is_own

    def add(self, record: NodeRecord, peer: str | None = None) -> Node:
        """From any thread. One known only from files has no agent, so the first of its name inherits it."""
        node = _restored(record)
        node.peer = peer
        self._file(node, record)
        return node

    def amend(self, node: Node, **identity: Any) -> None:
        """From any thread. A record's names, agent and boot change only here, since nodes are found by them."""
        with self._labelling:
            if self._by_key.get(node.key) is node:
                self._file(node, replace(node.record, **identity))

    def note_boot(self, node: Node, boot: str) -> None:
        if boot != node.record.boot:
            self.amend(node, boot=boot)

    def identify(self, agent: str, name: str, boot: str) -> Node:
        """A renamed agent keeps its history, and so does a name whose agent was installed anew.

        But two live agents are never merged, whether they share a name or, being copies of one image, an id.
        """
        node = self.by_claim(agent, name) or self._admit(agent, name, boot)
        node.heard_at = time.monotonic()
        return node

    def _admit(self, agent: str, name: str, boot: str) -> Node:
        namesake = self.by_name(name)
        same_id = self._labelled(("agent", agent), 2)
        # Within one boot the data folder's lock proves that the agent of the old name has stopped.
        heir_of = None if namesake else self._first(("boot", agent, boot))
        holder = namesake or (same_id[0] if len(same_id) == 1 else None)
        if not heir_of and holder and self._has_left(holder, (agent, name)):
            heir_of = holder
        self._knocking.pop((agent, name), None)
        if heir_of:
            node = heir_of
            self.amend(node, name=name, claimed_name=name, agent=agent, boot=boot)
        elif len(self) >= MAX_NODES:
            raise Refusal(403, "ingest.too_many_nodes", limit=MAX_NODES)
        else:
            # Derived, not drawn, so that a node finds its samples again even if the records are lost.
            key = hashlib.blake2b(f"{agent}/{name}".encode(), digest_size=8).hexdigest()
            while key in self._by_key:
                key = hashlib.blake2b(key.encode(), digest_size=8).hexdigest()
            node = self.add(NodeRecord(key, f"{name}~{key[:6]}" if namesake else name, name, agent, boot, now_ms()))
        node.is_saved, node.peer = False, None
        return node

    def _file(self, node: Node, record: NodeRecord) -> None:
        """In place of whatever had its key. A claim that stays is never absent, for `by_claim` takes no lock."""
        claim = (record.agent, record.claimed_name)
        with self._labelling:
            if earlier := self._by_key.get(record.key):
                if (old_claim := (earlier.record.agent, earlier.record.claimed_name)) != claim:
                    self._by_claim.pop(old_claim, None)
                for label in _labels_of(earlier.record):
                    del self._by_label[label][record.key]
                    if not self._by_label[label]:
                        del self._by_label[label]
            node.record = record
            self._by_key[record.key] = self._by_claim[claim] = node
            for label in _labels_of(record):
                self._by_label.setdefault(label, {})[record.key] = node

    def _labelled(self, label: _Label, most: int) -> list[Node]:
        with self._labelling:
            return list(islice(self._by_label.get(label, {}).values(), most))

    def _first(self, label: _Label) -> Node | None:
        return next(iter(self._labelled(label, 1)), None)

    def _has_left(self, holder: Node, claim: tuple[str, str]) -> bool:
        """Refuses the newcomer, who keeps its reports, until the name's holder has spoken again or stayed silent."""
        if not holder.record.agent:
            return True
        now = time.monotonic()
        if len(self._knocking) > MAX_NODES:
            self._knocking.clear()
        first_knock = self._knocking.setdefault(claim, now)
        if holder.heard_at is not None and holder.heard_at > first_knock:
            return False
        if now - (holder.heard_at or self._started_at) > holder.silent_after_s:
            return True
        raise Refusal(409, "ingest.name_pending", name=claim[1])


def _labels_of(record: NodeRecord) -> tuple[_Label, ...]:
    """What an admission looks up. Nodes may share any of them: copies of one image have one agent."""
    return ("name", record.name), ("agent", record.agent), ("boot", record.agent, record.boot)


def _restored(record: NodeRecord) -> Node:
    node = Node(record)
    if record.inventory:
        with contextlib.suppress(XpulseError):  # the agent will send it again
            node.inventory = wire.decode(record.inventory, wire.Inventory)
            node.inventory_digest = wire.digest_of(record.inventory)
    return node
