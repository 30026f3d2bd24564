"""What changed between two traces."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xpulse.formats.json_text import plain
from xpulse.traces.report import Report

_NOTICEABLE = 0.05  # of a row's own time
_RELEVANT = 0.001  # of all rows' time


@dataclass(frozen=True)
class Change:
    name: str
    calls_before: float
    calls_after: float
    before_ns: int
    after_ns: int
    change_ns: int


@dataclass(frozen=True)
class Comparison:
    """Times and calls are for one step of one rank if both traces have steps, and otherwise for one rank."""

    baseline: Report
    per_step: bool
    kernels: Sequence[Change]
    operators: Sequence[Change]  # by host time

    def to_json(self) -> dict[str, Any]:
        changes = {"per_step": self.per_step, "kernels": self.kernels, "operators": self.operators}
        return {"label": self.baseline.label, "summary": plain(self.baseline.summary), **plain(changes)}


def compare(report: Report, baseline: Report) -> Comparison:
    per_step = bool(report.steps_worth and baseline.steps_worth)
    before, after = (side.steps_worth if per_step else max(1, len(side.ranks)) for side in (baseline, report))
    kernels = [{row.name: (row.calls, row.total_ns) for row in side.kernels} for side in (baseline, report)]
    operators = [{row.name: (row.calls, row.host_self_ns) for row in side.operators} for side in (baseline, report)]
    return Comparison(baseline, per_step, _changes(kernels, before, after), _changes(operators, before, after))


def _changes(sides: Sequence[dict[str, tuple[int, int]]], repeats_before: float, repeats_after: float) -> list[Change]:
    rows = []
    for name in {**sides[0], **sides[1]}:
        (old_calls, old_ns), (new_calls, new_ns) = (side.get(name, (0, 0)) for side in sides)
        before, after = round(old_ns / repeats_before), round(new_ns / repeats_after)
        calls = round(old_calls / repeats_before, 2), round(new_calls / repeats_after, 2)
        rows.append(Change(name, *calls, before, after, after - before))
    floor = _RELEVANT * sum(max(row.before_ns, row.after_ns) for row in rows)
    changed = [row for row in rows if abs(row.change_ns) > max(floor, _NOTICEABLE * row.before_ns)]
    return sorted(changed, key=lambda row: -abs(row.change_ns))
