"""A worker keeps taking host memory.

A trace sees only tensors; this sees Python's objects and libraries' too.
"""

from collections.abc import Iterator

from xpulse.diagnosis.case import Case
from xpulse.diagnosis.changes import rising_floor
from xpulse.diagnosis.evidence import HELD_MEMORY
from xpulse.diagnosis.harms import clue, finding
from xpulse.diagnosis.verdict import Depth, Observation, Suspect
from xpulse.model.findings import Place

CAUSE, TOPIC = "memory-leak", "host_memory"
_LEAST_MS = 12_000  # queues and allocators' pools fill within seconds
_LEAST_MIB = 4
_SOON_H, _SOME_DAY_H = 6, 72


def examine(case: Case) -> Iterator[Observation]:
    if any(found.id == CAUSE for report in case.evidence.traces for found in report.findings):
        return  # which names the line
    # A job that stands still is loading its model or its data.
    seen = [(one, one.metrics[HELD_MEMORY]) for one in case.evidence.workers if len(one.snapshots) < 2]
    growing = [
        (mib_s, worker, held)
        for worker, held in seen
        if held.span_ms >= _LEAST_MS and (mib_s := rising_floor(held, parts=5, least=_LEAST_MIB))
    ]
    if not growing:
        return
    mib_s, worker, held = max(growing, key=lambda one: one[0])
    together_mib_s = sum(rate for rate, other, _ in growing if other.node == worker.node)
    hours = None if worker.free_memory_mib is None else worker.free_memory_mib / together_mib_s / 3600
    if hours is None or hours > _SOME_DAY_H:
        return
    place, is_soon = Place(node=worker.node, rank=worker.rank), hours <= _SOON_H
    figures = {"pid": str(worker.pid), "mib_min": 60 * mib_s, "seconds": held.span_ms / 1000, "hours": hours}
    found = finding(case, "process-growing", "warning", place, **figures)
    if not is_soon:
        yield found
        return
    sizes = {"before": float(held.values[0]), "after": float(held.values[-1])}
    grew = clue("process_grew", int(held.times[0]), place, pid=str(worker.pid), **sizes)
    # A cache that is still filling looks the same.
    yield Suspect(CAUSE, found, 0.5, depth=Depth.SYMPTOM, clues=(grew,), topic=TOPIC)
