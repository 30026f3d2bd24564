"""One vendor's cards over time: what its driver last said, and which cards should be there."""

import dataclasses
from collections.abc import Mapping

from xpulse.model.readings import Device, SourceStatus
from xpulse.sources.drivers.protocol import Depth, DriverOptions, Poll, Request
from xpulse.sources.drivers.supervisor import Supervisor
from xpulse.sources.pci import cards_on_bus
from xpulse.sources.roster import Roster
from xpulse.sources.vendors import VendorEntry

_MAIN_METRICS = ("temperature_c", "power_w", "utilization_pct", "memory_used_mib", "memory_total_mib")


class CardSource:
    def __init__(self, vendor: VendorEntry, options: DriverOptions, roster: Roster) -> None:
        self.supervisor = Supervisor(vendor, options)
        self.status: SourceStatus | None = None  # None until the driver's first answer
        self.fresh: Poll | None = None  # the answer that came since the last reading, if one did
        self._vendor = vendor.name
        self._roster = roster
        self._last: Poll | None = None
        self._lost: set[str] = set()

    def begin(self, depth: Depth) -> None:
        expected = frozenset((card.card, card.chip) for card in self._roster.cards_of(self._vendor))
        self.supervisor.begin(Request(depth, expected))

    def finish(self) -> list[Device]:
        self.fresh = fresh = self.supervisor.finish()
        self._last = poll = fresh or self._last
        if poll is None:
            return self._roster.cards_of(self._vendor)
        self.status = poll.status
        # While a slow driver works on the next answer, the last is shown but marked, so that it is not stored twice.
        present = (
            poll.devices if fresh else [dataclasses.replace(d, repeated=frozenset(d.metrics)) for d in poll.devices]
        )
        listed, gone = self._roster.reconcile(self._vendor, present)
        devices = listed + [self._unlisted(card, poll) for card in gone]
        self._lost = {device.slot for device in devices if device.health == "lost"}
        return sorted(devices, key=lambda device: (device.card, device.chip))

    def _unlisted(self, card: Device, poll: Poll) -> Device:
        """Lost only on evidence: a whole list without it, or neither a driver nor a place on the bus."""
        is_lost = poll.lists_every_card or card.slot in self._lost
        if not is_lost and poll.status.state == "absent":
            is_lost = (card.bus_id or "").lower() not in cards_on_bus(self.supervisor.vendor)
        if is_lost:
            return dataclasses.replace(card, health="lost")
        why = "failed" if poll.status.state == "ok" else poll.status.state
        return dataclasses.replace(card, missing=dict.fromkeys(_MAIN_METRICS, why))


def with_rated_power(device: Device, rated_power_w: Mapping[str, float]) -> Device:
    """The setting fills in where the driver gives no limit. Of the keys found in the card's name, the longest wins."""
    if not device.metrics or "power_limit_w" in device.metrics:
        return device
    models = [model for model in rated_power_w if model.lower() in (device.name or "").lower()]
    return _with(device, {"power_limit_w": rated_power_w[max(models, key=len)]}) if models else device


def with_host_memory(device: Device, host: Mapping[str, float]) -> Device:
    if not device.unified_memory:
        return device
    names = ("memory_used_mib", "memory_total_mib")
    return _with(device, {name: host[f"host_{name}"] for name in names if f"host_{name}" in host})


def _with(device: Device, metrics: dict[str, float]) -> Device:
    missing = {name: why for name, why in device.missing.items() if name not in metrics}
    # Added to a reading that is wholly repeated, they must not make it look new.
    repeated = device.repeated | frozenset(metrics) if device.repeated >= device.metrics.keys() else device.repeated
    return dataclasses.replace(device, metrics={**device.metrics, **metrics}, missing=missing, repeated=repeated)
