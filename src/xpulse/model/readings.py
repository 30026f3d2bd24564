"""One look at a node. A metric that is not known is absent from `metrics`: never zero."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from xpulse.model.catalogue import Message, has, message
from xpulse.model.faults import Fault
from xpulse.model.links import Operation, Paths
from xpulse.model.metrics import METRICS, Kind

Vendor = str  # the name of a file in sources/vendors; a server may hear of one that only a newer agent knows
Health = Literal["ok", "warning", "alarm", "critical", "unknown", "lost"]
SourceState = Literal["ok", "partial", "absent", "unsupported", "denied", "timeout", "failed"]


@dataclass(frozen=True)
class CardProcess:
    """A process as the driver lists it. `pid` is the host's, which a container may not see."""

    pid: int
    name: str | None = None
    memory_mib: int | None = None
    container_pid: int | None = None  # the same process inside its container, where the driver says


@dataclass(frozen=True)
class FaultCode:
    code: str
    description: str | None = None


@dataclass(frozen=True)
class Device:
    """One chip of one card."""

    vendor: Vendor
    card: int
    chip: int = 0
    name: str | None = None
    bus_id: str | None = None
    uid: str | None = None  # UUID or serial number; may become known only after the first readings
    health: Health = "unknown"
    metrics: Mapping[str, float] = field(default_factory=dict)
    # Metrics polled at a slower pace and repeated from an earlier reading: shown, but not stored again.
    repeated: frozenset[str] = frozenset()
    missing: Mapping[str, SourceState] = field(default_factory=dict)  # why a metric is absent, where known
    processes: tuple[CardProcess, ...] = ()
    fault_codes: tuple[FaultCode, ...] = ()
    unified_memory: bool = False  # the memory figures are the host's, which the card shares
    read_at_ms: int | None = None  # when the driver gave these values

    def __post_init__(self) -> None:
        if not (self.vendor.isascii() and self.vendor.isidentifier() and len(self.vendor) <= 32):
            raise ValueError("a vendor's name is one short word")  # it is part of every series' name

    @property
    def label(self) -> str:
        return f"{self.card}.{self.chip}" if self.chip else str(self.card)

    @property
    def slot(self) -> str:
        """Unique on a node, even one that has cards of two vendors."""
        return f"{self.vendor}:{self.label}"

    def to_json(self) -> dict[str, Any]:
        return {
            "vendor": self.vendor,
            "card": self.card,
            "chip": self.chip,
            "device": self.label,
            "name": self.name,
            "bus_id": self.bus_id,
            "uid": self.uid,
            "health": self.health,
            **{name: self.metrics.get(name) for name, metric in METRICS.items() if metric.kind == "card"},
            "unified_memory": self.unified_memory,
            "fault_codes": [{"code": fault.code, "description": fault.description} for fault in self.fault_codes],
            "processes": [{"pid": p.pid, "name": p.name, "memory_mib": p.memory_mib} for p in self.processes],
        }


@dataclass(frozen=True)
class Worker:
    """A process on a card, as the host sees it. With the node's boot id, `pid` and `started_ms` identify it."""

    pid: int
    started_ms: int
    name: str | None = None
    user: str | None = None
    command: str | None = None  # secrets masked
    metrics: Mapping[str, float] = field(default_factory=dict)

    @property
    def entity(self) -> str:
        return f"{self.pid}@{self.started_ms}"


@dataclass(frozen=True)
class Measurement:
    """The metrics of something that is neither a card nor a worker: the host (entity ""), a mount, a port."""

    kind: Kind
    entity: str
    metrics: Mapping[str, float]
    repeated: frozenset[str] = frozenset()  # as for a device


def name_of_source(source: str) -> Message:
    """A vendor needs no entry in the catalogue."""
    known = f"sources.name.{source}"
    return message(known) if has(known) else message("sources.cards_of", vendor=source)


@dataclass(frozen=True)
class SourceStatus:
    source: str
    state: SourceState
    detail: Message | None = None  # what was looked for, or what went wrong
    remedy: Message | None = None

    @property
    def is_failing(self) -> bool:
        return self.state not in ("ok", "absent")


@dataclass(frozen=True)
class NodeReading:
    time_ms: int
    devices: tuple[Device, ...] = ()
    workers: tuple[Worker, ...] = ()
    measurements: tuple[Measurement, ...] = ()
    sources: tuple[SourceStatus, ...] = ()
    faults: tuple[Fault, ...] = ()  # what the drivers announced since the last reading
    paths: Paths = field(default_factory=Paths)
    operations: Mapping[str, list[Operation]] = field(default_factory=dict)  # by mount, when newly measured
