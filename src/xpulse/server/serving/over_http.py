"""OTLP over HTTP, with the statuses and bodies that its specification asks for."""

import asyncio

from starlette.requests import Request
from starlette.responses import Response

from xpulse.model.errors import XpulseError
from xpulse.server.replies import Refusal, read_body
from xpulse.server.serving.http_replies import JSON, PROTOBUF, kind_of, refused_export
from xpulse.server.serving.intake import Intake
from xpulse.serving import otlp_replies
from xpulse.serving.otlp import MAX_EXPORT_BYTES, inflated

MOST_AT_ONCE = 8
_BODY_WITHIN_S = 30


class HttpReceiver:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._under_way = 0

    async def export(self, request: Request) -> Response:
        kind = kind_of(request)
        is_json = kind == JSON
        self._under_way += 1
        try:
            rejected = await self._take(request, kind)
        except XpulseError as error:
            return refused_export(request, error)
        finally:
            self._under_way -= 1
        return Response(otlp_replies.success(rejected, is_json=is_json), media_type=JSON if is_json else PROTOBUF)

    async def _take(self, request: Request, kind: str) -> int:
        encoding = request.headers.get("content-encoding", "").strip().lower()
        if kind not in (PROTOBUF, JSON) or encoding not in ("", "identity", "gzip", "deflate"):
            raise Refusal(415, "serving.unsupported", given=f"{kind} {encoding}".strip()[:100])
        if self._under_way > MOST_AT_ONCE:
            raise XpulseError("serving.busy")
        try:  # a sender that stalls would keep its place for ever
            body = await asyncio.wait_for(read_body(request, MAX_EXPORT_BYTES), _BODY_WITHIN_S)
        except asyncio.TimeoutError:
            raise Refusal(408, "server.cut_short") from None
        address = request.client.host if request.client and "x-forwarded-for" not in request.headers else ""
        return await asyncio.to_thread(
            lambda: self._intake.take(inflated(body, encoding), is_json=kind == JSON, address=address)
        )
