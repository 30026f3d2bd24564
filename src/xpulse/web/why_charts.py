"""The charts behind a verdict: what is to blame as one line, over the median and the range of its peers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from xpulse.diagnosis.case import Case
from xpulse.diagnosis.evidence import Series, Times, Values
from xpulse.diagnosis.harms import STEP_TIME
from xpulse.diagnosis.load import median_of, on_grid
from xpulse.diagnosis.verdict import Verdict
from xpulse.model.catalogue import Message, has, message
from xpulse.model.findings import Place
from xpulse.model.metrics import METRICS, SERVING_METRICS
from xpulse.web.wording import in_both

_USUAL = (
    *(STEP_TIME, *SERVING_METRICS),
    *("power_w", "utilization_pct", "temperature_c", "clock_mhz", "memory_used_mib", "cpu_pct", "loss"),
)
_MOST_POINTS = 1500
_FULL_ROWS = 6


def charts_of(verdict: Verdict, case: Case) -> list[dict[str, Any]]:
    """Those of the chain come first."""
    cited = {clue.metric: clue.place for clue in reversed(verdict.chain) if clue.metric}
    blamed = verdict.concern.place if verdict.concern else verdict.place
    charts: list[dict[str, Any]] = []
    for metric in dict.fromkeys([*reversed(cited), *_USUAL]):
        place = cited[metric] if metric in cited and cited[metric].node else blamed
        if (metric in cited or len(charts) < _FULL_ROWS) and (lines := _lines(case, metric, place)):
            key = next((key for key in (f"metrics.{metric}", f"why.chart.{metric}") if has(key)), None)
            charts.append(
                {
                    "metric": metric,
                    "title": in_both(message(key)) if key else metric,
                    "unit": METRICS[metric].unit if metric in METRICS else "s" * (metric == STEP_TIME),
                    "start": min(line["times"][0] for line in lines),
                    "end": max(line["times"][-1] for line in lines),
                    "lines": lines,
                }
            )
    return charts


def _lines(case: Case, metric: str, place: Place) -> list[dict[str, Any]]:
    if metric in (STEP_TIME, "loss"):
        series = case.steps.timed if metric == STEP_TIME else _loss(case)
        return [_line([series], message(f"why.chart.{metric}"), "job")] if len(series) > 1 else []
    owned = [(card.place, card.metrics[metric]) for card in case.cards]
    owned += [
        (Place(node=node.name), table[metric]) for node in case.nodes for table in (node.host, *node.entities.values())
    ]
    owned += [(Place(node=one.node, rank=one.rank), one.metrics[metric]) for one in case.evidence.workers]
    owned = [(owner, series) for owner, series in owned if len(series) > 1]
    blamed = [(owner, series) for owner, series in owned if _is_blamed(owner, place)]
    peers = [series for owner, series in owned if not _is_blamed(owner, place)]
    lines = (
        [_line(peers, message("why.chart.peers" if blamed else "why.chart.all"), "peers" if blamed else "job")]
        if peers
        else []
    )
    if blamed:
        label = case.where(blamed[0][0] if len(blamed) == 1 else Place(node=place.node))
        lines.append(_line([series for _, series in blamed], label, "blamed"))
    return lines


def _is_blamed(owner: Place, place: Place) -> bool:
    if owner.rank is not None and place.rank is not None:
        return owner.rank == place.rank
    return (
        place.node is not None
        and owner.node == place.node
        and (None in (owner.device, place.device) or owner.device == place.device)
    )


def _loss(case: Case) -> Series:
    losses, steps = case.run.curve("loss").finite(), case.steps
    if not len(steps.timed):
        return Series()
    return Series.of(np.interp(losses.steps, steps.curve.steps, steps.timed.times).round(), losses.values)


def _line(group: Sequence[Series], label: Message, role: str) -> dict[str, Any]:
    start, end = min(int(one.times[0]) for one in group), max(int(one.times[-1]) for one in group)
    pace = int(max(np.median(np.diff(group[0].times)), 1))
    if len(group) == 1 and len(group[0]) <= _MOST_POINTS and role == "job":
        return {
            "label": in_both(label),
            "role": role,
            "times": group[0].times.tolist(),
            "means": _short(group[0].values),
        }
    tick = max(pace, (end - start) // _MOST_POINTS + 1)
    grid: Times = np.arange(start, end + tick, tick)
    rows = np.array([on_grid(one, grid, tick) for one in group])
    line = {"label": in_both(label), "role": role, "times": grid.tolist(), "means": _short(median_of(rows))}
    if len(group) > 1:
        line |= {"lows": _short(np.fmin.reduce(rows)), "highs": _short(np.fmax.reduce(rows))}
    return line


def _short(values: Values) -> list[float | None]:
    return [float(f"{value:.5g}") if value == value else None for value in values.tolist()]
