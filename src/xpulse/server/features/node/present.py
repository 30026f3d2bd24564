"""What the dashboard shows of a node's present."""

import contextlib
from typing import Any

import msgspec

from xpulse.model.clock import now_ms
from xpulse.model.metrics import METRICS, THROTTLE_BITS
from xpulse.model.readings import SourceStatus
from xpulse.server.features.node.headline import BUSY_PCT, HOT_C, headline_of, warnings_of
from xpulse.server.hub import Hub
from xpulse.server.links.state import PathStates
from xpulse.server.links.views import PathViews
from xpulse.server.nodes import Node
from xpulse.web.wording import in_both

_METRIC_FACTS = {name: {"unit": metric.unit, "decimals": metric.decimals} for name, metric in METRICS.items()}


def present_of(hub: Hub, node: Node | None) -> dict[str, Any]:
    common = {
        "now": now_ms(),
        "nodes": sorted(one.name for one in hub.nodes),
        "problems": [in_both(problem) for problem in hub.problems.current()],
    }
    if node is None:
        return {**common, "node": None}
    headline = headline_of(node, [one.finding for one in hub.service(PathStates).troubles(node)])
    return {
        **common,
        "node": node.name,
        "is_silent": node.is_silent,
        "may_retire": node.is_silent and (headline.tone == "critical" or node.is_out_of_sight),
        "headline": {
            "tone": headline.tone,
            "title": in_both(headline.title),
            "detail": in_both(headline.detail),
            "next": in_both(headline.next_action),
        },
        "warnings": [in_both(warning) for warning in warnings_of(node)],
        "devices": [{**one.to_json(), "slot": one.slot, "missing": one.missing} for one in node.devices()],
        "workers": node.workers(),
        "host": node.metrics(""),
        "mounts": _mounts(node),
        **hub.service(PathViews).of_node(node),
        "sources": [
            {"source": one.source, "state": one.state, "detail": in_both(one.detail), "remedy": in_both(one.remedy)}
            for one in _sources(node)
        ],
        "facts": node.inventory.facts,
        "metrics": _METRIC_FACTS,
        "limits": {"hot_c": HOT_C, "busy_pct": BUSY_PCT},
        "throttle_bits": THROTTLE_BITS,
    }


def _sources(node: Node) -> list[SourceStatus]:
    with contextlib.suppress(msgspec.ValidationError):
        return [*node.inventory.sources, msgspec.convert(node.inventory.facts.get("kernel_log"), SourceStatus)]
    return list(node.inventory.sources)


def _mounts(node: Node) -> list[dict[str, Any]]:
    keys = node.latest.columns.keys if node.latest else ()
    return [{"path": entity, **node.metrics(entity)} for metric, entity in keys if metric == "mount_total_mib"]
