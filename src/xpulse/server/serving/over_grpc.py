"""OTLP over gRPC, on a port of its own. It is what vLLM and SGLang send unless told otherwise."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from xpulse.model.catalogue import Message, message
from xpulse.model.errors import XpulseError
from xpulse.server.hub import Chore, Hub
from xpulse.server.serving.intake import Intake
from xpulse.server.serving.over_http import MOST_AT_ONCE
from xpulse.server.tokens import Role
from xpulse.serving import otlp_replies
from xpulse.serving.otlp import MAX_EXPORT_BYTES
from xpulse.settings.serving import ServingSettings

_SERVICE = "opentelemetry.proto.collector.trace.v1.TraceService"
_TRY_EVERY_S = 30


class GrpcReceiver:
    """`port` is None until it listens, and `problem` may then say why."""

    def __init__(self, hub: Hub, intake: Intake) -> None:
        self._hub, self._intake = hub, intake
        self._server: Any = None
        self.port: int | None = None
        self.problem: Message | None = None if hub.settings.serving.grpc else message("serving.grpc.off")
        if hub.settings.serving.grpc:
            hub.chores.append(Chore(_TRY_EVERY_S, self._listen))  # there, its import does not delay the start
            hub.on_stop.append(lambda: self._server and self._server.stop(1).wait())

    def _listen(self) -> None:
        if self._server:
            return
        settings, port = self._hub.settings.server, self._hub.settings.serving.grpc_port
        if port == ServingSettings.grpc_port and (settings.port == 0 or self._hub.is_simulated):
            port = 0
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        try:  # gRPC itself would print its failure at length
            socket.create_server(
                (settings.host, port), family=socket.AF_INET6 if "[" in host else socket.AF_INET
            ).close()
            self._start(f"{host}:{port}")
            self.problem = None
        except (OSError, RuntimeError):
            self.problem = message("serving.grpc.taken", port=port)

    def _start(self, address: str) -> None:
        os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")  # its handlers would slow and clutter our workers' start
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        import grpc

        methods = {"Export": grpc.unary_unary_rpc_method_handler(self._export)}
        options = {
            "grpc.max_receive_message_length": MAX_EXPORT_BYTES,
            "grpc.so_reuseport": 0,
            "grpc.http2.bdp_probe": 0,  # or windows grow until every export that waits is whole in memory
        }
        server = grpc.server(
            ThreadPoolExecutor(MOST_AT_ONCE, "otlp"),
            [grpc.method_handlers_generic_handler(_SERVICE, methods)],
            options=list(options.items()),
            maximum_concurrent_rpcs=32 * MOST_AT_ONCE,  # those that wait have not been read yet
        )
        settings = self._hub.settings.server
        if settings.tls_cert:
            pair = (Path(settings.tls_key or settings.tls_cert).read_bytes(), Path(settings.tls_cert).read_bytes())
            port = server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
        else:
            port = server.add_insecure_port(address)
        server.start()
        self._server, self.port = server, port

    def _export(self, body: bytes, context: Any) -> bytes:
        import grpc

        scheme, _, token = dict(context.invocation_metadata()).get("authorization", "").partition(" ")
        role = self._hub.tokens.role_of(token.strip()) if scheme.lower() == "bearer" else Role.NOBODY
        if role not in (Role.REPORTER, Role.OPERATOR):
            context.abort(grpc.StatusCode.UNAUTHENTICATED, message("serving.need_token").render("en"))
        address = unquote(context.peer()).partition(":")[2].rpartition(":")[0].strip("[]")
        try:
            return otlp_replies.success(self._intake.take(body, is_json=False, address=address), is_json=False)
        except XpulseError as error:
            _, code = otlp_replies.statuses_of(error)
            context.abort(next(one for one in grpc.StatusCode if one.value[0] == code), str(error))
            raise
