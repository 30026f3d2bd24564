"""Words for what the job suffered, and the findings and clues that causes state."""

import math
from typing import Any

from xpulse.diagnosis.case import Case
from xpulse.diagnosis.evidence import Event
from xpulse.diagnosis.slowdowns import Slowdown
from xpulse.diagnosis.verdict import Clue, Harm
from xpulse.model.catalogue import message
from xpulse.model.findings import Finding, Place, Severity

STEP_TIME = "step_time_s"  # a clue's metric, like "loss", that is the log's and no node's


def slowed(case: Case, slowdown: Slowdown) -> Harm:
    times = {"time": case.clock(slowdown.start_ms), "end": case.clock(slowdown.end_ms), "share": slowdown.share}
    key = ("slowed" if slowdown.step_s else "power_fell") + "_a_while" * slowdown.is_over
    words = message(f"why.harm.{key}", **times)
    if slowdown.step_s is None:
        return Harm(words, slowdown.start_ms, (Clue(words, slowdown.start_ms, metric="power_w"),))
    before, after = slowdown.step_s
    steps = clue("step_time", slowdown.start_ms, slowdown.place or Place(), STEP_TIME, before=before, after=after)
    return Harm(words, slowdown.start_ms, (steps,))


def stopped(case: Case) -> Harm:
    """With the errors that followed, one of each kind."""
    stop, clues = case.stop or case.last_work, []
    time_ms = stop.time_ms if stop and not stop.is_vague else None
    if stop and len(case.steps.timed):
        # Lines that came in one block share a time, and only the first of them is timed.
        curves = (case.steps.curve, case.run.curve("loss"))
        last = max((curve.place(-1) for curve in curves if len(curve)), key=lambda place: place.step or 0)
        clues.append(clue("last_step", int(case.steps.timed.times[-1]), last, STEP_TIME, step=last.step))
    if stop and case.has_failed and stop.stalled_ms >= 60_000:
        clues.append(clue("cards_waited", time_ms, Place(), "power_w", minutes=stop.stalled_ms / 60_000))
    timeouts = [error for error in case.errors if error.crash.cause == "collective-timeout"]
    if timeouts:
        ranks = {rank for error in timeouts for crash in error.log.run.crashes for rank in crash.ranks}
        key, first = "ranks_timed_out" if len(ranks) > 1 else "timed_out", timeouts[0]
        clues.append(clue(key, first.time_ms(case.zone, stop.time_ms if stop else None), first.place, count=len(ranks)))
    words = message("why.harm.stopped" if time_ms else "why.harm.failed", time=case.clock(time_ms))
    return Harm(words, time_ms, tuple(sorted(clues, key=lambda one: one.time_ms or math.inf)))


def clue(key: str, time_ms: int | None, place: Place, metric: str | None = None, /, **params: Any) -> Clue:
    return Clue(message(f"why_clues.{key}", **params), time_ms, place, metric)


def event_clue(event: Event) -> Clue:
    return Clue(event.fault.title, event.time_ms, event.place)


def error_clues(case: Case, *details: str) -> list[Clue]:
    """The job's first error, if it is of these kinds."""
    error = case.error
    if not error or error.crash.detail not in details:
        return []
    near = case.stop.time_ms if case.stop else None
    return [clue("printed", error.time_ms(case.zone, near), error.place)]


def finding(case: Case, id: str, severity: Severity, place: Place, /, **params: Any) -> Finding:
    """Its words are in `messages/why_causes.toml`, and may use `{where}`."""
    known = {name: None if value != value else value for name, value in params.items()}
    return Finding("why_causes", id, severity, {"where": case.where(place), **known}, place)


def common_place(places: list[Place]) -> Place:
    """The one card, or else the one node, that they share."""
    nodes, devices = {place.node for place in places}, {place.device for place in places}
    if len(nodes) != 1:
        return Place()
    return Place(node=nodes.pop(), device=devices.pop() if len(devices) == 1 else None)
