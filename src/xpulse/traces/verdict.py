"""The headline of a report that has no warning. It is an all-clear only if nothing below it says otherwise."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from xpulse.model.catalogue import Message, message
from xpulse.traces.report import Report
from xpulse.traces.shares import percent


@dataclass(frozen=True)
class Headline:
    title: Message
    detail: Message
    is_all_clear: bool


def without_warnings(report: Report) -> Headline:
    if report.is_sampled:
        name = "sampled"
    elif _is_mostly_idle(report):
        name = "idle"
    else:
        name = "hints" if report.findings else "healthy"
    busy = percent(report.summary.device_busy_ns, report.summary.duration_ns)
    key = f"trace.verdict.{name}"
    return Headline(message(key, busy=busy), message(f"{key}_detail"), name == "healthy")


def _is_mostly_idle(report: Report) -> bool:
    """In the steps too, if there are any: a long start-up before busy steps is no fault."""
    in_steps = not report.steps or _idle_outweighs_work(step.parts for step in report.steps)
    return in_steps and _idle_outweighs_work([report.breakdown])


def _idle_outweighs_work(splits: Iterable[Mapping[str, int]]) -> bool:
    return sum(ns if name.startswith("idle") else -ns for parts in splits for name, ns in parts.items()) > 0
