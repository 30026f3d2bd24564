"""Adds the ranks of a job up into one report, and finds the rank that the others wait for."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from statistics import mean, median

import numpy as np

from xpulse.model.catalogue import Message, message
from xpulse.model.findings import Finding
from xpulse.traces.advice.saving import ranked
from xpulse.traces.arrays import Ints
from xpulse.traces.flame import MODES, FlameGraph, Mode
from xpulse.traces.hotspots import added_up
from xpulse.traces.report import RankRow, Report
from xpulse.traces.straggler import communication_ns, compute_ns, find_straggler, lateness
from xpulse.traces.tables import Measurements, OperatorRow, Summary, kernel_rows, ranked_operators


class RankMerger:
    """Takes one rank at a time and keeps none of their graphs, so that a thousand ranks fit in memory."""

    def __init__(self) -> None:
        self._reports: list[Report] = []
        self._graphs: dict[Mode, FlameGraph] = {}

    def __len__(self) -> int:
        return len(self._reports)

    def add(self, report: Report) -> None:
        for mode, graph in report.graphs.items():
            self._graphs[mode] = FlameGraph.merged([self._graphs[mode], graph] if mode in self._graphs else [graph])
        self._reports.append(replace(report, graphs={}, timeline=None, kernels=()))

    def report(self, label: str) -> Report:
        reports = self._reports
        stated = {report.rank: report for report in reports if report.rank is not None}
        are_ranks = len(stated) == len(reports)
        by_rank = dict(sorted(stated.items())) if are_ranks else dict(enumerate(reports))
        # Two recordings of one rank never waited for each other.
        repeats_a_rank = len(stated) < sum(report.rank is not None for report in reports)
        late = {} if repeats_a_rank else lateness(by_rank)
        measurements = _pooled([report.measurements for report in reports])
        breakdown: Counter[str] = Counter()
        for report in reports:
            breakdown.update(report.breakdown)
        stragglers = list(find_straggler(by_rank, late))
        return Report(
            label=label,
            summary=_summed([report.summary for report in reports]),
            findings=ranked([*stragglers, *_worst_of_each(by_rank, next(iter(stragglers), None))]),
            notes=[*_about_ranks(by_rank, are_ranks, repeats_a_rank), *_notes(by_rank)],
            hotspots=added_up(hotspot for report in reports for hotspot in report.hotspots),
            graphs={mode: self._graphs[mode] for mode in MODES if mode in self._graphs},
            world_size=reports[0].world_size,
            start_ns=min((report.start_ns for report in reports if report.start_ns is not None), default=None),
            devices=[device for report in by_rank.values() for device in report.devices],
            breakdown=dict(breakdown),
            steps_worth=_steps_worth(reports),
            kernels=kernel_rows(measurements),
            operators=_operators(reports),
            measurements=measurements,
            collectives=[calls for report in reports for calls in report.collectives],
            ranks=[_rank_row(rank, report, late.get(rank)) for rank, report in by_rank.items()],
        )


def _summed(summaries: Sequence[Summary]) -> Summary:
    """Times and counts are those of all ranks together; steps are a typical rank's."""
    totals = {each.name: sum(getattr(one, each.name) or 0 for one in summaries) for each in fields(Summary)}
    steps = [one.median_step_ns for one in summaries if one.median_step_ns]
    count = max(one.step_count or 0 for one in summaries)
    return replace(Summary(**totals), step_count=count, median_step_ns=int(median(steps)) if steps else None)


def _steps_worth(reports: Sequence[Report]) -> float:
    """A rank in which no steps were found ran as many as the others."""
    known = [report.steps_worth for report in reports if report.steps_worth]
    return len(reports) * mean(known) if known else 0


