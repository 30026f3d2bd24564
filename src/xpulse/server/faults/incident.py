"""What an incident's page shows: the moment, what moved before it, and the faults around it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from xpulse.diagnosis.first_movers import BASELINE_MS, LEAST_CHANGE, LOOK_AHEAD_MS, LOOK_BACK_MS, move_of, silence_of
from xpulse.model.catalogue import Message, message
from xpulse.model.clock import now_ms
from xpulse.model.findings import Severity
from xpulse.model.metrics import METRICS, THROTTLE_BITS
from xpulse.server.faults.records import Faults, link_to
from xpulse.server.history import History, read_history
from xpulse.server.hub import Hub
from xpulse.server.nodes import Node
from xpulse.store.records.faults import Burst
from xpulse.web.wording import in_both

AROUND_MS = 1_800_000  # on each side; this much keeps its full detail
_MOST_STEPS = 12


@dataclass(frozen=True)
class Moment:
    node: Node
    time_ms: int
    until_ms: int
    slot: str | None
    severity: Severity
    title: Message
    detail: Message | None = None
    advice: Message | None = None


@dataclass(frozen=True)
class _Step:
    """Steps of one `kind` at one time are told together."""

    time_ms: int
    kind: str
    slot: str | None
    words: Message


def incident_of(hub: Hub, moment: Moment) -> dict[str, Any]:
    node, at = moment.node, moment.time_ms
    bursts = hub.service(Faults).during([node.key], at - AROUND_MS, at + AROUND_MS, limit=50)
    found = list(read_history(hub, [node], [*LEAST_CHANGE, "throttle_reasons"], at - BASELINE_MS, at + 60_000))
    steps = [*_moves(found, at), *_silences(found, node, at), *_fault_steps(bursts, at)]
    # Within one reading nothing is first, but a load that falls is more often an effect than a cause.
    steps.sort(key=lambda step: (step.time_ms, step.kind in ("utilization_pct", "power_w"), step.slot != moment.slot))
    return {
        "node": node.name,
        "time_ms": at,
        "until_ms": moment.until_ms,
        "slot": moment.slot,
        "around_ms": AROUND_MS,
        "severity": moment.severity,
        "title": in_both(moment.title),
        "detail": in_both(moment.detail),
        "advice": in_both(moment.advice),
        "has_samples": any(len(one.series.between(at - LOOK_BACK_MS, at + 1).times) for one in found),
        "steps": _told_together(steps)[:_MOST_STEPS],
        "faults": [_burst_json(burst) for burst in bursts],
    }


def _moves(found: list[History], at: int) -> Iterator[_Step]:
    for history in found:
        series, slot = history.series, history.series.entity or None
        if series.metric == "throttle_reasons":
            harmful = series.values.astype(int) & ~THROTTLE_BITS["power_cap"] > 0
            starts = series.times[1:][harmful[1:] & ~harmful[:-1]]
            for time_ms in starts[(starts >= at - LOOK_BACK_MS) & (starts <= at + LOOK_AHEAD_MS)][:1].tolist():
                yield _Step(time_ms, series.metric, slot, message("incident.step.throttled"))
        elif move := move_of(series.metric, series.times, series.values, at):
            words = message(
                "incident.step.rose" if move.reached > move.usual else "incident.step.fell",
                metric=message(f"metrics.{series.metric}"),
                usual=move.usual,
                reached=move.reached,
                unit={"": "", "%": "%"}.get(unit := METRICS[series.metric].unit, f" {unit}"),
            )
            yield _Step(move.time_ms, series.metric, slot, words)


def _silences(found: list[History], node: Node, at: int) -> Iterator[_Step]:
    until_ms = min(now_ms(), at + 60_000)
    for series in (one.series for one in found if one.series.metric == "temperature_c"):
        if due_ms := silence_of(series.times, node.inventory.interval_ms, at, until_ms):
            yield _Step(due_ms, "silence", series.entity, message("incident.step.silent"))


def _fault_steps(bursts: list[Burst], at: int) -> Iterator[_Step]:
    for burst in bursts:
        if at - LOOK_BACK_MS <= burst.cause.time_ms <= at + LOOK_AHEAD_MS:
            yield _Step(burst.cause.time_ms, f"fault {burst.id}", burst.slot, burst.cause.fault.title)


def _told_together(steps: list[_Step]) -> list[dict[str, Any]]:
    told: dict[tuple[int, str], dict[str, Any]] = {}
    for step in steps:
        metric = step.kind if step.kind in LEAST_CHANGE else None
        own: dict[str, Any] = {"time_ms": step.time_ms, "metric": metric, "slots": [], "words": in_both(step.words)}
        told.setdefault((step.time_ms, step.kind), own)["slots"] += filter(None, [step.slot])
    return list(told.values())


def _burst_json(burst: Burst) -> dict[str, Any]:
    fault = burst.cause.fault
    return {
        "link": link_to(burst),
        "time_ms": burst.cause.time_ms,
        "slot": burst.slot,
        "severity": fault.meaning.severity,
        "title": in_both(fault.title),
        "blame": in_both(message(f"faults.blame.{fault.meaning.blame or 'unknown'}")),
        "advice": in_both(fault.advice),
        "count": burst.count,
        "lines": [one.text or one.fault.label for one in burst.sightings],
    }
