"""What a job printed before it exited with no known error. The closing line of `xpulse run` is not the job's."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from xpulse.training.crashes.crash import Crash
from xpulse.training.recorder import QUOTE_CHARS, Recorder
from xpulse.training.run import place_at

CLOSING = "xpulse run: exit status"
_OURS = "xpulse run: "
_LINES = 3
_LOOK_BACK = 20
_MESSAGE_CHARS = 200


class LastWords:
    def __init__(self) -> None:
        self._lines: deque[tuple[int, str]] = deque(maxlen=_LINES)

    def keep(self, lines: Sequence[str], numbers: Sequence[int], end: int) -> None:
        """The last few of `lines[:end]`. Most lines are never parsed, so they are taken a block at a time."""
        for at in range(max(0, end - _LOOK_BACK), end):
            if lines[at].startswith(_OURS):
                self._lines.clear()
            elif text := lines[at][:QUOTE_CHARS].strip():
                self._lines.append((numbers[at], text))

    def quoted_in(self, crash: Crash, log: Recorder) -> Crash:
        """A reading or a progress bar explains no exit, so only what follows the last of them counts."""
        trained_to = max((table.last.get("line", 0) for table in log.launch.tables.values()), default=0)
        said = [(number, text) for number, text in self._lines if number > trained_to]
        if not said:
            return crash
        texts = [text for _, text in said]
        while len(texts) > 1 and len(" | ".join(texts)) > _MESSAGE_CHARS:
            del texts[0]
        return replace(crash, detail="exit", message=" | ".join(texts), place=place_at(log.file, *said[-1]))
