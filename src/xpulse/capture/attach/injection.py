"""Asks the job's interpreter to run a few lines at its next safe point. They start a thread, which calls us back."""

import fcntl
import mmap
import os
import platform
import re
import secrets
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from xpulse.capture.attach import first_handler
from xpulse.capture.attach.borrowing import Borrowed, NotNow
from xpulse.capture.attach.cpus import CPUS, Cpu
from xpulse.capture.attach.ptrace import Memory
from xpulse.capture.attach.rendezvous import accept_from, listening_for
from xpulse.capture.attach.symbols import Image, images
from xpulse.capture.bundle import program
from xpulse.capture.link import Link
from xpulse.capture.process import Process, denial
from xpulse.model.errors import XpulseError

_GLIBC = re.compile(r"/libc(\.so\.6|-2\.\d+\.so)$")
_NEWEST_PYTHON = 0x030E
_OPENING_BYTES = 1024

# An exception that escaped these lines would end the job, so they are few, and the work is another thread's.
# That thread's frame needs our name, by which traces and stacks drop it: PyTorch gives a sleeping thread no id.
# They run among the script's globals, where `compile` may be anything (in nanoGPT it is True).
_OPENING = """\
try: __import__('_thread').start_new_thread(
    exec, (__import__('builtins').compile({thread!r}, '<xpulse thread>', 'exec'), {{}}))
except RuntimeError: pass
"""
_THREAD = """\
try:
    import ctypes
    text = ctypes.string_at({text_at})
    ctypes.CDLL(None).munmap(ctypes.c_void_p({start}), ctypes.c_size_t({size}))
    exec(compile(text, '<xpulse injected>', 'exec'), {{}})
except Exception: pass
"""


@dataclass(frozen=True)
class _Functions:
    mmap: int
    add_pending_call: int
    run_string: int
    libc_code_end: int


def inject(process: Process, wait_s: float, wake: bool = False) -> Link:
    """Raises `capture.unsafe.*` if the job cannot be entered safely, and is then as it was."""
    cpu = CPUS.get(platform.machine())
    if cpu is None:
        raise XpulseError("capture.unsafe.cpu", pid=process.pid, cpu=platform.machine())
    token = secrets.token_hex(16)
    try:
        functions = _find_functions(process, cpu)
        if not (first_handler.has_handler(process) or first_handler.can_install(process, cpu, functions.libc_code_end)):
            raise XpulseError("capture.unsafe.no_thread", pid=process.pid)
        with _our_turn(process, wait_s), listening_for(process) as (listener, address):
            text = program("visit", f"call_back({address!a}, {token!a})").encode()
            with ThreadPoolExecutor(1) as tracer:  # the kernel lets the job go when this thread ends
                held_s = tracer.submit(_queue, process, cpu, functions, text, wake).result()
            connection = accept_from(listener, process, wait_s)
    except PermissionError:
        raise denial(process) from None
    except (OSError, NotNow) as error:
        if not process.is_alive():
            raise XpulseError("capture.exited", pid=process.pid) from None
        raise XpulseError("capture.unsafe.not_now", pid=process.pid, detail=str(error) or None) from None
    if connection is None:
        raise XpulseError("capture.job.unresponsive", pid=process.pid, wait_s=wait_s)
    return Link(process, connection, "ptrace", token, held_s).greeted(wait_s)


def _find_functions(process: Process, cpu: Cpu) -> _Functions:
    maps, memory = process.maps(), Memory(process.pid)
    if not maps:
        raise PermissionError
    executable = str(Path(f"/proc/{process.pid}/exe").readlink()).removesuffix(" (deleted)")
    mapped = images(maps)
    # In the dynamic linker's order: a Python built into the program hides any libpython loaded later.
    pythons = [start for path, start in mapped if path == executable]
    pythons += [start for path, start in mapped if "/libpython3" in path]
    python = _exporting(memory, pythons, "Py_AddPendingCall")
    libc = _exporting(memory, [start for path, start in mapped if _GLIBC.search(path)], "mmap")
    if python is None or python.machine != cpu.elf_machine or not _is_supported(python):
        raise XpulseError("capture.job.python_version", pid=process.pid)
    if libc is None:
        raise XpulseError("capture.unsafe.not_glibc", pid=process.pid)
    found = [libc.find("mmap"), python.find("Py_AddPendingCall"), python.find("PyRun_SimpleString")]
    if None in found:
        raise XpulseError("capture.job.python_version", pid=process.pid)
    return _Functions(*filter(None, [*found, libc.code_end]))


def _exporting(memory: Memory, starts: list[int], name: str) -> Image | None:
    return next((image for start in starts if (image := Image.at(memory, start)) and image.find(name)), None)


def _is_supported(python: Image) -> bool:
    if not python.find("PyConfig_InitPythonConfig") or python.find("_Py_MergeZeroLocalRefcount"):
        return False  # before 3.8, or free-threaded
    version_at = python.find("Py_Version")  # from 3.11
    return version_at is None or python.memory.unpack("<Q", version_at)[0] >> 16 <= _NEWEST_PYTHON


@contextmanager
def _our_turn(process: Process, wait_s: float) -> Iterator[None]:
    """Python 3.11 spins for ever if a call is queued while one of a running capture's is under way."""
    lock = os.open(f"/proc/{process.pid}", os.O_RDONLY)
    try:
        deadline = time.monotonic() + wait_s
        while not _try_lock(lock) or process.is_being_captured():
            if time.monotonic() > deadline:
                raise XpulseError("capture.job.busy", pid=process.pid)
            time.sleep(0.02)
        yield
    finally:
        os.close(lock)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _queue(process: Process, cpu: Cpu, functions: _Functions, text: bytes, wake: bool) -> float:
    if not first_handler.has_handler(process):
        first_handler.install(process, functions.libc_code_end)
    thread = Borrowed(process.pid, process.inner_pid(), cpu)
    try:
        if not process.is_alive():  # the PID may have changed hands since we looked
            raise NotNow
        size = _OPENING_BYTES + len(text) + 1
        access, kind = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        start = thread.call(functions.mmap, [0, size, access, kind, -1, 0])
        if start is None or start <= 0:
            raise NotNow
        opening = _OPENING.format(thread=_THREAD.format(text_at=start + _OPENING_BYTES, start=start, size=size))
        thread.memory.write(start, opening.encode().ljust(_OPENING_BYTES, b"\0") + text)
        thread.call(
            functions.add_pending_call,
            [functions.run_string, start],
            is_clear=lambda: not process.is_being_captured(),  # a client that our lock does not reach
            wake=wake,
        )
        return thread.held_s
    finally:
        with suppress(ProcessLookupError):
            thread.release()
