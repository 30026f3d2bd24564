"""The headline of a report that has no warning. It is an all-clear only if nothing below it says otherwise."""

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
    if not report.summary.device_busy_ns:
        return False
    periods = [[report.breakdown], [step.parts for step in report.steps]]
    return all(
        sum(ns if name.startswith("idle") else -ns for parts in period for name, ns in parts.items()) > 0
        for period in periods
        if period
    )
