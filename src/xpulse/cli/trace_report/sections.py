"""The four parts of the report, the answer first."""

from collections.abc import Iterator, Sequence

import numpy as np
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from xpulse.cli import language
from xpulse.cli.language import say
from xpulse.cli.trace_report.cells import duration, figure, literal, size, table
from xpulse.model.findings import Finding
from xpulse.traces.collectives import collective_rows
from xpulse.traces.comparison import Change, Comparison
from xpulse.traces.frames import BACKGROUND_THREADS, Layer, short_label
from xpulse.traces.kernel_names import short_name
from xpulse.traces.report import Report
from xpulse.traces.shares import percent
from xpulse.traces.tables import Timing, timings
from xpulse.traces.verdict import without_warnings

Parts = Iterator[RenderableType]
_COLOURS = {"info": "blue", "warning": "yellow", "critical": "red"}
_BAR_WIDTH = 30
_STACK_LINES = 14


def print_reports(
    reports: Sequence[Report], comparison: Comparison | None = None, console: Console | None = None
) -> None:
    if console is None:
        console = Console(highlight=False, emoji=False)
        console.width = console.width if console.is_terminal else max(console.width, 120)
    for report in reports:
        console.print(literal(report.label, "bold"))
        sections = {
            "advice": _advice(report),
            "comparison": _comparison(report, comparison) if comparison else (),
            "ranks": _ranks(report),
            "summary": _summary(report),
            "kernels": _kernels(report),
            "tracing": _heaviest_stack(report),
        }
        for name, parts in sections.items():
            for index, part in enumerate(parts):
                if not index:
                    console.print(Rule(Text(say(f"trace_page.section.{name}"), "bold"), align="left", style="dim"))
                console.print(part)
                console.print()


def _advice(report: Report) -> Parts:
    if all(finding.severity == "info" for finding in report.findings):
        headline = without_warnings(report)
        yield literal(headline.title.render(language.current()), "bold green" if headline.is_all_clear else "bold")
    yield from map(_finding, report.findings)
    if report.notes:
        yield Group(*(literal(note.render(language.current()), "dim") for note in report.notes))


def _finding(finding: Finding) -> RenderableType:
    spoken, place = language.current(), finding.place
    label = Text(f"{say(f'web.severity.{finding.severity}')}  ", f"bold {_COLOURS[finding.severity]}")
    where = [
        say("web.place.rank", rank=place.rank) if place.rank is not None else None,
        place.function,
        f"{place.file}:{place.line}" if place.file else None,
    ]
    lines = [literal(" · ".join(filter(None, where)), "cyan")] if any(where) else []
    lines.append(literal(finding.render("evidence", spoken)))
    lines.append(Text.assemble((f"{say('web.next')} ", "bold"), literal(finding.render("advice", spoken))))
    title = Text.assemble(label, literal(finding.render("title", spoken), "bold"))
    return Group(title, Padding(Group(*lines), (0, 0, 0, 2), expand=False))


def _summary(report: Report) -> Parts:
    summary = report.summary
    facts = list(dict.fromkeys(device.name for device in report.devices if device.name))
    facts.append(f"{say('trace_page.stat.duration')} {duration(summary.duration_ns)}")
    if summary.step_count:
        steps = say("trace_page.hint.step_count", count=summary.step_count)
        facts.append(f"{say('trace_page.stat.step')} {duration(summary.median_step_ns)} ({steps})")
    if summary.device_busy_ns:
        facts.append(f"{say('trace_page.stat.busy')} {percent(summary.device_busy_ns, summary.duration_ns)}")
    if peak := max((use.peak_allocated_bytes or 0 for use in report.memory), default=0):
        facts.append(f"{say('trace_page.stat.peak_memory')} {size(peak)}")
    yield literal(" · ".join(facts))

    if whole := sum(report.breakdown.values()):
        grid = Table.grid("", padding=(0, 2))
        grid.add_column(justify="right")
        grid.add_column(justify="right")
        for name, ns in sorted(report.breakdown.items(), key=lambda part: -part[1]):
            if ns * 1000 >= whole:
                bar = Text("█" * round(_BAR_WIDTH * ns / whole), "yellow" if name.startswith("idle") else "blue")
                grid.add_row(say(f"trace_page.part.{name}"), duration(ns), percent(ns, whole), bar)
        yield Group(grid, literal(say("trace_page.hint.whole_recording"), "dim")) if summary.step_count else grid
    if report.hotspots:
        rows = [
            (f"{spot.function}  {spot.file}:{spot.line}", duration(spot.total_ns), duration(spot.self_ns))
            for spot in report.hotspots
        ]
        yield table(say("trace_page.title.hotspots"), ("function", "total", "self"), rows, 5)
    if report.operators:
        columns = ("name", "calls", "host", "device")[: 4 if summary.device_busy_ns else 3]
        cells = [
            (row.name, figure(row.calls), duration(row.host_self_ns), duration(row.device_self_ns))[: len(columns)]
            for row in report.operators
        ]
        yield table(say("trace_page.title.operators"), columns, cells, 5)


