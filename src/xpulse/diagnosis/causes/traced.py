"""A profiler's trace shows it to cost the job much of its time or memory."""

from collections.abc import Iterator
from dataclasses import replace

from xpulse.diagnosis.case import Case
from xpulse.diagnosis.evidence import WAITING_FOR_CORE
from xpulse.diagnosis.verdict import Clue, Depth, Looked, Observation, Suspect, Working
from xpulse.model.catalogue import message

_CROWDED_PCT = 10
_TOPICS = {
    "straggler": "code",
    "slow-dataloader": "data_loading",
    "gc-pauses": "code",
    "python-hotspot": "code",
    "memory-leak": "code",
}
_ALSO_OF = {"slow-dataloader": "code", "memory-leak": "host_memory"}
CAUSES = tuple(_TOPICS)


def examine(case: Case) -> Iterator[Observation]:
    for topic in ("data_loading", "code"):
        yield Looked(topic, bool(case.evidence.traces))
    for report in case.evidence.traces:
        if report.steps:
            yield Working(message("why.proof.trace", count=len(report.steps)))
        for order, found in enumerate(one for one in report.findings if one.severity != "info"):
            if found.id not in _TOPICS:
                yield found
                continue
            if found.id == "straggler" and not found.place.function and _waits_for_cores(case):
                continue  # on a crowded machine some rank is always last
            place = replace(found.place, rank=report.rank) if found.place.rank is None else found.place
            seen = Clue(found.part("title"), None, place)
            # A trace shows where the time goes; slow storage or a hot card may be why.
            confidence = max(0.3, 0.75 - 0.05 * order)
            placed = replace(found, place=place)
            if found.id in _ALSO_OF:
                yield Looked(_ALSO_OF[found.id], is_implicated=True)
            yield Suspect(found.id, placed, confidence, "sick", Depth.SYMPTOM, clues=(seen,), topic=_TOPICS[found.id])


def _waits_for_cores(case: Case) -> bool:
    return any(one.metrics[WAITING_FOR_CORE].mean() >= _CROWDED_PCT for one in case.evidence.workers)
