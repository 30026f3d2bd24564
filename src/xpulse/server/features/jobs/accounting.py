"""Adds up, from the stored samples, how much of each hold was idle and what energy it took.

It reads the store rather than live reports, so that a node's backlog counts and a restart loses nothing.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlalchemy import Connection, Row, bindparam, insert, select, update

from xpulse.model.clock import now_ms
from xpulse.server.card_states import IDLE_PCT
from xpulse.server.hub import Hub
from xpulse.server.nodes import Node
from xpulse.store.records import jobs as tables
from xpulse.store.records.jobs import USAGE, Hold
from xpulse.store.samples.series import Series, Values

_MINUTE_MS, _HOUR_MS = 60_000, 3_600_000
_EVERY_MS = 300_000
_FINEST_UP_TO_MS = 2 * _HOUR_MS  # a longer stretch is read at five minutes
_LONGEST_MS = 24 * _HOUR_MS
_BACKLOG_WAIT_S, _RETRY_S = 600, 30
_REST_S_PER_NODE = 0.9  # so that counting costs about a hundredth of a core, however large the fleet
_ROUND_S = 0.2  # of processor time
_hold = tables.holds.c
_SAME_HOLD = update(tables.holds).where(*(key == bindparam(f"its_{key.name}") for key in tables.holds.primary_key))


@dataclass(frozen=True)
class Stretch:
    """A hold's usage from some time on. `parts` has a row for each of USAGE, and a column for each of `times`."""

    times: "np.typing.NDArray[np.int64]"
    parts: Values
    idle_tail_s: float  # idle since it was last busy within the stretch
    was_busy: bool


