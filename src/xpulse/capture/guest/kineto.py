"""PyTorch's own profiler, for CPU and CUDA.

It is driven through the low-level class. The usual one imports hundreds of modules at its first start and keeps its
results alive in a cycle.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from xpulse.capture.guest.errors import Refusal
from xpulse.capture.guest.ranges import CANARY, instances_of, unfinished_in

# CUPTI serves one tool at a time.
_NVIDIA_TOOLS = ("CUDA_INJECTION64_PATH", "NSYS_PROFILING_SESSION_ID", "NV_COMPUTE_PROFILER_PERFWORKS_DIR")
_STEPS_AHEAD = 1000


class Kineto:
    def __init__(self, torch: Any, folder: Path, memory: bool, shapes: bool, all_threads: bool) -> None:
        self.device = "cuda" if torch.cuda.is_initialized() else "cpu"
        self.survives_fork = not memory  # a child can stop recording operators, but not allocations
        self.needs_stop = False
        self._torch, self._memory, self._shapes, self._all_threads = torch, memory, shapes, all_threads
        self._module = torch.autograd.profiler
        self._trace = folder / "trace.json"
        self._profiler: Any = None
        self._result: Any = None
        self._variables = {"KINETO_LOG_LEVEL": "6"}  # or it writes to the job's stderr
        self._added: list[str] = []

    def entrances(self) -> list[tuple[Any, str]]:
        """The calls by which the job would start a profiler of its own."""
        return [(self._module, "_prepare_profiler"), (self._module, "_enable_profiler")]

    def prepare(self) -> None:
        if not self._torch.autograd.kineto_available():
            raise Refusal("no_kineto", version=str(self._torch.__version__))
        refuse_beside_torch_profiler(self._torch)
        options: dict[str, Any] = {"with_stack": True, "profile_memory": self._memory, "record_shapes": self._shapes}
        if self.device == "cuda":
            self._prepare_cuda()
            options.update({"use_device": "cuda"} if _release(self._torch) >= (2, 4) else {"use_cuda": True})
        if self._all_threads:
            try:
                options["experimental_config"] = self._torch._C._profiler._ExperimentalConfig(profile_all_threads=True)
            except TypeError:
                raise Refusal("no_all_threads", version=str(self._torch.__version__)) from None
        self._profiler = self._module.profile(use_kineto=True, **options)

    def is_safe_now(self) -> bool:
        return self.device != "cuda" or not self._torch.cuda.is_current_stream_capturing()

    def start(self) -> None:
        self._added = [name for name in self._variables if name not in os.environ]
        os.environ.update({name: self._variables[name] for name in self._added})
        self.needs_stop = True
        self._profiler.__enter__()

    def stop(self, wait_for_device: bool) -> None:
        try:
            # If another profiler has cancelled ours, stopping or exporting it would crash the job.
            if self.needs_stop and (self._all_threads or self._torch._C._autograd._profiler_enabled()):
                self._disable(wait_for_device)
            self.needs_stop = False
        finally:
            self._profiler = None
            while self._added:
                os.environ.pop(self._added.pop(), None)

    def save(self) -> set[str]:
        """Writes the trace and frees it. Gives the names of the ranges that were still open."""
        result, self._result = self._result, None
        if result is None:
            raise Refusal("own_profiler")
        result.save(str(self._trace))
        del result
        if not self._trace.is_file() or not self._trace.stat().st_size:
            raise Refusal("not_written", folder=str(self._trace.parent.parent))
        return unfinished_in(self._trace, but_for_annotations=self._all_threads)

    def collect(self, is_wanted: Callable[[], bool]) -> Path:
        return self._trace

    def mute(self) -> None:
        """In a forked child, where the real stop would call CUPTI."""
        self._torch.autograd._enable_record_function(False)
        self._module._run_on_profiler_stop()

    def _disable(self, wait_for_device: bool) -> None:
        try:
            with self._torch._C.DisableTorchFunction(), self._torch._C._DisableTorchDispatch():
                canary = self._module.record_function(CANARY).__enter__()
            if wait_for_device and self.device == "cuda":
                self._wait_for_devices()
        finally:
            try:
                self.needs_stop = False
                self._result = self._module._disable_profiler()
            finally:
                self._module._run_on_profiler_stop()
        del canary

    def _wait_for_devices(self) -> None:
        """Only for those in use: waiting for another would open a context there, and take its memory."""
        for device in range(self._torch.cuda.device_count()):
            if self._torch._C._cuda_hasPrimaryContext(device):
                self._torch.cuda.synchronize(device)

    def _prepare_cuda(self) -> None:
        torch = self._torch
        if any(name in os.environ for name in _NVIDIA_TOOLS):
            raise Refusal("own_profiler")
        inductor = sys.modules.get("torch._inductor.config")
        has_graphs = bool(inductor and inductor.triton.cudagraphs) or bool(instances_of(torch.cuda.CUDAGraph))
        if has_graphs and int((torch.version.cuda or "12").split(".")[0]) < 12:
            raise Refusal("cuda_graphs", version=torch.version.cuda)
        # CUPTI slows a job for as long as it stays attached, but detaching it can crash one that replays graphs.
        self._variables["TEARDOWN_CUPTI"] = "0" if has_graphs else "1"
        if has_graphs:
            self._variables["DISABLE_CUPTI_LAZY_REINIT"] = "1"


def refuse_beside_torch_profiler(torch: Any) -> None:
    """A second profiler silently cancels the first, whose export then crashes. The flag is off while a schedule waits
    or warms up, so the live objects are asked too."""
    low_level, scheduled = torch.autograd.profiler.profile, torch.profiler.profile
    if torch.autograd.profiler._is_profiler_enabled:
        raise Refusal("own_profiler")
    for found in instances_of(low_level, scheduled):
        if isinstance(found, low_level):
            is_live = getattr(found, "entered", False) and getattr(found, "kineto_results", None) is None
        else:
            is_live = getattr(found, "step_rec_fn", None) is not None and _will_record(found)
        if is_live:
            raise Refusal("own_profiler")


def _will_record(profiler: Any) -> bool:
    if not getattr(profiler.schedule, "__module__", "").startswith("torch."):
        return True  # the job's own function, which is not ours to call
    steps = range(profiler.step_num, profiler.step_num + _STEPS_AHEAD)
    return any(profiler.schedule(step).name != "NONE" for step in steps)


def _release(torch: Any) -> tuple[int, ...]:
    return tuple(int(part) for part in str(torch.__version__).split(".")[:2])
