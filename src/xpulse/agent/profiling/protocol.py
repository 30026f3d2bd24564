"""What an agent and a server say to each other about profiles. docs/profile-page.md describes it."""

from typing import Annotated

from msgspec import Meta, Struct

from xpulse.capture.options import LARGEST_PID as LARGEST_PID
from xpulse.capture.options import MAX_PROCESSES, CaptureOptions
from xpulse.formats import wire
from xpulse.model.catalogue import Message

ORDER = "profile_order"
WINDOW = "profile_window"
CAPTURING_FACT = "profiling"  # the PIDs in a capture, whose cards may look idle
STATE_FACT = "profiler"
RESULT_PATH = "/agent/profiles/{id}/result"
FAILURE_PATH = "/agent/profiles/{id}/failure"
FUSED_PATH = "/agent/profiles/{id}/fused"  # by the profiler's `instance`
MAX_RESULT_BYTES = 8 << 30
MAX_FUSED_BYTES = 256 << 20
Pid = Annotated[int, Meta(ge=1, le=LARGEST_PID)]


class Wish(Struct, frozen=True, omit_defaults=True):
    """All that a server can ask for. The limits that protect the job are the agent's own."""

    pids: Annotated[tuple[Pid, ...], Meta(max_length=MAX_PROCESSES)] = ()
    names: Annotated[
        tuple[Annotated[str, Meta(min_length=1, max_length=255)], ...], Meta(max_length=MAX_PROCESSES)
    ] = ()
    duration_s: float = CaptureOptions.duration_s
    steps: int | None = None
    memory: bool = False
    all_threads: bool = False
    stacks_only: bool = False

    def options(self) -> CaptureOptions:
        switches = (self.memory, self.all_threads, self.stacks_only)
        return CaptureOptions(self.duration_s, self.steps, *switches, shapes=self.memory).checked()


class Order(Struct, frozen=True):
    id: wire.Identifier
    wish: Wish


class State(Struct, frozen=True, omit_defaults=True):
    """`orders` lists each order from when it is taken until the server has its outcome."""

    instance: wire.Identifier
    allows: bool = False
    orders: tuple[str, ...] = ()
    rate_hz: int | None = None  # None unless it samples continuously
    fused_every_s: float | None = None
    fused_budget_pct: float | None = None
    problems: tuple[Message, ...] = ()


class Window(Struct, frozen=True):
    """One process's sampled stacks. `stacks` is from `windows.pack`."""

    pid: Annotated[int, Meta(ge=1, lt=2**31)]
    name: Annotated[str, Meta(max_length=255)] | None
    start_ms: wire.Time
    duration_ms: Annotated[int, Meta(ge=0, le=600_000)]
    stacks: bytes
