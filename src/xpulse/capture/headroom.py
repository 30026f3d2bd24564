"""How many events a job can afford. They swell a hundredfold at the stop, and must not get it killed for memory."""

import re
from collections.abc import Iterator
from pathlib import Path

_PEAK_BYTES_PER_EVENT = 3000  # about half that is measured, but the job's count of its events is an estimate
_SHARE = 0.5
# The folder under the cgroup root, then the limit, the use, and the part of the use that the kernel can drop.
_V2 = ("", "memory.max", "memory.current", "inactive_file")
_V1 = ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")


def affordable_events(pid: int, sharers: int, root: Path = Path("/")) -> int | None:
    """`sharers` processes are captured at once. None if nothing is known of the memory."""
    free = free_memory_bytes(pid, root)
    return None if free is None else int(free * _SHARE / sharers / _PEAK_BYTES_PER_EVENT)


def free_memory_bytes(pid: int, root: Path = Path("/")) -> int | None:
    """What the host, or the tightest control group over the process, can still give."""
    host_kib = _number(root / "proc/meminfo", "MemAvailable:")
    rooms = [*_cgroup_rooms(pid, root), *([] if host_kib is None else [host_kib * 1024])]
    return max(0, min(rooms)) if rooms else None


def _cgroup_rooms(pid: int, root: Path) -> Iterator[int]:
    for controllers, path in re.findall(r"^\d+:([^:]*):/(.*)$", _text(root / f"proc/{pid}/cgroup"), re.MULTILINE):
        if controllers and "memory" not in controllers.split(","):
            continue
        hierarchy, limit_file, use_file, droppable = _V1 if controllers else _V2
        for group in (Path(path), *Path(path).parents):  # Slurm and Kubernetes set the limit higher up
            folder = root / "sys/fs/cgroup" / hierarchy / group
            limit, use = _number(folder / limit_file), _number(folder / use_file)
            if limit is not None and use is not None:
                yield limit - use + (_number(folder / "memory.stat", droppable) or 0)


def _number(path: Path, label: str = "") -> int | None:
    found = re.search(rf"^{label}\s*(\d+)", _text(path), re.MULTILINE)
    return int(found[1]) if found else None


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
