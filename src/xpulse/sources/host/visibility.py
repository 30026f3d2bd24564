"""Whether the process ids that a driver gives mean anything here."""

import contextlib
import os
from pathlib import Path

from xpulse.sources.vendors import all_vendors

PROC = Path("/proc")
_HOST_PID_NAMESPACE = "pid:[4026531836]"  # a constant of the kernel


def in_own_pid_namespace(proc: Path = PROC) -> bool:
    try:
        return str((proc / "self/ns/pid").readlink()) != _HOST_PID_NAMESPACE
    except OSError:
        return False


def hides_other_users(proc: Path = PROC) -> bool:
    """`hidepid` does, and then even the first process cannot be read."""
    return os.access(proc / "self", os.F_OK) and not os.access(proc / "1/stat", os.R_OK)


def has_card_nodes() -> bool:
    return any(os.access(vendor.device_files[0], os.F_OK) for vendor in all_vendors())


def holds_a_card(pid: int, proc: Path = PROC) -> bool:
    """In a container, a host's process id may by chance be some other process's. One on a card has a device open."""
    device_files = tuple(path for vendor in all_vendors() for path in vendor.device_files)
    with contextlib.suppress(OSError):
        for descriptor in (proc / str(pid) / "fd").iterdir():
            with contextlib.suppress(OSError):
                if str(descriptor.readlink()).startswith(device_files):
                    return True
    return False
