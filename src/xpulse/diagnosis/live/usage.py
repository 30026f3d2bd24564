"""The memory that workers hold and the data that they move, each with its children, and how near their limits are."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator, Sequence

import psutil

from xpulse.capture.process import all_processes
from xpulse.diagnosis.evidence import HELD_MEMORY, MOVED_DATA, Series, Worker
from xpulse.model.clock import now_ms
from xpulse.model.metrics import LIMIT_METRICS
from xpulse.sources.host.limits import Limits
from xpulse.sources.host.rates import MIB

_EVERY_S = 0.25


@contextlib.contextmanager
def measuring_usage(workers: Sequence[Worker]) -> Iterator[Callable[[], None]]:
    """Gives a function that brings the workers' metrics up to date. Leave before a capture, which takes memory."""
    own, everyone = {worker.pid for worker in workers}, all_processes()
    families = [
        [one.pid for one in everyone if one.pid == worker.pid or (one.parent == worker.pid and one.pid not in own)]
        for worker in workers
    ]
    looks: list[tuple[int, dict[int, tuple[float, float]]]] = []
    limits = {worker.pid: Limits(worker.pid or 0, every_s=1) for worker in workers}
    limits = dict({one.bounds: (pid, one) for pid, one in reversed(limits.items())}.values())  # ranks share them
    limit_looks: list[tuple[int, dict[int | None, dict[str, float]]]] = []
    stop = threading.Event()

    def keep_looking() -> None:
        while not stop.wait(_EVERY_S):
            looks.append((now_ms(), {pid: usage for family in families for pid in family if (usage := _usage(pid))}))
            limit_looks.append((now_ms(), {pid: one.read() for pid, one in limits.items()}))

    def note() -> None:
        so_far = list(looks)
        for worker, family in zip(workers, families, strict=True):
            lasting = [pid for pid in family if all(pid in found for _, found in so_far)]
            for column, name in enumerate((HELD_MEMORY, MOVED_DATA) if worker.pid in lasting else ()):
                sums = [sum(found[pid][column] for pid in lasting) for _, found in so_far]
                worker.metrics[name] = Series.of([time_ms for time_ms, _ in so_far], sums)
            for name in LIMIT_METRICS if worker.pid in limits else ():
                values = {time_ms: found[worker.pid].get(name, math.nan) for time_ms, found in list(limit_looks)}
                worker.metrics[name] = Series.of(list(values), list(values.values()))

    (looker := threading.Thread(target=keep_looking, daemon=True)).start()
    try:
        yield note
    finally:
        stop.set()
        looker.join()
        note()


def _usage(pid: int) -> tuple[float, float] | None:
    """Without mapped files: a dataset that is read that way fills memory which the kernel can take back."""
    try:
        process = psutil.Process(pid)
        memory, io = process.memory_info(), process.io_counters()
    except (psutil.Error, OSError, AttributeError):  # it has ended or is another user's; a kernel that counts no I/O
        return None
    return (memory.rss - memory.shared) / MIB, (io.read_chars + io.write_chars) / MIB
