"""The host's CPU, memory, disk and network figures."""

import os
from collections.abc import Callable
from functools import lru_cache

import psutil

from xpulse.model.readings import SourceStatus
from xpulse.sources.drivers.protocol import status_of
from xpulse.sources.host.rates import MIB, Rates


class Machine:
    def __init__(self) -> None:
        self._cpu_rates = Rates()
        self._byte_rates = {name: Rates() for name in ("disk_read", "disk_write", "network_receive", "network_send")}

    def read(self) -> tuple[dict[str, float], SourceStatus]:
        parts: dict[str, Callable[[], dict[str, float]]] = {
            "cpu": self._cpu,
            "load": lambda: {"load1": psutil.getloadavg()[0]},
            "memory": _memory,
            "swap": lambda: {"swap_used_mib": psutil.swap_memory().used / MIB},
            "disks": self._disks,
            "network": self._network,
        }
        metrics: dict[str, float] = {}
        failures = []
        for name, read in parts.items():
            try:
                metrics |= read()
            except (OSError, ValueError, RuntimeError, psutil.Error) as error:  # sandboxes lack parts of /proc
                failures.append(f"{name} ({error})")
        if failures:
            return metrics, status_of("host", "partial", "host_partial", parts=failures)
        return metrics, SourceStatus("host", "ok")

    def _cpu(self) -> dict[str, float]:
        # Linux counts guests' time in user time too.
        times = {name: seconds for name, seconds in psutil.cpu_times()._asdict().items() if "guest" not in name}
        rates = self._cpu_rates.per_second(times)
        if "idle" not in rates or not (total := sum(rates.values())):
            return {}
        metrics = {"cpu_pct": 100 * max(1 - (rates["idle"] + rates.get("iowait", 0)) / total, 0)}
        return metrics | ({"iowait_pct": 100 * rates["iowait"] / total} if "iowait" in rates else {})

    def _disks(self) -> dict[str, float]:
        disks = {name: c for name, c in psutil.disk_io_counters(perdisk=True, nowrap=False).items() if _is_disk(name)}
        read = self._rate("disk_read", {name: counters.read_bytes for name, counters in disks.items()})
        return read | self._rate("disk_write", {name: counters.write_bytes for name, counters in disks.items()})

    def _network(self) -> dict[str, float]:
        """Bonds, bridges and containers' links repeat the bytes of the real ports. A container has only such a link."""
        links = psutil.net_io_counters(pernic=True, nowrap=False)
        names = [name for name in links if _is_port(name)] or [name for name in links if name not in ("lo", "lo0")]
        received = self._rate("network_receive", {name: links[name].bytes_recv for name in names})
        return received | self._rate("network_send", {name: links[name].bytes_sent for name in names})

    def _rate(self, name: str, counters: dict[str, float]) -> dict[str, float]:
        """Device by device, so that one that comes or goes causes no spike."""
        rates = self._byte_rates[name].per_second(counters)
        return {f"{name}_mib_s": sum(rates.values()) / MIB} if rates else {}


def _memory() -> dict[str, float]:
    memory = psutil.virtual_memory()
    return {
        "host_memory_used_mib": (memory.total - memory.available) / MIB,
        "host_memory_total_mib": memory.total / MIB,
    }


@lru_cache(maxsize=4096)
def _is_disk(name: str) -> bool:
    """Partitions, RAID, LVM and loop devices repeat the bytes of the disks under them."""
    return os.access(f"/sys/block/{name}/device", os.F_OK) or not os.access("/sys/block", os.F_OK)


@lru_cache(maxsize=4096)
def _is_port(name: str) -> bool:
    return os.access(f"/sys/class/net/{name}/device", os.F_OK)
