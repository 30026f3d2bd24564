"""What the Profile page asks about a range of continuous profiles."""

import hashlib
from typing import Annotated, Any

from fastapi import APIRouter, Query
from starlette.responses import Response

from xpulse.agent.profiling import protocol
from xpulse.model.clock import now_ms
from xpulse.server.history import time_range
from xpulse.server.hub import Hub
from xpulse.server.nodes import Node
from xpulse.server.profiles import merging
from xpulse.server.profiles.continuous import Continuous, Windows
from xpulse.server.profiles.progress import profiler_of
from xpulse.server.profiles.record_routes import default_node, heavy_reply
from xpulse.server.replies import bulk_reply
from xpulse.store.records import profile_windows as stored
from xpulse.store.records.profile_windows import Kind, Selection
from xpulse.web.wording import in_both

_MOST_PROCESSES = 200
_Pid = Annotated[int | None, Query(ge=1, lt=2**31)]


def continuous_routes(hub: Hub) -> APIRouter:
    router, continuous = APIRouter(prefix="/ui"), hub.service(Continuous)

    @router.get("/continuous")
    def range_of(
        node: str = "",
        kind: Kind = "stacks",
        pid: _Pid = None,
        start: int | None = None,
        end: int | None = None,
        base_start: int | None = None,
        base_end: int | None = None,
        idle: bool = False,
        known: str = "",
    ) -> Response:
        """`known` is an earlier reply's `stamp`: while the same windows are in range, they are not merged again."""
        chosen = hub.nodes.named(node) if node else default_node(hub)
        common = {"now": now_ms(), "nodes": sorted(one.name for one in hub.nodes), "node": chosen and chosen.name}
        if chosen is None:
            return bulk_reply(common)
        span, pids = time_range(start, end), [pid] if pid else []
        selection = Selection(chosen.key, kind, *span, pids)
        found, baseline = continuous.windows(selection), None
        if base_start is not None:
            earlier = Selection(chosen.key, kind, *time_range(base_start, base_end), pids)
            baseline = continuous.windows(earlier, without=selection)
        subject = repr((found.ids, baseline and baseline.ids, span[1] - span[0], idle))
        stamp, merged = hashlib.blake2b(subject.encode(), digest_size=8).hexdigest(), None
        if found.rows and stamp != known:
            size, before = (found.size + baseline.size, baseline.rows) if baseline else (found.size, [])
            with heavy_reply():
                merged = continuous.compute(size, merging.range_data, found.rows, before, span, idle)
        coverage = {"covered": _coverage(found), "baseline": baseline and _coverage(baseline)}
        return bulk_reply({**common, **_state(hub, chosen, kind, span), **coverage, "stamp": stamp, "merged": merged})

    return router


def _coverage(found: Windows) -> dict[str, Any] | None:
    rows = found.rows
    if not rows:
        return None
    return {
        "start": min(row.start_ms for row in rows),
        "end": max(row.end_ms for row in rows),
        "seconds": sum(row.end_ms - row.start_ms for row in rows) / 1000,
        "processes": len({row.pid for row in rows}),
        "windows": len(rows),
        "found": found.found,
    }


def _state(hub: Hub, node: Node, kind: Kind, span: tuple[int, int]) -> dict[str, Any]:
    state = profiler_of(node) or protocol.State("")
    with hub.records.reading() as connection:
        processes = stored.processes_in(connection, Selection(node.key, kind, *span), _MOST_PROCESSES)
        latest = {one: stored.latest_end_ms(connection, node.key, one) for one in ("stacks", "fused")}
    return {
        "processes": [{"pid": pid, "name": name} for pid, name in processes],
        "latest": latest,
        "rate_hz": state.rate_hz,
        "fused_every_s": state.fused_every_s,
        "fused_budget_pct": state.fused_budget_pct,
        "is_simulated": hub.is_simulated and not state.instance,
        "has_processes": bool(node.workers()),
        "problems": [] if node.is_silent else [in_both(problem) for problem in state.problems[:6]],
    }
