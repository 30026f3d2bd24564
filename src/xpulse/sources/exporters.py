"""Reads a saved scrape of dcgm-exporter or npu-exporter as cards."""

from dataclasses import dataclass, field

from xpulse.formats.prometheus_text import samples_in
from xpulse.model.fault_codes import xid_fault
from xpulse.model.readings import Device, FaultCode, Health, Vendor
from xpulse.sources.nvidia import states

_DCGM, _NPU = "DCGM_FI_", "npu_chip_info_"
_METRICS = {
    f"{_DCGM}DEV_GPU_TEMP": "temperature_c",
    f"{_DCGM}DEV_MEMORY_TEMP": "memory_temperature_c",
    f"{_DCGM}DEV_POWER_USAGE": "power_w",
    f"{_DCGM}DEV_POWER_MGMT_LIMIT": "power_limit_w",
    f"{_DCGM}DEV_GPU_UTIL": "utilization_pct",
    f"{_DCGM}DEV_MEM_COPY_UTIL": "memory_bandwidth_pct",
    f"{_DCGM}DEV_SM_CLOCK": "clock_mhz",
    f"{_DCGM}DEV_MEM_CLOCK": "memory_clock_mhz",
    f"{_DCGM}DEV_FB_USED": "memory_used_mib",
    f"{_DCGM}DEV_FB_TOTAL": "memory_total_mib",
    f"{_DCGM}DEV_FB_FREE": "free",
    f"{_DCGM}DEV_FB_RESERVED": "reserved",
    f"{_DCGM}DEV_ECC_SBE_VOL_TOTAL": "ecc_corrected",
    f"{_DCGM}DEV_ECC_DBE_VOL_TOTAL": "ecc_uncorrected",
    f"{_DCGM}DEV_CLOCK_THROTTLE_REASONS": "throttle_reasons",
    f"{_DCGM}DEV_CLOCKS_EVENT_REASONS": "throttle_reasons",
    f"{_DCGM}DEV_XID_ERRORS": "xid",
    f"{_DCGM}DEV_ROW_REMAP_FAILURE": "remap_failed",
    f"{_DCGM}DEV_ROW_REMAP_PENDING": "remap_pending",
    f"{_DCGM}PROF_SM_ACTIVE": "sm_activity_pct",
    f"{_DCGM}PROF_PIPE_TENSOR_ACTIVE": "tensor_activity_pct",
    f"{_NPU}temperature": "temperature_c",
    f"{_NPU}hbm_temperature": "memory_temperature_c",
    f"{_NPU}power": "power_w",
    f"{_NPU}voltage": "voltage_v",
    f"{_NPU}utilization": "utilization_pct",
    f"{_NPU}vector_utilization": "vector_activity_pct",
    f"{_NPU}hbm_bandwidth_utilization": "memory_bandwidth_pct",
    f"{_NPU}aicore_current_freq": "clock_mhz",
    f"{_NPU}hbm_used_memory": "memory_used_mib",
    f"{_NPU}hbm_total_memory": "memory_total_mib",
    f"{_NPU}used_memory": "ddr_used",
    f"{_NPU}total_memory": "ddr_total",
    f"{_NPU}hbm_ecc_single_bit_error_cnt": "ecc_corrected",
    f"{_NPU}hbm_ecc_double_bit_error_cnt": "ecc_uncorrected",
    f"{_NPU}health_status": "is_healthy",
    **{f"{_NPU}error_code{suffix}": f"code{suffix}" for suffix in ("", *(f"_{n}" for n in range(1, 10)))},
}
_NO_VALUE = 2**31 - 16  # DCGM's blanks start here; npu-exporter's is -1
_NODE_LABELS = ("Hostname", "hostname", "node", "instance")


@dataclass
class _Card:
    labels: dict[str, str] = field(default_factory=dict)
    values: dict[str, float] = field(default_factory=dict)


