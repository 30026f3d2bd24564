"""LLM requests: OTLP in, the Serving page and /api/v1/requests out."""

from typing import Annotated, Any
from urllib.parse import urlsplit

from fastapi import APIRouter, Query
from starlette.requests import Request
from starlette.responses import Response

from xpulse.server.history import time_range
from xpulse.server.hub import Hub, Page
from xpulse.server.replies import bulk_reply
from xpulse.server.serving import over_http
from xpulse.server.serving.alerting import ServingAlerts
from xpulse.server.serving.http_replies import OTLP_PATH
from xpulse.server.serving.intake import Intake
from xpulse.server.serving.over_grpc import GrpcReceiver
from xpulse.server.serving.overview import overview_of, request_json
from xpulse.server.serving.service import Scope, Serving
from xpulse.server.serving.waterfall import waterfall_of
from xpulse.server.tokens import Role
from xpulse.store.records.requests import requests
from xpulse.web.wording import in_both

_CLOCKS_AHEAD_MS = 600_000


def install(hub: Hub) -> APIRouter:
    serving, intake, router = hub.service(Serving), hub.service(Intake), APIRouter()
    grpc = GrpcReceiver(hub, intake)
    hub.service(ServingAlerts)
    hub.pages.append(Page("serving", "xpulse/serving/page", "serving.title", order=55))
    router.add_route(OTLP_PATH, over_http.HttpReceiver(intake).export, ["POST"], include_in_schema=False)

    @router.get("/api/v1/requests", name="requests")
    def listed(
        source: Annotated[str, Query(description="An engine, as the answer names it. Default: all.")] = "",
        start: Annotated[int | None, Query(description="Epoch milliseconds. Default: an hour before end.")] = None,
        end: Annotated[int | None, Query(description="Epoch milliseconds, included. Default: now.")] = None,
        slow: Annotated[bool, Query(description="Only the slow ones.")] = False,
        limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    ) -> Response:
        """The kept LLM requests that ended in the range, newest first: all slow and failed ones, and some others."""
        start_ms, end_ms = time_range(start, end)
        scope = _scope(source, start_ms, end_ms + _CLOCKS_AHEAD_MS * (end is None))
        found = serving.latest(scope, limit + 1, *[requests.c.is_slow] * slow)
        rows = [request_json(one) for one in found[:limit]]
        return bulk_reply({"requests": rows, "truncated": len(found) > limit, "simulated": hub.is_simulated})

    @router.get("/ui/serving", include_in_schema=False)
    def overview(request: Request, start: int | None = None, end: int | None = None, source: str = "") -> Response:
        scope = _scope(source, *time_range(start, end))
        return bulk_reply({**overview_of(hub, scope), "connect": _how_to_connect(hub, grpc, request.scope["role"])})

    @router.get("/ui/request", include_in_schema=False)
    def one_request(id: str) -> Response:
        return bulk_reply(waterfall_of(*serving.named(id)))

    return router


def _scope(source: str, start_ms: int, end_ms: int) -> Scope:
    return Scope([source.replace("\0", "")] if source else None, start_ms, end_ms)


def _how_to_connect(hub: Hub, grpc: GrpcReceiver, role: Role) -> dict[str, Any]:
    host = urlsplit(hub.public_url).hostname or ""
    return {
        "token": hub.tokens.report if role is Role.OPERATOR else None,
        "http": hub.public_url + OTLP_PATH,
        "grpc": grpc.port and f"{f'[{host}]' if ':' in host else host}:{grpc.port}",
        "grpc_problem": in_both(grpc.problem),
        "is_secure": bool(hub.settings.server.tls_cert),
    }
