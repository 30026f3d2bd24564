"""How many events a job can afford. They swell a hundredfold at the stop, and must not get it killed for memory."""

import contextlib
import re
from pathlib import Path

from xpulse.formats.cgroups import memory_limits

_PEAK_BYTES_PER_EVENT = 3000  # about half that is measured, but the job's count of its events is an estimate
_SHARE = 0.5


def affordable_events(pid: int, sharers: int, root: Path = Path("/")) -> int | None:
    """`sharers` processes are captured at once. None if nothing is known of the memory."""
    free = free_memory_bytes(pid, root)
    return None if free is None else int(free * _SHARE / sharers / _PEAK_BYTES_PER_EVENT)


def free_memory_bytes(pid: int, root: Path = Path("/")) -> int | None:
    """What the host, or the tightest control group over the process, can still give."""
    rooms = [one.limit_bytes - used for one in memory_limits(pid, root) if (used := one.used_bytes()) is not None]
    with contextlib.suppress(OSError):
        rooms += [1024 * int(kib) for kib in re.findall(r"MemAvailable:\s*(\d+)", (root / "proc/meminfo").read_text())]
    return max(0, min(rooms)) if rooms else None
