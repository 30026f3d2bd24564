import contextlib
import gzip
import http.client
import json
import time

import grpc
import pytest
from google.protobuf.json_format import MessageToDict
from google.rpc.status_pb2 import Status
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tests.serving.sending import PROTOBUF, kept, plan
from xpulse.model.errors import XpulseError
from xpulse.serving.causes import Circumstances, cause_of
from xpulse.serving.life import STAGE_OF, Tree, add_life
from xpulse.serving.otlp import MAX_EXPORT_BYTES, MAX_EXPORT_SPANS, read_export
from xpulse.serving.requests import request_of, roots_of
from xpulse.serving.spans import joined
from xpulse.serving.tally import Tally
from xpulse.simulation.llm_spans import MadeSpan, Plan, behind_gateway, export_of, sglang_spans, vllm_spans
from xpulse.web.wording import finding_for_page

JSON, GZIP = {"Content-Type": "application/json"}, {**PROTOBUF, "Content-Encoding": "gzip"}
FIXED = Plan(1_700_000_000 * 10**9, transfer_s=0.2, trace_id=b"t" * 16)
GOOD = export_of(behind_gateway(sglang_spans(FIXED), {"retriever search": 0.1}))


def as_json(body):
    message = ExportTraceServiceRequest.FromString(body)
    written = MessageToDict(message, use_integers_for_enums=True)
    for sender, of_sender in zip(message.resource_spans, written.get("resourceSpans", ()), strict=True):
        for span, own in zip(sender.scope_spans[0].spans, of_sender["scopeSpans"][0]["spans"], strict=True):
            own.update(traceId=span.trace_id.hex(), spanId=span.span_id.hex(), parentSpanId=span.parent_span_id.hex())
    return json.dumps(written).encode()


def too_many_spans():
    export = ExportTraceServiceRequest()
    export.resource_spans.add().scope_spans.add(spans=[{}] * (MAX_EXPORT_SPANS + 1))
    return export.SerializeToString()


