"""Serves the pages and their files."""

import secrets
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response

from xpulse.model.catalogue import message, text
from xpulse.server.hub import Hub, Page
from xpulse.server.replies import Refusal, language_of
from xpulse.server.tokens import Role
from xpulse.web.assets import STATIC, assets_of, plotly_path
from xpulse.web.document import render_document
from xpulse.web.wording import in_both

# Named here because some systems' registries give scripts a type that browsers refuse for modules.
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_MISSING = Page("", "xpulse/missing", "web.missing.title", order=0)


def page_routes(hub: Hub) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    def listed() -> list[Page]:
        return sorted((page for page in hub.pages if page.is_listed()), key=lambda page: page.order)

    def showing(choose: Callable[[], Page]) -> Callable[[Request], Response]:
        return lambda request: _render(hub, choose(), listed(), request)

    router.add_route("/", showing(lambda: listed()[0]))
    for page in hub.pages:
        router.add_route(f"/{page.path}", showing(lambda page=page: page))  # type: ignore[misc]

    @router.get("/static/{name:path}")
    def static_file(name: str) -> Response:
        if (path := _files().get(name)) is None:
            raise Refusal(404, "server.no_route", path=f"/static/{name}")
        # Each address carries its file's stamp, so an upgrade is seen at once.
        return FileResponse(path, media_type=_MEDIA_TYPES[path.suffix], headers={"Cache-Control": "max-age=31536000"})

    @router.get("/{path}")
    def missing(request: Request, path: str) -> Response:
        if "text/html" not in request.headers.get("accept", ""):
            raise Refusal(404, "server.no_route", path=f"GET /{path[:200]}")
        return _render(hub, _MISSING, listed(), request, 404)

    return router


@cache
def _files() -> dict[str, Path]:
    own = {path.relative_to(STATIC).as_posix(): path for path in STATIC.rglob("*") if path.suffix in _MEDIA_TYPES}
    return {**own, "plotly.js": plotly_path()}


def _address(name: str) -> str:
    status = _files()[name].stat()
    return f"./static/{name}?{status.st_mtime_ns:x}-{status.st_size:x}"


def _render(hub: Hub, page: Page, listed: list[Page], request: Request, status: int = 200) -> Response:
    assets, language, nonce = assets_of(page.entry), language_of(request), secrets.token_urlsafe()
    site = {
        "title": in_both(message(page.title)),
        "offset_minutes": time.localtime().tm_gmtoff // 60,
        "links": [{"path": one.path, "label": in_both(message(one.title)), "current": one is page} for one in listed],
        "simulated": hub.is_simulated,
        "is_operator": request.scope["role"] is Role.OPERATOR,
    }
    document = render_document(
        title=text(page.title, language),
        language=language,
        nonce=nonce,
        policy=f"default-src 'self'; script-src 'self' 'nonce-{nonce}'; style-src 'self' 'unsafe-inline'; "
        "img-src 'self' data: blob:; base-uri 'none'",
        icon=_address("icon.svg"),
        styles=[_address(sheet) for sheet in assets.styles],
        plotly=_address("plotly.js") if assets.needs_plotly else None,
        imports={name: _address(file) for name, file in assets.modules.items()},
        page={"entry": page.entry, "data": None, "messages": assets.messages, "site": site},
    )
    return HTMLResponse(document, status, headers={"Cache-Control": "no-store"})
