"""Verdicts: the Why page, /api/v1/why and /api/v1/bundle."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query
from starlette.responses import Response

from xpulse.model.catalogue import Language
from xpulse.server.features.alerts.service import Alerts
from xpulse.server.hub import Hub, Page
from xpulse.server.replies import bulk_reply
from xpulse.server.why.bundling import bundle_of, file_name_of
from xpulse.server.why.current import Verdicts
from xpulse.server.why.preserving import Preserver
from xpulse.server.why.scope import Scope, scope_of
from xpulse.web.why_report import page_data

_Time = Annotated[int | None, Query(ge=0, le=1 << 47, description="Epoch milliseconds.")]


def install(hub: Hub) -> APIRouter:
    verdicts, alerts, router = hub.service(Verdicts), hub.service(Alerts), APIRouter()
    hub.pages.append(Page("why", "xpulse/why/page", "why.title", order=15, is_listed=lambda: False))
    alerts.remarks.append(verdicts.remark_on)
    alerts.listeners.append(Preserver(hub).hear)

    def asked(
        job: Annotated[str, Query(description="A job's id, Slurm id or name. Give this, node or run.")] = "",
        node: Annotated[str, Query(description="A node's name. Default time: the last hour.")] = "",
        run: Annotated[str, Query(description="A run's id.")] = "",
        start: _Time = None,
        end: _Time = None,
    ) -> Scope:
        return scope_of(hub, job, node, run, start, end)

    @router.get("/api/v1/why", name="why")
    def why(scope: Annotated[Scope, Depends(asked)], lang: Language = "en") -> Response:
        """One verdict, as `xpulse why --json` prints it."""
        return bulk_reply(verdicts.judge(scope)[0].to_json(lang))

    @router.get("/api/v1/bundle", name="bundle")
    def bundle(scope: Annotated[Scope, Depends(asked)]) -> Response:
        """The evidence as a ZIP file. `xpulse why` reads it."""
        with verdicts.turns.take():
            content = bundle_of(hub, scope)
        headers = {"Content-Disposition": f'attachment; filename="{file_name_of(scope)}"'}
        return Response(content, 200, headers, "application/zip")

    @router.get("/ui/why", include_in_schema=False)
    def page(scope: Annotated[Scope, Depends(asked)], lang: Language = "en") -> Response:
        verdict, evidence = verdicts.judge(scope)
        runs = {path: run.id for run in scope.runs for path in (run.path, run.path.rpartition("/")[2])}
        about = {"job": scope.job and scope.job.id, "start": scope.start_ms, "end": scope.end_ms, "runs": runs}
        return bulk_reply({"report": page_data(verdict, evidence), "answer": verdict.to_json(lang), **about})

    return router
