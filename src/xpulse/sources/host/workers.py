"""The processes on the cards: whose they are, what they run and what they cost the host."""

import contextlib
import dataclasses
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from xpulse.model.metrics import ENTITY_CAPS
from xpulse.model.readings import CardProcess, Device, SourceStatus, Worker
from xpulse.sources.drivers.protocol import status_of
from xpulse.sources.host import visibility
from xpulse.sources.host.limits import Limits
from xpulse.sources.host.rates import MIB, Rates

DESCRIBE_EVERY_S = 120.0  # servers such as vLLM retitle their workers after they start
DESCRIBE_WAIT_S = 0.5
_GONE_OR_HIDDEN = (psutil.Error, OSError, OverflowError, ValueError)


class _Tracked:
    """One process. Its command line is read in a thread: that read waits for a lock which the process holds while it
    hangs in a driver, and its user's name may come from a directory server."""

    def __init__(self, host_pid: int, local_pid: int, root: Path) -> None:
        self._process = psutil.Process(local_pid)
        self._seen_as = (local_pid if root == Path("/") else host_pid), root
        self.limits: Limits | None = None
        self._identity = Worker(host_pid, round(self._process.create_time() * 1000))
        self._rates = Rates()
        self._describer: threading.Thread | None = None
        self._describe_at = 0.0

    @property
    def name(self) -> str | None:
        return self._identity.name

    def is_running(self) -> bool:
        """False also where the id has passed to another process."""
        return self._process.is_running()

    def describe_if_due(self) -> threading.Thread | None:
        if time.monotonic() < self._describe_at or (self._describer and self._describer.is_alive()):
            return None
        self._describe_at = time.monotonic() + DESCRIBE_EVERY_S
        self._describer = threading.Thread(target=self._describe, name="describe-worker", daemon=True)
        self._describer.start()
        return self._describer

    def read(self, *, with_limits: bool) -> Worker:
        metrics = dict(self.limits.read()) if self.limits and with_limits else {}
        counters: dict[str, float] = {}
        with contextlib.suppress(*_GONE_OR_HIDDEN):
            cpu = self._process.cpu_times()
            counters["worker_cpu_pct"] = 100 * (cpu.user + cpu.system)
            metrics["worker_memory_mib"] = self._process.memory_info().rss / MIB
        with contextlib.suppress(*_GONE_OR_HIDDEN, AttributeError):  # another user's process; macOS
            io = self._process.io_counters()
            # Characters, not blocks: those miss whatever the page cache or a network file system serves.
            counters["worker_read_mib_s"] = getattr(io, "read_chars", io.read_bytes) / MIB
            counters["worker_write_mib_s"] = getattr(io, "write_chars", io.write_bytes) / MIB
        return dataclasses.replace(self._identity, metrics=metrics | self._rates.per_second(counters))

    def _describe(self) -> None:
        from xpulse.sources.host.secrets import masked_command  # its patterns are compiled only if there is a worker

        limits = Limits(*self._seen_as)
        if not self.limits or self.limits.bounds != limits.bounds:  # a running job can be moved or resized
            self.limits = limits
        # Not `self._process`, whose lock a hung read would keep.
        with contextlib.suppress(*_GONE_OR_HIDDEN):
            process = psutil.Process(self._process.pid)
            with contextlib.suppress(*_GONE_OR_HIDDEN):
                self._identity = dataclasses.replace(self._identity, user=process.username())
            self._identity = dataclasses.replace(self._identity, name=masked_command([process.name()]) or None)
            self._identity = dataclasses.replace(self._identity, command=masked_command(process.cmdline()) or None)


class Workers:
    def __init__(self, is_trusted: Callable[[int], bool] | None = None, root: Path = Path("/")) -> None:
        """`is_trusted` says whether a local process can be the one that a driver means by its id. The host's /proc
        and /sys are under `root`."""
        self._root = root
        self._in_container = visibility.in_own_pid_namespace()
        must_verify = self._in_container and visibility.has_card_nodes()
        self._is_trusted = is_trusted or (visibility.holds_a_card if must_verify else lambda _: True)
        self._tracked: dict[int, _Tracked] = {}
        self._unseen: set[int] = set()

    def read(self, devices: Sequence[Device]) -> tuple[list[Worker], SourceStatus]:
        listed = {process.pid: process for device in devices for process in device.processes}
        before, self._tracked = self._tracked, {}
        for pid, process in list(listed.items())[: ENTITY_CAPS["worker"]]:
            if tracked := before[pid] if pid in before and before[pid].is_running() else self._find(process):
                self._tracked[pid] = tracked
        deadline = time.monotonic() + DESCRIBE_WAIT_S
        for thread in [tracked.describe_if_due() for tracked in self._tracked.values()]:
            if thread:
                thread.join(max(deadline - time.monotonic(), 0))
        self._unseen = listed.keys() - self._tracked.keys()
        first = {one.limits and one.limits.bounds: pid for pid, one in sorted(self._tracked.items(), reverse=True)}
        return [one.read(with_limits=pid in first.values()) for pid, one in self._tracked.items()], self._status()

    def named(self, device: Device) -> Device:
        """With the names of its processes, where the driver gave none."""
        if all(process.name or process.pid not in self._tracked for process in device.processes):
            return device
        processes = (
            dataclasses.replace(p, name=p.name or self._tracked[p.pid].name) if p.pid in self._tracked else p
            for p in device.processes
        )
        return dataclasses.replace(device, processes=tuple(processes))

    def _find(self, process: CardProcess) -> _Tracked | None:
        for local_pid in (process.container_pid if self._in_container else None, process.pid):
            with contextlib.suppress(*_GONE_OR_HIDDEN):
                if local_pid and self._is_trusted(local_pid):
                    return _Tracked(process.pid, local_pid, self._root)
        return None

    def _status(self) -> SourceStatus:
        """A process may just have ended, so one that is not found is a fault only where something can hide it."""
        if self._unseen and self._in_container:
            return status_of("processes", "partial", "pids_of_host", count=len(self._unseen))
        if self._unseen and visibility.hides_other_users():
            return status_of("processes", "denied", "pids_hidden", count=len(self._unseen))
        return SourceStatus("processes", "ok")
