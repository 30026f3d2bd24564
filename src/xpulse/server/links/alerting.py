"""Keeps an alert open for each link and mount whose agent reports trouble."""

from urllib.parse import urlencode

from xpulse.server.features.alerts.service import Alerts
from xpulse.server.hub import Chore, Hub
from xpulse.server.links.state import PathStates
from xpulse.server.nodes import Node

_EVERY_S = 2.0
_RULES = ("link", "mount-hung", "mount-slow")
_STOP_WORK = ("link-down", "mount-hung")


class PathAlerts:
    def __init__(self, hub: Hub) -> None:
        self._hub, self._alerts, self._states = hub, hub.service(Alerts), hub.service(PathStates)
        self._judged: dict[str, object] = {}  # by node, the inventory
        self._open: dict[str, set[tuple[str, str]]] = {}
        hub.chores.append(Chore(_EVERY_S, self._judge_changes))

    def _judge_changes(self) -> None:
        for node in self._hub.nodes.own():
            if not node.is_silent and self._judged.get(node.key) is not node.inventory:
                self._judged[node.key] = node.inventory
                self._judge(node)

    def _judge(self, node: Node) -> None:
        before = self._open.get(node.key)
        troubles = {(one.rule, one.entity): one.finding for one in self._states.troubles(node)}
        for (rule, entity), finding in troubles.items():
            is_critical = finding.severity == "critical"
            self._alerts.fire(
                rule,
                "critical" if is_critical else "warning",
                finding,
                node,
                entity,
                stops_work=is_critical and finding.id in _STOP_WORK,
                link=f"node?{urlencode({'node': node.name})}",
            )
        for rule, entity in (self._left_open(node) if before is None else before) - troubles.keys():
            self._alerts.clear(rule, node, entity)
        self._open[node.key] = set(troubles)

    def _left_open(self, node: Node) -> set[tuple[str, str]]:
        """By an earlier run of the server."""
        return {
            (alert.rule, spot.entity)
            for alert in list(self._alerts.book.alerts.values())
            if alert.rule in _RULES and alert.end_ms is None
            for spot in alert.spots
            if spot.node == node.key
        }
