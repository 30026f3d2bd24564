"""Exports over gRPC that wait for their turn."""

import threading
from types import SimpleNamespace

import grpc

from xpulse.server.serving.over_grpc import GrpcReceiver
from xpulse.server.serving.over_http import MOST_AT_ONCE
from xpulse.server.tokens import Role
from xpulse.settings import Settings

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
TOKEN = [("authorization", "Bearer any")]


def test_an_export_that_waits_stays_with_its_sender_and_is_taken_later():
    may_end, begun, is_sent, body = threading.Event(), threading.Semaphore(0), threading.Event(), bytes(1 << 20)

    def take(*_, **__):
        begun.release()
        may_end.wait()
        return 0

    def message():
        yield body
        is_sent.set()

    hub = SimpleNamespace(
        settings=Settings(), tokens=SimpleNamespace(role_of=lambda _: Role.REPORTER), chores=[], on_stop=[]
    )
    receiver = GrpcReceiver(hub, SimpleNamespace(take=take))
    receiver._start("127.0.0.1:0")
    with grpc.insecure_channel(f"127.0.0.1:{receiver.port}") as channel:
        try:
            calls = [channel.unary_unary(EXPORT).future(b"", metadata=TOKEN) for _ in range(MOST_AT_ONCE)]
            assert all(begun.acquire(timeout=60) for _ in calls)
            calls.append(channel.stream_unary(EXPORT).future(message(), metadata=TOKEN))
            assert not is_sent.wait(0.3)
            may_end.set()
            assert {call.code().name for call in calls} == {"OK"}
        finally:
            may_end.set()
            hub.on_stop[0]()
