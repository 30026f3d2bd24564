"""How many events a job can afford. They swell a hundredfold at the stop, and must not get it killed for memory."""

from pathlib import Path

from xpulse.formats.cgroups import free_memory_bytes

_PEAK_BYTES_PER_EVENT = 3000  # about half that is measured, but the job's count of its events is an estimate
_SHARE = 0.5


def affordable_events(pid: int, sharers: int, root: Path = Path("/")) -> int | None:
    """`sharers` processes are captured at once. None if nothing is known of the memory."""
    free = free_memory_bytes(pid, root)
    return None if free is None else int(free * _SHARE / sharers / _PEAK_BYTES_PER_EVENT)
