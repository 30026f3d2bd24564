"""A serious fault of another kind was reported when the job stopped, or a node fell silent.

The faults that did no harm are told here too.
"""

from collections.abc import Iterator
from itertools import groupby

from xpulse.diagnosis.breakdowns import BAD_MEMORY, LOST
from xpulse.diagnosis.bursts import causes_of
from xpulse.diagnosis.case import Case
from xpulse.diagnosis.evidence import Node
from xpulse.diagnosis.harms import clue, event_clue, finding, stopped
from xpulse.diagnosis.verdict import Depth, Observation, Suspect
from xpulse.model.faults import TOPICS
from xpulse.model.findings import Place

CAUSE = "hardware-fault"
_NAMED_ELSEWHERE = {*LOST, *BAD_MEMORY, "card_link", "switch_fatal"} - {"pcie_fatal"}
_SERIOUS = {topic for topic, meaning in TOPICS.items() if meaning.severity == "critical"} - _NAMED_ELSEWHERE


def examine(case: Case) -> Iterator[Observation]:
    for event, fit in case.stopping_events(_SERIOUS)[:1]:
        found = finding(case, CAUSE, "critical", event.place, fault=event.fault.title, advice=event.fault.advice)
        yield Suspect(CAUSE, found, 0.5 + 0.2 * fit, "failed", harm=stopped(case), clues=(event_clue(event),))
    yield from _silent_node(case)
    yield from _harmless(case)


def _silent_node(case: Case) -> Iterator[Suspect]:
    if not (case.stop and case.has_failed):
        return
    ends = {node.name: end for node in case.nodes if (end := _last_reading(node))}
    silent = [name for name, end in ends.items() if case.stop.fit(end)]
    goes_on = [end for end in ends.values() if end > case.stop.time_ms + 3 * case.stop.slack_ms]
    if len(silent) == 1 and goes_on and not any(error.log.node == silent[0] for error in case.errors):
        place = Place(node=silent[0])
        silence = clue("node_silent", ends[silent[0]], place, "power_w")
        found = finding(case, "node-silent", "critical", place)
        yield Suspect(CAUSE, found, 0.55, "failed", Depth.SYMPTOM, stopped(case), (silence,))


def _last_reading(node: Node) -> int | None:
    tables = (node.host, *(card.metrics for card in node.cards.values()))
    return max((int(series.times[-1]) for table in tables for series in table.values() if series), default=None)


def _harmless(case: Case) -> Iterator[Observation]:
    """Each burst that came at no moment of harm, so that the reader knows it was seen and dismissed."""
    worked = case.load.effort
    for _, own in groupby(case.events(), lambda pair: pair[0].name):
        events = [event for _, event in own]
        heads = dict.fromkeys(causes_of([((event.time_ms or 0) / 1000, event.fault) for event in events]))
        for event in {events[at].fault.topic: events[at] for at in heads}.values():
            meaning, time_ms = event.fault.meaning, event.time_ms
            is_timely = (case.stop and case.stop.fit(time_ms)) or any(one.fit(time_ms) for one in case.slowdowns)
            is_undecided = time_ms is None and case.has_failed
            if meaning.severity != "info" and not is_timely and not is_undecided:
                words = {"fault": event.fault.title, "advice": event.fault.advice}
                is_history = time_ms is not None and len(worked) and time_ms < worked.times[0]
                is_grave = meaning.severity == "critical" and not is_history  # since mended, for all that is known
                yield finding(case, "unrelated-fault", "warning" if is_grave else "info", event.place, **words)
