"""Remembers which cards a machine has had, so that one that is gone can be called lost, even after a restart."""

import contextlib
import dataclasses
import itertools
import json
import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from xpulse.model.errors import XpulseError
from xpulse.model.metrics import ENTITY_CAPS
from xpulse.model.readings import Device, Vendor

FILE_NAME = "cards.json"


class _Entry(msgspec.Struct):
    vendor: Vendor
    card: int
    chip: int
    name: str | None
    bus_id: str | None
    uid: str | None


class _File(msgspec.Struct):
    version: int
    cards: list[_Entry]


class Roster:
    """Holds each card's identity and nothing else. Without a folder, or unless `writable`, changes stay in memory."""

    def __init__(self, folder: Path | None, *, writable: bool = True) -> None:
        self._path = folder / FILE_NAME if folder else None
        self._writable = writable
        self._cards: list[Device] = []
        self._file_stamp: tuple[int, int] | None = None
        self._is_saved = True
        self.refresh()

    def refresh(self) -> None:
        """Take up the file if another process has changed it, as `forget` does."""
        if self._path is None or (stamp := _stamp(self._path)) == self._file_stamp:
            return
        self._file_stamp, self._cards = stamp, []
        try:
            entries = msgspec.json.decode(self._path.read_bytes(), type=_File).cards if stamp else []
            self._cards = [Device(**msgspec.structs.asdict(entry)) for entry in entries]
        except (OSError, ValueError, msgspec.DecodeError) as error:  # it is rebuilt from the cards that answer
            logging.getLogger(__name__).warning("%s: %s", self._path, error)

    def cards_of(self, vendor: Vendor) -> list[Device]:
        return [card for card in self._cards if card.vendor == vendor]

    def reconcile(self, vendor: Vendor, present: Sequence[Device]) -> tuple[list[Device], list[Device]]:
        """Note the cards that answered. Returns them, with what a sick one no longer tells, and those that did not."""
        unmatched = self.cards_of(vendor)
        matches: dict[int, Device] = {}
        for is_same in (_same_uid, _same_place, _same_number):
            for index, device in enumerate(present):
                if index not in matches and (old := next((c for c in unmatched if is_same(c, device)), None)):
                    matches[index] = old
                    unmatched.remove(old)
        listed = [_filled(device, matches.get(index)) for index, device in enumerate(present)]
        gone = _renumbered(unmatched, listed)
        known = [_identity(device, matches.get(index)) for index, device in enumerate(listed)]
        cards = [card for card in self._cards if card.vendor != vendor] + (known + gone)[: ENTITY_CAPS["card"]]
        cards.sort(key=lambda card: (card.vendor, card.card, card.chip))
        if cards != self._cards or not self._is_saved:
            self._cards, self._is_saved = cards, False
            with contextlib.suppress(OSError):  # a full disk must not stop the readings; the next one tries again
                self._save()
        return listed, gone

    def forget(self, name: str) -> list[Device]:
        """`name` is a label ("3", "3.1"), a slot ("nvidia:3") or "all". A card that still answers comes back."""
        chosen = [card for card in self._cards if name in ("all", card.label, card.slot, str(card.card))]
        if not chosen:
            known = [card.slot for card in self._cards] or None
            raise XpulseError("sources.no_such_card", name=name, path=str(self._path), known=known)
        self._cards = [card for card in self._cards if card not in chosen]
        try:
            self._save()
        except OSError as error:
            raise XpulseError("files.unwritable", path=str(self._path), reason=error.strerror) from None
        return chosen

    def _save(self) -> None:
        if self._path and self._writable:
            cards = [{name: getattr(card, name) for name in _Entry.__struct_fields__} for card in self._cards]
            self._path.parent.mkdir(parents=True, exist_ok=True)
            draft = self._path.with_suffix(f".{os.getpid()}.tmp")
            try:
                with draft.open("w", encoding="utf-8") as file:
                    json.dump({"version": 1, "cards": cards}, file, indent=1)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(self._path)
            finally:
                draft.unlink(missing_ok=True)
            self._file_stamp = _stamp(self._path)
        self._is_saved = True


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def _same_uid(old: Device, new: Device) -> bool:
    return old.uid is not None and old.uid == new.uid


def _same_place(old: Device, new: Device) -> bool:
    """Another card in the same slot of the bus is a replacement, and nothing is lost."""
    return old.bus_id is not None and (old.bus_id, old.chip) == (new.bus_id, new.chip)


def _same_number(old: Device, new: Device) -> bool:
    """NVML closes ranks when a card drops out, so its numbers count only where nothing better is known."""
    is_evidence = old.vendor != "nvidia" or old.bus_id is None or new.bus_id is None
    return is_evidence and (old.card, old.chip) == (new.card, new.chip)


def _filled(device: Device, old: Device | None) -> Device:
    if old is None or device.health not in ("lost", "unknown"):
        return device
    return dataclasses.replace(
        device, name=device.name or old.name, bus_id=device.bus_id or old.bus_id, uid=device.uid or old.uid
    )


def _identity(device: Device, old: Device | None) -> Device:
    old = old or device
    return Device(
        device.vendor,
        device.card,
        device.chip,
        device.name or old.name,
        device.bus_id or old.bus_id,
        device.uid or old.uid,
    )


def _renumbered(gone: Iterable[Device], present: Sequence[Device]) -> list[Device]:
    """A lost card whose number has passed to its neighbour takes the first that is free."""
    gone = list(gone)
    taken = {(device.card, device.chip) for device in present}
    in_use = taken | {(card.card, card.chip) for card in gone}
    for index, card in enumerate(gone):
        if (card.card, card.chip) in taken:
            free = next(number for number in itertools.count() if (number, card.chip) not in in_use)
            in_use.add((free, card.chip))
            gone[index] = dataclasses.replace(card, card=free)
    return gone
