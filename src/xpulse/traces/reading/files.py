"""Reads one trace file, and finds the traces in a folder."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from xpulse.formats.text import Progress, read_blocks
from xpulse.model.catalogue import message
from xpulse.model.errors import XpulseError
from xpulse.traces.columns import Allocations, FlowEnds, Spans, Trace, Work
from xpulse.traces.reading.builder import CANN, ColumnBuilder
from xpulse.traces.reading.numbers import integer
from xpulse.traces.reading.stream import EventStream, NotATraceError

MAX_FILES = 4096
_MAX_FOLDERS = 50_000
_TRACE_NAME = re.compile(r"\.(json|trace)(\.gz)?(\.tmp)?$|\.gz$", re.IGNORECASE)


def read_trace(path: str | Path, progress: Progress | None = None) -> Trace:
    """A plain or gzipped trace; "-" is standard input."""
    return parse_trace(read_blocks(path, progress), str(path))


def parse_trace(blocks: Iterable[bytes], name: str) -> Trace:
    stream, builder = EventStream(blocks, name), ColumnBuilder()
    builder.add([], keep_empty=True)
    for events in stream:
        builder.add(events)
    spans, work = Spans.joined(builder.spans), Work.joined(builder.work)
    allocations, flows = Allocations.joined(builder.allocations), FlowEnds.joined(builder.flows)
    builder.spans.clear()  # the builder is in a reference cycle, and would keep a second copy alive
    builder.work.clear()
    if not len(spans) and not len(work):
        stream.refuse_if_damaged()
        if builder.track_names:
            raise XpulseError("trace.error.only_metadata", path=name)
        raise NotATraceError("trace.error.no_events", path=name, events=stream.count)

    starts = np.append(spans.start, work.start)
    origin = int(starts[starts != 0].min()) if starts.any() else 0
    origin = 0 if origin < 10**9 and not starts.all() else origin  # otherwise a time of 0 is a profiler's fault
    for times in (spans.start, spans.end, work.start, work.end, allocations.time, flows.time):
        times -= origin
    stream.lost += builder.timeless
    distributed, boards = stream.header("distributedInfo"), stream.header("deviceProperties")
    distributed = distributed if isinstance(distributed, dict) else {}
    rank, world_size = integer(distributed.get("rank")), integer(distributed.get("world_size"))
    notes = stream.notes()
    if misplaced := int((work.start < 0).sum()):
        notes.append(message("trace.note.misplaced", kernels=misplaced))
    return Trace(
        spans=_on_real_threads(spans[spans.start >= 0] if (spans.start < 0).any() else spans, list(builder.tracks)),
        work=work,
        allocations=allocations[np.argsort(allocations.time, kind="stable")],
        flows=flows,
        frames=list(builder.frames),
        tracks=list(builder.tracks),
        track_names=builder.track_names,
        stacks=list(builder.stacks),
        collectives=list(builder.collectives),
        boards=[board for board in boards if isinstance(board, dict)] if isinstance(boards, list) else [],
        rank=rank if rank >= 0 else None,
        world_size=world_size if world_size > 0 else None,
        origin_ns=origin + max(0, integer(stream.header("baseTimeNanoseconds"))),
        event_count=stream.count,
        notes=notes,
    )


def trace_files(path: Path) -> list[Path]:
    """The file itself, or what may be traces under a folder, in natural order."""
    if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        return [path]
    found: list[Path] = []
    for visited, (folder, subfolders, names) in enumerate(os.walk(path)):
        # Beside trace_view.json, torch_npu keeps msprof's raw copy of the same run.
        subfolders[:] = [name for name in subfolders if not name.startswith((".", "PROF_"))]
        found += [Path(folder, name) for name in names if _TRACE_NAME.search(name) and not name.startswith(".")]
        if len(found) > MAX_FILES or visited > _MAX_FOLDERS:
            raise XpulseError("trace.error.too_many_files", path=str(path), limit=MAX_FILES)
    present = set(found)
    found = [
        file for file in found if file.is_file() and not (file.suffix == ".gz" and file.with_suffix("") in present)
    ]
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def _on_real_threads(spans: Spans, tracks: list[tuple[str, str]]) -> Spans:
    """Ascend lists a thread's CANN calls under another pid than its operators."""
    if all(pid != CANN for pid, _ in tracks):
        return spans
    real = {tracks[track][1]: track for track in np.unique(spans.track).tolist() if tracks[track][0] != CANN}
    moved = [real.get(tid, track) if pid == CANN else track for track, (pid, tid) in enumerate(tracks)]
    return replace(spans, track=np.array(moved, np.int32)[spans.track])