def _pooled(parts: Sequence[Measurements]) -> Measurements:
    def joined(tables: Sequence[Mapping[str, Ints]]) -> dict[str, Ints]:
        names = dict.fromkeys(name for table in tables for name in table)
        return {name: np.concatenate([table[name] for table in tables if name in table]) for name in names}

    occupancy = {}
    for name in {name for part in parts for name in part.occupancy_pct}:
        rated = [part for part in parts if name in part.occupancy_pct]
        weights = [int(part.kernels[name].sum()) + 1 for part in rated]
        occupancy[name] = float(np.average([part.occupancy_pct[name] for part in rated], weights=weights))
    return Measurements(
        kernels=joined([part.kernels for part in parts]),
        occupancy_pct=occupancy,
        runtime_calls=joined([part.runtime_calls for part in parts]),
        launch_delays=joined([part.launch_delays for part in parts]),
    )


def _operators(reports: Sequence[Report]) -> list[OperatorRow]:
    rows: dict[str, OperatorRow] = {}
    for row in (row for report in reports for row in report.operators):
        seen = rows.get(row.name) or OperatorRow(row.name, 0, 0, 0)
        host, device = seen.host_self_ns + row.host_self_ns, seen.device_self_ns + row.device_self_ns
        rows[row.name] = OperatorRow(row.name, seen.calls + row.calls, host, device)
    return ranked_operators(list(rows.values()))


def _worst_of_each(by_rank: Mapping[int, Report], straggler: Finding | None) -> Iterator[Finding]:
    """Each kind of finding once, from the rank where it is worst."""
    found: dict[tuple[str, str | None], list[Finding]] = {}
    for rank, report in by_rank.items():
        for finding in report.findings:
            if straggler and straggler.severity != "info":
                finding = _beside_straggler(finding, rank, straggler)
            key = (finding.id, finding.params.get("function"))
            found.setdefault(key, []).append(replace(finding, place=replace(finding.place, rank=rank)))
    for same in found.values():
        worst = ranked(same)[0]
        yield replace(worst, params={**worst.params, "ranks": [finding.place.rank for finding in same]})


def _beside_straggler(finding: Finding, rank: int, straggler: Finding) -> Finding:
    if finding.id == "exposed-communication":
        return replace(finding, severity="info")  # it is the wait for the straggler, not a fault of its own
    if rank == straggler.place.rank and (finding.params["saving_ns"] or 0) > straggler.params["saving_ns"]:
        # Mending one rank gains the job no more than the others now wait.
        gain = {name: straggler.params[name] for name in ("saving_ns", "saving_ms")}
        return replace(finding, params={**finding.params, **gain})
    return finding


def _about_ranks(by_rank: Mapping[int, Report], are_ranks: bool, repeats_a_rank: bool) -> Iterator[Message]:
    yield message("trace.note.summed", ranks=len(by_rank))
    world_size = max(report.world_size or 0 for report in by_rank.values())
    if repeats_a_rank:
        yield message("trace.note.repeated_ranks")
    elif not are_ranks:
        yield message("trace.note.numbered_by_name")
    elif world_size > len(by_rank):
        yield message("trace.note.missing_ranks", present=len(by_rank), world_size=world_size)


def _notes(by_rank: Mapping[int, Report]) -> Iterator[Message]:
    ranks: dict[str, list[tuple[int, Message]]] = {}
    for rank, report in by_rank.items():
        for note in report.notes:
            ranks.setdefault(note.render("en"), []).append((rank, note))
    for same in list(ranks.values())[:20]:
        note, numbers = same[0][1], [rank for rank, _ in same]
        yield note if len(same) == len(by_rank) else message("trace.note.of_ranks", ranks=numbers[:16], note=note)


def _rank_row(rank: int, report: Report, late: Mapping[int | None, int] | None) -> RankRow:
    steps = [
        {
            "step": split.step,
            "duration_ns": split.duration_ns,
            "compute_ns": compute_ns(split.parts),
            "communication_ns": communication_ns(split.parts),
            "late_ns": None if late is None else late.get(split.step, 0),
        }
        for split in report.steps
    ]
    return RankRow(
        rank=rank,
        label=report.label,
        duration_ns=report.summary.duration_ns or 0,
        median_step_ns=report.summary.median_step_ns,
        compute_ns=compute_ns(report.breakdown),
        communication_ns=communication_ns(report.breakdown),
        late_ns=None if late is None else sum(late.values()),
        steps=steps,
    )