def _kernels(report: Report) -> Parts:
    summary = report.summary
    if not report.kernels:
        return
    whole = summary.kernel_time_ns
    unknown = say("trace_page.hint.unknown_share", share=percent(summary.tensor_core_unknown_ns, whole))
    count = say("trace_page.hint.kernel_count", count=summary.kernel_count)
    unit = say("trace_page.stat.tensor_core" if report.has_tensor_cores else "trace_page.stat.matrix_unit")
    yield literal(
        f"{say('trace_page.stat.kernel_time')} {duration(whole)} ({count}) · "
        f"{unit} {percent(summary.tensor_core_ns, whole)} ({unknown}) · "
        f"{say('trace_page.stat.communication')} {percent(summary.communication_ns, whole)}"
    )
    rows = [(*_timing(row, short_name(row.name)), percent(row.total_ns, whole)) for row in report.kernels]
    columns = ("name", "calls", "total", "p50", "p99")
    yield table(say("trace_page.title.kernels"), (*columns, "share"), rows)
    if calls := timings(report.measurements.runtime_calls):
        yield table(say("trace_page.title.runtime_calls"), columns, [_timing(row, row.name) for row in calls], 3)
    if delays := timings(report.measurements.launch_delays):
        cells = [_timing(row, say(f"trace_page.delay.{row.name}")) for row in delays]
        yield table(say("trace_page.title.launch_delays"), columns, cells)
    if not report.ranks:
        yield from _collectives(report)


def _timing(row: Timing, name: str) -> tuple[str, ...]:
    return name, figure(row.calls), *map(duration, (row.total_ns, row.p50_ns, row.p99_ns))


def _collectives(report: Report) -> Parts:
    rows = [
        (row.name, figure(row.calls), duration(row.total_ns), size(row.bytes), figure(row.bus_gb_s, ",.2f"))
        for row in collective_rows(report.collectives)
    ]
    if rows:
        yield table(say("trace_page.title.collectives"), ("name", "calls", "total", "bytes", "bus"), rows)


def _ranks(report: Report) -> Parts:
    if not report.ranks:
        return
    ranks = report.ranks if len(report.ranks) <= 16 else sorted(report.ranks, key=lambda row: -(row.late_ns or 0))
    rows = [
        (
            row.label,
            str(row.rank),
            *map(duration, (row.median_step_ns, row.compute_ns, row.communication_ns, row.late_ns)),
        )
        for row in ranks
    ]
    yield table(say("trace_page.section.ranks"), ("file", "rank", "step", "compute", "communication", "late"), rows, 16)
    yield from _collectives(report)


def _comparison(report: Report, comparison: Comparison) -> Parts:
    baseline = comparison.baseline
    yield literal(say(f"trace_page.hint.{'per_step' if comparison.per_step else 'per_trace'}", baseline=baseline.label))
    if comparison.per_step:
        was = say("trace_page.hint.was", value=duration(baseline.summary.median_step_ns))
        yield literal(f"{say('trace_page.stat.step')} {duration(report.summary.median_step_ns)} ({was})")
    for name, changes in (("kernels", comparison.kernels), ("operators", comparison.operators)):
        if changes:
            columns = ("name", "calls", "before", "after", "change")
            yield table(say(f"trace_page.title.changed_{name}"), columns, [_change(row) for row in changes])
    if not comparison.kernels and not comparison.operators:
        yield literal(say("trace_page.hint.no_changes"))


def _change(row: Change) -> tuple[str, ...]:
    calls, sign = f"{row.calls_before:g} → {row.calls_after:g}", "+" * (row.change_ns > 0)
    return short_name(row.name), calls, duration(row.before_ns), duration(row.after_ns), sign + duration(row.change_ns)


def _heaviest_stack(report: Report) -> Parts:
    """The flame graph's widest path, without the framework's frames."""
    graph, path, node = report.graph(), [], -1
    while len(children := np.flatnonzero(graph.parent == node)):
        if node < 0:  # a sleeping thread, such as tqdm's, spans the whole trace and does nothing
            working = [child for child in children if graph.frames[graph.frame[child]] != BACKGROUND_THREADS]
            children = np.array(working) if working else children
        widest = int(children[graph.totals[children].argmax()])
        if node >= 0 and graph.value[node] > graph.totals[widest]:
            break
        path.append(node := widest)
    shown = [n for n in path if n == node or graph.frames[graph.frame[n]].layer not in (Layer.FRAMEWORK, Layer.LIBRARY)]
    frames = [(graph.frames[graph.frame[n]], int(graph.totals[n])) for n in shown[-_STACK_LINES:]]
    rows = [
        (
            " " * depth + (short_label(f) or f.name),
            duration(ns),
            percent(ns, graph.total),
        )
        for depth, (f, ns) in enumerate(frames)
    ]
    if rows:
        title = say("trace.terminal.heaviest_stack", mode=say(f"trace_page.mode.{report.default_mode}"))
        yield table(title, ("function", "total", "share"), rows, _STACK_LINES)
