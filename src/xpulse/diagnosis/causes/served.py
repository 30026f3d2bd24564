"""A serving job's requests of the last 15 minutes were slow, or failed."""

from collections.abc import Iterator

from xpulse.diagnosis.case import Case
from xpulse.diagnosis.verdict import Clue, Depth, Observation, Suspect, Working
from xpulse.model.metrics import SERVING_METRICS

_BY_FINDING = {"slow": "slow-requests", "failing": "failed-requests"}
CAUSES = tuple(_BY_FINDING.values())


def examine(case: Case) -> Iterator[Observation]:
    if (found := case.evidence.requests) is None:
        return
    if found.id not in _BY_FINDING:
        yield Working(found.part("evidence"))
        return
    yield Suspect(
        _BY_FINDING[found.id],
        found,
        0.75,
        depth=Depth.SYMPTOM,
        clues=(Clue(found.part("evidence"), None, found.place, SERVING_METRICS[0]),),
    )
