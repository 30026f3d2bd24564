"""OTLP trace exports in, spans out. Only the attributes named here are read, so no prompt or answer gets further."""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from xpulse.formats.protobuf import fields
from xpulse.model.engines import machine_digest
from xpulse.model.errors import XpulseError
from xpulse.serving import otlp_json
from xpulse.serving.spans import Attribute, Origin, Span

MAX_EXPORT_BYTES = 16 << 20
MAX_EXPORT_SPANS = 50_000
_COUNTED_FROM_BYTES = 1 << 20
_LONGEST_TEXT = 120
_DAY_NS = 86_400 * 10**9
_ERROR_STATUS = (2, "STATUS_CODE_ERROR")
_LATENCIES = "e2e time_to_first_token time_in_queue time_in_model_prefill time_in_model_decode"
_TOKENS = "prompt_tokens completion_tokens input_tokens output_tokens cached_tokens"
_KEPT = frozenset(
    [
        *(f"gen_ai.latency.{name}" for name in _LATENCIES.split()),
        *(f"gen_ai.usage.{name}" for name in _TOKENS.split()),
        *(f"gen_ai.request.{name}" for name in ("id", "model", "max_tokens")),
        *("gen_ai.response.model", "gen_ai.response.finish_reasons", "error.type", "rpc.method"),
        *("rid", "thread_label", "host_id", "pid", "tp_rank", "pp_rank", "dp_rank"),
        *("http.route", "http.request.method", "http.method", "http.response.status_code", "http.status_code"),
        *("db.system", "db.system.name", "db.operation.name", "db.collection.name"),
    ]
)
_OF_RESOURCE = frozenset({"service.name", "host.name", "k8s.node.name", "process.pid", "vllm.process_id"})
_FINISH_REASON = re.compile(r"\b(error|abort|length|stop|tool_calls|content_filter)\b")


@dataclass
class Export:
    traces: dict[bytes, list[Span]] = field(default_factory=dict)
    rejected: int = 0  # spans with a bad id or time


def inflated(body: bytes, encoding: str) -> bytes:
    if encoding in ("", "identity"):
        return body
    content = bytearray()
    try:
        for _ in range(1000):  # gzip may have several members
            stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
            content += stream.decompress(body, MAX_EXPORT_BYTES + 1 - len(content))
            if len(content) > MAX_EXPORT_BYTES:
                raise too_large()
            if not stream.eof:
                break
            if not (body := stream.unused_data):
                return bytes(content)
    except zlib.error as error:
        raise XpulseError("serving.malformed", reason=f"{encoding}: {error}") from None
    raise XpulseError("serving.malformed", reason=f"{encoding}: cut short")


def too_large() -> XpulseError:
    return XpulseError("serving.too_large", limit_mib=MAX_EXPORT_BYTES >> 20, limit_spans=MAX_EXPORT_SPANS)


def read_export(body: bytes, *, is_json: bool, address: str, now_ns: int) -> Export:
    if is_json:
        if body.count(b"{") > MAX_EXPORT_BYTES // 8:  # each would become an object
            raise too_large()
        return _read(otlp_json.decode(body), otlp_json.id_of, address, now_ns)
    if len(body) > _COUNTED_FROM_BYTES and _has_too_many_spans(body):
        raise too_large()
    from google.protobuf.message import DecodeError  # not before the first export: it takes a while
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    try:
        return _read(ExportTraceServiceRequest.FromString(body), bytes, address, now_ns)
    except (DecodeError, UnicodeDecodeError) as error:
        raise XpulseError("serving.malformed", reason=str(error)[:200]) from None


def _has_too_many_spans(body: bytes) -> bool:
    """Before it is decoded: two bytes make an empty span, which then takes two hundred."""
    level = [body]
    for number in (1, 2, 2):  # resource_spans, scope_spans, spans
        inner = (value for one in level for key, value in fields(one) if key == number and isinstance(value, bytes))
        if len(level := list(islice(inner, MAX_EXPORT_SPANS + 1))) > MAX_EXPORT_SPANS:
            return True
    return False


def _read(message: Any, id_of: Callable[[Any], bytes], address: str, now_ns: int) -> Export:
    export, total = Export(), 0
    if len(message.resource_spans) > MAX_EXPORT_SPANS:
        raise too_large()
    for of_resource in message.resource_spans:
        origin = _origin_of(_attributes(of_resource.resource, _OF_RESOURCE), address)
        for of_scope in of_resource.scope_spans:
            if (total := total + max(1, len(of_scope.spans))) > MAX_EXPORT_SPANS:
                raise too_large()
            for given in of_scope.spans:
                trace_id, span_id = id_of(given.trace_id), id_of(given.span_id)
                start_ns, end_ns = given.start_time_unix_nano, given.end_time_unix_nano
                has_ids = len(trace_id) == 16 and len(span_id) == 8 and any(trace_id) and any(span_id)
                if not has_ids or start_ns <= 0 or max(start_ns, end_ns) > now_ns + _DAY_NS:
                    export.rejected += 1
                    continue
                is_error = given.status is not None and given.status.code in _ERROR_STATUS
                name, parent, attributes = _text(given.name), id_of(given.parent_span_id)[:8], _of_span(given)
                span = Span(span_id, parent, name, start_ns, max(start_ns, end_ns), is_error, attributes, origin)
                export.traces.setdefault(trace_id, []).append(span)
    return export


def _of_span(given: Any) -> dict[str, Attribute]:
    found = _attributes(given, _KEPT)
    if "host_id" in found:
        found["host_id"] = machine_digest(str(found["host_id"]))
    reasons = found.pop("gen_ai.response.finish_reasons", None)
    if reasons and (reason := _FINISH_REASON.search(str(reasons))):  # its message may quote the prompt
        found["finish_reason"] = reason[1]
    return found


def _attributes(holder: Any, wanted: frozenset[str]) -> dict[str, Attribute]:
    found: dict[str, Attribute] = {}
    for pair in () if holder is None else holder.attributes or ():
        if (key := pair.key) not in wanted or (value := pair.value) is None:
            continue
        kind = value.WhichOneof("value")
        if kind == "double_value" or kind == "int_value":
            if abs(number := getattr(value, kind)) < 1e9:  # nor NaN
                found[key] = number
        elif kind == "string_value":
            found[key] = _text(value.string_value)
        elif kind == "array_value":
            found[key] = _text(" ".join(one.string_value or "" for one in value.array_value.values[:8]))
    return found


def _origin_of(resource: dict[str, Attribute], address: str) -> Origin:
    pid = str(resource.get("vllm.process_id") or resource.get("process.pid"))
    service = str(resource.get("service.name", ""))
    return Origin(
        "" if service.startswith("unknown_service") else service,
        str(resource.get("k8s.node.name") or resource.get("host.name", "")),
        int(pid) if pid.isdecimal() and len(pid) < 10 else None,
        address.removeprefix("::ffff:"),
    )


def _text(text: str) -> str:
    return text[:_LONGEST_TEXT].replace("\0", "")
