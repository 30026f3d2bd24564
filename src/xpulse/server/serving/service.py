"""What other features ask about LLM requests: `hub.service(Serving)`. Call it from a thread."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Select, select

from xpulse.model.clock import now_ms
from xpulse.model.findings import Finding
from xpulse.server.features.storage import Storage
from xpulse.server.hub import Chore, Hub
from xpulse.server.replies import Refusal
from xpulse.server.serving.circumstances import circumstances_of, keep_circumstances
from xpulse.server.serving.tallies import prune_tallies, read_tallies, step_for
from xpulse.serving.causes import Circumstances, cause_of
from xpulse.serving.requests import Request
from xpulse.serving.slowness import Slowness, shares_of
from xpulse.serving.spans import Span, unpack_spans
from xpulse.serving.tally import Tally
from xpulse.store.expiry import Expiring
from xpulse.store.records.requests import requests, tallies, traces

_JUDGED = 300  # the latest slow requests stand for all


@dataclass(frozen=True)
class Scope:
    """`sources` None is all."""

    sources: Collection[str] | None
    start_ms: int
    end_ms: int


@dataclass(frozen=True)
class Kept:
    """Only a slow request has a `cause`."""

    request: Request
    node_name: str | None
    around: Circumstances
    cause: Finding | None


@dataclass(frozen=True)
class Counts:
    step_ms: int
    whole: Tally
    by_time: dict[int, Tally]
    by_source: dict[str, Tally]


class Serving:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        hub.chores += [Chore(1, lambda: keep_circumstances(hub)), Chore(600, self._prune)]
        storage = hub.service(Storage)
        storage.expire(Expiring("logs", requests.c.end_ms))
        storage.expire(Expiring("logs", traces.c.time_ms))
        storage.expire(Expiring("records", tallies.c.time_ms))

    def counts(self, scope: Scope, most_points: int = 240) -> Counts:
        stored_ms = step_for(scope.start_ms, scope.end_ms, now_ms())
        step_ms = stored_ms * (1 + (scope.end_ms - scope.start_ms) // (stored_ms * most_points))
        counts = Counts(step_ms, Tally(), {}, {})
        with self._hub.records.reading() as connection:
            for source, time_ms, tally in read_tallies(
                connection, scope.sources, stored_ms, scope.start_ms, scope.end_ms
            ):
                counts.by_time.setdefault(time_ms // step_ms * step_ms, Tally()).add(tally)
                counts.by_source.setdefault(source, Tally()).add(tally)
        for tally in counts.by_source.values():
            counts.whole.add(tally)
        return counts

    def slowness(self, scope: Scope, whole: Tally) -> Slowness:
        slow = self.latest(scope, _JUDGED, requests.c.is_slow)
        causes = [(one.request.id, one.cause) for one in slow if one.cause]
        return Slowness(whole.total, whole.slow, whole.failed, shares_of(causes))

    def latest(self, scope: Scope, limit: int, *where: ColumnElement[bool]) -> list[Kept]:
        return self._load(_within(scope).where(*where).order_by(requests.c.end_ms.desc()).limit(limit))

    def slowest(self, scope: Scope, limit: int) -> list[Kept]:
        return self._load(_within(scope).order_by(requests.c.e2e_s.desc()).limit(limit))

    def named(self, name: str) -> tuple[Kept, list[Span]]:
        """By its id, or the slowest of a trace, with that trace's spans."""
        name = name.strip().lower().replace("\0", "")[:64]
        column = requests.c.id if "-" in name else requests.c.trace
        for kept in self._load(
            select(requests).where(column == name).order_by(requests.c.e2e_s.desc()).limit(1), in_full=True
        ):
            with self._hub.records.reading() as connection:
                packed = connection.scalar(select(traces.c.spans).where(traces.c.id == kept.request.trace_id.hex()))
            if packed:
                return kept, unpack_spans(packed)
        raise Refusal(404, "serving.no_request", id=name)

    def _load(self, query: Select[Any], *, in_full: bool = False) -> list[Kept]:
        """With `in_full`, circumstances are looked up for requests that were not slow too."""
        with self._hub.records.reading() as connection:
            rows = connection.execute(query).all()
        found = [msgspec.msgpack.decode(row.record, type=Request) for row in rows]
        unknown = [at for at, row in enumerate(rows) if not row.circumstances and (in_full or row.is_slow)]
        looked_up = dict(zip(unknown, circumstances_of(self._hub, [found[at] for at in unknown]), strict=True))
        kept = []
        for at, (request, row) in enumerate(zip(found, rows, strict=True)):
            stored = row.circumstances and msgspec.msgpack.decode(row.circumstances, type=Circumstances)
            around, node = (
                stored or looked_up.get(at, Circumstances()),
                self._hub.nodes.by_key(request.where.node or ""),
            )
            name = node.name if node else None
            kept.append(Kept(request, name, around, cause_of(request, around, name) if request.is_slow else None))
        return kept

    def _prune(self) -> None:
        with self._hub.records.writing("requests") as connection:
            prune_tallies(connection, now_ms())


def _within(scope: Scope) -> Select[Any]:
    query = select(requests).where(requests.c.end_ms.between(scope.start_ms, scope.end_ms))
    return query if scope.sources is None else query.where(requests.c.source.in_(scope.sources))
