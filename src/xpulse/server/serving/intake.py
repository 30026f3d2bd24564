"""Turns exports into requests. What is kept or counted is committed before the sender is answered."""

import random
import threading
import time
from dataclasses import dataclass, field
from typing import Any

import msgspec

from xpulse.model.clock import now_ms
from xpulse.server.hub import Hub
from xpulse.server.serving.engines import EngineSites
from xpulse.server.serving.tallies import FINEST_MS, add_tallies
from xpulse.serving.life import Tree, add_life
from xpulse.serving.otlp import read_export
from xpulse.serving.requests import Request, Whereabouts, request_of
from xpulse.serving.sampling import Allowance, Habit, Pool, Seen, drags_on, is_slow
from xpulse.serving.spans import Span, joined, unpack_spans
from xpulse.serving.tally import Tally
from xpulse.store.records.requests import replace_rows, requests, rows_where, traces

MOST_SOURCES = 2000
_POOL_BYTES = 48 << 20
_REMEMBERED = 200_000
_LIVE_MS = 60_000  # a request that ended longer ago is backlog, which raises no alert
_READINGS_LAG_MS = 10_000  # until an engine's readings of a moment have reached the server
_COUNTED, _SLOW, _FAILED = range(3)


@dataclass
class _Batch:
    """What one export changes."""

    spans: dict[bytes, list[Span]]
    stored: dict[str, Any]  # the rows of its traces' requests, by id
    requests: list[Request] = field(default_factory=list)
    counted: dict[tuple[str, int], Tally] = field(default_factory=dict)
    seen: list[int] = field(default_factory=list)

    def row_of(self, request: Request) -> Any:
        return self.stored.get(request.id) if self.stored else None


class Intake:
    def __init__(self, hub: Hub) -> None:
        self._hub, self._sites = hub, hub.service(EngineSites)
        self._lock = threading.Lock()
        self._pool, self._seen = Pool(_POOL_BYTES), Seen(_REMEMBERED)
        self._allowance = Allowance(hub.settings.serving.keep_per_s)
        self._habits: dict[str, Habit] = {}
        self._lately: dict[str, Tally] = {}

    def take(self, body: bytes, *, is_json: bool, address: str) -> int:
        """How many spans were rejected. After an XpulseError nothing has changed, so the export may come again."""
        with self._lock:
            export = read_export(body, is_json=is_json, address=address, now_ns=time.time_ns())
            batch, stored_traces = self._with_known(export.traces)
            self._find_requests(batch)
            kept = self._choose(batch)
            kept_traces = stored_traces | {request.trace_id for request in kept}
            self._commit(batch, kept, kept_traces)
            self._remember(batch, kept_traces)
            return export.rejected

    def take_latest(self) -> dict[str, Tally]:
        """By source, the requests that have ended since the last call."""
        with self._lock:
            lately, self._lately = self._lately, {}
        return lately

    def _with_known(self, new: dict[bytes, list[Span]]) -> tuple[_Batch, set[bytes]]:
        with self._hub.records.reading() as connection:
            found = {row.id: row.spans for row in rows_where(connection, traces.c.id, [one.hex() for one in new])}
            rows = {row.id: row for row in rows_where(connection, requests.c.trace, found)}
        known = {bytes.fromhex(name): unpack_spans(packed) for name, packed in found.items()}
        spans = {name: joined(known.get(name) or self._pool.get(name), own) for name, own in new.items()}
        return _Batch(spans, rows), set(known)

    def _find_requests(self, batch: _Batch) -> None:
        for trace_id, spans in batch.spans.items():
            tree = Tree(spans)
            for root in tree.roots:
                request = request_of(trace_id, root)
                add_life(request, life := tree.life_of(request))
                request.where = self._placed(request, root, life.own, batch)
                batch.requests.append(request)

    def _placed(self, request: Request, root: Span, own: list[Span], batch: _Batch) -> Whereabouts:
        if row := batch.row_of(request):  # it has been counted there
            return msgspec.msgpack.decode(row.record, type=Request).where
        where = self._sites.locate(request, root.origin, own)
        if where.source not in self._habits and len(self._habits) >= MOST_SOURCES:
            where = Whereabouts("…")
        if where.source not in self._habits:
            self._habits[where.source] = Habit()
        return where

    def _choose(self, batch: _Batch) -> list[Request]:
        by_source: dict[str, list[Request]] = {}
        for request in batch.requests:
            by_source.setdefault(request.where.source, []).append(request)
        kept, ordinary = [], []
        limits = self._hub.settings.serving
        for source, own in by_source.items():
            fresh = [one for one in own if not self._was(_COUNTED, one, batch)]
            typical = self._habits.setdefault(source, Habit()).after(fresh)
            for request in own:
                request.typical = typical
                request.is_slow = self._was(_SLOW, request, batch) or is_slow(request, limits)
                request.is_late_only = request.is_slow and not drags_on(request, limits)
                is_new = self._count(request, batch)
                if request.is_slow or request.is_failed or batch.row_of(request):
                    kept.append(request)
                elif is_new:
                    ordinary.append(request)
        return kept + random.sample(ordinary, self._allowance.take(len(ordinary)))

    def _was(self, what: int, request: Request, batch: _Batch) -> bool:
        if row := batch.row_of(request):
            return bool((True, row.is_slow, row.is_failed)[what])
        return what == _COUNTED and _key_of(request) in self._seen

    def _count(self, request: Request, batch: _Batch) -> bool:
        """Once, however often its spans come. A late span may still make it slow or failed."""
        is_new = not self._was(_COUNTED, request, batch)
        slow = request.is_slow and not self._was(_SLOW, request, batch)
        failed = request.is_failed and not self._was(_FAILED, request, batch)
        if is_new or slow or failed:
            key = (request.where.source, request.end_ms // FINEST_MS * FINEST_MS)
            tally = batch.counted.get(key) or batch.counted.setdefault(key, Tally())
            tally.slow, tally.failed = tally.slow + slow, tally.failed + failed
            if is_new:
                tally.count(request)
                batch.seen.append(_key_of(request))
        return is_new

    def _commit(self, batch: _Batch, kept: list[Request], kept_traces: set[bytes]) -> None:
        if not (batch.counted or kept_traces):
            return
        encode, now = msgspec.msgpack.encode, now_ms()
        trace_rows = [{"id": name.hex(), "time_ms": now, "spans": encode(batch.spans[name])} for name in kept_traces]
        request_rows = [
            {
                "id": request.id,
                "trace": request.trace_id.hex(),
                "source": request.where.source,
                "end_ms": request.end_ms,
                "e2e_s": request.whole_s,
                "is_slow": request.is_slow,
                "is_failed": request.is_failed,
                "due_ms": now + _READINGS_LAG_MS if request.is_slow and request.where.node else None,
                "record": encode(request),
            }
            for request in kept
        ]
        with self._hub.records.writing("requests") as connection:
            replace_rows(connection, traces, trace_rows)
            replace_rows(connection, requests, request_rows)
            add_tallies(connection, batch.counted)

    def _remember(self, batch: _Batch, kept_traces: set[bytes]) -> None:
        self._seen.add(batch.seen)
        for trace_id, spans in batch.spans.items():
            if trace_id in kept_traces:
                self._pool.drop(trace_id)
            else:
                self._pool.put(trace_id, spans)
        for (source, time_ms), tally in batch.counted.items():
            if time_ms > now_ms() - _LIVE_MS:
                self._lately.setdefault(source, Tally()).add(tally)


def _key_of(request: Request) -> int:
    return hash(request.trace_id + request.span_id)
