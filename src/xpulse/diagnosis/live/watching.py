"""Watches a running job for some seconds: its cores, stacks, trace, log and cards."""

import contextlib
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from xpulse.capture.options import CaptureOptions
from xpulse.capture.recorder import read_live
from xpulse.capture.sampling import sample_stacks
from xpulse.capture.session import capture
from xpulse.capture.stacks import Stacks
from xpulse.capture.standstill import added, is_still, snapshot_of
from xpulse.diagnosis.changes import rising_floor
from xpulse.diagnosis.evidence import HELD_MEMORY, Event, Evidence, Log, Worker
from xpulse.diagnosis.folder.columns import tracks_of
from xpulse.diagnosis.folder.tracks import add_tracks
from xpulse.diagnosis.live.cores import measure_cores
from xpulse.diagnosis.live.siblings import with_siblings
from xpulse.diagnosis.live.telemetry import KernelFaults, rows_of
from xpulse.diagnosis.live.usage import measuring_usage
from xpulse.formats.cgroups import free_memory_bytes
from xpulse.model.catalogue import message
from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError
from xpulse.model.findings import Place
from xpulse.model.readings import NodeReading
from xpulse.settings import Settings
from xpulse.sources.collector import Collector
from xpulse.sources.host.outputs import outputs_of
from xpulse.sources.host.rates import MIB
from xpulse.traces.captured import job_report, reports_of
from xpulse.training.files import read_paths

SHORTEST_S, USUAL_S, LONGEST_S = 10, 30, 600
_CORES_S, _SAMPLING_S, _TRACING_S, _CLOSING_S = 3, 2, 3, 4
_CAPTURE_S = 9  # with its stall and its analysis
_NOTABLE_MIB = 0.5
_LARGEST_LOG_BYTES = 256 << 20


def watch(pids: Sequence[int], node: str, settings: Settings, duration_s: float | None = None) -> Evidence:
    """Only a job that stands still, or keeps taking memory, is watched for all or most of `duration_s`."""
    duration_s = USUAL_S if duration_s is None else duration_s
    if not SHORTEST_S <= duration_s <= LONGEST_S:
        raise XpulseError("why.error.bad_duration", least=SHORTEST_S, limit=LONGEST_S)
    until = time.monotonic() + duration_s - min(_CLOSING_S, duration_s / 8)
    processes = with_siblings(pids)
    workers = [Worker(process.rank(), node, process.pid) for process in processes]
    evidence = Evidence(f"{processes[0].name} (PID {processes[0].pid})", workers=workers)
    with _reading_cards(settings) as readings:
        _add_logs(evidence, node, settings)  # first, since the job may end while it is watched
        with measuring_usage(workers) as note_usage:
            measure_cores(workers, min(_CORES_S, duration_s / 8))
            is_stuck = _stands_still(evidence, until)
            while not is_stuck and time.monotonic() < until - _CAPTURE_S and _is_growing(workers, note_usage):
                time.sleep(1)
        for worker, process in zip(workers, processes, strict=True):
            free = free_memory_bytes(process.pid)
            worker.free_memory_mib = None if free is None else free / MIB
        if is_stuck:
            if len(workers) > 1:
                with contextlib.suppress(XpulseError):
                    evidence.collectives = read_live([process.pid for process in processes], 0)[0]
        elif any(worker.samples for worker in workers):
            _add_trace(evidence)
    _add_readings(evidence, node, readings)
    _add_faults(evidence, node, settings)
    if not any(process.is_alive() for process in processes):
        evidence.unseen.append(message("why.unseen.ended"))
    return evidence


