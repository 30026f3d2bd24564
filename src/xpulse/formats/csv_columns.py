"""What a recording's columns mean: by their names, or by their cells where it has no header."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from xpulse.formats.csv_cells import is_time, parse_quantity
from xpulse.model.metrics import METRICS

LABELS = ("name", "bus_id", "uid", "vendor", "health", "fault_code", "job")
SPREAD_PARTS = ("min", "max", "count")
MEMORY_FREE = "memory_free_mib"  # not a metric, but with the total it gives one

# After a unit and the words in _VENDOR_WORDS are taken off.
_SPELLINGS = {
    "time": "time timestamp ts datetime date date_time epoch unix_time time_utc timestamp_utc 时间",
    "node": "node host hostname node_name 节点",
    "device": "device index id idx card card_id device_id device_index 卡号",
    "name": "name model model_name",
    "bus_id": "bus_id pci_bus_id",
    "uid": "uid uuid serial",
    "job": "job job_id",
    "temperature_c": "temperature temp core_temp 温度",
    "memory_temperature_c": "temperature_memory memory_temperature memory_temp mem_temp hbm_temp hbm_temperature",
    "power_w": "power power_draw power_usage power_draw_average power_draw_instant 功耗 功率",
    "power_limit_w": "power_limit enforced_power_limit power_cap",
    "utilization_pct": "utilization utilisation util aicore 利用率",
    "memory_bandwidth_pct": "utilization_memory memory_utilization mem_util memory_util mem_copy_util dram_active",
    "sm_activity_pct": "sm_active",
    "tensor_activity_pct": "tensor_active",
    "clock_mhz": "clock clocks_sm clocks_current_sm clocks_gr clocks_current_graphics sm_clock clock_sm",
    "clock_max_mhz": "clocks_max_sm clocks_max_graphics clocks_max_gr",
    "memory_clock_mhz": "clocks_mem clocks_current_memory mem_clock memory_clock",
    "memory_used_mib": "memory_used mem_used used_memory fb_used hbm_used vram_used",
    "memory_total_mib": "memory_total mem_total total_memory fb_total hbm_total vram_total",
    MEMORY_FREE: "memory_free mem_free fb_free",
    "ecc_corrected": "ecc_errors_corrected_volatile_total ecc_errors_corrected_aggregate_total",
    "ecc_uncorrected": "ecc_errors_uncorrected_volatile_total ecc_errors_uncorrected_aggregate_total",
    "throttle_reasons": "clocks_throttle_reasons_active clocks_event_reasons_active",
}
_MEANINGS = {spelling: meaning for meaning, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_VENDOR_WORDS = ("gpu", "npu")
_SHARES = ("sm_active", "tensor_active", "dram_active")  # DCGM gives these from 0 to 1
# What turns a number in this unit into the metric's. People write MB for the MiB that nvidia-smi printed.
UNIT_SCALES = {
    **dict.fromkeys(("", "c", "celsius", "degc", "pct", "percent", "w", "watt", "watts", "mhz", "mib", "mb"), 1.0),
    **dict.fromkeys(("s", "sec", "ms", "us", "ns", "iso"), 1.0),  # a time's size tells its unit
    "mw": 1e-3,
    "kw": 1e3,
    "ghz": 1e3,
    "gib": 1024.0,
    "gb": 1024.0,
    "kib": 1 / 1024,
    "bytes": 2.0**-20,
}


@dataclass(frozen=True)
class Meaning:
    """`name` is a metric, a label or a role such as `time`. `part` marks a rollup's minimum, maximum or count."""

    name: str
    scale: float = 1.0
    part: str = ""


