"""What NVIDIA's flags mean, whether NVML gives them or an exporter."""

from xpulse.model.metrics import THROTTLE_BITS
from xpulse.model.readings import FaultCode, Health

# Idling, application clocks and the display's clock are left out: they hold no job back.
_REASON_BITS = {0x4: "power_cap", 0x8: "hardware", 0x10: "other", 0x20: "thermal", 0x40: "thermal", 0x80: "power_brake"}


def throttle_reasons(bits: int) -> int:
    return sum({THROTTLE_BITS[reason] for bit, reason in _REASON_BITS.items() if bits & bit})


def remapping(*, has_failed: bool, is_pending: bool) -> tuple[Health, tuple[FaultCode, ...]]:
    if has_failed:
        return "alarm", (FaultCode("row-remap-failed"),)
    return ("warning", (FaultCode("row-remap-pending"),)) if is_pending else ("ok", ())
