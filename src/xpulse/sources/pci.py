"""What the PCI bus holds, whatever the drivers say."""

import contextlib
from pathlib import Path

from xpulse.sources.vendors import VendorEntry

DEVICES = Path("/sys/bus/pci/devices")


def cards_on_bus(vendor: VendorEntry, devices: Path = DEVICES) -> list[str]:
    """Lower-case bus ids. Reads only attributes that the kernel keeps, so a dead card cannot block it."""
    found = []
    for folder in sorted(devices.glob("*")):
        with contextlib.suppress(OSError):
            is_of_vendor = (folder / "vendor").read_text().strip() == vendor.pci_id
            if is_of_vendor and (folder / "class").read_text().startswith(vendor.pci_classes):
                found.append(folder.name)
    return found