def meaning_of(title: str) -> Meaning | None:
    words = re.findall(r"[^\W_]+", title[:200].lower())
    exact = "_".join(words)
    if exact in METRICS or exact in (*LABELS, "entity", "chip", "step_s"):
        return Meaning(exact)
    if words and words[-1] in SPREAD_PARTS and "_".join(words[:-1]) in METRICS:
        return Meaning("_".join(words[:-1]), part=words[-1])
    if exact in _VENDOR_WORDS:
        return Meaning("device")
    words = [word for word in words if word not in _VENDOR_WORDS]
    unit = words.pop() if len(words) > 1 and words[-1] in UNIT_SCALES else ""
    if (spelling := "_".join(words)) not in _MEANINGS:
        return None
    return Meaning(_MEANINGS[spelling], 100.0 if spelling in _SHARES and not unit else UNIT_SCALES[unit])


def guess_titles(rows: Sequence[Sequence[str]]) -> list[str]:
    """For nvidia-smi's `noheader`. Units tell most columns, and their usual order the rest. Unknown is ""."""
    width = max(map(len, rows))
    titles = [""] * width
    by_unit: dict[str, dict[int, list[float]]] = {}
    for at, cells in enumerate(zip(*(row for row in rows if len(row) == width), strict=True)):
        quantities = [quantity for cell in cells if (quantity := parse_quantity(cell))]
        if "time" not in titles and is_time(cells[0]):
            titles[at] = "time"
        elif quantities:
            by_unit.setdefault(quantities[0][1], {})[at] = [number for number, _ in quantities]
        else:
            titles[at] = _text_title(cells[0])
    if by_unit.keys() <= {""}:
        return titles  # with `nounits` too, watts and degrees look alike
    for at, numbers in by_unit.get("", {}).items():
        is_index = max(numbers) < 16 and "device" not in titles
        titles[at] = "device" if is_index else "temperature_c" if 10 <= min(numbers) <= max(numbers) <= 125 else ""
        if titles[at] == "temperature_c" and titles.count("temperature_c") > 1:
            titles[at] = "memory_temperature_c"
    for unit, fixed, names in (
        ("%", "", ("utilization_pct", "memory_bandwidth_pct")),
        ("w", "power_limit_w", ("power_w",)),
        ("mhz", "", ("clock_mhz", "memory_clock_mhz")),
        ("mib", "memory_total_mib", ("memory_used_mib", MEMORY_FREE)),
    ):
        columns = dict(by_unit.get(unit, {}))
        if fixed and (ceiling := _ceiling(columns)) is not None:
            titles[ceiling] = fixed
            del columns[ceiling]
        order = list(columns)
        if unit == "mib" and len(order) == 2:
            order = _used_first(order, columns, by_unit.get("%", {}))
        for at, name in zip(order, names, strict=False):
            titles[at] = name
    return titles


def _ceiling(columns: dict[int, list[float]]) -> int | None:
    """The column that never changes and is the largest: a total or a limit."""
    largest = max(columns, key=lambda at: fmean(columns[at]), default=None)
    return largest if largest is not None and len(columns) > 1 and len(set(columns[largest])) == 1 else None


def _used_first(order: list[int], columns: dict[int, list[float]], loads: dict[int, list[float]]) -> list[int]:
    """`total, free, used` is as common as `total, used, free`. Used memory starts low, or rises with the load."""
    first, second = (columns[at][0] for at in order)
    if min(first, second) < 0.05 * (first + second):
        return order if first < second else order[::-1]
    load = next(iter(loads.values()), [])
    busy = [used for used, percent in zip(columns[order[0]], load, strict=False) if percent > 0]
    idle = [used for used, percent in zip(columns[order[0]], load, strict=False) if percent == 0]
    return order[::-1] if busy and idle and fmean(busy) < fmean(idle) else order


def _text_title(cell: str) -> str:
    if re.fullmatch(r"[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}\.\d", cell):
        return "bus_id"
    if cell.startswith(("GPU-", "MIG-")):
        return "uid"
    if re.fullmatch(r"0x[0-9a-fA-F]{16}", cell):
        return "clocks_event_reasons.active"
    return "name" if re.match(r"NVIDIA|Tesla|GeForce|Quadro", cell) else ""
