"""The open verdicts, with which the pages of nodes, jobs and runs lead."""

from typing import Any

from fastapi import APIRouter
from starlette.responses import Response

from xpulse.alerts.alert import Alert
from xpulse.alerts.wording import finding_of
from xpulse.model.catalogue import message
from xpulse.server.features.alerts import views
from xpulse.server.features.alerts.service import Alerts
from xpulse.server.features.jobs.service import Jobs
from xpulse.server.hub import Hub
from xpulse.server.replies import bulk_reply
from xpulse.server.why.current import OpenVerdict, Verdicts
from xpulse.web.wording import finding_for_page, in_both


def install(hub: Hub) -> APIRouter:
    verdicts, alerts, jobs, router = hub.service(Verdicts), hub.service(Alerts), hub.service(Jobs), APIRouter()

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
        rows += [{**finding_for_page(finding), "link": link} for finding, link in views.verdicts(alerts, chosen)]
        return bulk_reply({"verdicts": rows})

    return router


def _row(one: OpenVerdict) -> dict[str, Any]:
    about = {"job": one.job, "runs": one.runs, "cause_id": one.verdict.cause, "cause": in_both(one.verdict.title)}
    return {**finding_for_page(one.finding), "link": one.link, **about}


def _alert_row(alert: Alert, link: str | None) -> dict[str, Any]:
    about = {"job": alert.job, "subject": alert.job_name, "cause": in_both(message("why.has_alert"))}
    return {**finding_for_page(finding_of([alert])), "link": link, **about}