def _stands_still(evidence: Evidence, until: float) -> bool:
    began_ms, workers = now_ms(), evidence.workers
    while True:
        with ThreadPoolExecutor(len(workers)) as pool:
            sampled = list(pool.map(lambda worker: _sampled(worker, evidence), workers))
        for worker, stacks in zip(workers, sampled, strict=True):
            worker.samples = stacks and added(*filter(None, [worker.samples, stacks]))
        seen = [(worker, worker.samples) for worker in workers if worker.samples]
        are_still = bool(seen) and all(is_still(samples) for _, samples in seen)
        if not are_still or time.monotonic() + _SAMPLING_S > until:
            break
    for worker, samples in seen:
        worker.snapshots = [snapshot_of(samples, at) for at in [*[began_ms] * are_still, now_ms()]]
    return are_still


def _is_growing(workers: Sequence[Worker], note_usage: Callable[[], None]) -> bool:
    note_usage()
    return any(rising_floor(worker.metrics[HELD_MEMORY], parts=2, least=_NOTABLE_MIB) for worker in workers)


def _sampled(worker: Worker, evidence: Evidence) -> Stacks | None:
    try:
        stacks = sample_stacks(worker.pid or 0, _SAMPLING_S)
    except XpulseError as error:
        if error.message not in evidence.unseen:
            evidence.unseen.append(error.message)
        return None
    return stacks if stacks.threads else None


def _add_trace(evidence: Evidence) -> None:
    pids = [worker.pid for worker in evidence.workers if worker.pid and worker.samples]
    with tempfile.TemporaryDirectory(prefix="xpulse-why-", ignore_cleanup_errors=True) as folder:
        try:
            capture(Path(folder), pids, options=CaptureOptions(_TRACING_S, memory=True, max_events=300_000, wait_s=5))
            reports = [report for _, report in reports_of(Path(folder))]
        except XpulseError as error:
            evidence.unseen.append(error.message)
            return
    whole = job_report(reports)
    evidence.traces = [whole] if whole else reports


def _add_logs(evidence: Evidence, node: str, settings: Settings) -> None:
    outputs = [one for worker in evidence.workers for one in outputs_of(worker.pid or 0, settings.logs.container_logs)]
    for output in {one.identity or one.path: one for one in outputs}.values():
        with contextlib.suppress(OSError, XpulseError):  # most files that a job has open are no logs
            if output.reach.is_file() and output.reach.stat().st_size <= _LARGEST_LOG_BYTES:
                path = Path(output.path)
                run = read_paths([path if path.is_file() and path.samefile(output.reach) else output.reach])
                evidence.logs += [Log(run, node)] * run.is_training_log


@contextlib.contextmanager
def _reading_cards(settings: Settings) -> Iterator[list[NodeReading]]:
    readings, stop = [], threading.Event()

    def keep_reading() -> None:
        while not stop.wait(1):
            readings.append(collector.read())

    with Collector(settings.sources, read_only=True) as collector:
        readings.append(collector.read("once"))
        (reader := threading.Thread(target=keep_reading, daemon=True)).start()
        try:
            yield readings
        finally:
            stop.set()
            reader.join()


def _add_readings(evidence: Evidence, node: str, readings: Sequence[NodeReading]) -> None:
    cards = {(process.pid, card.label) for one in readings for card in one.devices for process in card.processes}
    for worker in evidence.workers:
        worker.device = min((label for pid, label in cards if pid == worker.pid), default=None)
    held = {label for pid, label in cards if any(pid == worker.pid for worker in evidence.workers)}
    rows = (row for reading in readings for row in rows_of(node, reading) if row.device in (None, *held))
    add_tracks(evidence, tracks_of(rows), node)


def _add_faults(evidence: Evidence, node: str, settings: Settings) -> None:
    with contextlib.closing(KernelFaults(settings.faults.kernel_log)) as faults:
        own, at_ms = evidence.node(node), now_ms()
        own.has_kernel_log = faults.is_readable
        recent = (one for one in faults.new(at_ms) if one.time_ms > at_ms - 3_600_000)
        own.events = [Event(one.time_ms, one.fault, Place(node, quote=one.text)) for one in recent]
