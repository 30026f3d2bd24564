"""The alerts that bear on a question."""

from xpulse.alerts.alert import Alert
from xpulse.alerts.telling import lead_first
from xpulse.alerts.wording import finding_of
from xpulse.diagnosis.evidence import Alarm
from xpulse.model.findings import Place
from xpulse.server.features.alerts.service import Alerts
from xpulse.server.nodes import Node
from xpulse.server.why.scope import Scope

_MOST_READ = 1000
_LAST_MS = 10_000  # an ended alert's link asks about the time up to its end


def alarms_of(alerts: Alerts, scope: Scope) -> list[Alarm]:
    found = alerts.find(start_ms=scope.end_ms - _LAST_MS, end_ms=scope.end_ms, limit=_MOST_READ)
    nodes = {node.key: node for node in scope.nodes}
    return [_alarm_of(alert) for alert in lead_first([alert for alert in found if _is_about(alert, scope, nodes)])]


def _alarm_of(alert: Alert) -> Alarm:
    places = tuple(Place(spot.node_name, spot.device) for spot in alert.spots)
    return Alarm(finding_of([alert]), places, alert.is_of_job, is_fault=alert.rule == "fault")


def _is_about(alert: Alert, scope: Scope, nodes: dict[str, Node]) -> bool:
    if scope.job and alert.job not in (None, scope.job.id) and alert.is_from_log:
        return False  # a neighbour's log
    return any(
        spot.node in nodes and (spot.device is None or scope.has_card(nodes[spot.node], spot.entity))
        for spot in alert.spots
    )
