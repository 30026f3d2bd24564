"""Heavy work runs in a process of its own, so that it never holds up ingest and its memory goes back afterwards."""

import asyncio
import contextlib
import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from xpulse.agent.child import child_command, when_parent_ends
from xpulse.formats.cgroups import free_memory_bytes
from xpulse.model.errors import XpulseError

T = TypeVar("T")
_MOST_AT_ONCE = 2
_MOST_WAITING = 32
_LEAST_BYTES = 2 << 30


class Workers:
    """`function` must be importable, and it, its arguments and its result must pickle. Its errors come back."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_MOST_AT_ONCE, "worker")
        self._children: set[subprocess.Popen[bytes]] = set()
        self._waiting = 0
        self._is_closed = False

    async def run(self, function: Callable[..., T], *arguments: Any, timeout_s: float = 1800) -> T:
        """Waits its turn: for work that users ask for."""
        if self._waiting >= _MOST_WAITING:
            raise XpulseError("server.worker_queue_full")
        self._waiting += 1
        try:
            job = self._pool.submit(self.run_now, function, *arguments, timeout_s=timeout_s)
            return await asyncio.wrap_future(job)
        finally:
            self._waiting -= 1

    def run_now(self, function: Callable[..., T], *arguments: Any, timeout_s: float = 1800) -> T:
        """Blocks, and takes no turn: for background threads, each of which runs one at a time."""
        if self._is_closed:
            raise XpulseError("server.worker_died", status=None)
        pipe = subprocess.PIPE
        with subprocess.Popen(child_command(__name__), stdin=pipe, stdout=pipe, start_new_session=True) as child:
            assert child.stdin and child.stdout
            self._children.add(child)
            deadline = threading.Timer(timeout_s, child.kill)
            deadline.start()
            try:
                pickle.dump((function, arguments), child.stdin)
                child.stdin.flush()
                result, error = pickle.load(child.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                with contextlib.suppress(OSError):
                    child.stdin.close()
                raise XpulseError("server.worker_died", status=child.wait()) from None
            finally:
                deadline.cancel()
                self._children.discard(child)
        if error:
            raise error
        return result  # type: ignore[no-any-return]

    def close(self) -> None:
        self._is_closed = True
        self._pool.shutdown(wait=False, cancel_futures=True)
        for child in list(self._children):
            child.kill()


def _cap_memory() -> None:
    """A huge trace must fail here, before it crowds out a job on the same machine."""
    if sys.platform == "linux" and (free := free_memory_bytes(os.getpid())) is not None:
        import resource

        cap, (soft, hard) = max(_LEAST_BYTES, free // 2), resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY or cap < soft:
            resource.setrlimit(resource.RLIMIT_DATA, (cap, hard))


def main() -> None:
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a stray print must not land among the results
    with contextlib.suppress(OSError):  # if memory runs out, the kernel takes this before a job or the server
        Path("/proc/self/oom_score_adj").write_text("1000")
    if hasattr(os, "nice"):
        os.nice(15)
    _cap_memory()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start a thread for each of a node's cores
    function, arguments = pickle.load(sys.stdin.buffer)
    when_parent_ends(lambda: os._exit(1))
    try:
        outcome = pickle.dumps((function(*arguments), None))
    except MemoryError as error:
        error.__traceback__ = None  # whose frames hold what filled the memory
        outcome = pickle.dumps((None, XpulseError("files.out_of_memory")))
    except Exception as error:
        if not isinstance(error, XpulseError | OSError) and type(error).__module__ != "sqlite3":
            traceback.print_exc()
        outcome = pickle.dumps((None, error))
    with results:
        results.write(outcome)
