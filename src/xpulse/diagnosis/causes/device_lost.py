"""A card dropped off the bus or stopped answering, and the job stopped with it."""

from collections.abc import Iterator

from xpulse.diagnosis.breakdowns import Breakdown, lost_at, lost_cards
from xpulse.diagnosis.case import Case
from xpulse.diagnosis.harms import common_place, finding, stopped
from xpulse.diagnosis.verdict import Harm, Looked, Observation, Suspect
from xpulse.model.catalogue import message

CAUSE, TOPIC = "device-lost", "lost_cards"


def examine(case: Case) -> Iterator[Observation]:
    yield Looked(TOPIC, bool(case.cards) or any(node.has_kernel_log for node in case.nodes))
    lost = lost_cards(case)
    for one in lost:
        # One card that fails can take the driver, and so its neighbours' readings, with it.
        beside = [other for other in lost if other.place.node == one.place.node and other.confidence >= one.confidence]
        place = common_place([other.place for other in beside]) if len(beside) > 1 else one.place
        found = finding(case, CAUSE, "critical", place)
        harm = _harm_of(case, one)
        yield Suspect(CAUSE, found, one.confidence, "failed", harm=harm, clues=one.clues, topic=TOPIC)
    blamed = {one.place for one in lost}
    for node in case.nodes:
        for card in node.cards.values():
            if card.place not in blamed and card.states and card.states[-1].health == "lost":
                yield finding(case, "lost-apart", "warning", card.place, time=case.clock(lost_at(card, node)))


def _harm_of(case: Case, loss: Breakdown) -> Harm:
    """While the other cards still work, no stop of the job is known."""
    if case.stop or not loss.time_ms:
        return stopped(case)
    return Harm(message("why.harm.card_lost", time=case.clock(loss.time_ms)), loss.time_ms)
