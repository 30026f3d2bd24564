"""A card ran out of memory."""

import re
from collections.abc import Iterator
from dataclasses import replace

from xpulse.diagnosis.case import Case
from xpulse.diagnosis.errors import Error
from xpulse.diagnosis.filling import Filling, filling, hours_left
from xpulse.diagnosis.harms import error_clues, finding, stopped
from xpulse.diagnosis.verdict import Observation, Suspect
from xpulse.model.catalogue import message
from xpulse.model.findings import Place

CAUSE = "device-oom"
USED, TOTAL = "memory_used_mib", "memory_total_mib"
_NUMBERED = re.compile(r"\b(?:GPU|NPU) (\d{1,3})\b")


def examine(case: Case) -> Iterator[Observation]:
    cards = {}
    for card in case.load.cards:
        used, total = card.metrics[USED], card.metrics[TOTAL]
        if case.stop and (memory := filling(used, total, case.stop, card.place, USED)):
            cards[card.place] = memory
        elif (hours := hours_left(used, total)) is not None:
            yield finding(case, "memory-growing", "warning", card.place, hours=hours)
    if case.error and case.error.crash.cause == CAUSE:
        place = _card_of(case, case.error, cards)
        yield _suspect(case, place, cards.get(replace(place, rank=None, function=None)), 0.95)
    elif case.has_failed or len(cards) > 1:  # its log is missing
        full = [place for place, memory in cards.items() if memory.ran_out and memory.is_released]
        if len(full) == 1 and (case.has_failed or cards[full[0]].is_leak):
            yield _suspect(case, full[0], cards[full[0]], 0.65)


def _card_of(case: Case, error: Error, cards: dict[Place, Filling]) -> Place:
    """The message counts only the cards that its process may see, so readings outrank it."""
    node, rank = error.log.node, error.crash.place.rank
    full = [place for place, memory in cards.items() if memory.ran_out and node in (None, place.node)]
    if len(full) == 1:
        return replace(full[0], rank=rank)
    numbered = _NUMBERED.search(error.crash.message)
    by_number = numbered and (case.device_of(node, int(numbered[1]), by_order=True) or numbered[1])
    # A rank that is shown only its own card calls it 0.
    is_vague = not numbered or (numbered[1] == "0" and rank is not None)
    return Place(node=node, device=(is_vague and case.device_of(node, rank)) or by_number, rank=rank)


def _suspect(case: Case, place: Place, memory: Filling | None, confidence: float) -> Suspect:
    clues = (*([memory.clue] if memory else []), *error_clues(case, CAUSE))
    is_leak = memory and memory.is_leak
    lead = case.report.lead
    advice = lead.part("advice") if lead and lead.cause == CAUSE else message("why_causes.device-oom.smaller")
    found = finding(case, "device-leak" if is_leak else CAUSE, "critical", place, advice=advice)
    return Suspect(CAUSE, found, confidence, "failed", harm=stopped(case), clues=clues)