def cards_by_node(text: str) -> dict[str | None, tuple[Device, ...]]:
    """Empty for any other text. The node is None where the exporter names none."""
    nodes: dict[str | None, dict[tuple[Vendor, int], _Card]] = {}
    for name, labels, value in samples_in(map(str.strip, text.splitlines()), _METRICS):
        vendor: Vendor = "nvidia" if name.startswith(_DCGM) else "ascend"
        number = labels.get("gpu" if vendor == "nvidia" else "id", "")
        if not number.isdecimal() or len(number) > 9:
            continue
        node = next(filter(None, map(labels.get, _NODE_LABELS)), None)
        card = nodes.setdefault(node, {}).setdefault((vendor, int(number)), _Card())
        card.labels |= labels
        metric = _METRICS[name]
        # A MIG slice has figures of its own only for memory and activity, and those are not the card's.
        is_of_slice = labels.get("GPU_I_ID") and ("_FB_" in name or "_PROF_" in name)
        if value >= 0 and (value < _NO_VALUE or metric.startswith("code")) and not is_of_slice:
            card.values[metric] = value * 100 if "_PROF_" in name else value
    return {node: tuple(_device(*key, cards[key]) for key in sorted(cards)) for node, cards in nodes.items()}


def _device(vendor: Vendor, number: int, card: _Card) -> Device:
    labels, values = card.labels, card.values
    health, faults = _nvidia_health(values) if vendor == "nvidia" else _ascend_health(values)
    free, reserved = values.pop("free", None), values.pop("reserved", 0)
    if free is not None and "memory_used_mib" in values:
        values.setdefault("memory_total_mib", values["memory_used_mib"] + free + reserved)
    used, total = values.pop("ddr_used", None), values.pop("ddr_total", None)
    if total and used is not None and not values.get("memory_total_mib"):  # an inference card has no HBM
        values |= {"memory_used_mib": used, "memory_total_mib": total}
    if values.get("memory_total_mib") == 0:
        values = {name: value for name, value in values.items() if not name.endswith("_mib")}
    if values.get("memory_temperature_c") == 0:  # a card without the sensor
        del values["memory_temperature_c"]
    if "throttle_reasons" in values:
        values["throttle_reasons"] = states.throttle_reasons(int(values["throttle_reasons"]))
    bus_id = labels.get("pci_bus_id") or labels.get("pcie_bus_info")
    return Device(
        vendor,
        number,
        name=labels.get("modelName") or labels.get("model_name", "").partition("-Ascend")[0] or None,
        bus_id=bus_id[-12:].upper() if bus_id else None,
        uid=labels.get("UUID") or labels.get("vdie_id") or None,
        health=health,
        metrics=values,
        fault_codes=faults,
    )


def _ascend_health(values: dict[str, float]) -> tuple[Health, tuple[FaultCode, ...]]:
    """Takes its signs out of `values`."""
    is_healthy = values.pop("is_healthy", None)
    codes = [int(values.pop(name)) for name in sorted(values) if name.startswith("code")]
    health: Health = "unknown" if is_healthy is None else "ok" if is_healthy == 1 else "alarm"
    return health, tuple(FaultCode(f"{code:08X}") for code in codes if code)


def _nvidia_health(values: dict[str, float]) -> tuple[Health, tuple[FaultCode, ...]]:
    """Likewise. The Xid is only the last one seen, and stays after a recovery, so it makes a warning at most."""
    xid, failed, pending = (values.pop(name, None) for name in ("xid", "remap_failed", "remap_pending"))
    if xid is None and failed is None and pending is None:
        return "unknown", ()
    health, faults = states.remapping(has_failed=bool(failed), is_pending=bool(pending))
    if not xid:
        return health, faults
    fault = xid_fault(int(xid))
    is_harmless = fault.meaning.blame == "application" or fault.meaning.severity == "info"
    code = FaultCode(f"Xid {fault.code}", fault.words.render("en"))
    return "warning" if health == "ok" and not is_harmless else health, (*faults, code)
