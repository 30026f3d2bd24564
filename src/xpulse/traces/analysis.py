"""From a trace file, or a folder of them, to reports."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from xpulse.formats.text import Progress
from xpulse.model.catalogue import Message, message
from xpulse.model.errors import XpulseError
from xpulse.traces.activity import Activity
from xpulse.traces.advice.checks import advise
from xpulse.traces.collectives import collective_calls
from xpulse.traces.execution import Execution
from xpulse.traces.flame import MODES
from xpulse.traces.frames import Layer
from xpulse.traces.graphs import build_graphs
from xpulse.traces.hotspots import hotspots_of
from xpulse.traces.memory import memory_use, still_held
from xpulse.traces.ranks import RankMerger
from xpulse.traces.reading.files import read_trace, trace_files
from xpulse.traces.reading.stream import NotATraceError
from xpulse.traces.report import Report
from xpulse.traces.tables import device_rows, kernel_rows, measure, operator_rows, summarise
from xpulse.traces.timeline import build_timeline

RANKS_IN_DETAIL = 8


def analyse(path: str | Path, *, label: str | None = None, progress: Progress | None = None) -> Report:
    return report_on(Execution(read_trace(path, progress)), label or Path(path).name)


def analyse_all(path: Path, *, label: str | None = None, progress: Progress | None = None) -> list[Report]:
    """A file gives its report. A folder gives the job's, then those of its first few ranks and of its straggler."""
    files = trace_files(path)
    if files == [path]:
        return [_alone(analyse(path, label=label, progress=progress))]
    merger, notes = RankMerger(), []
    labels = {str(file.relative_to(path)): file for file in files}
    detailed: dict[str, Report] = {}
    for name, file in labels.items():
        try:
            report = analyse(file, label=name, progress=progress)
        except NotATraceError:
            continue
        except XpulseError as error:
            notes.append(message("trace.note.skipped", reason=error.message))
            continue
        merger.add(report)
        if len(detailed) < RANKS_IN_DETAIL:
            detailed[name] = report
    if not detailed:
        raise XpulseError("trace.error.no_traces", path=str(path), reasons=notes[:3] or "")
    if len(merger) == 1:
        return [_alone(report).adding(notes=notes) for report in detailed.values()]
    job = merger.report(label or path.resolve().name).adding(notes=notes)
    stragglers = {finding.place.rank for finding in job.findings if finding.id == "straggler"}
    for row in job.ranks:
        if row.rank in stragglers and row.label not in detailed:
            detailed[row.label] = analyse(labels[row.label], label=row.label)
    return [job, *(replace(detailed[row.label], rank=row.rank) for row in job.ranks if row.label in detailed)]


def _alone(report: Report) -> Report:
    """A lone rank's collectives may be waiting for a straggler that it cannot show."""
    waits = any(finding.id == "exposed-communication" for finding in report.findings)
    return report.adding(notes=[message("trace.note.one_rank")]) if waits else report


def report_on(run: Execution, label: str) -> Report:
    trace, activity, stretches = run.trace, Activity(run), run.host.stretches()
    held = still_held(trace.allocations)
    graphs = build_graphs(run, stretches, held)
    measured, devices = measure(run), device_rows(run)
    kernels, operators = kernel_rows(measured), operator_rows(run, stretches)
    findings = advise(run, activity, stretches, devices)
    del stretches  # the largest thing in memory
    return Report(
        label=label,
        summary=summarise(run, activity, kernels),
        findings=findings,
        notes=[*trace.notes, *_limits(run)],
        hotspots=hotspots_of(graphs.by_mode["cpu"]) if "cpu" in graphs.by_mode else [],
        graphs={mode: graphs.by_mode[mode] for mode in MODES if mode in graphs.by_mode},
        rank=trace.rank,
        world_size=trace.world_size,
        start_ns=trace.origin_ns,
        devices=devices,
        breakdown=activity.overall().parts,
        steps=activity.by_step(),
        step_source=run.steps.source,
        steps_worth=run.steps.worth(run.length_ns),
        kernels=kernels,
        operators=operators,
        measurements=measured,
        collectives=collective_calls(run),
        memory=memory_use(trace.allocations, held),
        timeline=build_timeline(run, activity.busy, graphs.work_node),
    )


def _limits(run: Execution) -> Iterator[Message]:
    """What this trace cannot show."""
    if unlaunched := int((run.is_kernel & ~run.launches.known).sum()):
        yield message("trace.note.no_launch", kernels=unlaunched)
    if not any(frame.layer in (Layer.USER, Layer.FRAMEWORK) for frame in run.frames):
        yield message("trace.note.no_stacks")
    if not len(run.work) and (run.host.layer == Layer.RUNTIME).any():
        yield message("trace.note.no_kernels")
