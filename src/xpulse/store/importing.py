"""Turns recordings into parts of the inbox, and those into history."""

import hashlib
import re
from array import array
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from xpulse.formats import wire
from xpulse.formats.readings_csv import Reading
from xpulse.model.catalogue import message
from xpulse.model.errors import XpulseError
from xpulse.model.metrics import ENTITY_CAPS, METRICS
from xpulse.model.problems import Problems
from xpulse.model.readings import Device
from xpulse.sources.vendors import VENDOR_NAMES
from xpulse.store import sqlite_files
from xpulse.store.records.database import Records
from xpulse.store.records.nodes import NodeRecord, save_node
from xpulse.store.samples.inbox import Delivery, Part, Run, read_part
from xpulse.store.samples.series import HOUR_MS, WINDOW_MS, RunApart, SampleStore

MAX_NODES = 10_000
MAX_ENTITIES = 20_000  # of one node
_SAMPLES_PER_PART = 2_000_000
_RUNS_PER_PART = 20_000
_NODE_NAME = re.compile(rf"[^\x00-\x1f\x7f]{{1,{wire.MAX_NODE_NAME}}}")
_ASCEND_NAME = re.compile(r"ascend|atlas|\b[39]1\d[a-z]?\d?\b", re.IGNORECASE)


@dataclass
class _Node:
    known: tuple[Device, ...]
    devices: dict[tuple[str, str], Device] = field(default_factory=dict)  # by the file's vendor and label
    entities: set[str] = field(default_factory=set)


class Staging:
    """Gathers readings into a delivery's parts. `known` are the store's nodes, whose cards keep their slots."""

    def __init__(self, delivery: Delivery, known: Iterable[NodeRecord]) -> None:
        self.nodes: dict[str, _Node] = {}
        self.samples = 0
        self.left_out = 0  # values of a card in rows that name none, and rollups of a step that no tier has
        self.start_ms, self.end_ms = wire.LAST_TIME_MS, 0
        self._delivery = delivery
        self._known = {record.name: record for record in known}
        self._runs: dict[tuple[str, str, tuple[str, ...], int], tuple[array[int], array[float]]] = {}
        self._flushed = 0

    def add(self, name: str, reading: Reading) -> None:
        node = self.nodes.get(name) or self._admit(name)
        by_entity: dict[str, list[str]] = {}
        slot = self._slot(name, node, reading.device, reading.labels) if reading.device else None
        for metric in reading.metrics:
            kind = METRICS[metric].kind
            entity = slot if kind == "card" else "" if kind == "host" else reading.entity[:1024]
            if entity is None or reading.step_ms not in (0, WINDOW_MS, HOUR_MS):
                self.left_out += 1
            else:
                by_entity.setdefault(entity, []).append(metric)
        for entity, metrics in by_entity.items():
            node.entities.add(entity)
            self._append((name, entity, tuple(metrics), reading.step_ms), reading)
        if len(node.entities) > MAX_ENTITIES:
            raise XpulseError("transfer.too_many_entities", node=name, limit=MAX_ENTITIES)
        if self.samples - self._flushed > _SAMPLES_PER_PART or len(self._runs) > _RUNS_PER_PART:
            self.flush()

    def flush(self) -> None:
        if runs := [Run(*key, times.tobytes(), values.tobytes()) for key, (times, values) in self._runs.items()]:
            devices = {name: tuple(self.nodes[name].devices.values()) for name in {run.node for run in runs}}
            inventories = {name: wire.encode(wire.Inventory(devices=own)) for name, own in devices.items()}
            self._delivery.add(Part(inventories, runs))
        self._runs, self._flushed = {}, self.samples

    def _append(self, key: tuple[str, str, tuple[str, ...], int], reading: Reading) -> None:
        times, values = self._runs.get(key) or self._runs.setdefault(key, (array("q"), array("d")))
        times.append(reading.time_ms - reading.time_ms % (reading.step_ms or 1))
        for metric in key[2]:
            mean = reading.metrics[metric]
            values.append(mean)
            if reading.step_ms:  # with no count it counts as one sample, and so yields to any other account
                spread = reading.spreads.get(metric, {})
                count = max(1, round(spread.get("count", 1)))
                values.extend((min(mean, spread.get("min", mean)), max(mean, spread.get("max", mean)), count))
        self.samples += len(key[2])
        self.start_ms, self.end_ms = min(self.start_ms, reading.time_ms), max(self.end_ms, reading.time_ms)

    def _admit(self, name: str) -> _Node:
        if not _NODE_NAME.fullmatch(name):
            raise XpulseError("transfer.bad_node", name=ascii(name[:80]), limit=wire.MAX_NODE_NAME)
        if len(self.nodes) >= MAX_NODES:
            raise XpulseError("transfer.too_many_nodes", limit=MAX_NODES)
        return self.nodes.setdefault(name, _Node(_devices_of(self._known.get(name))))

    def _slot(self, name: str, node: _Node, label: str, labels: Mapping[str, str]) -> str:
        given = labels.get("vendor", "")
        if (given, label) not in node.devices:
            if len(node.devices) >= ENTITY_CAPS["card"]:
                raise XpulseError("transfer.too_many_entities", node=name, limit=ENTITY_CAPS["card"])
            model = labels.get("name", "")[:256] or None
            vendors = [given, *(one.vendor for one in sorted(node.known, key=lambda one: one.label != label))]
            vendors.append("ascend" if _ASCEND_NAME.search(model or "") else "nvidia")
            vendor = next(one for one in vendors if one in VENDOR_NAMES)
            card, _, chip = label.partition(".")
            node.devices[given, label] = Device(vendor, int(card), int(chip or 0), model, labels.get("bus_id"))
        return node.devices[given, label].slot


@dataclass(frozen=True)
class Destination:
    """Whoever holds the data folder. `on_saved` hears of each node that an import made or gave more cards."""

    samples: SampleStore
    records: Records
    problems: Problems
    record_named: Callable[[str], NodeRecord | None]
    on_saved: Callable[[NodeRecord], object]

    def take(self, path: Path, now_ms: int, run_apart: RunApart) -> None:
        """The part goes last, so a kill only means that it is taken again."""
        if part := read_part(path):
            keys = {name: self._record_for(name, inventory, part).key for name, inventory in part.inventories.items()}
            self.samples.load(part.runs, keys, now_ms, run_apart)
            path.unlink()
        else:
            kept = sqlite_files.set_aside(path, path.parents[2] / "damaged")
            self.problems.report(str(kept), message("store.part_damaged", kept=str(kept)))

    def _record_for(self, name: str, inventory: bytes, part: Part) -> NodeRecord:
        known = self.record_named(name)
        if known and known.agent:
            return known
        cards = {one.slot: one for one in (*wire.decode(inventory, wire.Inventory).devices, *_devices_of(known))}
        devices = tuple(sorted(cards.values(), key=lambda one: (one.vendor, one.card, one.chip)))
        last_ms = max(max(array("q", run.times)) for run in part.runs if run.node == name)
        key = known.key if known else hashlib.blake2b(f"/{name}".encode(), digest_size=8).hexdigest()
        seen_ms = max(last_ms, known.last_seen_ms if known else 0)
        record = NodeRecord(key, name, name, "", "", seen_ms, wire.encode(wire.Inventory(devices=devices)))
        with self.records.writing() as connection:
            save_node(connection, record)
        self.on_saved(record)
        return record


def _devices_of(record: NodeRecord | None) -> tuple[Device, ...]:
    return wire.decode(record.inventory, wire.Inventory).devices if record and record.inventory else ()