def measure(
    span: tuple[int, int], load: Series | None, power: Series | None, tenants: Sequence[Hold], least_step_ms: int
) -> Stretch:
    """`tenants` are all the card's holds, this one among them. A step with no sample counts as nothing."""
    start_ms, end_ms = span
    step_ms = max(least_step_ms, _longest_span_ms(load), _longest_span_ms(power))
    edges = np.arange(start_ms // step_ms * step_ms, end_ms + step_ms, step_ms)
    first_ms, edges = int(edges[0]), np.clip(edges, start_ms, end_ms)
    seconds, middles = np.diff(edges) / 1000, (edges[:-1] + edges[1:]) // 2
    sharers = sum((middles >= one.since_ms) & (one.until_ms is None or middles < one.until_ms) for one in tenants)
    own_s = seconds / np.maximum(1, sharers)
    loads, watts = (_means(series, span, first_ms, step_ms, len(seconds)) for series in (load, power))
    is_idle, busy = loads < IDLE_PCT, np.flatnonzero(loads >= IDLE_PCT)
    factors = np.array([~np.isnan(loads), is_idle, loads / 100, ~np.isnan(watts), watts], dtype=np.float64)
    tail_s = (seconds * is_idle)[busy[-1] if len(busy) else 0 :].sum()
    return Stretch(middles, np.where(np.isnan(factors), 0, factors) * own_s, float(tail_s), bool(len(busy)))


def _longest_span_ms(series: Series | None) -> int:
    return 0 if series is None or series.spans is None else int(series.spans.max(initial=0))


def _means(series: Series | None, span: tuple[int, int], first_ms: int, step_ms: int, count: int) -> Values:
    if series is None:
        return np.full(count, np.nan)
    part = slice(*np.searchsorted(series.times, [span[0] if series.spans is None else first_ms, span[1]]))
    steps = (series.times[part] - first_ms) // step_ms
    counts = np.bincount(steps, minlength=count)
    return np.bincount(steps, series.values[part], count) / np.where(counts, counts, np.nan)


class Accountant:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._short_since: dict[str, float] = {}  # nodes whose backlog may still be on its way
        self._not_before: dict[str, float] = {}

    def count_due(self) -> None:
        now, deadline = now_ms(), time.thread_time() + _ROUND_S
        is_young = _hold.counted_ms - _hold.since_ms < _EVERY_MS
        is_due = _hold.until_ms.is_not(None) | is_young | (_hold.counted_ms < now - _EVERY_MS)
        with self._hub.records.reading() as connection:
            due = set(connection.scalars(select(_hold.node).where(_hold.counted_ms.is_not(None), is_due).distinct()))
        for key in sorted(filter(self._hub.nodes.is_own, due), key=lambda key: self._not_before.get(key, 0)):
            if time.thread_time() > deadline or self._not_before.get(key, 0) > time.monotonic():
                break
            self._not_before[key] = time.monotonic() + max(_RETRY_S, _REST_S_PER_NODE * len(self._hub.nodes.own()))
            if node := self._hub.nodes.by_key(key):
                self._count(node)

    def _count(self, node: Node) -> None:
        least_step_ms = max(1, -(-2 * node.inventory.interval_ms // _MINUTE_MS)) * _MINUTE_MS
        heard_ms = (node.latest.report.time_ms if node.latest else 0) // least_step_ms * least_step_ms
        with self._hub.records.reading() as connection:
            uncounted = select(tables.holds, tables.jobs.c.owner).join(tables.jobs, tables.jobs.c.id == _hold.job)
            rows = connection.execute(uncounted.where(_hold.node == node.key, _hold.counted_ms.is_not(None))).all()
            rows = [row for row in rows if row.until_ms is not None or row.counted_ms < heard_ms]
            if not rows:
                return
            ends = [heard_ms if row.until_ms is None else max(row.until_ms, row.counted_ms) for row in rows]
            spans = [(max(row.counted_ms, end - _LONGEST_MS), end) for row, end in zip(rows, ends, strict=True)]
            start_ms, end_ms = min(span[0] for span in spans), max(ends)
            tenants = tables.find_holds(connection, _hold.node == node.key, tables.held_during(start_ms, end_ms))
        step_ms = _EVERY_MS if end_ms - start_ms > _FINEST_UP_TO_MS and len(self._hub.nodes) > 100 else 0
        found = self._hub.samples.read([node.key], ("utilization_pct", "power_w"), start_ms, end_ms, step_ms)
        series = {(one.metric, one.entity): one for one in found}
        stretches = [
            measure(
                span,
                series.get(("utilization_pct", row.slot)),
                series.get(("power_w", row.slot)),
                [hold for hold in tenants if hold.slot == row.slot],
                least_step_ms,
            )
            for row, span in zip(rows, spans, strict=True)
        ]
        if not self._awaits_backlog(node, rows, stretches):
            with self._hub.records.writing("jobs") as connection:
                _write(connection, rows, ends, stretches)

    def _awaits_backlog(self, node: Node, rows: Sequence[Row[Any]], stretches: list[Stretch]) -> bool:
        """After an outage an agent sends the present first. Only a hold that had samples can be missing some."""
        gaps = (
            np.count_nonzero(stretch.parts[0] + stretch.parts[3] == 0)
            for row, stretch in zip(rows, stretches, strict=True)
            if row.measured_s or row.powered_s
        )
        if max(gaps, default=0) > 1:
            began = self._short_since.setdefault(node.key, time.monotonic())
            if time.monotonic() - began < _BACKLOG_WAIT_S:
                return True
        self._short_since.pop(node.key, None)
        return False


def _write(connection: Connection, rows: Sequence[Row[Any]], ends: list[int], stretches: list[Stretch]) -> None:
    changes = []
    hours: dict[tuple[int, str], Values] = defaultdict(lambda: np.zeros(len(USAGE)))
    for row, end_ms, stretch in zip(rows, ends, stretches, strict=True):
        totals = {
            name: getattr(row, name) + part for name, part in zip(USAGE, stretch.parts.sum(1).tolist(), strict=True)
        }
        changes.append(
            {f"its_{key.name}": getattr(row, key.name) for key in tables.holds.primary_key}
            | {"counted_ms": end_ms, "idle_streak_s": stretch.idle_tail_s + row.idle_streak_s * (not stretch.was_busy)}
            | totals
        )
        in_hour = stretch.times // _HOUR_MS
        for hour in set(in_hour.tolist()):
            hours[hour * _HOUR_MS, row.owner or ""] += stretch.parts[:, in_hour == hour].sum(1)
    connection.execute(_SAME_HOLD, changes)
    if any(row.until_ms is not None for row in rows):
        is_settled = (_hold.node == rows[0].node) & (_hold.counted_ms >= _hold.until_ms)
        connection.execute(update(tables.holds).where(is_settled).values(counted_ms=None))
    own = tables.owner_hours.c
    for (hour_ms, owner), parts in hours.items():
        added = dict(zip(USAGE, parts.tolist(), strict=True))
        same = update(tables.owner_hours).where(own.hour_ms == hour_ms, own.owner == owner)
        if parts.any() and not connection.execute(same.values({n: own[n] + v for n, v in added.items()})).rowcount:
            connection.execute(insert(tables.owner_hours), {"hour_ms": hour_ms, "owner": owner, **added})
