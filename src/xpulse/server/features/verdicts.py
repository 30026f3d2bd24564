"""The open verdicts, with which the pages of the fleet, nodes, jobs and runs lead."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from fastapi import APIRouter
from starlette.responses import Response

from xpulse.alerts.alert import Alert
from xpulse.alerts.wording import finding_of
from xpulse.model.catalogue import message
from xpulse.model.findings import Finding
from xpulse.server.features.alerts import views
from xpulse.server.features.alerts.service import Alerts
from xpulse.server.features.fleet.service import Fleet
from xpulse.server.features.jobs.service import Jobs
from xpulse.server.hub import Hub
from xpulse.server.nodes import Node
from xpulse.server.replies import bulk_reply
from xpulse.server.why.current import OpenVerdict, Verdicts
from xpulse.web.wording import finding_for_page, in_both

_MOST_ON_FLEET_PAGE, _FEW = 10, 3


def install(hub: Hub) -> APIRouter:
    verdicts, alerts, jobs, router = hub.service(Verdicts), hub.service(Alerts), hub.service(Jobs), APIRouter()
    hub.service(Fleet).verdicts += [verdicts.for_front_page, partial(_unexplained, alerts, verdicts)]

    @router.get("/ui/verdicts", include_in_schema=False)
    def open_now(node: str = "") -> Response:
        """Every job's; or those that concern a node, and then its alerts that they do not explain."""
        if not node:
            alerted = [_alert_row(alert, link) for alert, link in views.troubled_jobs(alerts)]
            return bulk_reply({"verdicts": [_row(one) for one in verdicts.open_now()], "alerted": alerted})
        chosen = hub.nodes.named(node)
        held_by = {one.id for one in jobs.holders(chosen.key)}
        rows = [
            _row(one)
            for one in verdicts.open_now()
            # A job that has died holds no node, and a lone node has no fleet's page to tell of it.
            if one.job in held_by or one.finding.place.node == chosen.name or len(hub.nodes) == 1
        ]
        rows += [
            {**finding_for_page(finding), "link": link} for finding, link in _unexplained(alerts, verdicts, chosen)
        ]
        return bulk_reply({"verdicts": rows})

    return router


def _unexplained(alerts: Alerts, verdicts: Verdicts, node: Node | None = None) -> Iterator[tuple[Finding, str | None]]:
    """The alerts of the fleet or of one node, whose pages name silent nodes, and each job's verdict, by themselves."""
    blamed = {one.job: one.finding.place for one in verdicts.open_now()}

    def is_explained(alert: Alert) -> bool:
        place, spot = blamed.get(alert.job or ""), alert.spots[0]
        return place is not None and (alert.is_of_job or (place.node, place.device) == (spot.node_name, spot.device))

    unseen = (one for one in alerts.book.open_alerts() if not one.acknowledged_ms and one.rule != "node-silent")
    own = (one for one in unseen if node is None or any(spot.node == node.key for spot in one.spots))
    incidents = views.incidents_of(one for one in own if not alerts.book.is_silenced(one) and not is_explained(one))
    # A count says nothing, so a few warnings are named too.
    named = [group for group in incidents if group[0].is_serious or len(incidents) <= _FEW][:_MOST_ON_FLEET_PAGE]
    for group in named:
        lead = group[0]
        yield finding_of([alert for alert in group if alert.rule == lead.rule]), alerts.link_of(lead)
    if rest := incidents[len(named) :]:
        rules = list(dict.fromkeys(group[0].rule for group in rest))
        yield Finding("alerts", "more", "warning", {"count": len(rest), "rules": rules[:8]}), "alerts"


def _row(one: OpenVerdict) -> dict[str, Any]:
    about = {"job": one.job, "runs": one.runs, "cause_id": one.verdict.cause, "cause": in_both(one.verdict.title)}
    return {**finding_for_page(one.finding), "link": one.link, **about}


def _alert_row(alert: Alert, link: str | None) -> dict[str, Any]:
    about = {"job": alert.job, "subject": alert.job_name, "cause": in_both(message("why.has_alert"))}
    return {**finding_for_page(finding_of([alert])), "link": link, **about}
