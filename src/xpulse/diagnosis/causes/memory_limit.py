"""A rank was killed when the job had reached the memory limit of its control group, while its host had room."""

from collections.abc import Iterator

from xpulse.diagnosis.case import Case
from xpulse.diagnosis.harms import clue, error_clues, event_clue, finding, stopped
from xpulse.diagnosis.verdict import Depth, Observation, Suspect
from xpulse.model.findings import Place
from xpulse.model.metrics import MEMORY_OF_LIMIT

CAUSE, TOPIC = "host-oom", "host_memory"
_FULL_PCT = 92  # the last reading may be ten seconds old


def examine(case: Case) -> Iterator[Observation]:
    for node, used in case.worker_series(MEMORY_OF_LIMIT):
        place = Place(node=node.name)
        last = case.stop.around(used) if case.stop else used[-1:]
        if not (pct := last.highest()) >= _FULL_PCT:
            continue
        kills = [event_clue(event) for event, _ in case.stopping_events(("cgroup_oom",))][:1]
        kills += error_clues(case, "killed", "oom-kill", "worker-memory")
        if kills := [one for one in kills if one.place.node in (None, node.name)]:
            found = finding(case, "memory-limit", "critical", place, pct=pct)
            full = clue("at_memory_limit", int(last.times[last.values.argmax()]), place, MEMORY_OF_LIMIT, pct=pct)
            yield Suspect(CAUSE, found, 0.9, "failed", Depth.ROOT, stopped(case), (full, *kills), topic=TOPIC)
        else:
            yield finding(case, "near-memory-limit", "warning", place, pct=pct)
