"""Reads one chip through DCMI. Each call fails alone."""

import contextlib
import time
from collections.abc import Callable
from ctypes import byref, c_int, c_uint, c_ulonglong, create_string_buffer, sizeof

from xpulse.model.clock import now_ms
from xpulse.model.metrics import THROTTLE_BITS
from xpulse.model.readings import CardProcess, Device, FaultCode, Health, SourceState
from xpulse.sources.ascend import dcmi_library as api
from xpulse.sources.ascend.dcmi_library import DcmiError, Library
from xpulse.sources.ascend.values import is_plausible

SLOW_EVERY_S = 30.0
_HEALTH: dict[int, Health] = {0: "ok", 1: "warning", 2: "alarm", 3: "critical"}
_WHY: dict[int, SourceState] = {
    api.UNSUPPORTED: "unsupported",
    -8001: "unsupported",
    -8002: "denied",
    -8013: "denied",
    -8006: "timeout",
}
_NO_DEVICE = (-8007, -8008)
_AI_CORE, _DDR_BANDWIDTH, _VECTOR_CORE, _OVERALL, _CUBE = 2, 5, 12, 13, 14
_CURRENT_CLOCK, _RATED_CLOCK = 7, 9
_DDR, _HBM = 0, 2
_LOW_POWER, _SLOWDOWN_CAUSES, _RATED_POWER = 8, 9, 10
# Bit 0 is idling and bit 11 the A3's load-aware control: neither holds a job back.
_SLOWDOWN_BITS = {2: "thermal", 3: "hardware", 4: "hardware", 5: "power_cap", 8: "hardware", 10: "power_cap"}
_LARGEST_MIB = 2**21  # a larger size is in KiB, as first-generation drivers give it


