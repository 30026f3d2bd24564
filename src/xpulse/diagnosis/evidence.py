"""All that is known of a job, however it was gathered. Times are epoch milliseconds, each by its own node's clock."""

from dataclasses import dataclass, field
from datetime import tzinfo

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xpulse.capture.stacks import Stacks
from xpulse.capture.standstill import Snapshot
from xpulse.model.catalogue import Message
from xpulse.model.collectives import RankRecord
from xpulse.model.faults import Fault, is_same_address
from xpulse.model.findings import Finding, Place
from xpulse.traces.report import Report as TraceReport
from xpulse.training.run import Run

Times = NDArray[np.int64]
Values = NDArray[np.float64]
RUNNING, WAITING_FOR_CORE = "running_pct", "waiting_for_core_pct"  # a worker's metrics, as shares of the time
HELD_MEMORY, MOVED_DATA = "held_mib", "moved_mib"  # and with its children; the second is all it has read and written


@dataclass(frozen=True)
class Series:
    """Known readings in order of time. `Series.of` makes one from any."""

    times: Times = field(default_factory=lambda: np.empty(0, np.int64))
    values: Values = field(default_factory=lambda: np.empty(0))

    @staticmethod
    def of(times: ArrayLike, values: ArrayLike) -> "Series":
        series = Series(np.asarray(times, np.int64), np.asarray(values, np.float64))
        if not (is_known := np.isfinite(series.values)).all():
            series = series[is_known]
        return series if (np.diff(series.times) > 0).all() else series[np.unique(series.times, return_index=True)[1]]

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, chosen: slice | NDArray[np.bool_] | NDArray[np.intp]) -> "Series":
        return Series(self.times[chosen], self.values[chosen])

    @property
    def span_ms(self) -> int:
        return int(self.times[-1] - self.times[0]) if len(self) else 0

    def joined(self, other: "Series") -> "Series":
        return Series.of(np.concatenate([self.times, other.times]), np.concatenate([self.values, other.values]))

    def between(self, start_ms: float, end_ms: float) -> "Series":
        return self[self.times.searchsorted(int(start_ms)) : self.times.searchsorted(int(end_ms), "right")]

    def median(self) -> float:
        """NaN when empty, which fails every comparison."""
        return float(np.median(self.values)) if len(self) else np.nan

    def mean(self) -> float:
        return float(self.values.mean()) if len(self) else np.nan

    def highest(self) -> float:
        return float(self.values.max()) if len(self) else np.nan


class Metrics(dict[str, Series]):
    """Series by the names of model/metrics.py. One that was not recorded is empty."""

    def __missing__(self, name: str) -> Series:
        return Series()


@dataclass(frozen=True)
class State:
    """A card's health from this time on. `fault_code` is as the driver gives it, such as "0x80E01801"."""

    time_ms: int
    health: str | None
    fault_code: str | None = None


@dataclass
class Card:
    node: str
    device: str
    metrics: Metrics = field(default_factory=Metrics)
    states: list[State] = field(default_factory=list)
    bus_id: str | None = None
    name: str | None = None

    @property
    def place(self) -> Place:
        return Place(node=self.node, device=self.device)


@dataclass(frozen=True)
class Event:
    """A fault that the kernel or a driver reported. Plain `dmesg` gives no time. `place` has the line and its text."""

    time_ms: int | None
    fault: Fault
    place: Place = field(default_factory=Place)


@dataclass
class Node:
    """Give only the job's cards where it is known which they are. `entities` are ports, mounts and workers."""

    name: str
    cards: dict[str, Card] = field(default_factory=dict)
    host: Metrics = field(default_factory=Metrics)
    entities: dict[str, Metrics] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    has_kernel_log: bool = False

    def card(self, device: str) -> Card:
        return self.cards.setdefault(device, Card(self.name, device))

    def device_at(self, bus_id: str | None) -> str | None:
        return next((card.device for card in self.cards.values() if is_same_address(card.bus_id, bus_id)), None)


@dataclass(frozen=True)
class Log:
    """One file or stream of the job's output."""

    run: Run
    node: str | None = None


@dataclass(frozen=True)
class Rival:
    """A process that keeps a core busy which the worker may use."""

    pid: int
    name: str
    cpu_pct: float


@dataclass
class Worker:
    """One process of the job. `samples` cover a stretch of time; several `snapshots` span a standstill."""

    rank: int | None = None
    node: str | None = None
    pid: int | None = None
    device: str | None = None
    samples: Stacks | None = None
    snapshots: list[Snapshot] = field(default_factory=list)
    metrics: Metrics = field(default_factory=Metrics)
    rivals: list[Rival] = field(default_factory=list)
    free_memory_mib: float | None = None  # what its host and its control group can still give


@dataclass(frozen=True)
class Alarm:
    """An alert that was still open at the end. A serious one's finding is critical."""

    finding: Finding
    places: tuple[Place, ...] = ()
    is_of_job: bool = False  # it tells of the work, not of the card or node that it is placed on
    is_fault: bool = False  # one of the nodes' events raised it
    time_ms: int | None = None
    metric: str | None = None


@dataclass
class Evidence:
    """`zone` is for the times in sentences; None is this machine's. `unseen` says what could not be read."""

    subject: str = ""
    nodes: dict[str, Node] = field(default_factory=dict)
    logs: list[Log] = field(default_factory=list)
    workers: list[Worker] = field(default_factory=list)
    traces: list[TraceReport] = field(default_factory=list)  # each of a whole job: one process, or its ranks merged
    collectives: list[RankRecord] = field(default_factory=list)  # of one moment at which the job stood still
    requests: Finding | None = None  # how a serving job's latest requests fared
    alarms: list[Alarm] = field(default_factory=list)  # the worst first
    zone: tzinfo | None = None
    unseen: list[Message] = field(default_factory=list)
    is_training: bool = True  # a serving job's cards rest between requests, and its ranks do not wait for each other
    is_simulated: bool = False

    def node(self, name: str) -> Node:
        return self.nodes.setdefault(name, Node(name))

    @property
    def cards(self) -> list[Card]:
        return [card for node in self.nodes.values() for card in node.cards.values()]
