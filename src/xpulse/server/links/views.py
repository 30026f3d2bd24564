"""Links and mounts as the pages show them: of one node, of a job's nodes, and during a profile."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from xpulse.diagnosis.link_outliers import outliers
from xpulse.model.clock import now_ms
from xpulse.model.findings import SEVERITY_ORDER, Finding
from xpulse.model.links import Link, Volume
from xpulse.model.metrics import METRICS
from xpulse.server.hub import Hub
from xpulse.server.links.state import PathStates, finding_of
from xpulse.server.nodes import Node
from xpulse.web.wording import finding_for_page

if TYPE_CHECKING:  # jobs import the node's page, which imports this
    from xpulse.server.features.jobs.service import JobParts

PORT_METRICS = [name for name, metric in METRICS.items() if metric.kind == "port"]
_JOB_WINDOW_MS = 300_000
_KEPT_S = 15.0
_MOST_KEPT = 32
_MOST_NODES_FROM_HISTORY = 64  # a larger job is compared by its latest readings
_MOST_NODES_SHOWN = 64
_MOST_FINDINGS = 3
_LONGEST_PACE_MS = 130_000
_KINDS = ("infiniband", "roce", "nvlink", "hccs", "pcie")
Figures = dict[tuple[str, str], dict[str, float]]  # by node key and link


class PathViews:
    def __init__(self, hub: Hub) -> None:
        self._hub, self._states = hub, hub.service(PathStates)
        self._kept: dict[str, tuple[float, Figures]] = {}

    def of_node(self, node: Node) -> dict[str, Any]:
        paths, operations = self._states.of(node), self._states.operations(node)
        troubles = [] if node.is_silent else list(self._states.troubles(node))
        found = {one.entity: finding_for_page(one.finding) for one in troubles}
        volumes = {one.entity: Volume(one.entity, "", "") for one in troubles if one.rule == "mount-hung"}
        volumes |= {volume.path: volume for volume in paths.volumes}
        return {
            "links": [
                {**_fields(link), **node.metrics(link.name), "finding": found.get(link.name)}
                | ({"is_up": None} if node.is_silent else {})
                for link in sorted(paths.links, key=_order)
                if link.is_used
            ],
            "unused_ports": [link.name for link in paths.links if not link.is_used],
            "volumes": [
                {
                    **_fields(one),
                    **node.metrics(path),
                    "finding": found.get(path),
                    "operations": list(map(asdict, operations.get(path, ()))),
                }
                for path, one in volumes.items()
            ],
        }

    def of_job(self, parts: "JobParts") -> dict[str, Any] | None:
        """None for a job with no link in use. An ended job is shown as it was in its last minutes."""
        is_running, held = parts.job.ended_ms is None, {(hold.node, hold.slot) for hold in parts.holds}
        links = {
            (node.key, link.name): link
            for node in parts.nodes
            for link in self._states.of(node).links
            if link.is_used and (link.card is None or (node.key, link.card) in held)
        }
        figures = {key: each for key, each in self._recent(parts).items() if key in links} if links else {}
        nodes = {node.key: node for node in parts.nodes}
        troubles = outliers(figures) | {
            key: link.troubles[0] for key, link in links.items() if link.troubles and is_running
        }
        findings = {key: finding_of(nodes[key[0]], links[key], trouble) for key, trouble in troubles.items()}
        told = [*findings.values(), *(self._of_mounts(parts) if is_running else ())]
        if not figures and not told:
            return None
        odd_nodes = {key for key, _ in findings}
        shown = sorted(parts.nodes, key=lambda node: (node.key not in odd_nodes, node.name))[:_MOST_NODES_SHOWN]
        columns = {link.name: link.kind for link in sorted(links.values(), key=_order)}

        def cell(key: tuple[str, str]) -> dict[str, Any]:
            return {**figures.get(key, {}), "finding": finding_for_page(findings[key]) if key in findings else None}

        return {
            "columns": [{"name": name, "kind": kind} for name, kind in columns.items()],
            "rows": [
                {
                    "node": node.name,
                    "links": {name: cell((node.key, name)) for name in columns if (node.key, name) in links},
                }
                for node in sorted(shown, key=lambda node: node.name)
            ],
            "hidden_nodes": len(parts.nodes) - len(shown),
            "odd_kinds": sorted({links[key].kind for key in findings}),
            "findings": list(
                map(finding_for_page, sorted(told, key=lambda one: SEVERITY_ORDER[one.severity])[:_MOST_FINDINGS])
            ),
        }

    def during(self, node: Node, start_ms: int, end_ms: int) -> dict[str, Any]:
        """A reading is the mean since the one before, so the window widens to the readings that cover it."""
        rows: dict[str, dict[str, Any]] = {}
        for series in self._hub.samples.read([node.key], PORT_METRICS, start_ms + 1, end_ms + _LONGEST_PACE_MS, 0):
            if len(covering := series.values[: np.searchsorted(series.times, end_ms) + 1]):
                rows.setdefault(series.entity, {"name": series.entity})[series.metric] = float(covering.mean())
        return {"links": sorted(rows.values(), key=_ports_first)}

    def _of_mounts(self, parts: "JobParts") -> list[Finding]:
        """A mount concerns a job whose workers use it. A hung one may hide who does."""
        workers = {(worker.node, worker.pid) for worker in parts.workers}
        return [
            one.finding
            for node in parts.nodes
            for one in self._states.troubles(node)
            if one.rule == "mount-hung"
            or any(
                (node.key, pid) in workers
                for volume in self._states.of(node).volumes
                if volume.path == one.entity
                for pid in volume.pids
            )
        ]

    def _recent(self, parts: "JobParts") -> Figures:
        job = parts.job
        if len(parts.nodes) > _MOST_NODES_FROM_HISTORY:
            nodes = parts.nodes if job.ended_ms is None else []
            return {
                (node.key, link.name): node.metrics(link.name) for node in nodes for link in self._states.of(node).links
            }
        kept = self._kept.get(job.id)
        if kept is None or not kept[1] or time.monotonic() - kept[0] > _KEPT_S:
            end_ms = job.ended_ms or now_ms()
            kept = time.monotonic(), self._means(parts.nodes, max(job.started_ms, end_ms - _JOB_WINDOW_MS), end_ms)
            self._kept = dict([*self._kept.items(), (job.id, kept)][-_MOST_KEPT:])
        return kept[1]

    def _means(self, nodes: Sequence[Node], start_ms: int, end_ms: int) -> Figures:
        figures: Figures = {}
        for series in self._hub.samples.read([node.key for node in nodes], PORT_METRICS, start_ms, end_ms + 1, 0):
            if len(series.values):
                value = series.values[-1] if series.metric == "link_speed_gbps" else series.values.mean()
                figures.setdefault((series.node, series.entity), {})[series.metric] = float(value)
        return figures


def _fields(subject: Link | Volume) -> dict[str, Any]:
    return {name: value for name, value in vars(subject).items() if name != "troubles"}


def _ports_first(row: dict[str, Any]) -> tuple[bool, float]:
    """Links within the node carry far more, and would push the ports out of sight."""
    return row["name"].startswith(("nvlink/", "hccs/", "pcie/")), -row.get("link_send_mib_s", 0)


def _order(link: Link) -> tuple[int, int, str]:
    return _KINDS.index(link.kind) if link.kind in _KINDS else len(_KINDS), len(link.name), link.name
