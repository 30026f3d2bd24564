"""Puts the routes together."""

from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp

from xpulse import __version__
from xpulse.model.errors import XpulseError
from xpulse.server.features import install_features
from xpulse.server.hub import Hub
from xpulse.server.login import login_routes
from xpulse.server.pages import page_routes
from xpulse.server.replies import Refusal, refusal_reply


def build_api(hub: Hub) -> ASGIApp:
    api = FastAPI(
        title="xpulse",
        version=__version__,
        openapi_url="/api/v1/openapi.json",
        docs_url=None,  # FastAPI's own pages load their scripts from the internet
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers=dict.fromkeys((XpulseError, RequestValidationError, HTTPException), _explain),
    )

    async def health(_: Request) -> Response:
        return PlainTextResponse("ok\n") if hub.is_ready else PlainTextResponse("starting\n", 503)

    api.add_route("/healthz", health, include_in_schema=False)
    for router in [*install_features(hub), login_routes(hub.tokens), page_routes(hub)]:
        api.include_router(router)
    return api


async def _explain(request: Request, error: Any) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        error = XpulseError("server.bad_parameter", name=str(first["loc"][-1]), reason=first["msg"])
    elif isinstance(error, HTTPException):
        error = Refusal(error.status_code, "server.no_route", path=f"{request.method} {request.scope['path'][:200]}")
    return refusal_reply(error)
