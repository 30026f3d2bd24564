"""The limits that control groups put on a process. They kill and throttle a job while its host looks idle."""

import os
import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_NO_LIMIT_BYTES = 2**60  # the first version spells "none" as a number near 2**63


class MemoryLimit(NamedTuple):
    group: Path
    limit_bytes: int

    def used_bytes(self) -> int | None:
        """Without the page cache, which fills any limit and is given back. Shared memory is not in it, and counts."""
        used, prefix = _number(_text(self.group / "memory.current")), ""
        if used is None:
            used, prefix = _number(_text(self.group / "memory.usage_in_bytes")), "total_"
        stat = _text(self.group / "memory.stat")
        cached = sum(_number(stat, f"{prefix}{age}_file ") or 0 for age in ("active", "inactive"))
        return None if used is None else max(0, used - cached)


class CpuLimit(NamedTuple):
    group: Path
    cores: float

    def periods(self) -> dict[str, int]:
        """Counters of the scheduler's periods in which the group `ran`, and in which it was `throttled`."""
        stat = _text(self.group / "cpu.stat")
        counts = {"ran": _number(stat, "nr_periods "), "throttled": _number(stat, "nr_throttled ")}
        return {name: count for name, count in counts.items() if count is not None}


def memory_limits(pid: int | str, root: Path = Path("/")) -> list[MemoryLimit]:
    """`pid` may be "self". `root` is where /proc and /sys are."""
    limits = (
        (group, _number(_text(group / "memory.max") or _text(group / "memory.limit_in_bytes")))
        for group in _groups(pid, "memory", root)
    )
    return [MemoryLimit(group, limit) for group, limit in limits if limit and limit < _NO_LIMIT_BYTES]


def free_memory_bytes(pid: int, root: Path = Path("/")) -> int | None:
    """What the host, or the tightest control group over the process, can still give."""
    rooms = [one.limit_bytes - used for one in memory_limits(pid, root) if (used := one.used_bytes()) is not None]
    rooms += [1024 * int(kib) for kib in re.findall(r"MemAvailable:\s*(\d+)", _text(root / "proc/meminfo"))]
    return max(0, min(rooms)) if rooms else None


def cpu_limits(pid: int | str, root: Path = Path("/")) -> list[CpuLimit]:
    found = []
    for group in _groups(pid, "cpu", root):
        said = _text(group / "cpu.max") or f"{_text(group / 'cpu.cfs_quota_us')} {_text(group / 'cpu.cfs_period_us')}"
        if share := re.fullmatch(r"(\d{1,20})\s+([1-9]\d{0,19})\s*", said):
            found.append(CpuLimit(group, int(share[1]) / int(share[2])))
    return found


def _groups(pid: int | str, controller: str, root: Path) -> list[Path]:
    """The process's group and those above it, since Slurm and Kubernetes set the limit higher up."""
    groups, our_lines = [], _text(root / "proc/self/cgroup").splitlines()
    for line in _text(root / f"proc/{pid}/cgroup").splitlines():
        found = re.fullmatch(r"\d+:([^:]*):/(.*)", line)
        if found and (not found[1] or controller in found[1].split(",")):
            top, own = root / "sys/fs/cgroup" / found[1], PurePosixPath(found[2])
            # In a container the top is the container's own group, which says nothing of a process outside it.
            if line in our_lines or (".." not in own.parts and os.access(top / own, os.F_OK)):
                groups += [top / folder for folder in (own, *own.parents)]
    return groups


def _number(text: str, label: str = "") -> int | None:
    found = re.search(rf"^{label}(\d{{1,20}})$", text, re.MULTILINE)
    return int(found[1]) if found else None


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
