"""Huawei Ascend NPUs. The driver is in sources/ascend."""

from collections.abc import Callable

from xpulse.model.readings import SourceStatus
from xpulse.sources.ascend.locations import DCMI_FOLDERS, PROGRAM_FOLDERS, find_dcmi, find_program
from xpulse.sources.drivers.protocol import Driver, DriverOptions, status_of
from xpulse.sources.vendors import VendorEntry


def _why_absent() -> SourceStatus | None:
    if find_program() or find_dcmi():
        return None
    return status_of("ascend", "absent", "ascend_absent", programs=list(PROGRAM_FOLDERS), libraries=list(DCMI_FOLDERS))


def _load_driver() -> Callable[[DriverOptions], Driver]:
    from xpulse.sources.ascend.driver import AscendDriver

    return AscendDriver


VENDOR = VendorEntry(
    name="ascend",
    pci_id="0x19e5",
    pci_classes=("0x12",),  # Huawei also makes bridges, network cards and the BMC's display
    device_files=("/dev/davinci_manager", "/dev/davinci", "/dev/devmm_svm"),
    why_absent=_why_absent,
    load_driver=_load_driver,
)
