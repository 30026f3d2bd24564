"""Captures several processes over the same window into a folder."""

import threading
import time
from collections.abc import Iterable
from pathlib import Path

import msgspec

from xpulse.capture.loader_worker import LoaderWatch
from xpulse.capture.manifest import Manifest, ProcessCapture, write_manifest
from xpulse.capture.options import CaptureOptions
from xpulse.capture.process import Process
from xpulse.capture.sampling import sample_stacks
from xpulse.capture.stacks import write_stacks
from xpulse.capture.targets import find_workers
from xpulse.capture.tracing import trace
from xpulse.model.catalogue import Message, message
from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError

_SHORTEST_SAMPLING_S = 0.2
_LEAD_S = 0.1
# Where a trace is refused for one of these reasons, sampled stacks take its place. Any other is the process's error.
_STACKS_INSTEAD = (
    "capture.unsafe.",
    "capture.no_answer",
    "capture.no_operators",
    "capture.other_release",
    *(
        f"capture.job.{reason}"
        for reason in (
            "unresponsive", "stuck", "busy", "no_torch", "python_version", "torch_version", "open_range",
            "earlier_range", "no_safe_moment", "no_step", "cuda_graphs", "not_written", "no_kineto",
        )
    ),
)  # fmt: skip


class _StartingLine:
    """Holds each process until all are ready or have dropped out."""

    def __init__(self, pids: list[int]) -> None:
        self._missing = set(pids)
        self._change = threading.Condition()
        self._lead_s = _LEAD_S if len(pids) > 1 else 0.0
        self._start_s = 0.0

    def leave(self, pid: int) -> None:
        with self._change:
            if self._missing == {pid}:
                self._start_s = time.time() + self._lead_s
            self._missing.discard(pid)
            self._change.notify_all()

    def wait(self, pid: int) -> float:
        """Gives the time at which all are to start."""
        self.leave(pid)
        with self._change:
            self._change.wait_for(lambda: not self._missing)
        return self._start_s


def capture(
    folder: Path, pids: Iterable[int] = (), names: Iterable[str] = (), options: CaptureOptions | None = None
) -> Manifest:
    """What goes wrong with one process is that process's `error`. The caller may be killed at any time."""
    options = (options or CaptureOptions()).checked()
    workers = find_workers(pids, names)
    line, started_ms = _StartingLine(workers), now_ms()
    results: dict[int, ProcessCapture | BaseException] = {}

    def work(pid: int) -> None:
        try:
            results[pid] = _capture_one(pid, options, folder, len(workers), line)
        except BaseException as error:
            results[pid] = error
        finally:
            line.leave(pid)

    try:
        folder.mkdir(parents=True, exist_ok=True)
        threads = [threading.Thread(target=work, args=(pid,), daemon=True) for pid in workers]  # Ctrl+C need not wait
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        processes = []
        for pid in workers:
            if isinstance(result := results[pid], BaseException):
                raise result
            processes.append(result)
        processes.sort(key=lambda process: (process.rank is None, process.rank))
        manifest = Manifest(started_ms=started_ms, options=options, processes=processes)
        write_manifest(folder, manifest)
    except OSError as error:
        raise XpulseError("files.unwritable", path=str(folder), reason=error.strerror) from None
    return manifest


def _capture_one(pid: int, options: CaptureOptions, folder: Path, sharers: int, line: _StartingLine) -> ProcessCapture:
    name, reason = None, None
    try:
        process = Process.of(pid)
        name = process.name
        if process.is_python() is False:
            raise XpulseError("capture.not_python", pid=pid, name=name)
        if not options.stacks_only:
            try:
                _refuse_if_held(process)
                return _trace(process, options, folder, sharers, line)
            except XpulseError as error:
                if not error.message.key.startswith(_STACKS_INSTEAD):
                    raise
                reason = error.message
        line.wait(pid)
        return _sample(process, options, folder, reason)
    except XpulseError as error:
        has_left = name is not None and error.message.key == "capture.no_process"
        problem = message("capture.exited", pid=pid) if has_left else error.message
        return ProcessCapture(pid=pid, name=name, error=problem, notes=[reason] if reason else [])


def _trace(
    process: Process, options: CaptureOptions, folder: Path, sharers: int, line: _StartingLine
) -> ProcessCapture:
    loader = LoaderWatch(process)

    def await_start() -> float:
        start_s = line.wait(process.pid)
        loader.start()
        return start_s

    try:
        traced = trace(process, options, folder, sharers, await_start, loader.stop)
    finally:
        loader.stop()
    return msgspec.structs.replace(traced, loader_file=loader.save(folder))


def _refuse_if_held(process: Process) -> None:
    deadline = time.monotonic() + 0.5  # another xpulse holds a job for a few milliseconds
    while (tracer := process.status("TracerPid")) not in ("", "0"):
        if time.monotonic() > deadline:
            raise XpulseError("capture.traced", pid=process.pid, tracer=int(tracer))
        time.sleep(0.05)
    if process.status("State").startswith("T"):
        raise XpulseError("capture.unsafe.stopped", pid=process.pid)


def _sample(process: Process, options: CaptureOptions, folder: Path, reason: Message | None) -> ProcessCapture:
    stacks = sample_stacks(process.pid, max(options.duration_s, _SHORTEST_SAMPLING_S))
    if not process.is_alive():
        raise XpulseError("capture.exited", pid=process.pid)
    if not stacks.threads:
        raise XpulseError("capture.empty", pid=process.pid)
    target = folder / f"{process.pid}.stacks.json"
    write_stacks(target, stacks)
    is_outside = stacks.route == "py-spy"
    how = message("capture.note.sampled" if is_outside else "capture.note.sampled_inside")
    return ProcessCapture(
        pid=process.pid,
        name=process.name,
        rank=process.rank(),
        kind="stacks",
        file=target.name,
        route=stacks.route,
        duration_s=stacks.duration_ns / 1e9,
        stall_s=0.0 if is_outside else None,
        notes=[reason, how] if reason else [how],
    )
