"""Copies a job's trace into the capture's folder: without our own frames, and with what PyTorch leaves out.

It is edited as text, since parsing it twice would take longer than the capture did.
"""

import gzip
import json
import os
import re
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from xpulse.capture.link import Word

_CHUNK_BYTES = 1 << 22
_LARGEST_BYTES = 16 << 30
_EVENTS_BEGIN = re.compile(rb'"traceEvents"\s*:\s*\[|\A\s*\[')
_PROPER_END = re.compile(rb'\]\s*(,\s*"\w+"\s*:[^\[\]{}]*)*\}\s*\Z|\}\s*\]\s*\Z')
_BASE_TIME = re.compile(rb'"baseTimeNanoseconds"\s*:\s*(\d{1,20})')
_EVENT_OPENS = b"\n  {\n"  # as Kineto lays them out
_OUR_THREAD = re.compile(rb'"name": "thread (\d+) \(xpulse-\1\)"')
_TIMES = re.compile(rb'("ts": (\d+\.?\d*),\s*"dur": )(\d+\.?\d*)')


@dataclass
class Contents:
    operators: int = 0
    launches: int = 0
    kernels: int = 0
    is_whole: bool = False  # not cut off, as by a full disk


def copy_trace(descriptor: int, target: Path, facts: Word, inner_pid: int) -> Contents:
    contents = Contents()
    about = os.fstat(descriptor)
    if not stat.S_ISREG(about.st_mode) or about.st_size > _LARGEST_BYTES:
        return contents
    base = _BASE_TIME.search(os.pread(descriptor, _CHUNK_BYTES, 0))
    base_ns = int(base[1]) if base else 0
    with gzip.open(target, "wb", compresslevel=1) as copy:
        for number, chunk in enumerate(_chunks(descriptor, about.st_size)):
            contents.operators += chunk.count(b'"cpu_op"')
            contents.launches += chunk.count(b'LaunchKernel"') + chunk.count(b"LaunchKernelEx")
            contents.kernels += chunk.count(b'"cat": "kernel"')
            tidied = _tidied(chunk, facts, base_ns)
            copy.write(tidied if number else _with_additions(tidied, facts, inner_pid, base_ns))
    contents.is_whole = bool(_PROPER_END.search(os.pread(descriptor, 4096, max(0, about.st_size - 4096))))
    return contents


def _chunks(descriptor: int, size: int) -> Iterator[bytes]:
    """Cut between events where the layout shows them."""
    offset = 0
    while offset < size and (chunk := os.pread(descriptor, _CHUNK_BYTES, offset)):
        if offset + len(chunk) < size and (cut := chunk.rfind(_EVENT_OPENS)) > 0:
            chunk = chunk[:cut]
        offset += len(chunk)
        yield chunk


def _tidied(chunk: bytes, facts: Word, base_ns: int) -> bytes:
    def ended_at_the_stop(times: re.Match[bytes]) -> bytes:
        left_us = max(0.0, (facts.ended_ns - base_ns) / 1000 - float(times[2]))
        return times[1] + b"%.3f" % min(left_us, float(times[3]))

    marks = [b'"name": "<xpulse', b'"tid": %d,' % facts.control_thread]
    # Kineto still lists the threads of earlier captures. Their ids may be the job's by now, so only the labels go.
    for label in _OUR_THREAD.finditer(chunk):
        marks += [label[0], b'"sort_index": %s\n' % label[1]]
    for ours in dict.fromkeys(marks):
        chunk = _edited(chunk, ours, lambda _: b"")
    # PyTorch stretches a range that was still open over the whole stall that follows.
    return _edited(chunk, b'"finished": false', lambda event: _TIMES.sub(ended_at_the_stop, event, 1))


def _edited(chunk: bytes, word: bytes, edit: Callable[[bytes], bytes]) -> bytes:
    """With `edit` applied to each event that holds `word`."""
    parts, done, searched = [], 0, 0
    while (found := chunk.find(word, searched)) >= 0:
        begin, end = chunk.rfind(_EVENT_OPENS, searched, found), chunk.find(_EVENT_OPENS, found)
        searched = end = len(chunk) if end < 0 else end
        if begin >= 0 and chunk[begin:end].rstrip().endswith(b"},"):
            parts += [chunk[done:begin], edit(chunk[begin:end])]
            done = end
    return b"".join([*parts, chunk[done:]])


def _with_additions(head: bytes, facts: Word, inner_pid: int, base_ns: int) -> bytes:
    begin = _EVENTS_BEGIN.search(head)
    if begin is None or head[begin.end() :].lstrip().startswith(b"]"):
        return head
    is_bare_list = not begin[0].startswith(b'"')  # Ascend's, which gives times since 1970 as strings
    events = []
    for name, thread, began_ns, ended_ns in facts.spans:
        whole, part = divmod(began_ns - base_ns, 1000)
        start = f'"{whole}.{part:03}"' if is_bare_list else f"{whole}.{part:03}"
        events.append(
            f'\n{{"ph": "X", "cat": "user_annotation", "name": {json.dumps(name)}, "pid": {inner_pid}, '
            f'"tid": {thread}, "ts": {start}, "dur": {(ended_ns - began_ns) / 1000}}},'
        )
    has_rank = facts.distributed and not is_bare_list and b'"distributedInfo"' not in head
    rank = f'"distributedInfo": {json.dumps(facts.distributed)}, ' if has_rank else ""
    return head[: begin.start()] + rank.encode() + begin[0] + "".join(events).encode() + head[begin.end() :]
