"""OTLP's answers. They have two fields each, so they are written here without protobuf's slow import."""

import msgspec

from xpulse.model.catalogue import text
from xpulse.model.errors import XpulseError

INVALID_ARGUMENT, PERMISSION_DENIED, RESOURCE_EXHAUSTED, UNAVAILABLE, UNAUTHENTICATED = 3, 7, 8, 14, 16


def statuses_of(error: XpulseError) -> tuple[int, int]:
    """HTTP's and gRPC's. A sender tries again only after 503 and UNAVAILABLE."""
    key = error.message.key
    if key == "serving.busy" or key.startswith("store."):
        return 503, UNAVAILABLE
    return (413, RESOURCE_EXHAUSTED) if key.endswith(".too_large") else (400, INVALID_ARGUMENT)


def success(rejected: int, *, is_json: bool) -> bytes:
    if not rejected:
        return b"{}" if is_json else b""
    reason = text("serving.rejected", "en")
    if is_json:
        return msgspec.json.encode({"partialSuccess": {"rejectedSpans": str(rejected), "errorMessage": reason}})
    partial = status(rejected, reason)  # of the same shape
    return b"\x0a" + _varint(len(partial)) + partial


def status(code: int, words: str) -> bytes:
    """A google.rpc.Status."""
    encoded = words.encode(errors="replace")
    return b"\x08" + _varint(code) + b"\x12" + _varint(len(encoded)) + encoded


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
