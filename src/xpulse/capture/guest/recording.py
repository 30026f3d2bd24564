"""One run of the profiler: when it may start and stop, and everything that it must put back."""

from __future__ import annotations

import _thread
import atexit
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

from xpulse.capture.guest.ascend import Ascend, is_in_use
from xpulse.capture.guest.channel import Channel
from xpulse.capture.guest.errors import Refusal, as_refusal, raised_by_job
from xpulse.capture.guest.frames import current_frames
from xpulse.capture.guest.kineto import Kineto
from xpulse.capture.guest.ranges import close_annotations, have_closed, is_inside_operator, remember, watch_frames
from xpulse.capture.guest.residence import Residence
from xpulse.capture.guest.spans import Collections, Steps

_YIELD_WAIT_S = 30
_OVERRUN_S = 0.2


class Recording:
    """`begin` and `end` run on the profiled thread, and give False when the moment is wrong and they must be retried.
    Any line may be cut short by an exception from the job's signal handlers, so `end` can be run again."""

    def __init__(self, torch: Any, home: Residence, channel: Channel, request: dict[str, Any], folder: Path) -> None:
        self._torch, self._home, self._channel = torch, home, channel
        self._all_threads, self._wanted_steps = request["all_threads"], request["steps"]
        self.has_shapes = request.get("shapes", request["memory"])  # an older xpulse asks for both in one
        self.engine = (Ascend if is_in_use() else Kineto)(
            torch, folder, request["memory"], self.has_shapes, self._all_threads
        )
        self.steps = Steps(torch, self._after_step) if self._wanted_steps else None
        self.collections = Collections()
        self.start_at = 0.0
        self.start_by = 0.0  # a blocked job runs our calls whenever it wakes, which may be hours late
        self.began_at: float | None = None
        self.stepped_at = self.duration_s = self.stall_s = self.cpu_elsewhere_s = 0.0
        self.ended_ns = 0
        self.is_over = False
        self.ended_by: str | None = None
        self.failure: Refusal | None = None
        self.owed_to_job: BaseException | None = None
        self._is_on = False
        self._asked_to_end_at = 0.0
        self._pid, self._thread = os.getpid(), 0
        self._acting = _thread.RLock()
        self._is_starting = False
        self._job_hook: Any = None
        self._replaced: list[tuple[Any, str, Any, Any]] = []

    def prepare(self) -> None:
        self._home.recording = self
        atexit.register(self._at_exit)
        for owner, name in self.engine.entrances():  # before the check, so that no profiler slips in after it
            original = getattr(owner, name)
            self._replaced.append((owner, name, original, self._yielding(original)))
            setattr(owner, name, self._replaced[-1][3])
        began = time.monotonic()
        self.engine.prepare()
        self.stall_s += time.monotonic() - began

    def release(self) -> None:
        while self._replaced:
            owner, name, original, ours = self._replaced.pop()
            if getattr(owner, name) is ours:
                setattr(owner, name, original)
        atexit.unregister(self._at_exit)
        self._home.recording = None

    def begin(self) -> bool:
        if os.getpid() != self._pid:
            return True
        with self._acting:
            if self.is_over or self._is_on:
                return True
            if not self.start_at <= time.monotonic() <= self.start_by or not self._is_safe_now() or _is_compiling():
                return False
            if not have_closed(self._home):
                return False
            self._refuse_beside_other_hooks()
            began = time.monotonic()
            self._thread, self._job_hook = _thread.get_ident(), sys.getprofile()
            self._is_on = self._is_starting = True
            try:
                self.collections.start()
                self.engine.start()
            finally:
                self._is_starting = False
                self.cpu_elsewhere_s = time.thread_time() - time.process_time()
                self.began_at = self.stepped_at = time.monotonic()
                self.stall_s += self.began_at - began
            return True

    def call_off(self) -> bool:
        """From any thread. False if the profiler is on, and so needs `end`."""
        with self._acting:
            self.is_over = self.is_over or not self._is_on
            return self.is_over

    def end(self, reason: str) -> bool:
        if os.getpid() != self._pid:  # a call that was queued when the job forked
            return True
        with self._acting:
            if self.call_off():
                return True
            self.ended_by = self.ended_by or reason
            if not self._is_safe_now():
                self._asked_to_end_at = self._asked_to_end_at or time.monotonic()
                if reason == "events" and time.monotonic() - self._asked_to_end_at > _OVERRUN_S:
                    sys.setprofile(None)  # Python's events, at least, can stop; PyTorch may print a warning for it
                return False
            began = time.monotonic()
            self.ended_ns = time.time_ns()
            self.duration_s = began - (self.began_at or began)
            self.cpu_elsewhere_s += time.process_time() - time.thread_time()
            try:
                self._stop(keep=reason != "exit")
            except BaseException as error:
                is_jobs = raised_by_job(error)
                self.failure = self.failure or (Refusal("interrupted") if is_jobs else as_refusal(error))
                if is_jobs:
                    raise
            finally:
                self.stall_s += time.monotonic() - began
                self.is_over = not self._is_on
            return True

    def end_unless_ending(self, reason: str) -> bool:
        """A queued call may land in the middle of `end`, which would then stop the profiler a second time."""
        frame: FrameType | None = sys._getframe()
        while frame is not None and frame.f_code is not Recording.end.__code__:
            frame = frame.f_back
        return frame is None and self.end(reason)

    def before_fork(self) -> None:
        if self._is_on and not self.engine.survives_fork and self._thread == _thread.get_ident():
            try:
                self.end("fork")
            except BaseException as error:  # Python would discard it here, so the control thread hands it back
                self.owed_to_job = error

    def in_forked_child(self) -> None:
        """The child inherits a running profiler, and no thread to stop it."""
        self.release()
        self.collections.stop()
        if self._is_on:
            self._is_on = False
            sys.setprofile(self._job_hook)
            self.engine.mute()

    def _stop(self, keep: bool) -> None:
        self._channel.send("stopping")
        self.collections.stop()
        threads = current_frames().values() if self._all_threads else [sys._getframe(1)]
        watched = watch_frames(threads)
        del threads
        remember(self._home, set(), set(), watched)  # stands if what follows is cut short
        # In mid-step a rank may owe its peers a message, and would wait for them for ever.
        wait_for_device = self.ended_by == "steps" or distributed_info(self._torch) is None
        try:
            self.engine.stop(wait_for_device and keep)
        finally:
            # A signal's handler may have raised before the stop. A profiler left on crashes the job as it exits.
            if not self.engine.needs_stop:
                self._is_on = False
                sys.setprofile(self._job_hook)
                closed = close_annotations(self._torch)
        if not keep:
            raise Refusal("exited")
        remember(self._home, self.engine.save(), closed, watched)

    def _is_safe_now(self) -> bool:
        """Backward ends by putting back the thread's earlier state, which loses a start and undoes a stop."""
        is_in_backward = self._torch._C._current_graph_task_id() != -1
        return not is_in_backward and not is_inside_operator() and self.engine.is_safe_now()

    def _refuse_beside_other_hooks(self) -> None:
        """PyTorch takes every thread's profile hook. Only a Python function on this thread can be given back."""
        hook, monitoring = sys.getprofile(), getattr(sys, "monitoring", None)
        if (
            self._torch._C._autograd._profiler_enabled()
            or (hook is not None and not callable(hook))
            or getattr(sys.modules.get("threading"), "_profile_hook", None)
            or (monitoring and monitoring.get_tool(monitoring.PROFILER_ID) not in (None, "PyTorch Profiler"))
        ):
            raise Refusal("own_profiler")

    def _after_step(self) -> None:
        if self.is_over or self.failure or self.steps is None:
            return
        try:
            if not self._all_threads and _thread.get_native_id() != self._pid:
                raise Refusal("off_main_thread")  # the deadline could not reach a profiler on this thread
            if self._is_on or (self.begin() and self._is_on):
                self.steps.mark()
                self.stepped_at = time.monotonic()
            if self.steps.count >= self._wanted_steps:
                self.end("steps")
        except BaseException as error:
            if raised_by_job(error):
                raise
            self.failure = as_refusal(error)

    def _yielding(self, original: Callable[..., Any]) -> Callable[..., Any]:
        """The job's own profiler comes first: ours stops before it starts."""

        def entrance(*arguments: Any, **options: Any) -> Any:
            if not (self._is_starting and self._thread == _thread.get_ident()):
                self._yield()
            return original(*arguments, **options)

        return entrance

    def _yield(self) -> None:
        if self.call_off():
            self.failure = self.failure or (Refusal("own_profiler") if self.began_at is None else None)
        elif self._all_threads or self._thread == _thread.get_ident():
            self.end("own_profiler")
        else:
            self.ended_by = self.ended_by or "own_profiler"  # the control thread sees this and asks for the stop
            deadline = time.monotonic() + _YIELD_WAIT_S
            while not self.is_over and time.monotonic() < deadline:
                time.sleep(0.01)

    def _at_exit(self) -> None:
        """The tracer must not outlive the interpreter."""
        if os.getpid() == self._pid:
            self.end("exit")


def distributed_info(torch: Any) -> dict[str, Any] | None:
    distributed = torch.distributed
    if not (distributed.is_available() and distributed.is_initialized()):
        return None
    rank, size = distributed.get_rank(), distributed.get_world_size()
    return {"backend": str(distributed.get_backend()), "rank": rank, "world_size": size}


def _is_compiling() -> bool:
    """A capture of the compiler at work would fill the budget at once and say nothing of the job."""
    of_this_thread = getattr(sys.modules.get("torch._guards"), "_TLS", None)
    return getattr(of_this_thread, "compile_context", None) is not None
