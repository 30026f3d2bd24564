"""NVIDIA GPUs. The driver is in sources/nvidia."""

import os
import sys
from collections.abc import Callable

from xpulse.model.readings import SourceStatus
from xpulse.sources.drivers.protocol import Driver, DriverOptions, status_of
from xpulse.sources.libraries import find_library
from xpulse.sources.vendors import VendorEntry

_LIBRARY = "libnvidia-ml.so.1"
# The loader also searches folders that its cache does not list, so a loaded driver is reason enough to try.
_SIGNS_OF_A_DRIVER = ("/dev/nvidiactl", "/proc/driver/nvidia", "/dev/dxg")
ABSENT = status_of("nvidia", "absent", "nvidia_absent", library=_LIBRARY)


def _why_absent() -> SourceStatus | None:
    if sys.platform == "win32" or any(map(os.path.exists, _SIGNS_OF_A_DRIVER)) or find_library(_LIBRARY):
        return None
    return ABSENT


def _load_driver() -> Callable[[DriverOptions], Driver]:
    from xpulse.sources.nvidia.driver import NvidiaDriver

    return lambda _: NvidiaDriver()


VENDOR = VendorEntry(
    name="nvidia",
    pci_id="0x10de",
    pci_classes=("0x03",),  # NVIDIA also makes switches
    device_files=("/dev/nvidiactl", "/dev/nvidia", "/dev/dxg"),
    why_absent=_why_absent,
    load_driver=_load_driver,
)
