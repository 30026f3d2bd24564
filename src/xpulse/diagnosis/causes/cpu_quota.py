"""The job uses up the CPU quota of its control group and is held back, while its host may look idle."""

from collections.abc import Iterator

from xpulse.diagnosis.case import Case
from xpulse.diagnosis.evidence import WAITING_FOR_CORE
from xpulse.diagnosis.harms import clue, finding, slowed
from xpulse.diagnosis.verdict import Depth, Observation, Suspect
from xpulse.model.findings import Place
from xpulse.model.metrics import CPU_THROTTLED

CAUSE, TOPIC = "cpu-contention", "cpu"
_OFTEN_PCT = 50  # of the scheduler's periods; a burst of loading now and then costs little
_LEAST_RISE, _HARMFUL_WAIT_PCT = 25, 25


def examine(case: Case) -> Iterator[Observation]:
    for node, throttled in case.worker_series(CPU_THROTTLED):
        place = Place(node=node.name)
        for slowdown in case.slowdowns:
            shift = slowdown.shift(throttled)
            if shift.fit and shift.during >= _OFTEN_PCT and shift.rise >= _LEAST_RISE:
                found = finding(case, "cpu-quota", "critical", place, pct=shift.during)
                clues = (clue("quota_spent", shift.time_ms, place, CPU_THROTTLED, pct=shift.during),)
                yield Suspect(
                    CAUSE, found, 0.6 + 0.2 * shift.fit, harm=slowed(case, slowdown), clues=clues, topic=TOPIC
                )
        if not (pct := throttled.median()) >= _OFTEN_PCT:
            continue
        waits = (one.metrics[WAITING_FOR_CORE].median() for one in case.evidence.workers if one.node == node.name)
        if any(wait_pct >= _HARMFUL_WAIT_PCT for wait_pct in waits):
            found = finding(case, "cpu-quota", "critical", place, pct=pct)
            clues = (clue("quota_spent", int(throttled.times[0]), place, CPU_THROTTLED, pct=pct),)
            yield Suspect(CAUSE, found, 0.92, depth=Depth.SYMPTOM, clues=clues, topic=TOPIC)
        else:  # it may be a loader that keeps ahead of its cards
            yield finding(case, "cpu-quota", "warning", place, pct=pct)
