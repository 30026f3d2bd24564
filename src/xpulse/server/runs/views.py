"""Runs as the API and the Runs page show them."""

from pathlib import PurePath
from typing import Any

import numpy as np

from xpulse.formats import run_output
from xpulse.model.catalogue import Language
from xpulse.model.clock import now_ms
from xpulse.model.metrics import METRICS, THROTTLE_BITS
from xpulse.server.hub import Hub, Mark
from xpulse.server.runs.record import RunRecord
from xpulse.training.curves import bucketed, charted
from xpulse.training.run import Curve, Run
from xpulse.training.table import Floats
from xpulse.web.wording import in_both

CARD_METRICS = ("utilization_pct", "memory_used_mib", "power_w", "temperature_c")
_SILENT_AFTER_MS = 900_000
_MOST_POINTS = 1500
_LONGEST_BATCH_S = 3600


def name_of(run: RunRecord) -> str:
    """A container's log, and the copy that `xpulse run` keeps, have names that say nothing."""
    path = PurePath(run.path)
    is_nameless = path.name.endswith((run_output.SUFFIX, "-json.log")) or path.stem.isdecimal()
    if is_nameless and run.command:
        program, *arguments = run.command.split(" ")
        return " ".join([PurePath(program).name, *arguments])[:80]
    is_common = is_nameless or path.stem in ("stdout", "stderr", "output", "log", "nohup", "trainer_log", "logging")
    return "/".join(path.parts[-2:]) if is_common else path.name


def state_of(run: RunRecord) -> str:
    is_silent = now_ms() - run.updated_ms > max(_SILENT_AFTER_MS, 10_000 * (run.judgement.step_time_s or 0))
    return "silent" if run.judgement.state == "running" and is_silent else run.judgement.state


def summary(hub: Hub, run: RunRecord, language: Language) -> dict[str, Any]:
    judgement = run.judgement
    return {
        "id": run.id,
        "name": name_of(run),
        "node": _node_name(hub, run.node),
        "file": run.path,
        "launch": run.launch,
        "command": run.command,
        "verdict": judgement.verdict,
        "cause": judgement.cause,
        "headline": judgement.headline.render(language),
        "state": state_of(run),
        "exit_status": run.exit_status,
        "framework": judgement.framework,
        "step": judgement.step,
        "total_steps": judgement.total_steps,
        "loss": judgement.loss,
        "started": run.started_ms,
        "last_output": run.updated_ms,
        "last_progress": run.progress_ms,
        "skipped_bytes": run.skipped_bytes,
        "processes": [
            {
                "node": _node_name(hub, one.node),
                "pid": one.pid,
                "devices": [slot.partition(":")[2] for slot in one.slots],
            }
            for one in run.writers
        ],
    }


def row(hub: Hub, run: RunRecord) -> dict[str, Any]:
    judgement = run.judgement
    return summary(hub, run, "en") | {
        "headline": in_both(judgement.headline),
        "next": in_both(judgement.next_action),
        "has_warning": judgement.has_warning,
        "is_training": judgement.is_training,
        "is_over": run.is_over,
        "trend": [float(f"{value:.4g}") for value in judgement.trend],
        "processes": None,
        "nodes": len(run.nodes),
        "cards": len({(one.node, slot) for one in run.writers for slot in one.slots}),
    }


def cards(hub: Hub, run: RunRecord) -> dict[str, Any]:
    """The run's slots by node. With no process known, a node's list is empty and all its cards are shown."""
    slots: dict[str, set[str]] = {key: set() for key in run.nodes}
    for writer in run.writers:
        slots[writer.node].update(writer.slots)
    nodes = {node: sorted(held) for key, held in slots.items() if (node := hub.nodes.by_key(key))}
    heat = [(node.metrics(slot).get("temperature_c", 0), node.name) for node, held in nodes.items() for slot in held]
    return {
        "slots": {node.name: held for node, held in nodes.items()},
        "hottest": max(heat)[1] if heat else None,  # a page opens on it: the likeliest to hold the others up
        "throttle_bits": THROTTLE_BITS,
        "metrics": {name: {"unit": METRICS[name].unit, "decimals": METRICS[name].decimals} for name in CARD_METRICS},
    }


def marks(run: RunRecord, node: str, start_ms: int, end_ms: int) -> list[Mark]:
    slots: list[str | None] = [*{slot for one in run.writers if one.node == node for slot in one.slots}]
    return [
        Mark(news.time_ms, one.severity, one.part("title"), slot, f"runs?run={run.id}")
        for news in run.news
        if start_ms <= news.time_ms <= end_ms and (one := news.finding).area not in ("log_setup", "log_summary")
        for slot in slots or [None]
    ]


def timed_curves(run: Run, start_ms: int, end_ms: int) -> dict[str, Any]:
    found = {name: _timed(curve, start_ms / 1000, end_ms / 1000) for name, curve in charted(run).items()}
    return {name: curve for name, curve in found.items() if curve}


def _timed(curve: Curve, start: float, end: float) -> dict[str, Any] | None:
    if (clock := curve.readings.columns.get("time")) is None:
        return None
    clock = _spread(np.where((clock > 0) & (clock < 4e9), clock, np.nan))
    curve = curve[np.isfinite(clock[curve.rows])]
    if not len(curve):
        return None
    times = np.maximum.accumulate(clock[curve.rows])
    # One more on each side, so that the line reaches the chart's edges.
    curve = bucketed(curve[max(0, np.searchsorted(times, start) - 1) : np.searchsorted(times, end) + 1], _MOST_POINTS)
    return {
        "times": np.round(1000 * clock[curve.rows]).astype(np.int64),
        "values": curve.values,
        "steps": curve.steps,
        "lines": np.maximum(0, curve.readings.columns["line"][curve.rows]),
    }


def _spread(clock: Floats) -> Floats:
    """Readings that arrived together were printed one by one since the arrival before."""
    rows = np.flatnonzero(np.isfinite(clock))
    if len(rows) < 2:
        return clock
    times = clock[rows]
    lasts = np.flatnonzero(np.diff(times, append=np.inf) != 0)
    spread = clock.copy()
    spread[rows] = np.maximum(np.interp(np.arange(len(rows)), lasts, times[lasts]), times - _LONGEST_BATCH_S)
    return spread


def _node_name(hub: Hub, key: str) -> str | None:
    node = hub.nodes.by_key(key)
    return node.name if node else None
