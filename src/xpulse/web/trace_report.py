"""Trace reports as data for `xpulse/trace/report`, bounded however large the traces were."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from xpulse.model.catalogue import Language
from xpulse.traces.arrays import Ints, pick, sums
from xpulse.traces.comparison import Comparison
from xpulse.traces.flame import FlameGraph, overlay
from xpulse.traces.frames import Frame, short_label
from xpulse.traces.kernel_names import short_name
from xpulse.traces.moments import MAX_MOMENTS, Moments
from xpulse.traces.report import Report
from xpulse.traces.timeline import MAX_BARS, Timeline
from xpulse.traces.verdict import without_warnings
from xpulse.web.report import render_report
from xpulse.web.wording import finding_for_page, in_both

ENTRY = "xpulse/trace/report"
MAX_FRAMES = 80_000
MAX_ROWS = 1000
MAX_RANK_CELLS = 50_000
MAX_NAME_CHARACTERS = 400
_FULL_REPORTS = 2  # a page of more processes shares this many reports' allowance among them


def render_html(
    reports: Sequence[Report], *, title: str, language: Language, comparison: Comparison | None = None
) -> str:
    return render_report(ENTRY, page_data(reports, title=title, comparison=comparison), title=title, language=language)


def page_data(reports: Sequence[Report], *, title: str, comparison: Comparison | None = None) -> dict[str, Any]:
    """Plain JSON values. `comparison` belongs to the first report."""
    share = min(1.0, _FULL_REPORTS / max(1, len(reports)))
    pages = [_report_data(report, share, None if index else comparison) for index, report in enumerate(reports)]
    return {"version": 1, "title": title, "reports": pages}


def flame_data(graph: FlameGraph, baseline: FlameGraph | None = None, limit: int = MAX_FRAMES) -> dict[str, Any]:
    """One graph for `xpulse/trace/flame`; with a baseline, a differential one."""
    return _flame_data(graph, baseline, limit, MAX_MOMENTS)[0]


def _report_data(report: Report, share: float, comparison: Comparison | None) -> dict[str, Any]:
    data = report.tables()
    data["counts"] = {name: len(rows) for name, rows in data.items() if isinstance(rows, list)}
    data["families"] = _families(report)
    for name in ("steps", "kernels", "operators", "runtime_calls", "collectives"):
        data[name] = data[name][: max(100, int(MAX_ROWS * share))]
    for row in data["ranks"]:
        row["steps"] = row["steps"][: max(1, min(MAX_ROWS, MAX_RANK_CELLS // len(data["ranks"])))]
    data["against"] = comparison and comparison.to_json()
    changed = []
    if comparison:
        changed = data["against"]["kernels"] = data["against"]["kernels"][:MAX_ROWS]
        data["against"]["operators"] = data["against"]["operators"][:MAX_ROWS]
    for row in data["kernels"] + changed:
        row.update(short=_clipped(short_name(row["name"])), name=_clipped(row["name"]))

    graphs, places = {}, {}
    for mode, graph in report.graphs.items():
        baseline = comparison.baseline.graphs.get(mode) if comparison else None
        graphs[mode], places[mode] = _flame_data(graph, baseline, int(MAX_FRAMES * share), int(MAX_MOMENTS * share))
    timeline = report.timeline and report.timeline.thinned(int(MAX_BARS * share))
    headline = without_warnings(report)
    return {
        **data,
        "start_ns": None,  # more digits than a script's numbers hold
        "start_ms": report.start_ns and report.start_ns / 1e6,
        "label": report.label,
        "has_tensor_cores": report.has_tensor_cores,
        "all_clear": {
            "title": in_both(headline.title),
            "detail": in_both(headline.detail),
            "neutral": not headline.is_all_clear,
        },
        "findings": [
            {**finding_for_page(one), "saving_ns": one.params.get("saving_ns"), "ranks": one.params.get("ranks")}
            for one in report.findings
        ],
        "notes": [in_both(note) for note in report.notes],
        "graphs": graphs,
        "timeline": timeline and _timeline_data(timeline, places.get("device", np.zeros(0, np.int64))),
    }


def _families(report: Report) -> list[dict[str, Any]]:
    totals: dict[tuple[str, str], int] = {}
    for row in report.kernels:
        totals[row.family, row.tensor_core] = totals.get((row.family, row.tensor_core), 0) + row.total_ns
    ordered = sorted(totals.items(), key=lambda item: -item[1])
    return [{"family": family, "tensor_core": unit, "total_ns": ns} for (family, unit), ns in ordered]


def _flame_data(
    graph: FlameGraph, baseline: FlameGraph | None, limit: int, moment_limit: int
) -> tuple[dict[str, Any], Ints]:
    """Also gives each of the graph's nodes' place in the data."""
    sides, places = [graph], [np.arange(len(graph))]
    whole = graph
    if baseline is not None:
        sides = [graph, baseline]
        # Pruning goes by share, so that a longer recording does not crowd out the other's frames.
        scaled = [
            replace(side, value=np.ceil(side.value * (2**40 / (side.total or 1))).astype(np.int64)) for side in sides
        ]
        whole, places = overlay(scaled)
    shown, place = replace(whole, moments=None).pruned(limit)
    places = [place[nodes] for nodes in places]

    def moved(values: Ints, nodes: Ints) -> list[int]:
        return list(sums(nodes[nodes >= 0], values[nodes >= 0], len(shown)).tolist())

    count = int((whole.totals > 0).sum())
    data = {
        **_frames_data(shown.frames),
        "parent": shown.parent.tolist(),
        "frame": shown.frame.tolist(),
        "value": moved(graph.value, places[0]),
        "baseline": None if baseline is None else moved(baseline.value, places[1]),
        "busy": None if graph.busy is None else moved(graph.busy, places[0]),
        "moments": graph.moments and _moments_data(graph.moments.moved(places[0]).thinned(moment_limit), moment_limit),
        "pruned_from": count if count > limit else None,
    }
    return data, places[0]


def _moments_data(moments: Moments, limit: int) -> dict[str, Any] | None:
    amounts = moments.amounts
    if len(amounts) > 4 * limit:  # even the coarsest slices are too many: the page says that ranges cannot be picked
        return None
    amounts = amounts[np.argsort(amounts.start, kind="stable")]
    return {
        "slice_ns": moments.slice_ns,
        "advance": np.diff(amounts.start, prepend=0).tolist(),
        "length": (amounts.end - amounts.start).tolist(),
        "node": amounts.node.tolist(),
        "value": amounts.value.tolist(),
    }


def _timeline_data(timeline: Timeline, device_place: Ints) -> dict[str, Any]:
    """Device bars come first, and only they have a node and a launch. Starts are differences, which are short."""
    bars = timeline.bars
    used, frame = np.unique(bars.frame, return_inverse=True)
    device = bars[bars.row < sum(lane.kind == "stream" for lane in timeline.lanes)]
    rows = sum(lane.rows for lane in timeline.lanes)
    return {
        **_frames_data([timeline.frames[number] for number in used.tolist()]),
        "length_ns": timeline.length_ns,
        "lanes": [asdict(lane) for lane in timeline.lanes],
        "row_sizes": np.bincount(bars.row, minlength=rows).tolist(),
        "advance": np.diff(bars.start, prepend=0).tolist(),
        "length": (bars.end - bars.start).tolist(),
        "frame": frame.tolist(),
        "count": bars.count.tolist(),
        "node": pick(device_place, device.node).tolist(),
        "launch_row": device.launch_row.tolist(),
        "launch_lead": np.where(device.launch_row >= 0, device.start - device.launch_start, 0).tolist(),
        "launch_length": (device.launch_end - device.launch_start).tolist(),
        "utilisation": timeline.utilisation,
        "memory_bytes": timeline.memory_bytes,
        "merged_below_ns": timeline.merged_below_ns,
        "lanes_left_out": timeline.lanes_left_out,
    }


def _frames_data(frames: Sequence[Frame]) -> dict[str, Any]:
    """A kernel is drawn under its short name."""
    return {
        "names": [_clipped(frame.name) for frame in frames],
        "short": [(label := short_label(frame)) and _clipped(label) for frame in frames],
        "layers": [int(frame.layer) for frame in frames],
    }


def _clipped(name: str) -> str:
    return name if len(name) <= MAX_NAME_CHARACTERS else f"{name[:MAX_NAME_CHARACTERS]}…"
