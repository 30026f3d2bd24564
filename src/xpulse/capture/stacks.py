"""Sampled Python stacks, and their file in a capture's folder."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import msgspec

from xpulse.capture.manifest import Route, read_stored
from xpulse.formats.json_text import dumps

Frame = tuple[str, str, int]  # function, file, line
_OURS = "<xpulse"
_LARGEST_BYTES = 256 << 20
_Nanoseconds = Annotated[int, msgspec.Meta(ge=0, le=10**16)]


@dataclass
class Stacks:
    """For each thread, the nanoseconds spent in each stack, outermost frame first. Waiting counts too."""

    route: Route
    duration_ns: int = 0
    threads: dict[str, dict[tuple[Frame, ...], int]] = field(default_factory=dict)

    def add(self, thread: str, frames: Iterable[Frame], ns: int) -> None:
        stack = tuple(frames)
        if stack and not stack[0][1].startswith(_OURS):
            seen = self.threads.setdefault(thread, {})
            seen[stack] = seen.get(stack, 0) + ns

    def folded(self) -> dict[str, int]:
        lines: dict[str, int] = {}
        for thread, stacks in self.threads.items():
            for stack, ns in stacks.items():
                names = [thread, *(f"{function} ({file}:{line})" for function, file, line in stack)]
                key = ";".join(" ".join(name.replace(";", ",").split()) for name in names)
                lines[key] = lines.get(key, 0) + ns
        return lines


class _Stored(msgspec.Struct):
    route: Route
    duration_ns: _Nanoseconds
    stacks: list[tuple[str, tuple[Frame, ...], _Nanoseconds]]


def write_stacks(path: Path, stacks: Stacks) -> None:
    rows = [(thread, stack, ns) for thread, seen in stacks.threads.items() for stack, ns in seen.items()]
    path.write_text(dumps({"route": stacks.route, "duration_ns": stacks.duration_ns, "stacks": rows}), encoding="utf-8")


def read_stacks(path: Path) -> Stacks:
    stored = read_stored(path, _Stored, _LARGEST_BYTES)
    stacks = Stacks(stored.route, stored.duration_ns)
    for row in stored.stacks:
        stacks.add(*row)
    return stacks
