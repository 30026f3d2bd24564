"""One verdict or bundle at a time, since a large job's history takes hundreds of MiB."""

import contextlib
import threading
from collections.abc import Iterator

from xpulse.server.replies import Refusal

MOST_IN_LINE = 16  # each holds one of the 40 threads that serve every page
_WAIT_S = 30


class Turns:
    def __init__(self) -> None:
        self._line, self._turn = threading.Semaphore(MOST_IN_LINE), threading.Semaphore()

    @contextlib.contextmanager
    def take(self) -> Iterator[None]:
        with _held(self._line, 0), _held(self._turn, _WAIT_S):
            yield


@contextlib.contextmanager
def _held(places: threading.Semaphore, wait_s: float) -> Iterator[None]:
    if not places.acquire(timeout=wait_s):
        raise Refusal(503, "why.error.busy")
    try:
        yield
    finally:
        places.release()
