"""What the Serving page shows of a stretch of time."""

from collections.abc import Sequence
from typing import Any

from xpulse.model.catalogue import message
from xpulse.model.clock import now_ms
from xpulse.model.metrics import METRICS
from xpulse.server.features.node.charts import chart_data
from xpulse.server.hub import Hub
from xpulse.server.serving.engines import EngineSites, Sited
from xpulse.server.serving.service import Counts, Kept, Scope, Serving
from xpulse.serving.tally import LATENCIES, Tally, percentiles
from xpulse.store.records.requests import requests
from xpulse.web.wording import finding_for_page, in_both

PERCENTS = (50, 95, 99)
_MOST_DRAWN, _MOST_LISTED = 8, 50
_LOOKED_AT_FOR_MODELS = 100
_ENGINE_METRICS = {name: metric for name, metric in METRICS.items() if metric.kind == "engine"}


def overview_of(hub: Hub, scope: Scope) -> dict[str, Any]:
    serving, everyone = hub.service(Serving), hub.service(EngineSites).all()
    counts, sites = (
        serving.counts(scope),
        [one for one in everyone if scope.sources is None or one.source in scope.sources],
    )
    slowness = serving.slowness(scope, counts.whole)
    judged = sum(share.count for share in slowness.causes)
    return {
        "now": now_ms(),
        "finding": finding_for_page(slowness.finding()) if counts.whole.total else None,
        "whole": {**_summary(counts.whole), "per_s": _pace(counts, scope)},
        "history": _history(counts),
        "causes": [
            {
                "name": in_both(message(f"serving_causes.{one.finding.id}.noun")),
                "finding": finding_for_page(one.finding),
                "share": one.count / judged,
                "request": one.request_id,
            }
            for one in slowness.causes
        ],
        "slowest": [row_of(one) for one in serving.slowest(scope, _MOST_LISTED)],
        "failed": [row_of(one) for one in serving.latest(scope, _MOST_LISTED, requests.c.is_failed)]
        if counts.whole.failed
        else [],
        "sources": _sources(counts, sites, serving.latest(scope, _LOOKED_AT_FOR_MODELS)),
        "engines": [_drawn(hub, one, scope) for one in _busiest(sites)[:_MOST_DRAWN]],
        "metrics": {name: {"unit": one.unit, "decimals": one.decimals} for name, one in _ENGINE_METRICS.items()},
    }


def request_json(kept: Kept) -> dict[str, Any]:
    """As /api/v1/requests gives it."""
    request = kept.request
    stages = {
        f"{name}_s": request.stages.get(name)
        for name in ("queue", "prefill", "decode", "transfer", "gateway", "unexplained")
    }
    return {
        "id": request.id,
        "trace_id": request.trace_id.hex(),
        "request_id": request.request_id,
        "source": request.where.source,
        "node": kept.node_name,
        "model": request.where.model,
        "start": request.start_ms,
        "e2e_s": request.e2e_s,
        **stages,
        "first_token_s": request.first_token_s,
        "per_token_s": request.per_token_s,
        "prompt_tokens": request.prompt_tokens,
        "answer_tokens": request.answer_tokens,
        "slow": request.is_slow,
        "failed": request.is_failed,
        "cause": kept.cause.id if kept.cause else None,
    }


def row_of(kept: Kept) -> dict[str, Any]:
    noun = message(f"serving_causes.{kept.cause.id}.title", **kept.cause.params) if kept.cause else None
    return {**request_json(kept), "whole_s": kept.request.whole_s, "stages": kept.request.stages, "why": in_both(noun)}


def _summary(tally: Tally) -> dict[str, Any]:
    latencies = {name: percentiles(getattr(tally, name), PERCENTS) for name in LATENCIES}
    return {"total": tally.total, "slow": tally.slow, "failed": tally.failed, **latencies}


def _pace(counts: Counts, scope: Scope) -> float | None:
    """Since the first request: the time before an engine was connected was not quiet."""
    if not counts.by_time:
        return None
    return 1000 * counts.whole.total / max(counts.step_ms, min(scope.end_ms, now_ms()) - min(counts.by_time))


def _history(counts: Counts) -> dict[str, Any]:
    step_ms, now = counts.step_ms, now_ms()
    times = range(min(counts.by_time), max(counts.by_time) + 1, step_ms) if counts.by_time else range(0)
    points = [_summary(counts.by_time.get(time_ms, Tally())) for time_ms in times]
    for time_ms, point in zip(times, points, strict=True):
        if time_ms + step_ms > now:  # an unfinished stretch would show as a dip
            point["total"] = point["slow"] = point["failed"] = None
    return {"step": step_ms, "times": [time_ms + step_ms // 2 for time_ms in times], "points": points}


def _sources(counts: Counts, sites: Sequence[Sited], latest: Sequence[Kept]) -> list[dict[str, Any]]:
    models = {one.request.where.source: one.request.where.model for one in reversed(latest)}
    rows: dict[str, dict[str, Any]] = {
        name: {"source": name, "model": models.get(name), **_summary(one)} for name, one in counts.by_source.items()
    }
    for site in sites:
        engine = site.engine
        own = {
            "node": site.node.name,
            "model": engine.model,
            "cards": [slot.partition(":")[2] for slot in engine.slots],
        }
        state = {"state": "silent" if site.node.is_silent else engine.state, "now": site.node.metrics(engine.entity)}
        rows.setdefault(site.source, {"source": site.source}).update(own | state)
    return list(rows.values())


def _busiest(sites: Sequence[Sited]) -> list[Sited]:
    if len(sites) <= _MOST_DRAWN:
        return list(sites)
    return sorted(sites, key=lambda one: -one.node.metrics(one.engine.entity).get("kv_cache_pct", 0))


def _drawn(hub: Hub, site: Sited, scope: Scope) -> dict[str, Any]:
    chart = chart_data(hub, site.node, _ENGINE_METRICS, site.engine.entity, scope.start_ms, scope.end_ms, 240)
    return {"source": site.source, "series": chart["series"], "marks": chart["marks"]}
