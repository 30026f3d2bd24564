"""Keeps a range that was opened in one capture from closing in the next.

PyTorch then writes the end time into freed memory, which may by now be a gradient. Closing between captures is
harmless. So ranges that Python can reach are closed right after the stop, the next capture waits for those that are
about to close, and any other rules out further captures.
"""

from __future__ import annotations

import gc
import json
import mmap
import re
import sys
import time
import weakref
from collections.abc import Iterable
from pathlib import Path
from types import FrameType
from typing import Any

from xpulse.capture.guest.errors import Refusal
from xpulse.capture.guest.residence import Residence

CANARY = "<xpulse stop>"  # left open on purpose, to learn whether this PyTorch marks open ranges at all
_MARK = b'"finished": false'
_NOT_A_RANGE = re.compile(rb'"cat":\s*"(python_function|cpu_instant_event)"')
_NAME = re.compile(rb'"name":\s*("(?:[^"\\]|\\["\\/bfnrt])*")')
_TIMES = re.compile(rb'"tid":\s*(\d+),\s*"ts":\s*([\d.]+),\s*"dur":\s*([\d.]+)')
_ENTRY = re.compile(rb'autograd/profiler\.py\(\d+\): __enter__",\s*"pid":\s*\d+,\s*' + _TIMES.pattern + rb"([^}]*)")
_ENDED_BY_A_FUTURE = "rpc_"  # and so may outlive their annotation
# Where Python runs inside a range that C++ holds.
_INSIDE_RANGE = re.compile(
    r"/torch/(autograd/function\.py|_ops\.py|library\.py|(_dynamo|_functorch|_inductor|_library|_higher_order_ops)/)"
)
# These end on other threads within a step. A receive is not among them: it waits as long as its peer likes.
_ENDS_SOON = re.compile(r"(gloo|nccl|hccl|ucc|mpi):(?!recv|send)|aten::|c10d::|autograd::|record_param_comms")
_SAVED_TENSOR_HOOKS = ("pack_hook", "pack_to_cpu")
_QUIET_S = 5.0


class _Sentinel:
    """Hung on a frame as its trace function, it dies when the frame does, and keeps nothing alive itself."""

    def __call__(self, *_: object) -> None:
        return None


def instances_of(*classes: type) -> list[Any]:
    """`gc.get_objects` would also seize tuples that other threads are still building, which makes them fail."""
    family = list(classes)
    for member in family:
        children: list[type] = type.__subclasses__(member)
        family.extend(child for child in children if child not in family)
    return [found for found in gc.get_referrers(*family) if issubclass(type(found), classes)]


def close_annotations(torch: Any) -> set[str]:
    """Ends every `record_function`. Ending one twice does nothing, so the job's own `__exit__` stays harmless."""
    names = set()
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        for annotation in instances_of(torch.autograd.profiler.record_function):
            if getattr(annotation, "record", None) is not None:
                torch.ops.profiler._record_function_exit._RecordFunction(annotation.record)
                names.add(annotation.name)
    return names


def is_inside_operator() -> bool:
    """Checkpointing and offloading run Python in the middle of one. Such a hook is over in a moment."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_name not in _SAVED_TENSOR_HOOKS:
        frame = frame.f_back
    return frame is not None


def watch_frames(innermost: Iterable[FrameType]) -> list[Any]:
    """For each thread, a weak reference that dies once the thread has left the ranges that C++ holds around it."""
    watched = []
    for start in innermost:
        holder = None
        frame: FrameType | None = start
        while frame is not None:
            if _INSIDE_RANGE.search(frame.f_code.co_filename) or frame.f_code.co_name == "__torch_dispatch__":
                holder = frame
            frame = frame.f_back
        if holder is not None:
            holder.f_trace = holder.f_trace or _Sentinel()
            watched.append(weakref.ref(holder.f_trace))
    return watched


def unfinished_in(trace: Path, *, but_for_annotations: bool = False) -> set[str]:
    """Other threads run on during the stop, and may end an annotation before `close_annotations` learns its name."""
    names = set()
    with trace.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        entries = _entries_in(text) if but_for_annotations else []
        at = text.find(_MARK)
        while at >= 0:
            event = text[max(0, text.rfind(b'"cat":', 0, at)) : at]
            if not _NOT_A_RANGE.match(event):
                quoted = _NAME.search(event)
                name = json.loads(quoted[1].decode(errors="replace"), strict=False) if quoted else "?"
                if name == CANARY or name.startswith(_ENDED_BY_A_FUTURE) or not _began_in(entries, event):
                    names.add(name)
            at = text.find(_MARK, at + 1)
    return names


def _entries_in(text: mmap.mmap) -> list[tuple[bytes, float, float]]:
    """The thread, start and length of each `record_function.__enter__` that returned."""
    return [(one[1], float(one[2]), float(one[3])) for one in _ENTRY.finditer(text) if _MARK not in one[4]]


def _began_in(entries: list[tuple[bytes, float, float]], event: bytes) -> bool:
    if (own := _TIMES.search(event)) is None:
        return False
    return any(thread == own[1] and 0 <= float(own[2]) - began <= length for thread, began, length in entries)


def remember(home: Residence, unfinished: set[str], closed: set[str], watched: list[Any]) -> None:
    if CANARY not in unfinished:  # nothing is known, so allow for all that can be
        home.watched_frames, home.quiet_until = watched, time.monotonic() + _QUIET_S
        return
    remaining = unfinished - closed - {CANARY}
    home.watched_frames = watched if remaining else []
    home.quiet_until = 0.0
    for name in sorted(remaining):
        ends_soon = _ENDS_SOON.match(name)
        if ends_soon and (ends_soon[1] or not watched):
            home.quiet_until = time.monotonic() + _QUIET_S
        elif not watched or name.partition(":")[2].startswith(("recv", "send")):
            home.open_range = name


def have_closed(home: Residence) -> bool:
    if home.open_range is not None:
        raise Refusal("open_range", name=home.open_range)
    return time.monotonic() >= home.quiet_until and all(frame() is None for frame in home.watched_frames)
