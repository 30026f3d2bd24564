"""How OTLP over HTTP is refused, whether by its receiver or by the guard before it."""

import msgspec
from starlette.requests import HTTPConnection
from starlette.responses import Response

from xpulse.model.errors import XpulseError
from xpulse.server.replies import Refusal
from xpulse.serving import otlp_replies

OTLP_PATH = "/v1/traces"
PROTOBUF, JSON = "application/x-protobuf", "application/json"
_CODES = {401: otlp_replies.UNAUTHENTICATED, 403: otlp_replies.PERMISSION_DENIED}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}


def refused_export(request: HTTPConnection, error: XpulseError) -> Response:
    status, code = otlp_replies.statuses_of(error)
    if isinstance(error, Refusal):
        status, code = error.status, _CODES.get(error.status, code)
    if kind_of(request) == JSON:
        return Response(msgspec.json.encode({"code": code, "message": str(error)}), status, _HEADERS.get(status), JSON)
    return Response(otlp_replies.status(code, str(error)), status, _HEADERS.get(status), PROTOBUF)


def kind_of(request: HTTPConnection) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()
