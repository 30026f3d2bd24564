"""A verdict beside the alerts that were still open. Readings alone miss a hung driver or a silent node."""

from dataclasses import replace

from xpulse.alerts.alert import Alert
from xpulse.alerts.telling import lead_first
from xpulse.alerts.wording import finding_of
from xpulse.diagnosis.verdict import Verdict, part_of
from xpulse.model.catalogue import message
from xpulse.model.findings import Place
from xpulse.server.features.alerts.service import Alerts
from xpulse.server.nodes import Node
from xpulse.server.why.scope import Scope

_MOST_READ, _MOST_TOLD = 1000, 5
_LAST_MS = 10_000  # an ended alert's link asks about the time up to its end


def with_alerts(verdict: Verdict, alerts: Alerts, scope: Scope) -> Verdict:
    """They lead one that found nothing, and a serious one makes it `unclear`. Any other only lists those elsewhere."""
    found = alerts.find(start_ms=scope.end_ms - _LAST_MS, end_ms=scope.end_ms, limit=_MOST_READ)
    nodes = {node.key: node for node in scope.nodes}
    own = lead_first([alert for alert in found if _is_about(alert, scope, nodes)])
    if verdict.verdict != "healthy" and verdict.headline.key != "why.too_little":
        apart = [alert for alert in own if _is_apart(alert, verdict)][:_MOST_TOLD]
        return replace(verdict, others=(*verdict.others, *(finding_of([alert]) for alert in apart)))
    if not (own := own[:_MOST_TOLD]):
        return verdict
    findings = [finding_of([alert]) for alert in own]
    title, advice = part_of(findings[0], "title"), part_of(findings[0], "advice")
    others = [one for one in verdict.others if one.id != "unrelated-fault" or not _has_fault_alert(one.place, own)]
    told = replace(verdict, next_action=advice, others=(*findings, *others), ruled_out=())
    if verdict.verdict == "healthy" and not own[0].is_serious:
        return replace(told, headline=message("why.warned", title=title))
    return replace(told, verdict="unclear", headline=message("why.alerted", title=title), confidence=None)


def _is_about(alert: Alert, scope: Scope, nodes: dict[str, Node]) -> bool:
    if scope.job and alert.job not in (None, scope.job.id) and alert.is_from_log:
        return False  # a neighbour's log
    return any(
        spot.node in nodes and (spot.device is None or scope.has_card(nodes[spot.node], spot.entity))
        for spot in alert.spots
    )


def _is_apart(alert: Alert, verdict: Verdict) -> bool:
    """Neither an effect on the whole job, nor on a node that the verdict already speaks of."""
    named = {verdict.place.node, *(one.place.node for one in verdict.others)}
    return not alert.is_of_job and not any(spot.node_name in named for spot in alert.spots)


def _has_fault_alert(place: Place, alerts: list[Alert]) -> bool:
    spots = (spot for alert in alerts if alert.rule == "fault" for spot in alert.spots)
    return any((spot.node_name, spot.device) == (place.node, place.device) for spot in spots)
