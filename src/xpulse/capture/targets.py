"""From the PIDs or names that a user gives to the processes that do the work."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from xpulse.capture.options import MAX_PROCESSES
from xpulse.capture.process import Process, all_processes
from xpulse.capture.sampling import dump_stacks
from xpulse.model.errors import XpulseError

_LAUNCHERS = re.compile(
    r"torchrun|torch\.distributed\.(run|launch)|accelerate(\.commands\.launch)?|deepspeed(\.launcher\.\w+)?|xpulse"
)
_LOADER_WORKER = "pt_data_worker"
_HELPERS = re.compile(r"resource_tracker|compile_worker|torch_npu\.profiler\.profiler import analyse")
# Where the main thread stands in a process that serves another, and in one that only waits for its children.
_SERVING = re.compile(r"/(torch/utils/data/_utils/worker|multiprocessing/(pool|managers)|futures/process)\.py$")
_SERVING_FUNCTIONS = ("_worker_loop", "worker", "_run_server", "_process_worker")
_WAITING = re.compile(
    r"/(torch/multiprocessing/spawn|multiprocessing/process|subprocess|elastic/agent/server/api)\.py$"
)
_WAITING_FUNCTIONS = ("join", "wait", "communicate", "_invoke_run")


def find_workers(pids: Iterable[int] = (), names: Iterable[str] = ()) -> list[int]:
    """A PID that leads to no worker, or to no process, is kept, so that its capture can say what is wrong."""
    if sys.platform != "linux":
        raise XpulseError("capture.not_linux")
    family = _Family()
    workers: list[int] = []
    for pid in pids:
        process = family.find(pid)
        workers += [worker.pid for worker in family.workers_of(process) or [process]] if process else [pid]
    for name in names:
        named = family.named(name)
        if not named:
            raise XpulseError("capture.no_name", name=name)
        found = [worker for process in named for worker in family.workers_of(process)]
        workers += [process.pid for process in found or named]
    workers = list(dict.fromkeys(workers))
    if not workers:
        raise XpulseError("capture.no_target")
    if len(workers) > MAX_PROCESSES:
        raise XpulseError("capture.too_many", count=len(workers), limit=MAX_PROCESSES)
    return workers


def as_counted_here(pids: Iterable[int]) -> list[int]:
    """For PIDs that a user typed. One that leads to no Python here may be a job's PID inside its container."""
    if sys.platform != "linux":
        raise XpulseError("capture.not_linux")
    family = _Family()
    return [family.counted_here(pid) for pid in pids]


def find_loader_worker(process: Process) -> int | None:
    """One of its DataLoader's worker processes. The newest is the likeliest to belong to the loader now in use."""
    everyone = all_processes()
    parents = {process.pid, *(each.pid for each in everyone if each.parent == process.pid and _runs_fork_server(each))}
    children = [each for each in everyone if each.parent in parents]
    forks = [each for each in children if each.arguments == process.arguments]  # older PyTorch does not name them
    workers = [each for each in children if each.comm == _LOADER_WORKER] or forks
    return max(workers, key=lambda worker: worker.start_ticks).pid if workers else None


class _Family:
    def __init__(self) -> None:
        self._processes = {process.pid: process for process in all_processes() if process.pid != os.getpid()}
        self._children = defaultdict(list)
        for process in self._processes.values():
            self._children[process.parent].append(process)
        self._stacks: dict[int, list[tuple[str, str, int]]] = {}

    def find(self, pid: int) -> Process | None:
        try:  # `top -H` and logs show thread ids, which /proc answers for without listing them
            return self._processes.get(pid) or self._processes.get(int(Process.of(pid).status("Tgid") or 0))
        except XpulseError:
            return None

    def counted_here(self, pid: int) -> int:
        if (process := self.find(pid)) and (process.is_python() is not False or self.workers_of(process)):
            return pid
        inside = [one.pid for one in self._processes.values() if one.inner_pid() == pid and one.is_python()]
        if len(inside) > 1:
            raise XpulseError("capture.many_containers", pid=pid, pids=list(map(str, inside[:MAX_PROCESSES])))
        return inside[0] if inside else pid

    def named(self, name: str) -> list[Process]:
        """Only the topmost: forked helpers carry their parent's name."""
        matches = {pid: process for pid, process in self._processes.items() if name in _names_of(process)}
        for ancestor in self._ancestors(os.getppid()):  # whoever started this capture, such as xpulse's own agent
            if _is_launcher_by_name(ancestor):
                matches.pop(ancestor.pid, None)
        return [
            process
            for process in matches.values()
            if not any(ancestor.pid in matches for ancestor in self._ancestors(process.parent))
        ]

    def workers_of(self, process: Process) -> list[Process]:
        below = [
            worker
            for child in self._children[process.pid]
            if not self._is_helper(child)
            for worker in self.workers_of(child)
        ]
        if not process.is_python() or self._is_fork_server(process):
            return _prefer_torch(below)
        if below and (_is_launcher_by_name(process) or self._stands_in(process, _WAITING, _WAITING_FUNCTIONS)):
            if process.has_torch() and not any(worker.has_torch() is not False for worker in below):
                return [process]  # a trainer that waits a moment for some tool
            return _prefer_torch(below)
        return [process, *(worker for worker in below if worker.has_torch() is not False)]  # rank 0 may start the rest

    def _is_fork_server(self, process: Process) -> bool:
        """Its children carry its command line too."""
        parent = self._processes.get(process.parent)
        return _runs_fork_server(process) and not (parent and _runs_fork_server(parent))

    def _is_helper(self, process: Process) -> bool:
        if process.comm == _LOADER_WORKER or _HELPERS.search(" ".join(process.arguments)):
            return True
        is_from_multiprocessing = "multiprocessing" in " ".join(process.arguments) or any(
            parent.arguments == process.arguments for parent in self._ancestors(process.parent)
        )
        return is_from_multiprocessing and self._stands_in(process, _SERVING, _SERVING_FUNCTIONS)

    def _stands_in(self, process: Process, files: re.Pattern[str], functions: tuple[str, ...]) -> bool:
        if process.pid not in self._stacks:
            try:
                stacks = dump_stacks(process.pid).threads.get("MainThread", {}) if process.is_python() else {}
            except XpulseError:
                stacks = {}
            self._stacks[process.pid] = [frame for stack in stacks for frame in stack]
        return any(function in functions and files.search(file) for function, file, _ in self._stacks[process.pid])

    def _ancestors(self, pid: int) -> Iterator[Process]:
        for _ in range(len(self._processes)):  # the table is not of one instant, so it could hold a loop
            if (process := self._processes.get(pid)) is None:
                return
            yield process
            pid = process.parent


def _names_of(process: Process) -> set[str]:
    names = {process.comm}
    for word in filter(None, (process.arguments[0], process.script)):
        name = Path(word).name
        names |= {word, name, name.removesuffix(".py")}
    return names


def _runs_fork_server(process: Process) -> bool:
    return any("multiprocessing.forkserver import main" in word for word in process.arguments)


def _is_launcher_by_name(process: Process) -> bool:
    return process.comm == "pt_elastic" or bool(_LAUNCHERS.fullmatch(process.name))


def _prefer_torch(workers: list[Process]) -> list[Process]:
    return [worker for worker in workers if worker.has_torch()] or workers