REFUSED = {
    "cut short": (lambda: GOOD[:-5], PROTOBUF, 400),
    "not gzip": (lambda: GOOD, GZIP, 400),
    "half a gzip": (lambda: gzip.compress(GOOD)[:-20], GZIP, 400),
    "not JSON": (lambda: b'{"resourceSpans": [', JSON, 400),
    "other JSON": (lambda: b'{"resourceSpans": 3}', JSON, 400),
    "other type": (lambda: GOOD, {"Content-Type": "text/plain"}, 415),
    "other encoding": (lambda: GOOD, {**PROTOBUF, "Content-Encoding": "br"}, 415),
    "too large": (lambda: bytes(MAX_EXPORT_BYTES + 1), PROTOBUF, 413),
    "too large inflated": (lambda: gzip.compress(bytes(MAX_EXPORT_BYTES + 1), 1), GZIP, 413),
    "too many spans": (too_many_spans, PROTOBUF, 413),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_export_over_http_gets_a_status_in_its_own_encoding(server, case):
    body_of, headers, expected = REFUSED[case]
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as line:  # kept alive, as an SDK's
        line.request("POST", "/v1/traces", body_of(), {**headers, "Authorization": f"Bearer {server.token}"})
        response = line.getresponse()
        reply = response.read()
    assert response.status == expected
    assert json.loads(reply)["message"] if headers is JSON else Status.FromString(reply).message


def test_a_large_export_has_its_spans_counted_before_it_is_decoded():
    with pytest.raises(XpulseError, match="50,000"):
        read_export(too_many_spans() * 11 + b"\xff", is_json=False, address="", now_ns=0)  # or it would be malformed
    within = ExportTraceServiceRequest()
    within.resource_spans.add().scope_spans.add(spans=[{"name": "n" * 30}] * MAX_EXPORT_SPANS)
    assert read_export(within.SerializeToString(), is_json=False, address="", now_ns=0).rejected == MAX_EXPORT_SPANS


def test_a_bad_export_over_grpc_gets_a_code_that_is_not_retried(server):
    token = server.connect["token"]
    cases = [
        (GOOD[:-5], token, "INVALID_ARGUMENT"),
        (bytes(MAX_EXPORT_BYTES + 1), token, "RESOURCE_EXHAUSTED"),
        (too_many_spans(), token, "RESOURCE_EXHAUSTED"),
        (GOOD, "wrong", "UNAUTHENTICATED"),
    ]
    with grpc.insecure_channel(server.connect["grpc"]) as channel:
        export = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
        for body, presented, code in cases:
            with pytest.raises(grpc.RpcError) as refusal:
                export(body, metadata=[("authorization", f"Bearer {presented}")])
            assert refusal.value.code().name == code


def test_without_a_token_nothing_is_taken_and_none_is_shown(server):
    status, reply = server.request("POST", "/v1/traces", GOOD, PROTOBUF, token=None)
    assert (status, Status.FromString(reply).code) == (401, grpc.StatusCode.UNAUTHENTICATED.value[0])
    assert server.connect["token"].encode() not in server.request("GET", "/ui/serving", token=None)[1]


def test_spans_with_bad_ids_are_a_partial_success(server):
    body = export_of(vllm_spans(plan("partly")) + vllm_spans(plan("partly", trace_id=bytes(16))))
    status, reply = server.request("POST", "/v1/traces", gzip.compress(body), GZIP)
    assert (status, ExportTraceServiceResponse.FromString(reply).partial_success.rejected_spans) == (200, 1)
    status, reply = server.request("POST", "/v1/traces", as_json(body), JSON)
    assert (status, json.loads(reply)["partialSuccess"]["rejectedSpans"]) == (200, "1")
    assert len(kept(server, "partly vllm")) == 1
    assert server.request("POST", "/v1/traces", b"", PROTOBUF) == (200, b"")


def read(body, is_json=False):
    return read_export(body, is_json=is_json, address="", now_ns=time.time_ns())


def test_a_finish_reason_is_kept_without_its_message():
    spans = sglang_spans(FIXED)
    spans[0].attributes["gen_ai.response.finish_reasons"] = '[{"type": "abort", "message": "my secret is too long"}]'
    export = read(export_of(spans))
    assert "secret" not in repr(export) and "'abort'" in repr(export)


def check_every_request(export):
    """Its stages neither overlap nor leave a gap, and it can be counted and given a cause in words."""
    for trace_id, spans in export.traces.items():
        tree = Tree(spans := joined([], spans))
        for root in roots_of(spans):
            life = tree.life_of(request := request_of(trace_id, root))
            add_life(request, life)
            assert [one[2] for one in life.segments[:-1]] == [one[1] for one in life.segments[1:]]
            assert min(request.stages.values(), default=0) >= 0 and request.whole_s >= request.e2e_s - 1e-6
            Tally().count(request)
            finding_for_page(cause_of(request, Circumstances()))


@given(st.booleans(), st.lists(st.tuples(st.integers(0, 10**5), st.integers(0, 255)), max_size=4))
def test_a_damaged_export_is_read_or_refused(is_json, damage):
    body = bytearray(as_json(GOOD) if is_json else GOOD)
    for at, byte in damage:
        body[at % len(body)] = byte
    with contextlib.suppress(XpulseError):
        check_every_request(read(bytes(body), is_json))


_ids, _seconds = st.sampled_from([bytes([at]) * 8 for at in range(6)]), st.floats(-100, 100)
_values = _seconds | st.floats() | st.integers(-5, 2**62) | st.text(max_size=3)
_spans = st.builds(
    MadeSpan,
    st.just(FIXED),
    st.just("engine"),
    st.sampled_from(["llm_request", " Req 1", "prefill Req 1", "GET"]) | st.sampled_from(sorted(STAGE_OF)),
    _seconds,
    _seconds,
    st.none() | _ids.map(lambda parent: MadeSpan(FIXED, "", "", 0, 0, id=parent)),
    st.dictionaries(st.sampled_from(["rid", "pid", *vllm_spans(FIXED)[0].attributes]), _values),
    st.booleans(),
    _ids,
)


@given(st.lists(_spans, max_size=8))
def test_any_spans_read_the_same_from_protobuf_and_json_and_make_sound_requests(spans):
    export = read(body := export_of(spans))
    assert read(as_json(body), is_json=True) == export
    check_every_request(export)
