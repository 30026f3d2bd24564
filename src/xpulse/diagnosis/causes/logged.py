"""The job's log shows it, as the error that ended it or as a loss that went wrong."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from xpulse.diagnosis.case import Case
from xpulse.diagnosis.errors import Error
from xpulse.diagnosis.harms import clue, finding, stopped
from xpulse.diagnosis.verdict import Clue, Depth, Looked, Observation, Suspect
from xpulse.model.findings import Finding
from xpulse.training.crashes.signatures import INTERRUPTED, SIGNATURES

CAUSES = (
    *("nan-loss", "zero-loss", "divergence", "not-learning", "overfitting"),
    *(one.cause for one in SIGNATURES if one.cause != INTERRUPTED),
)
TOPIC = "loss"
_OF_LEARNING = ("loss", "metrics", "rate")  # sections of the log's report
_CONFIDENCE = {Depth.ECHO: 0.5, Depth.SYMPTOM: 0.6, Depth.CAUSE: 0.85}
_TOPICS = {"host-oom": "host_memory", "disk-full": "disk_space", "nan-loss": TOPIC}


def examine(case: Case) -> Iterator[Observation]:
    yield Looked(TOPIC, len(case.run.curve("loss")) > 0)
    if case.error:
        yield _crashed(case, case.error)
    for check in case.report.checks:
        if check.status == "warning" and check.section in _OF_LEARNING:
            yield Finding(check.area, check.id, "warning", check.params, check.place)
        elif check.status == "critical" and check.cause and check.section != "errors":
            curve = case.run.curve("time")
            at = int(np.searchsorted(curve.steps, check.place.step or 0))
            time_ms = round(1000 * curve.values[at]) if at < len(curve) and 0 < curve.values[at] < 1e11 else None
            seen = Clue(check.part("title"), time_ms, check.place, "loss")
            found = Finding(check.area, check.id, "critical", check.params, check.place)
            # Every rank shares one loss, so the node that prints it is not to blame.
            confidence = 0.96 if check.cause == "nan-loss" else 0.7 if check.cause == "not-learning" else 0.8
            yield Suspect(check.cause, found, confidence, clues=(seen,), topic=TOPIC)


def _crashed(case: Case, error: Error) -> Suspect:
    crash, harm = error.crash, stopped(case)
    alike = {one.log.node for one in case.errors if one.crash.kind == crash.kind}
    # An error that every node prints, or that victims print, blames none of them.
    is_own = error.depth > Depth.ECHO and len(alike) == 1 and crash.cause != "nan-loss"
    place = error.place if is_own else replace(error.place, node=None, rank=None)
    if error.depth == Depth.ECHO:
        place = replace(place, function=None)
    elif is_own and crash.cause == "hardware-fault":
        place = replace(place, device=case.device_of(place.node, place.rank), function=None)
    lead = case.report.lead
    if lead and lead.section == "errors" and lead.cause == crash.cause:
        found = Finding(lead.area, lead.id, "critical", lead.params, place)
    else:
        found = finding(case, "error", "critical", place, error=crash.message[:200])
    is_told = any(one.place == error.place for one in harm.clues)
    clues = () if is_told else (clue("printed", error.time_ms(case.zone, harm.time_ms), error.place),)
    confidence = 0.85 if crash.cause in ("time-limit", "cancelled") else _CONFIDENCE[error.depth]
    ranks = tuple(sorted(crash.ranks)) if is_own else ()
    topic = _TOPICS.get(crash.cause)
    return Suspect(crash.cause, found, confidence, "failed", error.depth, harm, clues, ranks, topic)
