"""Jobs: who holds which cards, how well they use them, and each job's page."""

from typing import Annotated

from fastapi import APIRouter, Query
from starlette.responses import Response

from xpulse.formats.wire import LAST_TIME_MS
from xpulse.model.clock import now_ms
from xpulse.model.metrics import METRICS
from xpulse.server.card_table import CardTable
from xpulse.server.features.jobs import detail
from xpulse.server.features.jobs.sections import Sections
from xpulse.server.features.jobs.service import Jobs
from xpulse.server.features.jobs.views import MOST_LISTED, Views
from xpulse.server.history import check_metrics, time_range
from xpulse.server.hub import Hub, Page
from xpulse.server.replies import bulk_reply

PageNumber = Annotated[int, Query(ge=0)]
_METRIC_FACTS = {name: {"unit": metric.unit, "decimals": metric.decimals} for name, metric in METRICS.items()}


def install(hub: Hub) -> APIRouter:
    jobs, cards, views, router = hub.service(Jobs), hub.service(CardTable), Views(hub), APIRouter()
    sections = hub.service(Sections)
    jobs.sections |= {"runs": sections.runs, "profiles": sections.profiles}
    hub.pages.append(Page("jobs", "xpulse/jobs/page", "jobs.title", order=30))

    @router.get("/api/v1/jobs", name="jobs")
    def listed(
        start: Annotated[int | None, Query(description="Epoch milliseconds. Default: an hour before end.")] = None,
        end: Annotated[int | None, Query(description="Epoch milliseconds, included. Default: now.")] = None,
    ) -> Response:
        """The jobs that ran at some time in the range, running ones first. Their figures are of their whole lives."""
        start_ms, end_ms = time_range(start, end)
        found = jobs.during(start_ms, LAST_TIME_MS if end is None else end_ms, MOST_LISTED + 1)  # clocks may be ahead
        summaries = [summary.to_json() for summary in views.summaries(found[:MOST_LISTED])]
        return bulk_reply({"jobs": summaries, "truncated": len(found) > MOST_LISTED, "simulated": hub.is_simulated})

    @router.get("/ui/jobs", include_in_schema=False)
    def overview(last: Annotated[int, Query(ge=1, le=10**9)] = 86_400) -> Response:
        return bulk_reply(views.overview(last))

    @router.get("/ui/job", include_in_schema=False)
    def one_job(job: str, page: PageNumber = 0) -> Response:
        parts = jobs.parts(jobs.named(job))
        (summary,), shown = views.summaries([parts.job]), detail.nodes_on(parts, page)
        return bulk_reply(
            {
                "now": now_ms(),
                "job": {**summary.for_page(), "command": parts.job.command, "world_size": parts.job.world_size},
                "nodes": detail.node_rows(parts, cards.now()),
                "shown": [node.name for node in shown],
                "nodes_per_page": detail.NODES_PER_PAGE,
                "workers": detail.worker_rows(parts, shown),
                "metrics": _METRIC_FACTS,
                "sections": {name: section(parts) for name, section in jobs.sections.items()},
            }
        )

    @router.get("/ui/job/history", include_in_schema=False)
    def history(
        job: str,
        metrics: str,
        start: int,
        end: int,
        page: PageNumber = 0,
        points: Annotated[int, Query(ge=2, le=2000)] = 300,
    ) -> Response:
        check_metrics(names := set(metrics.split(",")))
        parts = jobs.parts(jobs.named(job))
        return bulk_reply(detail.history_of(hub, parts, page, names, time_range(start, end), points))

    return router
