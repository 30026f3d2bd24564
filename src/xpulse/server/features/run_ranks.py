"""A run's ranks by step. Logs time the whole job, so a rank is known by what its card did during each step."""

from typing import Any

import numpy as np
from fastapi import APIRouter
from numpy.typing import NDArray
from starlette.responses import Response

from xpulse.model.metrics import METRICS
from xpulse.server.card_table import natural_order
from xpulse.server.features.jobs.service import Jobs
from xpulse.server.history import read_history
from xpulse.server.hub import Hub
from xpulse.server.replies import bulk_reply
from xpulse.server.runs.record import RunRecord
from xpulse.server.runs.service import Runs
from xpulse.server.runs.views import timed_curves
from xpulse.store.samples.series import Times, Values

_METRICS = ("utilization_pct", "clock_mhz", "power_w", "temperature_c")
_MOST_COLUMNS, _MOST_NODES = 120, 32
_LEAST_SAMPLES = 2  # in a column
_Curve = dict[str, Any]


def install(hub: Hub) -> APIRouter:
    runs, jobs, router = hub.service(Runs), hub.service(Jobs), APIRouter()

    @router.get("/ui/runs/{run_id}/ranks", include_in_schema=False)
    def ranks(run_id: str) -> Response:
        run = runs.get(run_id)
        curves = timed_curves(runs.readings(run), run.started_ms, run.updated_ms)
        curve = max(curves.values(), key=lambda one: len(one["times"]), default=None)
        return bulk_reply({"map": curve and _map_of(hub, run, curve, curves.get("step_time_s"), _ranks_of(jobs, run))})

    return router


def _ranks_of(jobs: Jobs, run: RunRecord) -> dict[tuple[str, str], int | None]:
    """By node and slot. None where the launcher gave no rank."""
    held = jobs.holders_at(run.node, None, run.progress_ms or run.updated_ms)
    known = {(one.node, one.pid): one.rank for job in held for one in jobs.parts(job).workers}
    return {(one.node, slot): known.get((one.node, one.pid)) for one in run.writers for slot in one.slots}


def _map_of(
    hub: Hub, run: RunRecord, curve: _Curve, paces: _Curve | None, ranks: dict[tuple[str, str], int | None]
) -> dict[str, Any] | None:
    steps, times = curve["steps"], curve["times"]
    everyone = sorted(filter(None, map(hub.nodes.by_key, run.nodes)), key=lambda node: natural_order(node.name))
    names = {node.key: node.name for node in everyone[:_MOST_NODES]}
    cards = [card for card in ranks if card[0] in names]
    if len(cards) < 2:
        return None
    cards.sort(key=lambda card: (ranks[card] or 0, natural_order(names[card[0]]), natural_order(card[1])))
    width_ms = max(int(times[-1] - times[0]) // _MOST_COLUMNS, _LEAST_SAMPLES * everyone[0].inventory.interval_ms, 1)
    ends = np.unique(np.append(np.searchsorted(times, np.arange(times[0], times[-1], width_ms)), len(times) - 1))
    edges, rows = times[ends], {card: row for row, card in enumerate(cards)}
    grids = {name: np.full((len(cards), len(ends) - 1), np.nan) for name in _METRICS}
    for one in read_history(hub, everyone[:_MOST_NODES], _METRICS, int(edges[0]), int(edges[-1]), width_ms // 2):
        if (row := rows.get((one.series.node, one.series.entity))) is not None:
            _add_means(grids[one.series.metric][row], edges, one.series.times, one.series.values)
    is_seen = ~np.isnan(list(grids.values())).all(axis=(0, 1))
    if not is_seen.any():
        return None
    first = int(is_seen.argmax())  # a run may be older than its cards' history
    return {
        "steps": steps[ends[first:]].astype(np.int64),
        "step_s": _step_times(steps[ends], edges, paces)[first:].round(4),
        "ranks": [{"rank": ranks[card], "node": names[card[0]], "device": card[1].partition(":")[2]} for card in cards],
        "nodes_left_out": len(everyone) - len(names),
        "metrics": {
            name: {"unit": METRICS[name].unit, "values": grid[:, first:].round(1)}
            for name, grid in grids.items()
            if not np.isnan(grid).all()
        },
    }


def _step_times(steps: Values, edges: Times, paces: _Curve | None) -> Values:
    """As the log gives them, where it does: lines arrive unevenly, so their times would make a steady pace jump."""
    if paces is None:
        return np.diff(edges) / np.maximum(np.diff(steps), 1) / 1000
    means = np.interp(edges[1:], paces["times"], paces["values"])
    _add_means(means, edges, paces["times"], paces["values"])
    return means


def _add_means(row: NDArray[np.float64], edges: Times, times: Times, values: Values) -> None:
    cuts = np.searchsorted(times, edges, side="right")
    counts = np.diff(cuts)
    np.divide(np.diff(np.append(0, np.cumsum(values))[cuts]), counts, out=row, where=counts > 0)
