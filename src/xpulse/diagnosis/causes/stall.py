"""Steps ended with no error, and the cards have held their memory and done nothing since."""

from collections.abc import Iterator

from xpulse.diagnosis.case import Case
from xpulse.diagnosis.harms import finding, stopped
from xpulse.diagnosis.verdict import Depth, Observation, Suspect
from xpulse.model.findings import Place

CAUSE = "hang"
_LEAST_MS = 300_000


def examine(case: Case) -> Iterator[Observation]:
    stop, steps = case.stop, case.steps.curve
    # With no log, idle cards may be a notebook whose owner has gone to lunch.
    if not stop or not len(steps) or (case.error and case.error.crash.cause not in ("cancelled", "time-limit")):
        return
    if stop.stalled_ms >= max(_LEAST_MS, 3000 * float(steps.values.max())):
        found = finding(case, "stalled", "critical", Place(), minutes=stop.stalled_ms / 60_000)
        yield Suspect(CAUSE, found, 0.5, "failed", Depth.SYMPTOM, stopped(case))
