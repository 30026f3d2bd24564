"""One metric over the whole fleet, for a day or longer. Only the newest steps are read again."""

import threading
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from xpulse.model.clock import now_ms
from xpulse.server.card_table import CARD_METRICS
from xpulse.server.features.jobs.service import Jobs
from xpulse.server.hub import Hub
from xpulse.store.samples.series import Grid, Values

STEPS_MS = {1: 300_000, 7: 3_600_000, 30: 3 * 3_600_000, 90: 6 * 3_600_000}  # by days
_SHOWN = ("utilization_pct", "power_w", "temperature_c")
_LARGE_FLEET = 200
_NODES_AT_ONCE = 250
# Both grow with the fleet, so that an open page costs about the same share of the server at any size.
_FRESH_S_PER_NODE = 0.3
_WHOLE_S_PER_NODE = 3.6  # a node's backlog changes older steps too
_SUM, _COUNT, _HELD, _LOW, _HIGH = range(5)


@dataclass(frozen=True)
class _Reading:
    start_ms: int
    table: Values  # a column for each step
    nodes: int
    whole_at: float
    made_at: float


class Trends:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._jobs = hub.service(Jobs)
        # Viewers wait for one reading instead of each making their own.
        self._locks = {(metric, days): threading.Lock() for metric in CARD_METRICS for days in STEPS_MS}
        self._known: dict[tuple[str, int], _Reading] = {}

    def read_ahead(self) -> None:
        """A large fleet's day takes seconds to read, and whoever comes first should not wait for that."""
        for metric in _SHOWN if len(self._hub.nodes) >= _LARGE_FLEET else ():
            if (metric, 1) not in self._known:
                self.of(metric, 1)

    def of(self, metric: str, days: int) -> dict[str, Any]:
        step_ms, now = STEPS_MS[days], now_ms()
        with self._locks[metric, days]:
            reading = self._known[metric, days] = self._refreshed(metric, days, now)
        table = reading.table
        counts = np.where(table[_COUNT] > 0, table[_COUNT], np.nan)
        middles = reading.start_ms + step_ms * np.arange(table.shape[1]) + step_ms // 2
        return {
            "metric": metric,
            "step": step_ms,
            "times": np.minimum(middles, now),
            "cards": counts,
            "means": (table[_SUM] / counts).round(1),
            "totals": np.where(counts > 0, table[_SUM], np.nan).round(),
            "lows": table[_LOW].round(1),
            "highs": table[_HIGH].round(1),
            "allocation_pct": (100 * table[_HELD] / counts).round(1) if metric == "utilization_pct" else None,
        }

    def _refreshed(self, metric: str, days: int, now: int) -> _Reading:
        step_ms, moment, nodes = STEPS_MS[days], time.monotonic(), len(self._hub.nodes)
        end_ms = (now // step_ms + 1) * step_ms
        start_ms = end_ms - days * 86_400_000
        known = self._known.get((metric, days))
        if known is None or nodes > 1.05 * known.nodes or moment - known.whole_at > _WHOLE_S_PER_NODE * nodes * days:
            return _Reading(start_ms, self._read(metric, start_ms, end_ms, step_ms), nodes, moment, moment)
        if moment - known.made_at < _FRESH_S_PER_NODE * nodes:
            return known
        kept = known.table[:, max(0, start_ms - known.start_ms) // step_ms : -2 if start_ms >= known.start_ms else 0]
        newest = self._read(metric, start_ms + kept.shape[1] * step_ms, end_ms, step_ms)
        return _Reading(start_ms, np.hstack([kept, newest]), known.nodes, known.whole_at, moment)

    def _read(self, metric: str, start_ms: int, end_ms: int, step_ms: int) -> Values:
        table = np.zeros((5, (end_ms - start_ms) // step_ms))
        table[_LOW:] = np.nan
        keys = [node.key for node in self._hub.nodes if node.record.agent]  # an imported recording has no jobs
        for first in range(0, len(keys), _NODES_AT_ONCE):
            some = keys[first : first + _NODES_AT_ONCE]
            grid = self._hub.samples.read_grid(some, metric, start_ms, end_ms, step_ms)
            if not len(grid.keys):
                continue
            part, is_known = table[:, : len(grid.times)], ~np.isnan(grid.means)
            part[_SUM] += grid.means.sum(axis=0, where=is_known, dtype=np.float64)
            part[_COUNT] += is_known.sum(axis=0)
            part[_LOW] = np.fmin(part[_LOW], np.fmin.reduce(grid.lows))
            part[_HIGH] = np.fmax(part[_HIGH], np.fmax.reduce(grid.highs))
            if metric == "utilization_pct":
                part[_HELD] += self._held(grid, some, start_ms, step_ms).sum(axis=0, where=is_known)
        return table

    def _held(self, grid: Grid, keys: list[str], start_ms: int, step_ms: int) -> Values:
        """For each card and step, the share of it in which some job held the card."""
        held, rows = np.zeros(grid.means.shape), {key: row for row, key in enumerate(grid.keys)}
        steps = len(grid.times)
        end_ms = min(start_ms + step_ms * steps, now_ms())
        for hold in self._jobs.holds_during(keys, start_ms, end_ms):
            if (row := rows.get((hold.node, hold.slot))) is None:
                continue
            since = max(0, hold.since_ms - start_ms) / step_ms
            until = steps if hold.until_ms is None else min(steps, (hold.until_ms - start_ms) / step_ms)
            if since < until:
                first, last = int(since), -int(-until // 1) - 1
                held[row, first : last + 1] += 1
                held[row, first] -= since - first
                held[row, last] -= last + 1 - until
        return np.minimum(held, 1)
