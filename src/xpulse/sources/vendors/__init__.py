"""One file per card vendor. Each is discovered, is named after its vendor, and has a `VENDOR`."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from xpulse.model.readings import SourceStatus, Vendor
from xpulse.sources.drivers.protocol import Driver, DriverOptions

VENDOR_NAMES = tuple(sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py")))


@dataclass(frozen=True)
class VendorEntry:
    name: Vendor
    pci_id: str
    pci_classes: tuple[str, ...]  # prefixes, which tell its cards from its other devices
    # The first is there wherever a card is. A process on a card has a file open whose path starts with one of them.
    device_files: tuple[str, ...]
    # Looks at files only, so that a machine without this vendor pays for no process. None: worth starting one.
    why_absent: Callable[[], SourceStatus | None]
    # Called in the driver's own process, which alone imports the vendor's libraries.
    load_driver: Callable[[], Callable[[DriverOptions], Driver]]


def vendor_named(name: str) -> VendorEntry:
    entry: VendorEntry = importlib.import_module(f"{__name__}.{name}").VENDOR
    return entry


def all_vendors() -> list[VendorEntry]:
    return [vendor_named(name) for name in VENDOR_NAMES]
