"""The alerts that bear on a question."""

import time

from xpulse.alerts.alert import Alert
from xpulse.alerts.telling import lead_first
from xpulse.alerts.wording import finding_of
from xpulse.diagnosis.evidence import Alarm
from xpulse.model.clock import now_ms
from xpulse.model.findings import SEVERITY_ORDER, Finding, Place
from xpulse.server.features.alerts.service import Alerts
from xpulse.server.nodes import Node
from xpulse.server.why.scope import Scope

_MOST_READ = 1000
_LAST_MS = 10_000  # an ended alert's link asks about the time up to its end


def alarms_of(alerts: Alerts, scope: Scope) -> list[Alarm]:
    found = alerts.find(start_ms=scope.end_ms - _LAST_MS, end_ms=scope.end_ms, limit=_MOST_READ)
    nodes = {node.key: node for node in scope.nodes}
    own = lead_first([alert for alert in found if _is_about(alert, scope, nodes)])
    told = {spot.node for alert in own if alert.rule == "node-silent" for spot in alert.spots}
    silences = (_silence_of(node, scope) for node in scope.nodes if node.key not in told)
    alarms = [*map(_alarm_of, own), *filter(None, silences)]
    return sorted(alarms, key=lambda alarm: SEVERITY_ORDER[alarm.finding.severity])


def _silence_of(node: Node, scope: Scope) -> Alarm | None:
    """Its alert waits a minute to be sure. Meanwhile its old readings are no proof that it still works."""
    is_about_now = scope.end_ms > now_ms() - _LAST_MS and not (scope.job and scope.job.ended_ms)
    if not (is_about_now and node.latest and node.is_silent) or node.is_out_of_sight:
        return None
    params = {"node": node.name, "seconds": time.monotonic() - node.latest.received_at}
    finding = Finding("why_causes", "unheard", "critical", params, Place(node.name))
    return Alarm(finding, (finding.place,), time_ms=node.latest.report.time_ms, metric="power_w")


def _alarm_of(alert: Alert) -> Alarm:
    places = tuple(Place(spot.node_name, spot.device) for spot in alert.spots)
    metric = alert.finding.params.get("metric")
    return Alarm(finding_of([alert]), places, alert.is_of_job, alert.rule == "fault", alert.start_ms, metric)


def _is_about(alert: Alert, scope: Scope, nodes: dict[str, Node]) -> bool:
    if scope.job and alert.job not in (None, scope.job.id) and alert.is_from_log:
        return False  # a neighbour's log
    return any(
        spot.node in nodes and (spot.device is None or scope.has_card(nodes[spot.node], spot.entity))
        for spot in alert.spots
    )
