"""torch_npu's profiler. Its methods catch their own errors and only print them, so each step is judged by its files."""

from __future__ import annotations

import importlib
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from xpulse.capture.guest.errors import Refusal
from xpulse.capture.guest.kineto import refuse_beside_torch_profiler
from xpulse.capture.guest.ranges import instances_of

# In a process of its own: parsing takes long, and switches multiprocessing to fork for whoever runs it.
_PARSE = "import os, sys; os.nice(10); from torch_npu.profiler.profiler import analyse; analyse(sys.argv[1])"
_PARSE_LIMIT_S = 600


def is_in_use() -> bool:
    torch_npu = sys.modules.get("torch_npu")
    return torch_npu is not None and bool(torch_npu.npu.is_initialized())


class Ascend:
    device = "npu"
    survives_fork = False

    def __init__(self, torch: Any, folder: Path, memory: bool, shapes: bool, all_threads: bool) -> None:
        if all_threads:
            raise Refusal("no_all_threads", version="torch_npu")
        self._torch, self._folder, self._memory, self._shapes = torch, folder, memory, shapes
        self._module: Any = importlib.import_module("torch_npu.profiler")
        self._profiler: Any = None
        self.needs_stop = False

    def entrances(self) -> list[tuple[Any, str]]:
        builtin = self._torch.autograd.profiler
        return [(self._module.profile, "start"), (builtin, "_prepare_profiler"), (builtin, "_enable_profiler")]

    def prepare(self) -> None:
        refuse_beside_torch_profiler(self._torch)
        # Even one that has not started: all of them share one output folder, which ours would replace.
        if any(not getattr(found, "stopped", False) for found in instances_of(self._module.profile)):
            raise Refusal("own_profiler")

    def is_safe_now(self) -> bool:
        is_capturing = getattr(sys.modules["torch_npu"].npu, "is_current_stream_capturing", None)
        return not (is_capturing and is_capturing())

    def start(self) -> None:
        module = self._module
        self._profiler = module.profile(
            activities=[module.ProfilerActivity.CPU, module.ProfilerActivity.NPU],
            with_stack=True,
            profile_memory=self._memory,
            record_shapes=self._shapes,
            experimental_config=module._ExperimentalConfig(profiler_level=module.ProfilerLevel.Level1),
            on_trace_ready=module.tensorboard_trace_handler(str(self._folder), analyse_flag=False),
        )
        self.needs_stop = True
        self._profiler.start()
        if not self._raw_data():
            raise Refusal("npu_not_started")

    def stop(self, wait_for_device: bool) -> None:
        profiler, self._profiler, self.needs_stop = self._profiler, None, False
        if profiler is not None:
            profiler.stop()

    def save(self) -> set[str]:
        return set()  # the stop wrote the raw data, which does not mark open ranges

    def collect(self, is_wanted: Callable[[], bool]) -> Path:
        log = self._folder / "parse.log"
        for raw in self._raw_data():
            _parse(raw, log, is_wanted)
            trace = raw / "ASCEND_PROFILER_OUTPUT" / "trace_view.json"
            if trace.is_file() and trace.stat().st_size:
                return trace
        said = log.read_text(errors="replace").strip().splitlines() if log.exists() else []
        raise Refusal("npu_no_trace", detail=said[-1][:300] if said else None)

    def mute(self) -> None:
        self._torch.autograd._enable_record_function(False)

    def _raw_data(self) -> list[Path]:
        return sorted(self._folder.glob("*_ascend_pt"))


def _parse(raw: Path, log: Path, is_wanted: Callable[[], bool]) -> None:
    child = os.posix_spawn(  # unlike a fork, it copies none of the job's memory
        sys.executable,
        [sys.executable, "-c", _PARSE, str(raw)],
        dict(os.environ, PYTHONPATH=os.pathsep.join(map(str, sys.path))),
        file_actions=[
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_OPEN, 1, str(log), os.O_WRONLY | os.O_CREAT, 0o600),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ],
        setpgroup=0,
        setsigmask=(),
    )
    deadline = time.monotonic() + _PARSE_LIMIT_S
    with suppress(ChildProcessError, ProcessLookupError):  # the job may reap all its children
        while os.waitpid(child, os.WNOHANG)[0] == 0:
            if not is_wanted() or time.monotonic() > deadline:
                os.killpg(child, signal.SIGKILL)
            time.sleep(0.05)
