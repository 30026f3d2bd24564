"""The parent's end of a driver's process."""

import contextlib
import pickle
import queue
import subprocess
import sys
import threading
from typing import IO

from xpulse.sources.drivers.protocol import DriverOptions, Poll, Request
from xpulse.sources.vendors import all_vendors

# -I -S with the parent's path: site packages' start-up hooks can cost more than the whole child.
_BOOTSTRAP = (
    "import gc, sys; gc.disable(); sys.path[:] = sys.argv[2:]; "
    "from xpulse.sources.drivers.child import serve; serve(sys.argv[1].removeprefix('xpulse-'))"
)
_GRACE_S = 0.25
_started_early: dict[str, subprocess.Popen[bytes]] = {}


class ProcessEnded(Exception):
    """The child closed its pipe: it crashed or was killed."""


def start_early() -> None:
    """Lets each driver's process load while this one does. It touches no card until a `DriverProcess` takes it over."""
    for vendor in all_vendors():
        if not vendor.why_absent():
            with contextlib.suppress(OSError):  # the second try will report it
                _started_early[vendor.name] = _start(vendor.name)


def _start(vendor: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _BOOTSTRAP, f"xpulse-{vendor}", *filter(None, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl+Z must not freeze it while it holds the lock that other xpulses wait for
    )


class DriverProcess:
    def __init__(self, source: str, options: DriverOptions) -> None:
        self._child = _started_early.pop(source) if source in _started_early else _start(source)
        self.pid = self._child.pid
        self.cpu_s = 0.0
        # Not a SimpleQueue: before Python 3.13, its wait can turn endless when the timeout is near 0.
        self._answers: queue.Queue[tuple[Poll, float] | None] = queue.Queue()
        threading.Thread(target=self._listen, args=(self._child.stdout,), name=f"{source}-driver", daemon=True).start()
        self._send(options)

    def ask(self, request: Request) -> None:
        self._send(request)

    def answer(self, wait_s: float) -> Poll | None:
        """None if there is none yet."""
        try:
            item = self._answers.get(timeout=max(wait_s, 0))
        except queue.Empty:
            return None
        if item is None:
            raise ProcessEnded
        poll, self.cpu_s = item
        return poll

    def stop(self) -> None:
        """Returns at once, or nearly: a process that is stuck in the kernel outlives this, as `exit_status` shows."""
        assert self._child.stdin
        with contextlib.suppress(OSError):
            self._child.stdin.close()
        for _ in range(2):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(_GRACE_S)
                return
            self._child.kill()

    def exit_status(self) -> int | None:
        return self._child.poll()

    def _send(self, item: object) -> None:
        assert self._child.stdin
        with contextlib.suppress(OSError):  # a dead child shows as the end of its answers
            self._child.stdin.write(pickle.dumps(item))
            self._child.stdin.flush()

    def _listen(self, stream: IO[bytes]) -> None:
        with stream, contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                self._answers.put(pickle.load(stream))
        self._answers.put(None)
