"""One node's cards went idle while the rest waited for them, for a reason that its readings do not show."""

from collections.abc import Iterator

from xpulse.diagnosis.case import Case
from xpulse.diagnosis.harms import clue, finding, slowed
from xpulse.diagnosis.odd_node import extra_idleness
from xpulse.diagnosis.verdict import Depth, Observation, Suspect
from xpulse.model.findings import Place

CAUSE = "straggler"
_LEAST_POINTS = 6


def examine(case: Case) -> Iterator[Observation]:
    for slowdown in case.slowdowns:
        idleness = extra_idleness(case, slowdown) if slowdown.step_s else {}
        odd = [name for name, points in idleness.items() if points >= _LEAST_POINTS]
        if len(odd) == 1 and len(idleness) > 2:  # of two, either may be the one that waits
            place, points = Place(node=odd[0]), idleness[odd[0]]
            starved = clue("starved", slowdown.start_ms, place, "utilization_pct", points=points)
            found = finding(case, "starved-node", "critical", place, points=points)
            yield Suspect(CAUSE, found, 0.55, "sick", Depth.SYMPTOM, slowed(case, slowdown), (starved,))
