"""Faults on the charts, the incident page and the Risks page."""

from typing import Annotated

from fastapi import APIRouter, Query
from starlette.responses import Response

from xpulse.formats.wire import LAST_TIME_MS
from xpulse.model.catalogue import message
from xpulse.model.clock import now_ms
from xpulse.server.faults.alerting import FaultAlerts
from xpulse.server.faults.incident import Moment, incident_of
from xpulse.server.faults.records import Faults, link_to
from xpulse.server.faults.risks import DAYS, Risks
from xpulse.server.hub import Hub, Page
from xpulse.server.replies import Refusal, json_reply
from xpulse.store.records.faults import burst_by_id
from xpulse.store.samples.series import DAY_MS
from xpulse.web.wording import finding_for_page, in_both

_MOST_LISTED = 200


def install(hub: Hub) -> APIRouter:
    faults, risks, alerting = hub.service(Faults), hub.service(Risks), FaultAlerts(hub)
    hub.pages.append(Page("incident", "xpulse/incident/page", "incident.title", order=61, is_listed=lambda: False))
    hub.pages.append(Page("risks", "xpulse/risks/page", "risks.title", order=65))
    router = APIRouter(prefix="/ui", include_in_schema=False)

    @router.get("/incident")
    def incident(
        alert: str = "",
        fault: str = "",
        node: str = "",
        at: Annotated[int, Query(ge=0, lt=LAST_TIME_MS)] = 0,
    ) -> Response:
        if node and at:
            moment = Moment(hub.nodes.named(node), at, at, None, "info", message("incident.moment", node=node))
        else:
            moment = alerting.moment_of(alert) if alert else _moment_of_fault(hub, fault)
        return json_reply(incident_of(hub, moment))

    @router.get("/risks")
    def ranked() -> Response:
        gathered_ms, found = risks.current()
        bursts = faults.during(None, now_ms() - DAYS * DAY_MS, LAST_TIME_MS, _MOST_LISTED)
        recent = [
            {
                "time_ms": burst.cause.time_ms,
                "node": node.name,
                "device": burst.slot and burst.slot.partition(":")[2],
                "severity": burst.cause.fault.meaning.severity,
                "title": in_both(burst.cause.fault.title),
                "blame": burst.cause.fault.meaning.blame,
                "count": burst.count,
                "link": link_to(burst),
            }
            for burst in reversed(bursts)
            if (node := hub.nodes.by_key(burst.node))
        ]
        shown = [{**finding_for_page(risk.finding), "link": risk.link} for risk in found[:_MOST_LISTED]]
        return json_reply({"time_ms": gathered_ms, "days": DAYS, "count": len(found), "risks": shown, "faults": recent})

    return router


def _moment_of_fault(hub: Hub, burst_id: str) -> Moment:
    with hub.records.reading() as connection:
        burst = burst_by_id(connection, burst_id)
    burst = burst and hub.service(Faults).placed(burst)
    if burst is None or (node := hub.nodes.by_key(burst.node)) is None:
        raise Refusal(404, "incident.gone")
    fault, time_ms = burst.cause.fault, burst.cause.time_ms
    blame = message(f"faults.blame.{fault.meaning.blame or 'unknown'}")
    return Moment(node, time_ms, time_ms, burst.slot, fault.meaning.severity, fault.title, blame, fault.advice)
