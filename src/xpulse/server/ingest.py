"""Takes agents' reports. One is acknowledged only once it would survive a kill."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from xpulse.formats import wire
from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError
from xpulse.server.group_commit import GroupCommit
from xpulse.server.hub import Hub
from xpulse.server.nodes import Latest, Node
from xpulse.server.recording import Arrival, Recorder, arrival_of
from xpulse.server.replies import Refusal, read_body, refusal_reply
from xpulse.store.samples.series import Columns, Row

T = TypeVar("T")
_LAYOUTS_PER_NODE = 3
_MOST_BACKLOG_AT_ONCE = 4
_log = logging.getLogger("xpulse")


class Ingest:
    """A bare ASGI application: routing and validation layers would double the cost of a report."""

    def __init__(self, hub: Hub, recorder: Recorder) -> None:
        self._hub = hub
        self._samples: GroupCommit[Row] = GroupCommit(hub.samples.append)
        self._records: GroupCommit[Arrival] = GroupCommit(recorder.commit)
        self._backlog_requests = 0
        self._failed_hooks: set[object] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            envelope = wire.decode_envelope(await read_body(Request(scope, receive), wire.MAX_ENVELOPE_BYTES))
            reply = await (self._take(envelope) if envelope.inventory else self._take_backlog(envelope))
            if node := self._hub.nodes.by_claim(envelope.agent, envelope.node):
                node.has_earlier_token = scope.get("has_earlier_token", False)
            response = Response(wire.encode(reply), media_type=wire.MEDIA_TYPE)
        except XpulseError as error:
            response = refusal_reply(error)
        await response(scope, receive, send)

    def close(self) -> None:
        self._samples.close()
        self._records.close()

    async def _take_backlog(self, envelope: wire.Envelope) -> wire.Reply:
        if self._backlog_requests >= _MOST_BACKLOG_AT_ONCE or self._hub.samples.is_behind:
            raise Refusal(429, "ingest.busy")  # after an outage, the present comes first
        self._backlog_requests += 1
        try:
            return await self._take(envelope)
        finally:
            self._backlog_requests -= 1

    async def _take(self, envelope: wire.Envelope) -> wire.Reply:
        node = self._hub.nodes.identify(envelope.agent, envelope.node, envelope.boot)
        given = {wire.digest_of(definition): definition for definition in envelope.definitions}
        named = {report.layout for report in envelope.reports}
        unknown = [digest for digest in named if digest not in node.layouts and digest not in given]
        if envelope.inventory and envelope.inventory != node.inventory_digest and envelope.inventory not in given:
            unknown.append(envelope.inventory)
        if unknown:
            return wire.Reply(unknown=unknown)
        layouts = {digest: node.layouts.get(digest) or Columns(given[digest]) for digest in named}
        reports = [(report, _checked(report, layouts[report.layout])) for report in envelope.reports]
        if envelope.inventory:
            self._hub.nodes.note_boot(node, envelope.boot)
            _show(node, envelope, reports[-1][1], given)  # first, so that a full disk does not blind the dashboard
            for listener in self._hub.listeners:
                self._apart(listener, node)
        has_new_layout = layouts.keys() != {node.recorded_layout}  # which may name other cards
        has_parcels = any(report.parcels for report in envelope.reports)
        if has_new_layout or has_parcels or not node.is_saved or not envelope.inventory:
            await self._record(node, reports)
            node.recorded_layout = envelope.reports[-1].layout if envelope.inventory else b""
            node.layouts = dict([*node.layouts.items(), *layouts.items()][-_LAYOUTS_PER_NODE:])
        await self._samples.add([Row(node.key, report.time_ms, layout, report.values) for report, layout in reports])
        sources = self._hub.order_sources if envelope.inventory else ()
        return wire.Reply(orders=[order for source in sources for order in self._apart(source, node) or ()])

    async def _record(self, node: Node, reports: list[tuple[wire.Report, Columns]]) -> None:
        arrival, node.is_saved = arrival_of(node, reports), True
        try:
            await self._records.add([arrival])
        except BaseException:
            node.is_saved &= arrival.record is None
            raise

    def _apart(self, hook: Callable[[Node], T], node: Node) -> T | None:
        """A feature's fault must not cost a sample."""
        try:
            return hook(node)
        except Exception:
            if hook not in self._failed_hooks:
                _log.exception("%s failed", hook)
            self._failed_hooks.add(hook)
            return None


def _checked(report: wire.Report, layout: Columns) -> Columns:
    if len(report.values) != len(layout.keys) or not all(0 <= at < len(layout.keys) for at in report.repeated):
        raise XpulseError("ingest.malformed", reason="the values do not fit their layout")
    return layout


def _show(node: Node, envelope: wire.Envelope, layout: Columns, given: dict[bytes, bytes]) -> None:
    if envelope.inventory and envelope.inventory != node.inventory_digest:
        earlier, node.inventory = node.inventory, wire.decode(given[envelope.inventory], wire.Inventory)
        node.inventory_digest = envelope.inventory
        node.record.inventory = given[envelope.inventory]
        node.is_saved &= len(earlier.devices) == len(node.inventory.devices)
    if not node.is_own:  # its agent has been pointed here
        node.peer, node.is_saved = None, False
    node.record.last_seen_ms = now_ms()
    report = envelope.reports[-1]
    report = replace(report, parcels=[]) if report.parcels else report
    node.latest = Latest(report, layout, time.monotonic(), envelope.sent_ms - node.record.last_seen_ms)
