"""Checks of the sources and of the cards that they show."""

import getpass
import os
import shlex
from collections.abc import Iterator

from xpulse.cli.checks.outcome import Outcome, Situation, Status, outcome
from xpulse.model.catalogue import message
from xpulse.model.readings import SourceState, name_of_source
from xpulse.sources.ascend.locations import find_program
from xpulse.sources.pci import cards_on_bus
from xpulse.sources.vendors import all_vendors

_STATUSES: dict[SourceState, Status] = {"ok": "ok", "absent": "note", "partial": "warning"}
_SELECTORS = ("CUDA_VISIBLE_DEVICES", "ASCEND_RT_VISIBLE_DEVICES")


def sources(situation: Situation) -> Iterator[Outcome]:
    for source in situation.reading.sources:
        status = _STATUSES.get(source.state, "failed")
        # Where the other vendor's cards are found, advice to install this one's driver is noise.
        remedy = None if source.state == "absent" and situation.reading.devices else source.remedy
        yield Outcome(
            source.source,
            status,
            name_of_source(source.source),
            source.detail or message("check.readable"),
            remedy,
        )


def health(situation: Situation) -> Iterator[Outcome]:
    devices = situation.reading.devices
    if lost := [device.slot for device in devices if device.health == "lost"]:
        yield outcome(
            "cards", "failed", "lost", cards=lost, first=lost[0], folder=shlex.quote(str(situation.data_folder))
        )
    elif sick := [device.slot for device in devices if device.health != "ok"]:
        yield outcome("cards", "warning", "sick", cards=sick)
    elif devices:
        yield outcome("cards", "ok", "healthy", count=len(devices))


def sudo_rule(situation: Situation) -> Iterator[Outcome]:
    """Only where it could help: root needs none, and inside a container sudo gains nothing."""
    keys = [status.detail.key for status in situation.reading.sources if status.detail]
    if {"sources.ascend_denied.detail", "sources.ascend_sudo.detail"} & set(keys) and (program := find_program()):
        rule = f"{_user_name()} ALL=(root) NOPASSWD: {program} info, {program} info *"
        yield outcome("sudo", "note", "rule", rule=rule)


def bus(situation: Situation) -> Iterator[Outcome]:
    """A card can be on the bus and unknown to its driver, even if xpulse never saw it work."""
    for vendor in all_vendors():
        devices = [device for device in situation.reading.devices if device.vendor == vendor.name]
        if all(device.bus_id for device in devices):
            shown = {(device.bus_id or "").lower() for device in devices}
            on_bus = cards_on_bus(vendor, situation.root / "sys/bus/pci/devices")
            if unseen := [bus_id for bus_id in on_bus if bus_id not in shown]:
                yield outcome("bus", "note", "unseen", vendor=name_of_source(vendor.name), ids=unseen)


def denied_figures(situation: Situation) -> Iterator[Outcome]:
    names = {name for d in situation.reading.devices if d.metrics for name, why in d.missing.items() if why == "denied"}
    if names:
        yield outcome("figures", "warning", "denied", metrics=[message(f"metrics.{name}") for name in sorted(names)])


def rated_power(situation: Situation) -> Iterator[Outcome]:
    devices = [d for d in situation.reading.devices if "power_w" in d.metrics and "power_limit_w" not in d.metrics]
    if models := sorted({device.name for device in devices if device.name}):
        yield outcome("rated_power", "note", "unknown", models=models, line=f'rated_power_w."{models[0]}"')


def numbering(situation: Situation) -> Iterator[Outcome]:
    if chosen := [f"{name}={situation.environment[name]}" for name in _SELECTORS if name in situation.environment]:
        yield outcome("numbering", "note", "shifted", variables=chosen)


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"#{os.getuid()}"
