"""A card's memory returned an error that could not be corrected."""

import math
from collections.abc import Iterator

from xpulse.diagnosis.breakdowns import lost_cards, memory_faults
from xpulse.diagnosis.case import Case
from xpulse.diagnosis.changes import increases
from xpulse.diagnosis.harms import clue, finding, stopped
from xpulse.diagnosis.verdict import Depth, Looked, Observation, Suspect

CAUSE, TOPIC = "memory-fault", "card_memory"
_WARNING_MS = 1_800_000
_MANY_CORRECTED = 100


def examine(case: Case) -> Iterator[Observation]:
    is_counted = any(card.metrics["ecc_uncorrected"] for card in case.cards)
    yield Looked(TOPIC, is_counted or any(node.has_kernel_log for node in case.nodes))
    faults = memory_faults(case)
    lost = {one.place for one in lost_cards(case)} if faults else set()
    for fault in faults:
        clues, card = fault.clues, case.card_at(fault.place)
        if card and fault.time_ms:
            added = increases(card.metrics["ecc_corrected"]).between(fault.time_ms - _WARNING_MS, fault.time_ms)
            if added := added[added.values > 0]:
                warned = clue("corrected", int(added.times[0]), card.place, "ecc_corrected", count=added.values.sum())
                clues = (warned, *clues)
        found = finding(case, CAUSE, "critical", fault.place)
        depth = Depth.ROOT if fault.place in lost else Depth.CAUSE
        yield Suspect(CAUSE, found, fault.confidence, "failed", depth, stopped(case), clues, topic=TOPIC)
    blamed = {fault.place for fault in faults}
    for card in case.cards:
        counters = (card.metrics[f"ecc_{kind}"] for kind in ("corrected", "uncorrected"))
        corrected, uncorrected = (increases(one).values.sum() if one else math.nan for one in counters)
        if card.place not in blamed and (uncorrected > 0 or corrected >= _MANY_CORRECTED):
            yield finding(case, "memory-errors", "warning", card.place, corrected=corrected, uncorrected=uncorrected)
