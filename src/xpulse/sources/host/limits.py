"""How near a process is to the limits of its control groups."""

import time
from collections.abc import Callable
from pathlib import Path

from xpulse.formats.cgroups import cpu_limits, memory_limits
from xpulse.model.metrics import CPU_THROTTLED, MEMORY_OF_LIMIT
from xpulse.sources.counters import growth

EVERY_S = 10.0  # the kernel adds up every group below to answer


class Limits:
    """A process under no limit costs nothing to read."""

    def __init__(
        self, pid: int, root: Path = Path("/"), every_s: float = EVERY_S, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._memory, self._cpu = memory_limits(pid, root), cpu_limits(pid, root)
        self.bounds = (*self._memory, *self._cpu)
        self._every_s, self._clock, self._due_s = every_s, clock, 0.0
        self._periods: list[dict[str, int]] = [{} for _ in self._cpu]
        self._metrics: dict[str, float] = {}

    def read(self) -> dict[str, float]:
        """Of several limits the tightest counts. Throttling is since the last look, so the first has none."""
        if self._clock() >= self._due_s:
            self._due_s = self._clock() + self._every_s
            shares = {MEMORY_OF_LIMIT: self._memory_shares(), CPU_THROTTLED: self._throttled_shares()}
            self._metrics = {name: 100 * max(some) for name, some in shares.items() if some}
        return self._metrics

    def _memory_shares(self) -> list[float]:
        return [used / limit.limit_bytes for limit in self._memory if (used := limit.used_bytes()) is not None]

    def _throttled_shares(self) -> list[float]:
        before, self._periods = self._periods, [limit.periods() for limit in self._cpu]
        grown = map(growth, before, self._periods)
        return [min(1, one["throttled"] / max(one["ran"], 1)) for one in grown if len(one) == 2]
