"""This machine's readings and kernel faults, as a recording holds them."""

import contextlib
from collections.abc import Iterator

from xpulse.formats.kernel_lines import FaultSpotter
from xpulse.formats.readings_csv import Reading
from xpulse.model.faults import Sighting
from xpulse.model.metrics import LIMIT_METRICS
from xpulse.model.readings import NodeReading
from xpulse.sources.kernel_ring import KernelRing, Position


def rows_of(node: str, reading: NodeReading) -> Iterator[Reading]:
    for card in reading.devices:
        codes = " ".join(fault.code for fault in card.fault_codes)
        labels = {"name": card.name or "", "bus_id": card.bus_id or "", "health": card.health, "fault_code": codes}
        yield Reading(reading.time_ms, node, card.label, "", dict(card.metrics), labels)
    for one in reading.measurements:
        if fresh := {name: value for name, value in one.metrics.items() if name not in one.repeated}:
            yield Reading(reading.time_ms, node, None, one.entity, fresh)
    for worker in reading.workers:
        if limits := {name: worker.metrics[name] for name in LIMIT_METRICS if name in worker.metrics}:
            yield Reading(reading.time_ms, node, None, worker.entity, limits)


class KernelFaults:
    """Most users may not read the kernel's log. `is_readable` then stays false."""

    def __init__(self, path: str) -> None:
        self._spotter, self._ring = FaultSpotter(), None
        with contextlib.suppress(OSError):
            self._ring = KernelRing(path, "", Position()) if path else None

    @property
    def is_readable(self) -> bool:
        return self._ring is not None

    def new(self, now_ms: int) -> list[Sighting]:
        found = []
        with contextlib.suppress(OSError):
            for age_s, line in self._ring.new_lines() if self._ring else ():
                if fault := self._spotter.spot(line):
                    found.append(Sighting(now_ms - round(1000 * age_s), fault, line.strip()))
        return found

    def close(self) -> None:
        if self._ring:
            self._ring.close()
