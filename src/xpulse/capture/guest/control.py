"""The control thread of a capture. It owns the deadline and the budget, so xpulse may die at any point."""

from __future__ import annotations

import _thread
import atexit
import contextlib
import ctypes
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import reduce
from pathlib import Path
from typing import Any

from xpulse.capture.guest.budget import EventMeter, return_memory
from xpulse.capture.guest.channel import Channel
from xpulse.capture.guest.errors import Refusal, as_refusal
from xpulse.capture.guest.main_thread import PendingCall
from xpulse.capture.guest.ranges import have_closed
from xpulse.capture.guest.recording import Recording, distributed_info
from xpulse.capture.guest.residence import Residence, capture_thread_name, residence

# The guards rest on these, most of them private.
_NEEDED = (
    "_C._current_graph_task_id",
    "_C._autograd._profiler_enabled",
    "_C.DisableTorchFunction",
    "_C._DisableTorchDispatch",
    "autograd._enable_record_function",
    "autograd.profiler._is_profiler_enabled",
    "autograd.profiler._run_on_profiler_stop",
    "autograd.profiler._prepare_profiler",
    "autograd.profiler._enable_profiler",
    "autograd.profiler._disable_profiler",
    "profiler.profile",
)
_FILE_BYTES_PER_EVENT = 400
_FEWEST_EVENTS = 1000
_SIGN_OF_LIFE_S = 0.2
_STUCK_S = 0.5
_PR_SET_NAME = 15


def record(channel: Channel, request: dict[str, Any]) -> None:
    torch, home = _usable_torch(), residence()
    turn = home.turn
    if not turn.acquire(False):
        is_stuck = home.queued_at is not None and time.monotonic() - home.queued_at > _STUCK_S
        raise Refusal("stuck" if is_stuck else "busy")
    try:
        _name_this_thread(capture_thread_name(_thread.get_native_id()))
        with _own_folder() as folder:
            trace, facts = _Control(torch, home, channel, request, folder).run()
    finally:
        _name_this_thread("xpulse")
        turn.release()
    try:  # the file has no name by now, so nothing is left behind whoever dies
        channel.send("trace", trace, **facts)
    finally:
        os.close(trace)


@contextlib.contextmanager
def _own_folder() -> Iterator[Path]:
    """Not a TemporaryDirectory: dropping its finalizer while the job exits makes Python skip the job's own."""
    folder, pid = tempfile.mkdtemp(prefix="xpulse-"), os.getpid()

    def remove() -> None:
        if os.getpid() == pid:
            shutil.rmtree(folder, ignore_errors=True)

    atexit.register(remove)
    try:
        yield Path(folder)
    finally:
        remove()
        atexit.unregister(remove)


def _usable_torch() -> Any:
    torch: Any = sys.modules.get("torch")
    if torch is None or getattr(torch.__spec__, "_initializing", False):
        raise Refusal("no_torch")
    if sys.version_info >= (3, 15) or "t" in sys.abiflags:
        raise Refusal("python_version")
    for path in _NEEDED:
        if reduce(lambda owner, name: getattr(owner, name, None), path.split("."), torch) is None:
            raise Refusal("torch_version", version=str(getattr(torch, "__version__", "?")), name=path)
    return torch


def _name_this_thread(name: str) -> None:
    ctypes.PyDLL(None).prctl(_PR_SET_NAME, name.encode(), 0, 0, 0)


