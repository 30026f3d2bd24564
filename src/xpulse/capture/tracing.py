"""xpulse's side of one process's trace: the way in, the conversation, and what to say of the result."""

import time
from collections.abc import Callable
from pathlib import Path

from xpulse.capture.headroom import affordable_events
from xpulse.capture.link import Link, Word, call_armed
from xpulse.capture.manifest import ProcessCapture
from xpulse.capture.options import FEWEST_EVENTS, MAX_DURATION_S, CaptureOptions
from xpulse.capture.process import Process, denial, printable
from xpulse.capture.sampling import dump_stacks
from xpulse.capture.trace_file import Contents, copy_trace
from xpulse.model.catalogue import Message, has, message
from xpulse.model.errors import XpulseError

_PATIENCE = 6  # times `wait_s`, for a job that is alive but not yet at a safe point or the end of a step
_STOP_WAIT_S = 900.0  # the job cannot speak while it stops and exports
_BUSY_SHARE = 0.1
_FEWEST_KERNELS_PER_LAUNCH = 0.9


def trace(
    process: Process,
    options: CaptureOptions,
    folder: Path,
    sharers: int,
    await_start: Callable[[], float],
    at_stop: Callable[[], None],
) -> ProcessCapture:
    """`await_start` is called once the job is ready, and gives the time at which to begin."""
    affordable = affordable_events(process.pid, sharers)
    if affordable is not None and affordable < FEWEST_EVENTS:
        raise XpulseError("capture.unsafe.low_memory", pid=process.pid)
    with _ready_link(process, options, min(options.max_events, affordable or options.max_events)) as link:
        link.send(want="start", at_s=await_start())
        await_word(link, "started", options.wait_s * _PATIENCE)
        facts = await_word(link, "trace", options.wait_s * 3, at_stop)
        target = folder / f"{process.pid}.trace.json.gz"
        contents = Contents()
        if link.descriptor is not None:
            contents = copy_trace(link.descriptor, target, facts, process.inner_pid())
    if problem := _problem_with(contents, facts, options):
        target.unlink(missing_ok=True)
        raise XpulseError(problem, pid=process.pid)
    rank = (facts.distributed or {}).get("rank")
    stall_s = facts.stall_s + link.held_s
    return ProcessCapture(
        pid=process.pid,
        name=process.name,
        rank=rank if isinstance(rank, int) else None,
        kind="trace",
        file=target.name,
        route=link.route,
        duration_s=facts.duration_s,
        steps=facts.steps,
        stall_s=stall_s,
        notes=[message("capture.note.stall", duration_s=facts.duration_s, stall_s=stall_s), *_notes(facts, contents)],
    )


def _ready_link(process: Process, options: CaptureOptions, max_events: int) -> Link:
    deadline = time.monotonic() + options.wait_s
    while True:
        link = enter(process, options)
        try:
            link.send(
                want="trace",
                duration_s=MAX_DURATION_S if options.steps else options.duration_s,
                steps=options.steps,
                memory=options.memory,
                shapes=options.shapes,
                all_threads=options.all_threads,
                max_events=max_events,
                patience_s=options.wait_s * _PATIENCE,
            )
            await_word(link, "ready", options.wait_s)
        except XpulseError as error:
            link.close()
            # Another capture may be just finishing.
            if error.message.key not in ("capture.job.busy", "capture.job.stuck") or time.monotonic() > deadline:
                raise
            time.sleep(0.1)
        else:
            return link


def enter(process: Process, options: CaptureOptions) -> Link:
    if link := call_armed(process, options.wait_s):
        return link
    if process.has_torch() is None:
        raise denial(process)
    if not process.has_torch():
        raise XpulseError("capture.job.no_torch", pid=process.pid)
    wake = options.all_threads and _main_thread_waits_in_python(process)
    if not wake and not _main_thread_moves(process, options.wait_s):
        raise XpulseError("capture.job.unresponsive", pid=process.pid, wait_s=options.wait_s)
    from xpulse.capture.attach.injection import inject  # Linux only

    return inject(process, options.wait_s, wake)


def _main_thread_moves(process: Process, wait_s: float) -> bool:
    """A blocked thread would never run our code, so nothing is put into it."""
    deadline, first = time.monotonic() + wait_s, process.main_thread_activity()
    while process.main_thread_activity() == first:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True


def _main_thread_waits_in_python(process: Process) -> bool:
    """As in `Thread.join`. Python's own locks can be woken safely, and then run what is queued."""
    try:
        stacks = dump_stacks(process.pid).threads.get("MainThread", {})
    except XpulseError:
        return False
    return any(stack[-1][1].endswith("/threading.py") for stack in stacks)


def await_word(link: Link, event: str, silence_s: float, at_stop: Callable[[], None] = lambda: None) -> Word:
    pid, deadline = link.process.pid, time.monotonic() + 3 * _STOP_WAIT_S
    while (word := link.receive(silence_s)) and time.monotonic() < deadline:
        if word.event == event:
            return word
        if word.event == "refused":
            key = "capture.exited" if word.reason == "exited" else f"capture.job.{word.reason}"
            params = {name: value and printable(value[:300]) for name, value in word.params.items()}
            raise XpulseError(key if has(key) else "capture.job.failed", **{**params, "pid": pid})
        if word.event == "stopping":
            silence_s = _STOP_WAIT_S
            at_stop()
    key = "capture.job.stuck" if event == "trace" else "capture.job.unresponsive"
    raise XpulseError(key, pid=pid, wait_s=silence_s)


def _problem_with(contents: Contents, facts: Word, options: CaptureOptions) -> str | None:
    if not contents.is_whole:
        return "capture.cut_off"
    if contents.operators:
        return None
    if not options.all_threads and facts.cpu_elsewhere_s > _BUSY_SHARE * facts.duration_s + 0.05:
        return "capture.job.off_main_thread"
    return "capture.no_operators" if facts.device != "npu" else "capture.empty"


def _notes(facts: Word, contents: Contents) -> list[Message]:
    notes = []
    if facts.ended_by in ("events", "own_profiler", "fork"):
        notes.append(message(f"capture.note.ended_by_{facts.ended_by}", events=facts.max_events))
    if facts.steps is not None and facts.ended_by != "steps":
        notes.append(message("capture.note.fewer_steps", steps=facts.steps))
    if facts.device == "cuda" and not contents.kernels:
        notes.append(message("capture.note.no_kernels"))
    elif contents.kernels < _FEWEST_KERNELS_PER_LAUNCH * contents.launches:
        notes.append(message("capture.note.lost_kernels", kernels=contents.kernels, launches=contents.launches))
    return notes
