"""Everything that is known about one process, or about the ranks of a job together."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from xpulse.formats.json_text import plain
from xpulse.model.catalogue import Language, Message
from xpulse.model.errors import XpulseError
from xpulse.model.findings import Finding
from xpulse.traces.activity import Split
from xpulse.traces.advice.saving import ranked
from xpulse.traces.collectives import CollectiveCalls, collective_rows
from xpulse.traces.flame import FlameGraph, Mode
from xpulse.traces.hotspots import Hotspot
from xpulse.traces.memory import MemoryUse
from xpulse.traces.tables import DeviceRow, KernelRow, Measurements, OperatorRow, Summary, timings
from xpulse.traces.timeline import Timeline


@dataclass(frozen=True)
class RankRow:
    """`late_ns` is how long the other ranks waited for this one inside collectives."""

    rank: int
    label: str
    duration_ns: int
    median_step_ns: int | None
    compute_ns: int
    communication_ns: int
    late_ns: int | None
    steps: Sequence[Mapping[str, int | None]]  # step, duration_ns, compute_ns, communication_ns, late_ns


@dataclass(frozen=True)
class Report:
    label: str
    summary: Summary
    findings: Sequence[Finding] = ()
    notes: Sequence[Message] = ()
    hotspots: Sequence[Hotspot] = ()
    graphs: Mapping[Mode, FlameGraph] = field(default_factory=dict)
    is_sampled: bool = False
    rank: int | None = None
    world_size: int | None = None
    start_ns: int | None = None
    devices: Sequence[DeviceRow] = ()
    breakdown: Mapping[str, int] = field(default_factory=dict)
    steps: Sequence[Split] = ()
    step_source: str | None = None
    steps_worth: float = 0  # of work in the totals, over all ranks
    kernels: Sequence[KernelRow] = ()
    operators: Sequence[OperatorRow] = ()
    measurements: Measurements = field(default_factory=Measurements)
    collectives: Sequence[CollectiveCalls] = ()
    memory: Sequence[MemoryUse] = ()
    timeline: Timeline | None = None
    ranks: Sequence[RankRow] = ()

    @property
    def default_mode(self) -> Mode:
        return "device" if "device" in self.graphs else "cpu"

    @property
    def has_tensor_cores(self) -> bool:
        """NVIDIA's name for its matrix units; AMD and Ascend have their own."""
        return any(re.search(r"NVIDIA|Tesla|GeForce|Quadro|RTX", device.name or "") for device in self.devices)

    def adding(self, findings: Iterable[Finding] = (), notes: Iterable[Message] = ()) -> "Report":
        return replace(self, findings=ranked([*self.findings, *findings]), notes=[*self.notes, *notes])

    def graph(self, mode: Mode | None = None) -> FlameGraph:
        if mode is not None and mode not in self.graphs:
            raise XpulseError("trace.error.no_such_graph", mode=mode, known=list(self.graphs))
        return self.graphs.get(mode or self.default_mode) or FlameGraph.from_stacks([])

    def folded(self, mode: Mode | None = None, root: str | None = None) -> str:
        return self.graph(mode).folded(root)

    def tables(self) -> dict[str, Any]:
        """The part of the JSON that is in no language."""
        tables: dict[str, Any] = plain(
            {
                "sampled": self.is_sampled,
                "rank": self.rank,
                "start_ns": self.start_ns,
                "summary": self.summary,
                "devices": self.devices,
                "breakdown_ns": self.breakdown,
                "step_source": self.step_source,
                "steps": self.steps,
                "kernels": self.kernels,
                "operators": self.operators,
                "runtime_calls": timings(self.measurements.runtime_calls),
                "launch_delays": timings(self.measurements.launch_delays),
                "collectives": collective_rows(self.collectives),
                "memory": self.memory,
                "hotspots": self.hotspots,
                "ranks": self.ranks,
            }
        )
        return tables

    def to_json(self, language: Language) -> dict[str, Any]:
        return {
            **self.tables(),
            "findings": [finding.to_json(language) for finding in self.findings],
            "notes": [note.render(language) for note in self.notes],
        }
