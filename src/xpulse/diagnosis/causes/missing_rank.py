"""Ranks wait in a collective, and their flight recorders show who never entered it, if any."""

from collections.abc import Iterator
from dataclasses import replace

from xpulse.diagnosis.case import Case
from xpulse.diagnosis.collectives import who_is_missing
from xpulse.diagnosis.harms import common_place, stopped
from xpulse.diagnosis.stack_groups import groups_of
from xpulse.diagnosis.verdict import Clue, Depth, Looked, Observation, Suspect
from xpulse.model.findings import Place

CAUSES, TOPIC = ("hang", "collective-timeout"), "hang"
_CONFIDENCE = {"missing": 0.85, "mismatch": 0.85, "deadlock": 0.75, "no-record": 0.62}


def examine(case: Case) -> Iterator[Observation]:
    records = case.evidence.collectives
    # In a job that moves, someone is always late.
    if not records or (not case.error and (case.run.finished or case.runs_to_the_end)):
        return
    standstill = who_is_missing(records)
    if standstill.finding is None:
        yield Looked(TOPIC)
        return
    ranks = standstill.suspects
    cards = {worker.rank: Place(node=worker.node, device=worker.device) for worker in case.evidence.workers}
    shared = common_place([cards.get(rank, Place()) for rank in ranks])
    place = replace(standstill.finding.place, node=shared.node, device=shared.device)
    if standing := groups_of([one for one in case.evidence.workers if one.rank in ranks and len(one.snapshots) > 1]):
        place = replace(standing[0].place, node=place.node, device=place.device, rank=place.rank)
    found = replace(standstill.finding, place=place)
    harm = stopped(case) if case.stop else None
    clues = (Clue(found.part("evidence"), harm.time_ms if harm else None, found.place),)
    if standstill.state in _CONFIDENCE:
        # A rank that was killed, or whose card failed, is missing too, and its own log says more.
        has_died = sum(error.crash.cause in ("host-oom", "hardware-fault") for error in case.errors) == 1
        confidence = 0.5 if has_died else _CONFIDENCE[standstill.state]
        yield Suspect("hang", found, confidence, "failed", Depth.SYMPTOM, harm, clues, ranks, TOPIC)
    elif any(record.is_whole for record in records):  # a watchdog's lines alone add nothing to the timeout
        cause = "collective-timeout" if case.error else "hang"
        yield Suspect(cause, found, 0.52, "failed", Depth.ECHO, harm, clues, topic=TOPIC)
