"""What to capture, and of whom."""

import re
from dataclasses import dataclass

from xpulse.model.errors import XpulseError

MAX_DURATION_S = 300
MAX_STEPS = 1000
MAX_PROCESSES = 64
MAX_WAIT_S = 600
FEWEST_EVENTS, MOST_EVENTS = 10_000, 20_000_000
LARGEST_PID = 1 << 22
_LONGEST_NAME = 255
_SEPARATOR = re.compile(r"[,，、;；]")


@dataclass(frozen=True)
class CaptureOptions:
    duration_s: float = 2.0
    steps: int | None = None  # whole optimizer steps; `duration_s` then applies only to sampled stacks
    memory: bool = False
    all_threads: bool = False
    stacks_only: bool = False
    max_events: int = 1_000_000
    wait_s: float = 10.0  # a main thread that runs no Python for this long counts as hung
    shapes: bool = False  # for the graph of operands; they slow a step far more than allocations do

    def checked(self) -> "CaptureOptions":
        if not 0.01 <= self.duration_s <= MAX_DURATION_S:
            raise XpulseError("capture.bad_duration", value=str(self.duration_s), limit=MAX_DURATION_S)
        if self.steps is not None and not 1 <= self.steps <= MAX_STEPS:
            raise XpulseError("capture.bad_steps", value=self.steps, limit=MAX_STEPS)
        if not FEWEST_EVENTS <= self.max_events <= MOST_EVENTS:
            raise XpulseError("capture.bad_events", value=self.max_events, least=FEWEST_EVENTS, limit=MOST_EVENTS)
        if not 0.1 <= self.wait_s <= MAX_WAIT_S:
            raise XpulseError("capture.bad_wait", value=str(self.wait_s), limit=MAX_WAIT_S)
        if self.stacks_only and (self.steps or self.memory):
            raise XpulseError("capture.bad_stacks")
        return self


def parse_pids(text: str) -> tuple[int, ...]:
    words = [word for item in _items(text) for word in item.split()]
    for word in words:
        if not re.fullmatch(r"\d{1,7}", word) or not 0 < int(word) <= LARGEST_PID:
            raise XpulseError("capture.bad_pid", value=word[:40])
    return tuple(dict.fromkeys(map(int, words)))


def parse_names(text: str) -> tuple[str, ...]:
    names = _items(text)
    for name in names:
        if len(name) > _LONGEST_NAME or not name.isprintable():
            raise XpulseError("capture.bad_name", value=ascii(name[:40]))
    return tuple(dict.fromkeys(names))


def _items(text: str) -> list[str]:
    items = [item.strip() for item in _SEPARATOR.split(text) if item.strip()]
    if not items:
        raise XpulseError("capture.no_target")
    if len(items) > MAX_PROCESSES:
        raise XpulseError("capture.too_many", count=len(items), limit=MAX_PROCESSES)
    return items
