"""Gathers the fleet's risks from its history. It is done when someone asks, and kept for a while."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import numpy as np

from xpulse.diagnosis import risks
from xpulse.model.catalogue import Message, message
from xpulse.model.clock import now_ms
from xpulse.model.findings import SEVERITY_ORDER, Finding, Place, Severity
from xpulse.model.metrics import MEMORY_OF_LIMIT
from xpulse.server.faults.records import Faults, link_to
from xpulse.server.hub import Hub
from xpulse.sources.vendors import VENDOR_NAMES
from xpulse.store.records.faults import Burst
from xpulse.store.samples.series import DAY_MS, HOUR_MS, Grid

DAYS = 7
_FILL_STEP_MS = 300_000
_FILL_SPAN_MS = 6 * HOUR_MS
_KEPT_MS_PER_NODE = 300
# Counter, finding, the least rise, and in how many different hours. One burst of corrected errors is not a trend.
_COUNTERS = (
    ("remapped_rows", "remapped_rows", 1, 1),
    ("ecc_corrected", "corrected_errors", 20, 3),
    ("rdma_symbol_errors", "link_errors", 100, 3),
    ("rdma_link_downed", "link_flaps", 3, 2),
)
# What is used, what there is (None for 100%), and how far ahead a warning helps, in hours.
_SPACES = (
    ("memory_used_mib", "memory_total_mib", "card_memory_filling", 24),
    ("host_memory_used_mib", "host_memory_total_mib", "host_memory_filling", 24),
    (MEMORY_OF_LIMIT, None, "memory_limit_filling", 24),
    ("mount_used_mib", "mount_total_mib", "disk_filling", 72),
)
_REPEATS: dict[Severity, int] = {"critical": 2, "warning": 3, "info": 10}


@dataclass(frozen=True)
class Risk:
    """`weight` is how many times over its threshold the sign is."""

    finding: Finding
    weight: float
    link: str


class Risks:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._faults = hub.service(Faults)
        self._lock = threading.Lock()
        self._made: tuple[int, list[Risk]] = (0, [])

    def current(self) -> tuple[int, list[Risk]]:
        """When they were gathered, and the gravest first."""
        with self._lock:
            now = now_ms()
            if not 0 <= now - self._made[0] < _KEPT_MS_PER_NODE * len(self._hub.nodes):
                parts = (self._counters, self._repeats, self._cooling, self._slow_drivers, self._filling)
                found = [risk for part in parts for risk in part(now)]
                self._made = now, sorted(found, key=lambda risk: (SEVERITY_ORDER[risk.finding.severity], -risk.weight))
            return self._made

    def _grid(self, metric: str, now: int, span_ms: int = DAYS * DAY_MS, step_ms: int = HOUR_MS) -> Grid:
        end_ms, keys = (now // step_ms + 1) * step_ms, [node.key for node in self._hub.nodes]
        grid = self._hub.samples.read_grid(keys, metric, end_ms - span_ms, end_ms, step_ms)
        for row, (key, slot) in enumerate(grid.keys):  # a card does not answer for the one that it replaced
            if (node := self._hub.nodes.by_key(key)) and len(tenures := node.tenures.get(slot, [])) > 1:
                for table in (grid.means, grid.lows, grid.highs):
                    table[row, grid.times < tenures[-1].since_ms] = np.nan
        return grid

    def _risk(
        self,
        name: str,
        series: tuple[str, str | None],
        metric: str,
        weight: float,
        params: dict[str, Any],
        *,
        link: str = "",
        is_grave: bool = False,
    ) -> Risk:
        node, entity = self._hub.nodes.by_key(series[0]), series[1] or ""
        assert node
        vendor, _, label = entity.partition(":")
        device = label if vendor in VENDOR_NAMES else None
        severity: Severity = "critical" if is_grave else "warning"
        finding = Finding("risks", name, severity, {**params, "path": entity}, Place(node.name, device))
        seconds = (_FILL_SPAN_MS if name.endswith("filling") else DAYS * DAY_MS) // 1000
        view = {"node": node.name, "last": seconds, **({"card": entity, "metric": metric} if device else {})}
        return Risk(finding, weight, link or f"node?{urlencode(view)}")

    def _counters(self, now: int) -> Iterator[Risk]:
        for metric, name, least, least_hours in _COUNTERS:
            grid = self._grid(metric, now)
            rises, hours = risks.growth(grid.lows, grid.highs)
            for row in np.flatnonzero((rises >= least) & (hours >= least_hours)).tolist():
                count, in_hours = int(rises[row]), int(hours[row])
                yield self._risk(
                    name, grid.keys[row], metric, count / least, {"count": count, "hours": in_hours, "days": DAYS}
                )

    def _repeats(self, now: int) -> Iterator[Risk]:
        alike: dict[tuple[str, str | None, str | None], list[Burst]] = {}
        for burst in self._faults.during(None, now - DAYS * DAY_MS, now, limit=50_000):
            fault, node = burst.cause.fault, self._hub.nodes.by_key(burst.node)
            tenures = node.tenures.get(burst.slot or "", []) if node else []
            is_replaced = len(tenures) > 1 and burst.last_ms < tenures[-1].since_ms
            if node and fault.meaning.blame == "hardware" and fault.topic != "removable_media" and not is_replaced:
                part = None if burst.slot else f"{fault.kind} {fault.subject or fault.bus_id}"
                alike.setdefault((burst.node, burst.slot, part), []).append(burst)
        for (key, slot, _), bursts in alike.items():
            weight = sum(1 / _REPEATS[burst.cause.fault.meaning.severity] for burst in bursts)
            if weight > 0.999:
                worst = min(reversed(bursts), key=lambda burst: SEVERITY_ORDER[burst.cause.fault.meaning.severity])
                fault = worst.cause.fault
                params = {"count": len(bursts), "days": DAYS, "worst": fault.title, "action": fault.advice}
                is_grave = fault.meaning.severity == "critical"
                yield self._risk(
                    "repeated_faults", (key, slot), "", weight, params, link=link_to(worst), is_grave=is_grave
                )

    def _cooling(self, now: int) -> Iterator[Risk]:
        power, heat = self._grid("power_w", now), self._grid("temperature_c", now)
        power_rows = {key: row for row, key in enumerate(power.keys)}
        rows = [row for row, key in enumerate(heat.keys) if key in power_rows]
        if not rows:
            return
        keys = [heat.keys[row] for row in rows]
        usual_w, days_c = risks.daily_heat(power.means[[power_rows[key] for key in keys]], heat.means[rows])
        nodes = np.array([node for node, _ in keys])
        spread = np.fmax.reduce(days_c, axis=1) - np.fmin.reduce(days_c, axis=1)
        for row in np.flatnonzero(spread >= risks.LEAST_WARMING_C).tolist():
            neighbours = days_c[(nodes == nodes[row]) & (np.arange(len(keys)) != row) & ~np.isnan(spread)]
            if rise_c := risks.warming(days_c[row], neighbours):
                days = [round(one) for one in days_c[row].tolist() if one == one]
                params = {"rise_c": rise_c, "power_w": float(usual_w[row]), "days_c": days}
                yield self._risk("cooling", keys[row], "temperature_c", rise_c / risks.LEAST_WARMING_C, params)

    def _slow_drivers(self, now: int) -> Iterator[Risk]:
        grid = self._grid("driver_reply_ms", now, DAY_MS)
        usual, recent = risks.slowed_replies(grid.means)
        for row in np.flatnonzero(~np.isnan(recent)).tolist():
            params = {"recent_ms": float(recent[row]), "usual_ms": float(usual[row])}
            yield self._risk("slow_driver", grid.keys[row], "", float(recent[row]) / 500, params)

    def _filling(self, now: int) -> Iterator[Risk]:
        for metric, total_metric, name, horizon_h in _SPACES:
            grid = self._grid(metric, now, _FILL_SPAN_MS, _FILL_STEP_MS)
            whole = grid.means[:, :-1]  # the last stretch is still filling
            for row in np.flatnonzero(whole[:, -1] > whole[:, -6]).tolist():
                node, entity = self._hub.nodes.by_key(grid.keys[row][0]), grid.keys[row][1]
                known = node.metrics(entity) if node else {}
                total = known.get(total_metric) if total_metric else 100.0 * (metric in known)
                fill = risks.filling(whole[row], total, _FILL_STEP_MS / HOUR_MS) if total else None
                if total and fill and fill.soonest_h <= horizon_h:
                    params: dict[str, Any] = {
                        "soonest": _span(fill.soonest_h),
                        "latest": _span(fill.latest_h),
                        "share": float(whole[row, -1]) / total,
                    }
                    params |= {"gib_per_hour": fill.per_hour / 1024} if total_metric else {"pid": entity.split("@")[0]}
                    weight = horizon_h / max(fill.soonest_h, 0.1)
                    yield self._risk(name, grid.keys[row], metric, weight, params, is_grave=fill.soonest_h < 2)


def _span(hours: float) -> Message:
    unit, count = ("days", hours / 24) if hours >= 48 else ("hours", hours) if hours >= 2 else ("minutes", 60 * hours)
    return message(f"web.span.{unit}", count=round(count))