class Chip:
    def __init__(self, library: Library, card: int, chip: int) -> None:
        self._library = library
        self._id = (card, chip)
        self._name: str | None = None
        self._bus_id: str | None = None
        self._has_hbm = False
        self._missing: dict[str, SourceState] = {}
        self._slow: dict[str, float] = {}
        self._slow_due = 0.0
        self._process_room = (api.ProcessMemory * api.PROCESS_ROOM)()

    def read(self, uid: str | None) -> Device:
        health = self._health()
        metrics: dict[str, float] = {}
        if health == "lost":
            return Device("ascend", *self._id, self._name, self._bus_id, uid, health)
        if is_slow_due := time.monotonic() >= self._slow_due:
            # What the driver called unsupported is not asked for again until now.
            self._slow_due, self._slow, self._missing = time.monotonic() + SLOW_EVERY_S, {}, {}
            self._identify()
        self._read_fast(metrics)
        if is_slow_due:
            self._read_slow(self._slow)
        return Device(
            "ascend",
            *self._id,
            self._name,
            self._bus_id,
            uid,
            health,
            metrics=self._slow | metrics,
            repeated=frozenset() if is_slow_due else frozenset(self._slow.keys() - metrics.keys()),
            missing={
                name: why for name, why in self._missing.items() if name not in metrics and name not in self._slow
            },
            processes=self._processes(),
            fault_codes=() if health == "ok" else self._faults(),
            read_at_ms=now_ms(),
        )

    def _read_fast(self, into: dict[str, float]) -> None:
        utilization = _OVERALL if self._library.is_v2 else _AI_CORE  # as npu-smi's table has it
        self._take(into, ("temperature_c",), lambda: (self._number("temperature"),))
        self._take(into, ("power_w",), self._power)
        self._take(into, ("utilization_pct",), lambda: (self._number("utilization_rate", utilization),))
        self._take(into, ("clock_mhz",), lambda: (self._number("frequency", _CURRENT_CLOCK),))
        self._take(into, ("throttle_reasons",), self._slowdown)
        names = (
            "memory_total_mib",
            "memory_used_mib",
            "memory_clock_mhz",
            "memory_bandwidth_pct",
            "memory_temperature_c",
        )
        self._take(into, names, self._memory)

    def _read_slow(self, into: dict[str, float]) -> None:
        self._take(into, ("vector_activity_pct",), lambda: (self._number("utilization_rate", _VECTOR_CORE),))
        self._take(into, ("tensor_activity_pct",), lambda: (self._number("utilization_rate", _CUBE),))
        self._take(into, ("clock_max_mhz",), lambda: (self._number("frequency", _RATED_CLOCK),))
        self._take(into, ("voltage_v",), lambda: (self._number("voltage") / 100,))
        self._take(into, ("power_limit_w",), self._rated_power)
        self._take(into, ("board_temperature_c",), self._board_temperature)
        self._take(into, ("ecc_corrected", "ecc_uncorrected"), self._ecc)

    def _take(
        self, into: dict[str, float], names: tuple[str, ...], read: Callable[[], tuple[float | None, ...]]
    ) -> None:
        if self._missing.get(names[0]) == "unsupported":
            return
        try:
            values = read()
        except DcmiError as error:
            self._missing.update(dict.fromkeys(names, _WHY.get(error.code, "failed")))
            return
        for name, value in zip(names, values, strict=True):
            if value is not None and is_plausible(name, value):
                into[name] = value
            else:
                self._missing[name] = "unsupported" if value is None else "failed"

    def _number(self, name: str, *selectors: int) -> int:
        value = c_int(-(2**31))  # implausible, in case a call succeeds without writing
        self._library.get(name, self._id, *selectors, byref(value))
        return value.value

    def _health(self) -> Health:
        try:
            return _HEALTH.get(self._number("health"), "unknown")
        except DcmiError as error:
            return "lost" if error.code in _NO_DEVICE else "unknown"

    def _identify(self) -> None:
        info, pcie = api.ChipInfo(), api.Pcie()
        for name in ("chip_info_v2", "chip_info") if self._name is None else ():
            with contextlib.suppress(DcmiError):
                self._library.get(name, self._id, byref(info))
                self._name = info.name.decode(errors="replace").strip() or None
                break
        if self._bus_id is None:
            with contextlib.suppress(DcmiError):
                self._library.get("pcie_info_v2", self._id, byref(pcie))
                if pcie.domain or pcie.bus or pcie.device:
                    self._bus_id = f"{pcie.domain:04X}:{pcie.bus:02X}:{pcie.device:02X}.{pcie.function:X}"

    def _power(self) -> tuple[float | None]:
        """The 310P and the A3 (named plain "Ascend910") measure the whole card, which counts once, on chip 0."""
        name = self._name or ""
        if self._id[1] and (name.startswith(("310P", "910C")) or name == "Ascend910"):
            return (None,)
        if not name.startswith("310P"):
            return (self._number("power_info") / 10,)
        tenths = c_int(-1)
        self._library.call("dcmi_mcu_get_power_info", self._id[0], byref(tenths))
        return (tenths.value / 10,)

    def _memory(self) -> tuple[float | None, ...]:
        hbm, ddr = api.Hbm(), api.Ddr()
        try:
            self._library.get("hbm_info", self._id, byref(hbm))
        except DcmiError as error:
            if self._has_hbm or _WHY.get(error.code) != "unsupported":  # a failure is no reason to show DDR instead
                raise
        if hbm.total:
            self._has_hbm = True
            unit = 1024 if hbm.total > _LARGEST_MIB else 1
            return hbm.total // unit, hbm.used // unit, hbm.clock_mhz, hbm.bandwidth_pct, hbm.temperature_c or None
        self._library.get("memory_info_v3", self._id, byref(ddr))
        bandwidth = None
        with contextlib.suppress(DcmiError):
            bandwidth = self._number("utilization_rate", _DDR_BANDWIDTH)
        return ddr.total, ddr.total - ddr.available, ddr.clock_mhz, bandwidth, None

    def _slowdown(self) -> tuple[int]:
        causes = c_ulonglong()
        self._library.get("info", self._id, _LOW_POWER, _SLOWDOWN_CAUSES, byref(causes), byref(c_uint(sizeof(causes))))
        return (sum({THROTTLE_BITS[reason] for bit, reason in _SLOWDOWN_BITS.items() if causes.value >> bit & 1}),)

    def _rated_power(self) -> tuple[float | None]:
        rated = api.RatedPower()
        self._library.get("info", self._id, _LOW_POWER, _RATED_POWER, byref(rated), byref(c_uint(sizeof(rated))))
        return (rated.milliwatts / 1000 or None,)

    def _board_temperature(self) -> tuple[float | None]:
        """The card's controller answers as one more chip."""
        controller, degrees = c_int(-1), c_int(-(2**31))
        if not self._library.is_v2:
            self._library.call(
                "dcmi_get_device_id_in_card", self._id[0], byref(c_int()), byref(controller), byref(c_int())
            )
        if controller.value < 0:
            return (None,)
        self._library.get("temperature", (self._id[0], controller.value), byref(degrees))
        return (degrees.value,)

    def _ecc(self) -> tuple[int | None, int | None]:
        ecc = api.Ecc()
        self._library.get("ecc_info", self._id, _HBM if self._has_hbm else _DDR, byref(ecc))
        return (ecc.single_bit, ecc.double_bit) if ecc.enabled else (None, None)

    def _processes(self) -> tuple[CardProcess, ...]:
        count = c_int()
        try:
            self._library.get("resource_info", self._id, self._process_room, byref(count))
        except DcmiError:
            return ()
        return tuple(
            CardProcess(entry.pid, None, entry.bytes >> 20) for entry in self._process_room[: max(count.value, 0)]
        )

    def _faults(self) -> tuple[FaultCode, ...]:
        count, codes = c_int(), (c_uint * api.MAX_FAULTS)()
        with contextlib.suppress(DcmiError):
            self._library.get("errorcode_v2", self._id, byref(count), codes, api.MAX_FAULTS)
        return tuple(FaultCode(f"{code:08X}", self._describe(code)) for code in codes[: max(count.value, 0)])

    def _describe(self, code: int) -> str | None:
        text = create_string_buffer(1024)
        with contextlib.suppress(DcmiError):
            self._library.get("errorcode_string", self._id, c_uint(code), text, 256)
        return text.value.decode(errors="replace").strip() or None
