"""Who may do what. Every request passes here first, so a new route is safe before its author thinks of it."""

import ipaddress
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from xpulse.server.login import login_page
from xpulse.server.replies import Refusal, refusal_reply
from xpulse.server.serving.http_replies import OTLP_PATH, refused_export
from xpulse.server.tokens import Role, Tokens
from xpulse.settings.service import ServerSettings

_REPORTING_PREFIXES = ("/agent/", "/v1/")
_OPEN_PATHS = ("/healthz", "/login")
_PROXY_HEADERS = ("x-forwarded-for", "forwarded", "x-real-ip", "x-forwarded-host")
_SAFETY_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"SAMEORIGIN"),
    (b"referrer-policy", b"same-origin"),
]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    """Leaves the caller's role in `scope["role"]`."""

    def __init__(self, app: ASGIApp, tokens: Tokens, settings: ServerSettings) -> None:
        self._app = app
        self._tokens = tokens
        self._is_local = is_loopback(settings.host)
        self._is_open = self._is_local and not settings.require_login and not settings.public_url
        self._is_strict = self._is_local or bool(settings.allowed_hosts)
        public_host = settings.public_url.partition("://")[2]
        self._allowed_hosts = {_host_in(name) for name in (*settings.allowed_hosts, public_host) if name}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        request = HTTPConnection(scope)

        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_SAFETY_HEADERS]
            await send(message)

        try:
            scope["role"] = self._admit(request)
        except Refusal as refusal:
            await _reply_to(request, refusal)(scope, receive, send_safely)
        else:
            await self._app(scope, receive, send_safely)

    def _admit(self, request: HTTPConnection) -> Role:
        path, is_reading = request.scope["path"], request.scope["method"] in ("GET", "HEAD")
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and path not in _OPEN_PATHS:
            # No browser adds this header by itself, so another site cannot be behind the request.
            role = self._tokens.role_of(token.strip())
            if role is Role.NOBODY:
                raise Refusal(401, "server.wrong_token")
            if role is Role.REPORTER and not path.startswith(_REPORTING_PREFIXES):
                raise Refusal(403, "server.report_only")
            request.scope["has_earlier_token"] = token.strip() in self._tokens.earlier_report
            return _unless_a_viewer_acts(role, path, is_reading)
        if path == "/healthz":
            return Role.NOBODY
        host = _host_in(request.headers.get("host", ""))
        is_known_host = is_loopback(host) or host in self._allowed_hosts
        if not is_known_host and self._is_strict:  # a site may have pointed its name here
            raise Refusal(403, "server.wrong_host", host=host)
        if not is_reading and not self._is_same_origin(request):
            raise Refusal(403, "server.wrong_origin")
        if (role := self._tokens.role_of_session(request.cookies.get(self._tokens.cookie_name, ""))) is not Role.NOBODY:
            return _unless_a_viewer_acts(role, path, is_reading)
        is_direct = is_loopback(host) and not any(name in request.headers for name in _PROXY_HEADERS)
        may_view = self._is_open and is_direct and is_reading and not path.startswith(_REPORTING_PREFIXES)
        if may_view or path in _OPEN_PATHS:
            return Role.NOBODY
        raise Refusal(401, "server.need_token")

    def _is_same_origin(self, request: HTTPConnection) -> bool:
        if site := request.headers.get("sec-fetch-site"):
            return site in ("same-origin", "none")
        origin = request.headers.get("origin")
        if origin is None:
            return True  # not a browser
        place = origin.partition("://")[2].lower()
        return place == request.headers.get("host", "").lower() or _host_in(place) in self._allowed_hosts


def _reply_to(request: HTTPConnection, refusal: Refusal) -> Response:
    if request.scope["path"] == OTLP_PATH:
        return refused_export(request, refusal)
    wants_page = refusal.status == 401 and "text/html" in request.headers.get("accept", "")
    return login_page(request) if wants_page else refusal_reply(refusal)


def _unless_a_viewer_acts(role: Role, path: str, is_reading: bool) -> Role:
    if role is Role.VIEWER and path not in _OPEN_PATHS and (not is_reading or path.startswith(_REPORTING_PREFIXES)):
        raise Refusal(403, "server.view_only")
    return role


def _host_in(host_and_port: str) -> str:
    try:
        return urlsplit(f"//{host_and_port}").hostname or ""
    except ValueError:
        return ""
