"""Runs the hub's periodic work."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator

from xpulse.model.errors import XpulseError
from xpulse.server.hub import Chore, Hub

_log = logging.getLogger("xpulse")


@contextlib.contextmanager
def running_chores(hub: Hub) -> Iterator[Callable[[], None]]:
    """Gives a function that starts those added since."""
    stop = threading.Event()
    threads: list[threading.Thread] = []

    def start_new() -> None:
        for chore in hub.chores[len(threads) :]:
            threads.append(thread := threading.Thread(target=_repeat, args=(chore, hub, stop), daemon=True))
            thread.start()

    start_new()
    try:
        yield start_new
    finally:
        stop.set()
        hub.workers.close()
        for close in hub.on_stop:
            close()
        deadline = time.monotonic() + 10
        for thread in threads:
            thread.join(timeout=max(0, deadline - time.monotonic()))


def _repeat(chore: Chore, hub: Hub, stop: threading.Event) -> None:
    subject, has_crashed = f"chore {id(chore)}", False
    while not stop.is_set():
        try:
            chore.work()
            hub.problems.clear(subject)
        except XpulseError as error:
            if not stop.is_set() and error.message not in hub.problems.current():
                hub.problems.report(subject, error.message)
        except Exception:  # the next round may well work, and the others must go on
            if not has_crashed:
                _log.exception("background work failed")
            has_crashed = True
        stop.wait(chore.every_s)
