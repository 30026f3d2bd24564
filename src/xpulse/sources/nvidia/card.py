"""Reads one card through NVML. Each call fails alone."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

import pynvml
from pynvml import NVMLError

from xpulse.model.clock import now_ms
from xpulse.model.readings import CardProcess, Device, FaultCode, Health, SourceState
from xpulse.sources.nvidia import states
from xpulse.sources.nvidia.activity import METRIC_IDS, Activity

SLOW_EVERY_S = 30.0
GPU_LOST, RESET_REQUIRED, UNKNOWN_ERROR = 15, 16, 999
_WHY: dict[int, SourceState] = {2: "unsupported", 3: "unsupported", 13: "unsupported", 4: "denied", 10: "timeout"}
_MEMORY_TEMPERATURE_FIELD = 82
FIELD_TYPES = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")
_MEMORY = ("memory_used_mib", "memory_total_mib")


class Card:
    def __init__(self, index: int) -> None:
        self._index = index
        self.handle: Any = None
        self._name: str | None = None
        self._uid: str | None = None
        self._bus_id: str | None = None
        self._activity: Activity | None = None
        self._missing: dict[str, SourceState] = {}
        self._errors: set[int] = set()
        self._slow: dict[str, float] = {}
        self._slow_due = 0.0
        self._remapping = states.remapping(has_failed=False, is_pending=False)

    @property
    def has_activity_monitor(self) -> bool:
        return self._activity is not None

    @property
    def gave_unknown_error(self) -> bool:
        return UNKNOWN_ERROR in self._errors

    def read(self) -> Device:
        self._errors = set()
        if is_slow_due := time.monotonic() >= self._slow_due or self.handle is None:
            # What the driver called unsupported is not asked for again until now.
            self._slow_due, self._slow, self._missing = time.monotonic() + SLOW_EVERY_S, {}, {}
            self._identify()
        metrics: dict[str, float] = {}
        processes: tuple[CardProcess, ...] = ()
        if self.handle is not None:
            self._read_fast(metrics)
            if is_slow_due:
                self._read_slow(self._slow)
            processes = self._processes()
        if GPU_LOST in self._errors:
            return Device("nvidia", self._index, 0, self._name, self._bus_id, self._uid, "lost")
        if not metrics:  # slow values do not outlive the card's answers, and are read afresh when those return
            self._slow, self._slow_due = {}, 0.0
        health, faults = self._health(answered=bool(metrics))
        return Device(
            "nvidia",
            self._index,
            0,
            self._name,
            self._bus_id,
            self._uid,
            health,
            metrics=self._slow | metrics,
            repeated=frozenset(() if is_slow_due else self._slow),
            missing={name: why for name, why in self._missing.items() if name not in metrics},
            processes=processes,
            fault_codes=faults,
            unified_memory=self._missing.get(_MEMORY[0]) == "unsupported",
            read_at_ms=now_ms(),
        )

    def close(self) -> None:
        if self._activity:
            self._activity.close()

    def _identify(self) -> None:
        if (handle := self._try(pynvml.nvmlDeviceGetHandleByIndex, self._index)) is None:
            return
        self.handle = handle
        self._name = self._try(pynvml.nvmlDeviceGetName, handle) or self._name
        self._uid = self._try(pynvml.nvmlDeviceGetUUID, handle) or self._uid
        if (pci := self._try(pynvml.nvmlDeviceGetPciInfo, handle)) is not None:
            self._bus_id = f"{pci.domain:04X}:{pci.bus:02X}:{pci.device:02X}.0"  # four digits of domain, as in sysfs
        self._activity = self._activity or self._try(Activity, handle)

    def _read_fast(self, into: dict[str, float]) -> None:
        handle = self.handle
        self._take(into, ("temperature_c",), self._temperature)
        self._take(into, ("memory_temperature_c",), self._memory_temperature)
        self._take(into, ("power_w",), lambda: (pynvml.nvmlDeviceGetPowerUsage(handle) / 1000,))
        self._take(into, ("utilization_pct", "memory_bandwidth_pct"), self._utilization)
        self._take(into, _MEMORY, self._memory)
        self._take(into, ("clock_mhz",), lambda: (pynvml.nvmlDeviceGetClockInfo(handle, pynvml.NVML_CLOCK_SM),))
        self._take(into, ("throttle_reasons",), self._throttle_reasons)
        if self._activity:
            into.pop("memory_bandwidth_pct", None)  # time busy and share of bandwidth must not mix in one series
            into.update(self._try(self._activity.read) or {})
        else:
            self._missing.update({name: "unsupported" for name in METRIC_IDS if name != "memory_bandwidth_pct"})

    def _read_slow(self, into: dict[str, float]) -> None:
        handle = self.handle
        self._take(into, ("power_limit_w",), lambda: (pynvml.nvmlDeviceGetEnforcedPowerLimit(handle) / 1000,))
        self._take(into, ("clock_max_mhz",), lambda: (pynvml.nvmlDeviceGetMaxClockInfo(handle, pynvml.NVML_CLOCK_SM),))
        self._take(into, ("memory_clock_mhz",), lambda: (pynvml.nvmlDeviceGetClockInfo(handle, pynvml.NVML_CLOCK_MEM),))
        self._take(into, ("ecc_corrected",), lambda: self._ecc(pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED))
        self._take(into, ("ecc_uncorrected",), lambda: self._ecc(pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED))
        rows = self._try(pynvml.nvmlDeviceGetRemappedRows, handle)
        corrected, uncorrected, pending, failed = rows or (0, 0, 0, 0)
        if rows:
            into["remapped_rows"] = corrected + uncorrected
        self._remapping = states.remapping(has_failed=bool(failed), is_pending=bool(pending))

    def _health(self, *, answered: bool) -> tuple[Health, tuple[FaultCode, ...]]:
        """NVML has no health of its own; these are the states in which NVIDIA asks for a reset or a return."""
        health, faults = self._remapping
        if RESET_REQUIRED in self._errors:
            return "critical", (FaultCode("reset-required"), *faults)
        return health if answered or faults else "unknown", faults

    def _try(self, call: Callable[..., Any], *arguments: object) -> Any:
        try:
            return call(*arguments)
        except NVMLError as error:
            self._errors.add(error.value)
            return None

    def _take(self, into: dict[str, float], names: tuple[str, ...], read: Callable[[], tuple[float, ...]]) -> None:
        if self._missing.get(names[0]) == "unsupported" or GPU_LOST in self._errors:
            return
        try:
            into.update(zip(names, read(), strict=True))
        except NVMLError as error:
            self._errors.add(error.value)
            self._missing.update(dict.fromkeys(names, _WHY.get(error.value, "failed")))

    def _temperature(self) -> tuple[float]:
        return (
            _first(("nvmlDeviceGetTemperatureV", "nvmlDeviceGetTemperature"), self.handle, pynvml.NVML_TEMPERATURE_GPU),
        )

    def _memory_temperature(self) -> tuple[float]:
        (field,) = pynvml.nvmlDeviceGetFieldValues(self.handle, [_MEMORY_TEMPERATURE_FIELD])
        if field.nvmlReturn != pynvml.NVML_SUCCESS:
            raise NVMLError(field.nvmlReturn)
        # Cards without the sensor report success and 0.
        if field.valueType >= len(FIELD_TYPES) or not (value := getattr(field.value, FIELD_TYPES[field.valueType])):
            raise NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return (value,)

    def _utilization(self) -> tuple[float, float]:
        rates = pynvml.nvmlDeviceGetUtilizationRates(self.handle)
        return rates.gpu, rates.memory

    def _memory(self) -> tuple[float, float]:
        """The second version leaves out what the driver reserves, as nvidia-smi does."""
        try:
            memory = pynvml.nvmlDeviceGetMemoryInfo(self.handle, pynvml.nvmlMemory_v2)
        except NVMLError:
            memory = pynvml.nvmlDeviceGetMemoryInfo(self.handle)
        return memory.used >> 20, memory.total >> 20

    def _throttle_reasons(self) -> tuple[int]:
        names = ("nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons")
        bits = _first(names, self.handle)
        return (states.throttle_reasons(bits),)

    def _ecc(self, kind: int) -> tuple[int]:
        return (pynvml.nvmlDeviceGetTotalEccErrors(self.handle, kind, pynvml.NVML_VOLATILE_ECC),)

    def _processes(self) -> tuple[CardProcess, ...]:
        """Under MIG a process is listed once per instance, and one that computes and draws is in both lists."""
        memory: dict[int, int | None] = {}
        for kind in ("Compute", "Graphics"):
            names = (f"nvmlDeviceGet{kind}RunningProcesses", f"nvmlDeviceGet{kind}RunningProcesses_v2")
            listed: dict[int, int | None] = {}
            for entry in self._try(_first, names, self.handle) or ():
                so_far = listed.get(entry.pid)
                listed[entry.pid] = (
                    so_far if entry.usedGpuMemory is None else (so_far or 0) + (entry.usedGpuMemory >> 20)
                )
            memory = listed | memory
        return tuple(CardProcess(pid, None, mib) for pid, mib in sorted(memory.items()))


_not_in_driver: set[str] = set()


def _first(names: tuple[str, ...], *arguments: object) -> Any:
    """Call the first of these that both nvidia-ml-py and the driver have."""
    for name in names:
        if name not in _not_in_driver and hasattr(pynvml, name):
            with contextlib.suppress(pynvml.NVMLError_FunctionNotFound):
                return getattr(pynvml, name)(*arguments)
            _not_in_driver.add(name)
    raise NVMLError(pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)
