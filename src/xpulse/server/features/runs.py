"""The Runs page, and the routes for runs."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Query
from starlette.requests import Request
from starlette.responses import Response

from xpulse.formats.wire import LAST_TIME_MS
from xpulse.model.clock import now_ms
from xpulse.server.history import time_range
from xpulse.server.hub import Hub, Mark, Page
from xpulse.server.nodes import Node
from xpulse.server.replies import HeldBodies, bulk_reply, json_reply, language_of
from xpulse.server.runs import views
from xpulse.server.runs.pasted import report_on
from xpulse.server.runs.service import Runs
from xpulse.server.runs.texts import as_on_screen
from xpulse.training.files import MAX_PASTED_BYTES
from xpulse.web.log_report import page_data
from xpulse.web.wording import in_both

_MOST_ROWS = 500
_LINES_AROUND = 60
_LONGEST_SHOWN_LINE = 2000
_MAX_UPLOAD_BYTES = MAX_PASTED_BYTES + (1 << 20)  # with the list of its files


def install(hub: Hub) -> APIRouter:
    runs = hub.service(Runs)

    def marks(node: Node, start_ms: int, end_ms: int) -> Iterator[Mark]:
        for run in runs.find(node.key, start_ms=start_ms, end_ms=end_ms):
            yield from views.marks(run, node.key, start_ms, end_ms)

    hub.pages.append(Page("runs", "xpulse/runs/page", "runs.title", order=40))
    hub.mark_sources.append(marks)
    router = APIRouter()
    router.include_router(_public_routes(hub, runs), prefix="/api/v1/runs")
    router.include_router(_page_routes(hub, runs), prefix="/ui/runs", include_in_schema=False)
    return router


def _public_routes(hub: Hub, runs: Runs) -> APIRouter:
    router = APIRouter()

    @router.get("")
    def list_runs(
        request: Request,
        node: Annotated[str, Query(description="A node's name. Default: all.")] = "",
        start: Annotated[int, Query(description="Epoch milliseconds.")] = 0,
        end: Annotated[int, Query(description="Epoch milliseconds, included.")] = LAST_TIME_MS,
        limit: Annotated[int, Query(ge=1, description="The most runs.")] = 1000,
    ) -> Response:
        """The runs in followed logs, newest first."""
        start_ms, end_ms = time_range(start, end)
        found = runs.find(hub.nodes.named(node).key if node else None, start_ms=start_ms, end_ms=end_ms)
        listed = [views.summary(hub, run, language_of(request)) for run in found[:limit]]
        return json_reply({"runs": listed, "simulated": hub.is_simulated})

    @router.get("/{run_id}")
    def run_report(request: Request, run_id: str) -> Response:
        """One run, with the fields of `xpulse log --json`."""
        run, language = runs.get(run_id), language_of(request)
        report = runs.report(run).to_json(language)
        return json_reply({**report, **views.summary(hub, run, language), "simulated": hub.is_simulated})

    return router


def _page_routes(hub: Hub, runs: Runs) -> APIRouter:
    router, uploads = APIRouter(), HeldBodies(2 * _MAX_UPLOAD_BYTES)

    @router.get("")
    def rows() -> Response:
        found = sorted(runs.find(), key=lambda run: (not run.judgement.is_training, views.state_of(run) != "running"))
        unreadable = (
            {"node": node.name, "path": path, "reason": reason}
            for node in hub.nodes
            if isinstance(reasons := node.inventory.facts.get("unreadable_logs"), dict) and not node.is_silent
            for path, reason in reasons.items()
        )
        return json_reply(
            {
                "now": now_ms(),
                "runs": [views.row(hub, run) for run in found[:_MOST_ROWS]],
                "unreadable": list(unreadable)[:5],
                "paste_limit": MAX_PASTED_BYTES,
            }
        )

    @router.post("/read")
    async def read(request: Request) -> Response:
        async with uploads.read(request, _MAX_UPLOAD_BYTES) as upload:
            return bulk_reply(await hub.workers.run(report_on, upload, timeout_s=300))

    @router.get("/{run_id}")
    def one(run_id: str, against: str = "", known: str = "") -> Response:
        """The report is left out if it is still the `known` one."""
        run, baseline = runs.get(run_id), runs.get(against) if against else None
        stamp = "-".join(
            f"{hash((one.id, one.updated_ms, one.last_line, one.is_over)):x}" for one in (run, baseline) if one
        )
        report = None if known == stamp else page_data(runs.report(run, baseline))
        answer = {"now": now_ms(), "run": views.row(hub, run), "stamp": stamp, "report": report}
        return bulk_reply(answer | views.cards(hub, run))

    @router.get("/{run_id}/curves")
    def curves(run_id: str, start: int, end: int) -> Response:
        run = runs.get(run_id)
        start_ms, end_ms = time_range(start, end)
        marks = {mark.time_ms: mark for mark in views.marks(run, run.node, start_ms, end_ms)[::-1]}.values()
        return bulk_reply(
            {
                "curves": views.timed_curves(runs.readings(run), start_ms, end_ms),
                "marks": [
                    {"time_ms": one.time_ms, "severity": one.severity, "label": in_both(one.label)} for one in marks
                ],
            }
        )

    @router.get("/{run_id}/lines")
    def lines(run_id: str, around: Annotated[int | None, Query(ge=1, lt=2**60)] = None) -> Response:
        run = runs.get(run_id)
        last = around + _LINES_AROUND if around else run.last_line
        found = runs.lines(run, max(1, last - 2 * _LINES_AROUND), last)
        return bulk_reply({"lines": [(number, as_on_screen(line)[:_LONGEST_SHOWN_LINE]) for number, line in found]})

    return router
