"""The NVIDIA driver."""

import dataclasses
import time

import pynvml

from xpulse.model.catalogue import message
from xpulse.model.links import LinkLook
from xpulse.model.readings import Device, SourceState, SourceStatus
from xpulse.sources.drivers.protocol import Poll, Request, status_of
from xpulse.sources.nvidia.activity import SHORTEST_SPAN_S
from xpulse.sources.nvidia.card import Card
from xpulse.sources.nvidia.events import XidEvents
from xpulse.sources.nvidia.links import look_at_links
from xpulse.sources.pci import cards_on_bus
from xpulse.sources.vendors.nvidia import ABSENT, VENDOR

LINKS_EVERY_S = 30.0
_FAILURES: dict[int, tuple[SourceState, str]] = {
    pynvml.NVML_ERROR_NO_PERMISSION: ("denied", "nvidia_denied"),
    pynvml.NVML_ERROR_OPERATING_SYSTEM: ("denied", "nvidia_denied"),
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: ("failed", "nvidia_not_loaded"),
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: ("failed", "nvidia_mismatch"),
    pynvml.NVML_ERROR_FUNCTION_NOT_FOUND: ("unsupported", "nvidia_error"),
    pynvml.NVML_ERROR_TIMEOUT: ("timeout", "nvidia_error"),
}


class NvidiaDriver:
    def __init__(self) -> None:
        self._ok: SourceStatus | None = None
        self._cards: list[Card] = []
        self._events: XidEvents | None = None
        self._links_due = 0.0
        self._links_to_look_at: list[tuple[Card, Device]] = []
        self._looks: list[LinkLook] = []

    def poll(self, request: Request) -> Poll:
        try:
            self._ok = self._ok or _start()
            count = pynvml.nvmlDeviceGetCount()
        except pynvml.NVMLError as error:
            return Poll(_status_of(error), needs_new_process=True)
        if count != len(self._cards):  # the others' indexes may have moved
            for card in self._cards:
                card.close()
            self._cards = [Card(index) for index in range(count)]
        if not count:
            return Poll(status_of("nvidia", "absent", "no_cards"), lists_every_card=True, needs_new_process=True)
        devices = tuple(card.read() for card in self._cards)
        if request.depth == "full" and any(card.has_activity_monitor for card in self._cards):
            time.sleep(2 * SHORTEST_SPAN_S)
            devices = tuple(card.read() for card in self._cards)
        self._events = self._events or XidEvents()
        for card, device in zip(self._cards, devices, strict=True):
            self._events.watch(card.handle, device.bus_id)
        faults = self._events.take()
        if all(device.health == "unknown" for device in devices):
            # As when a container loses its cards to a reload of systemd. A new process says why, or recovers.
            return Poll(status_of("nvidia", "failed", "nvidia_mute"), devices, needs_new_process=True, faults=faults)
        if time.monotonic() >= self._links_due:
            self._links_due = time.monotonic() + LINKS_EVERY_S
            self._links_to_look_at = [pair for pair in zip(self._cards, devices, strict=True) if pair[1].metrics]
        links, self._looks = tuple(self._looks), []
        devices = tuple(map(_lost_if_mute, self._cards, devices))
        return Poll(self._ok, devices, lists_every_card=True, faults=faults, links=links)

    def use_spare_time(self) -> bool:
        if not self._links_to_look_at:
            return False
        card, device = self._links_to_look_at.pop(0)
        self._looks += look_at_links(card.handle, device)
        return True

    def abandon(self) -> None:
        """NVML starts no process."""


def _lost_if_mute(card: Card, device: Device) -> Device:
    """For a card that fell off the bus, many drivers say "unknown error" to every call while its neighbours answer."""
    if device.health == "unknown" and card.gave_unknown_error:
        return dataclasses.replace(device, health="lost", missing={})
    return device


def _start() -> SourceStatus:
    pynvml.nvmlInit()
    try:
        version = pynvml.nvmlSystemGetDriverVersion()
    except pynvml.NVMLError:
        version = None
    return SourceStatus("nvidia", "ok", message("sources.nvidia_by_nvml", version=version))


def _status_of(error: pynvml.NVMLError) -> SourceStatus:
    if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
        return ABSENT
    # One system image often serves nodes with and without cards.
    if error.value == pynvml.NVML_ERROR_DRIVER_NOT_LOADED and not cards_on_bus(VENDOR):
        return status_of("nvidia", "absent", "no_cards")
    state, key = _FAILURES.get(error.value, ("failed", "nvidia_error"))
    return status_of("nvidia", state, key, code=error.value, said=str(error))
