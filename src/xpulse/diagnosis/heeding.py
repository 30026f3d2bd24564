"""A job may be well on a card that is not. Then there is something to do, and no list of all-clears."""

from collections.abc import Sequence
from dataclasses import replace

from xpulse.diagnosis.evidence import Alarm
from xpulse.diagnosis.verdict import Clue, Verdict
from xpulse.model.catalogue import Message, message
from xpulse.model.findings import Finding, Place

_MOST_ALARMS = 5


def heeding_warnings(verdict: Verdict, alarms: Sequence[Alarm]) -> Verdict:
    """Alarms lead a verdict that found nothing, since readings alone miss a hung driver or a silent node."""
    if verdict.verdict != "healthy" and verdict.headline.key != "why.too_little":
        apart = [alarm.finding for alarm in alarms if _is_apart(alarm, verdict)]
        return replace(verdict, others=(*verdict.others, *apart[:_MOST_ALARMS]))
    if alarms:
        return _alarmed(verdict, alarms[:_MOST_ALARMS])
    if verdict.verdict == "healthy" and (risk := next((one for one in verdict.others if one.severity != "info"), None)):
        headline = message("why.at_risk", title=risk.part("title"), evidence=risk.part("evidence"))
        return _led_by(verdict, risk, headline)
    return verdict


def _alarmed(verdict: Verdict, alarms: Sequence[Alarm]) -> Verdict:
    untold = [one for one in verdict.others if not any(_tells_of(alarm, one) for alarm in alarms)]
    lead = alarms[0].finding
    verdict = replace(
        verdict,
        others=(*(alarm.finding for alarm in alarms), *untold),
        chain=(Clue(lead.part("evidence"), alarms[0].time_ms, lead.place, alarms[0].metric),),
    )
    if verdict.verdict == "healthy" and lead.severity != "critical":
        return _led_by(verdict, lead, message("why.warned", title=lead.part("title")))
    verdict = replace(verdict, verdict="unclear", confidence=None)
    return _led_by(verdict, lead, message("why.alerted", title=lead.part("title")))


def _tells_of(alarm: Alarm, risk: Finding) -> bool:
    """Then its advice stands alone."""
    is_alike = {"unrelated-fault": alarm.is_fault, "memory-errors": alarm.metric == "ecc_uncorrected"}.get(risk.id)
    return bool(is_alike) and Place(risk.place.node, risk.place.device) in alarm.places


def _led_by(verdict: Verdict, finding: Finding, headline: Message) -> Verdict:
    return replace(verdict, headline=headline, next_action=finding.part("advice"), ruled_out=(), concern=finding)


def _is_apart(alarm: Alarm, verdict: Verdict) -> bool:
    """Neither an effect on the whole job, nor on a node that the verdict already speaks of."""
    named = {verdict.place.node, *(one.place.node for one in verdict.others)}
    return not alarm.is_of_job and not any(place.node in named for place in alarm.places)
