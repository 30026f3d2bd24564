"""Turns serious faults into alerts, and keeps the samples around every serious alert."""

from xpulse.alerts.alert import Alert, tone_of
from xpulse.alerts.book import Change
from xpulse.model.catalogue import message
from xpulse.model.findings import Finding
from xpulse.server.faults.incident import AROUND_MS, Moment
from xpulse.server.faults.records import link_to
from xpulse.server.features.alerts.service import Alerts
from xpulse.server.hub import Chore, Hub
from xpulse.server.replies import Refusal
from xpulse.store.records.faults import Burst, bursts_needing_alerts, mark_alerted

_LASTS_S = 600  # a fault is an event: nothing tells that it is over
_LONGEST_LEAD_MS = 300_000


class FaultAlerts:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._alerts = hub.service(Alerts)
        self._alerts.listeners.append(self._keep_samples)
        hub.chores.append(Chore(0.5, self._raise_new))

    def moment_of(self, alert_id: str) -> Moment:
        """From its start to its escalation; of an alert that had long been a warning, the escalation alone."""
        alert = self._alerts.get(alert_id)
        spot = alert.spots[0]
        if (node := self._hub.nodes.by_key(spot.node)) is None:
            raise Refusal(404, "incident.gone")
        raised_ms = max(alert.start_ms, alert.raised_ms + (node.latest.skew_ms if node.latest else 0))
        has_ended_before = alert.end_ms is not None and alert.end_ms < raised_ms - _LONGEST_LEAD_MS  # from a backlog
        raised_ms = alert.start_ms if has_ended_before else raised_ms
        time_ms = alert.start_ms if raised_ms - alert.start_ms <= _LONGEST_LEAD_MS else raised_ms
        words = (alert.part(name) for name in ("title", "evidence", "advice"))
        return Moment(node, time_ms, raised_ms, spot.entity if spot.device else None, tone_of(alert.severity), *words)

    def _raise_new(self) -> None:
        with self._hub.records.reading() as connection:
            bursts = bursts_needing_alerts(connection, self._hub.records.share)
        for burst in bursts:
            if node := self._hub.nodes.by_key(burst.node):
                where, time_ms = burst.slot or burst.cause.fault.kind, burst.cause.time_ms
                self._alerts.fire(
                    "fault", "critical", _finding_of(burst), node, where, time_ms, _LASTS_S, True, link_to(burst)
                )
                self._hub.samples.keep([node.key], time_ms - AROUND_MS, time_ms + AROUND_MS)
        if bursts:
            self._alerts.tell()  # stores them, so that a kill between here and the mark loses none
            with self._hub.records.writing() as connection:
                mark_alerted(connection, [burst.id for burst in bursts])

    def _keep_samples(self, alert: Alert, change: Change) -> None:
        if alert.is_serious and change != "ended" and (nodes := {spot.node for spot in alert.spots if spot.node}):
            for time_ms in {alert.start_ms, alert.raised_ms}:
                self._hub.samples.keep(nodes, time_ms - AROUND_MS, time_ms + AROUND_MS)


def _finding_of(burst: Burst) -> Finding:
    fault = burst.cause.fault
    said = message("faults.logged", text=burst.cause.text) if burst.cause.text else message("faults.announced")
    return Finding("faults", "event", "critical", {"fault": fault.title, "said": said, "action": fault.advice})