class _Control:
    def __init__(self, torch: Any, home: Residence, channel: Channel, request: dict[str, Any], folder: Path) -> None:
        self._torch, self._home, self._channel, self._request = torch, home, channel, request
        self._max_events = min(request["max_events"], shutil.disk_usage(folder).free // (2 * _FILE_BYTES_PER_EVENT))
        if self._max_events < _FEWEST_EVENTS:
            raise Refusal("not_written", folder=str(folder.parent))
        self._recording = Recording(torch, home, channel, request, folder)
        self._signalled_at = 0.0

    def run(self) -> tuple[int, dict[str, Any]]:
        """An open descriptor of the trace, and the facts of the capture."""
        recording, steps = self._recording, self._recording.steps
        reason = "abandoned"
        try:
            recording.prepare()
            self._get_ready()
            self._start()
            reason = self._watch()
        finally:
            try:
                if not recording.call_off():
                    self._insist(lambda: recording.end_unless_ending(reason))
                if recording.owed_to_job is not None:
                    self._run_on_main_thread(PendingCall(lambda: True, recording.owed_to_job))
            finally:
                if steps and steps.is_hooked:
                    self._insist(steps.unhook)
                recording.release()
                return_memory()
        if recording.failure:
            raise recording.failure
        trace = recording.engine.collect(self._is_wanted)
        return os.open(trace, os.O_RDONLY), {
            "device": recording.engine.device,
            "duration_s": recording.duration_s,
            "stall_s": recording.stall_s,
            "cpu_elsewhere_s": recording.cpu_elsewhere_s,
            "ended_by": recording.ended_by,
            "ended_ns": recording.ended_ns,
            "control_thread": _thread.get_native_id(),
            "max_events": self._max_events,
            "steps": steps.count if steps else None,
            "spans": recording.collections.spans() + (steps.spans() if steps else []),
            "distributed": distributed_info(self._torch),
        }

    def _get_ready(self) -> None:
        """All that may take long comes before `ready`, so that several processes can then start together."""
        steps = self._recording.steps
        deadline = time.monotonic() + self._request["patience_s"]
        while not have_closed(self._home):
            self._pause_before(deadline, "earlier_range")
        while not self._attempt(steps.hook if steps else lambda: True):
            self._pause_before(deadline, "no_safe_moment")
        self._channel.send("ready")
        if (start := self._channel.receive(2 * self._request["patience_s"] + 30)) is None:
            raise Refusal("abandoned")
        # By the clock, not by when each rank's control thread gets the GIL, so that they begin with the same step.
        self._recording.start_at = time.monotonic() + min(1.0, start.get("at_s", 0.0) - time.time())

    def _start(self) -> None:
        recording = self._recording
        recording.start_by = time.monotonic() + self._request["patience_s"]
        while recording.began_at is None:
            if recording.failure:
                raise recording.failure
            if not recording.steps:  # else the optimizer's hook begins
                self._attempt(recording.begin)
            if recording.began_at is None:
                self._pause_before(recording.start_by, "no_step" if recording.steps else "no_safe_moment")
        sys.setprofile(None)  # PyTorch hooked this thread too

    def _watch(self) -> str:
        recording, request = self._recording, self._request
        meter = EventMeter(recording.has_shapes or request["memory"], self._max_events)
        deadline = (recording.began_at or 0.0) + request["duration_s"]
        self._channel.send("started")
        while not (recording.ended_by or recording.failure or recording.is_over):
            now = time.monotonic()
            if now >= deadline or (recording.steps and now - recording.stepped_at > request["patience_s"]):
                return "deadline"
            if meter.events >= self._max_events:
                return "events"
            if not self._channel.is_open:
                return "abandoned"
            meter.pause(self._channel.receive, deadline - now)
            self._show_life()
        return recording.ended_by or "abandoned"

    def _pause_before(self, deadline: float, reason: str) -> None:
        if not self._is_wanted() or time.monotonic() > deadline:
            raise Refusal(reason)
        time.sleep(0.002)

    def _is_wanted(self) -> bool:
        self._show_life()
        return self._channel.is_open

    def _show_life(self) -> None:
        if time.monotonic() - self._signalled_at > _SIGN_OF_LIFE_S:
            self._signalled_at = time.monotonic()
            self._channel.send("alive")

    def _insist(self, work: Callable[[], bool]) -> None:
        """For what must be undone, however long that takes."""
        while not self._attempt(work):
            self._show_life()
            time.sleep(0.002)

    def _attempt(self, work: Callable[[], bool]) -> bool:
        if self._request["all_threads"]:  # that profiler starts and stops anywhere, and the main thread may be asleep
            try:
                return work()
            except Exception as error:
                raise as_refusal(error) from None
        return self._run_on_main_thread(PendingCall(work))

    def _run_on_main_thread(self, call: PendingCall) -> bool:
        """Waits without limit and in silence, from which xpulse learns that the job hangs."""
        self._home.pending_call, self._home.queued_at = call, time.monotonic()
        while not call.queue():
            time.sleep(0.05)
        while not call.is_over:
            time.sleep(min(0.05, 0.001 + (time.monotonic() - self._home.queued_at) / 10))
        self._home.pending_call = self._home.queued_at = None
        if call.failure:
            raise call.failure
        return call.succeeded
