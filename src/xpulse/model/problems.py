"""What is wrong with xpulse itself. Each problem is logged when it starts, and pages show it while it lasts."""

import logging
import threading

from xpulse.model.catalogue import Message, language_of_locale

MAX_PROBLEMS = 100
_log = logging.getLogger("xpulse")


class Problems:
    def __init__(self, *, is_logged: bool = True) -> None:
        self._is_logged = is_logged
        self._open: dict[str, Message] = {}
        self._lock = threading.Lock()

    def report(self, subject: str, problem: Message) -> None:
        with self._lock:
            earlier = self._open.get(subject)
            if earlier is None and len(self._open) >= MAX_PROBLEMS:
                del self._open[next(iter(self._open))]
            self._open[subject] = problem
        if self._is_logged and (earlier is None or earlier.key != problem.key):
            _log.warning("%s", problem.render(language_of_locale()))

    def clear(self, subject: str) -> bool:
        """Whether there was one."""
        with self._lock:
            return self._open.pop(subject, None) is not None

    def current(self) -> list[Message]:
        with self._lock:
            return list(self._open.values())
