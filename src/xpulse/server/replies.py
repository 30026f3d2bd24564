"""JSON replies and refusals."""

import contextlib
import io
from collections.abc import AsyncIterator
from typing import Any

import msgspec
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import Response

from xpulse.formats.json_text import dumps
from xpulse.model.catalogue import Language
from xpulse.model.errors import XpulseError
from xpulse.web.wording import in_both


class Refusal(XpulseError):
    """An error with a status of its own. Any other is a 400, or a 503 if the store failed."""

    def __init__(self, status: int, key: str, /, **params: Any) -> None:
        super().__init__(key, **params)
        self.status = status


def json_reply(value: Any, status: int = 200) -> Response:
    """As the contract spells it: NaN is a string."""
    return Response(dumps(value), status, media_type="application/json")


def bulk_reply(value: Any) -> Response:
    """Many times faster, for long lists of numbers. NaN is null, which a chart draws as a gap."""
    return Response(msgspec.json.encode(value, enc_hook=lambda array: array.tolist()), media_type="application/json")


def refusal_reply(error: XpulseError) -> Response:
    key = error.message.key
    status = error.status if isinstance(error, Refusal) else 503 if key.startswith("store.") else 400
    reply = json_reply({"error": key, "params": error.message.params, "message": in_both(error.message)}, status)
    if status == 401:
        reply.headers["WWW-Authenticate"] = "Bearer"
    return reply


def language_of(request: HTTPConnection) -> Language:
    asked = request.query_params.get("lang") or request.headers.get("accept-language", "")
    return "zh" if asked.lower().startswith("zh") else "en"


async def body_chunks(request: Request, limit_bytes: int) -> AsyncIterator[bytes]:
    """Every route that takes a body reads it through this, so that none is unbounded."""
    declared = request.headers.get("content-length", "")
    size = 0
    try:
        if not declared.isdecimal() or int(declared) <= limit_bytes:
            async for chunk in request.stream():
                if (size := size + len(chunk)) > limit_bytes:
                    break
                yield chunk
            else:
                return
    except ClientDisconnect:
        raise Refusal(400, "server.cut_short") from None
    raise Refusal(413, "server.too_large", limit_mib=limit_bytes / 2**20)


async def read_body(request: Request, limit_bytes: int) -> bytes:
    return b"".join([chunk async for chunk in body_chunks(request, limit_bytes)])


class HeldBodies:
    """Large bodies that stay in memory until their work is done. Together they fit in `room_bytes`."""

    def __init__(self, room_bytes: int) -> None:
        self._room_bytes = room_bytes

    @contextlib.asynccontextmanager
    async def read(self, request: Request, limit_bytes: int) -> AsyncIterator[bytes]:
        """Bytes count as they arrive, so a sender that stalls holds only what it has sent."""
        size = 0
        try:
            with io.BytesIO() as body:  # which hands its bytes over without a copy
                async for chunk in body_chunks(request, limit_bytes):
                    if len(chunk) > self._room_bytes:
                        raise Refusal(429, "server.worker_queue_full")
                    self._room_bytes -= len(chunk)
                    size += len(chunk)
                    body.write(chunk)
                yield body.getvalue()
        finally:
            self._room_bytes += size
