"""A job may be well on a card that is not. Then there is something to do, and no list of all-clears."""

from collections.abc import Sequence
from dataclasses import replace

from xpulse.diagnosis.evidence import Alarm
from xpulse.diagnosis.verdict import Verdict, part_of
from xpulse.model.catalogue import Message, message
from xpulse.model.findings import Finding

_MOST_ALARMS = 5


def heeding_warnings(verdict: Verdict, alarms: Sequence[Alarm]) -> Verdict:
    """Alarms lead a verdict that found nothing, since readings alone miss a hung driver or a silent node."""
    if verdict.verdict != "healthy" and verdict.headline.key != "why.too_little":
        apart = [alarm.finding for alarm in alarms if _is_apart(alarm, verdict)]
        return replace(verdict, others=(*verdict.others, *apart[:_MOST_ALARMS]))
    if alarms:
        return _alarmed(verdict, alarms[:_MOST_ALARMS])
    if verdict.verdict == "healthy" and (risk := next((one for one in verdict.others if one.severity != "info"), None)):
        headline = message("why.at_risk", title=part_of(risk, "title"), evidence=part_of(risk, "evidence"))
        return _led_by(verdict, risk, headline)
    return verdict


def _alarmed(verdict: Verdict, alarms: Sequence[Alarm]) -> Verdict:
    faulted = {(place.node, place.device) for alarm in alarms if alarm.is_fault for place in alarm.places}
    untold = [
        one
        for one in verdict.others
        if one.id != "unrelated-fault" or (one.place.node, one.place.device) not in faulted
    ]
    verdict, lead = replace(verdict, others=(*(alarm.finding for alarm in alarms), *untold)), alarms[0].finding
    if verdict.verdict == "healthy" and lead.severity != "critical":
        return _led_by(verdict, lead, message("why.warned", title=part_of(lead, "title")))
    verdict = replace(verdict, verdict="unclear", confidence=None)
    return _led_by(verdict, lead, message("why.alerted", title=part_of(lead, "title")))


def _led_by(verdict: Verdict, finding: Finding, headline: Message) -> Verdict:
    return replace(verdict, headline=headline, next_action=part_of(finding, "advice"), ruled_out=())


def _is_apart(alarm: Alarm, verdict: Verdict) -> bool:
    """Neither an effect on the whole job, nor on a node that the verdict already speaks of."""
    named = {verdict.place.node, *(one.place.node for one in verdict.others)}
    return not alarm.is_of_job and not any(place.node in named for place in alarm.places)
