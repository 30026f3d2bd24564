"""Reads the whole node. Each source fails alone, and none can hold up the others."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from xpulse.model.clock import now_ms
from xpulse.model.readings import Device, Measurement, NodeReading, SourceStatus
from xpulse.settings.sources import SourceSettings
from xpulse.sources.cards import CardSource, with_host_memory, with_rated_power
from xpulse.sources.drivers.protocol import Depth, DriverOptions, Poll, status_of
from xpulse.sources.host.machine import Machine
from xpulse.sources.host.mounts import Mounts
from xpulse.sources.host.own_cost import OwnCost
from xpulse.sources.host.workers import Workers
from xpulse.sources.roster import Roster
from xpulse.sources.vendors import all_vendors

if TYPE_CHECKING:
    from xpulse.sources.paths import PathSources

_Result = TypeVar("_Result")


class Collector:
    """For one thread at a time. `state_folder` keeps cards and links across restarts; `read_only` reads the cards."""

    def __init__(self, settings: SourceSettings, state_folder: Path | None = None, *, read_only: bool = False) -> None:
        options = DriverOptions(settings.driver_timeout_s, settings.use_dcmi, settings.npu_smi_sudo)
        self._rated_power_w = settings.rated_power_w
        self._roster = Roster(state_folder, writable=not read_only)
        self._cards = [CardSource(vendor, options, self._roster) for vendor in all_vendors()]
        self._machine, self._mounts, self._own_cost = Machine(), Mounts(), OwnCost()
        self._workers = Workers(root=Path(settings.host_root or "/"))
        self._host_root, self._own_folder = settings.host_root, None if read_only else state_folder
        self._paths: PathSources | None = None
        self._is_live = False

    def __enter__(self) -> "Collector":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for source in self._cards:
            source.supervisor.close()

    def begin(self, depth: Depth) -> None:
        """Set the drivers to work, for a caller that has something else to do before `read`."""
        self._roster.refresh()
        self._is_live = depth == "live"
        for source in self._cards:
            source.begin(depth)

    def read(self, depth: Depth = "live") -> NodeReading:
        """A "live" reading waits a second at most for the drivers; the others wait until the drivers' deadline.
        Rates are since the previous reading, so the first has none."""
        self.begin(depth)
        return self.finish()

    def finish(self) -> NodeReading:
        time_ms = now_ms()
        statuses: list[SourceStatus] = []
        host = _alone("host", self._machine.read, statuses) or {}
        mounts, fullest_pct = _alone("mounts", self._mounts.read, statuses) or ([], None)
        if fullest_pct is not None:
            host["disk_used_pct"] = fullest_pct
        devices: list[Device] = []
        for source in self._cards:
            devices += [with_host_memory(with_rated_power(d, self._rated_power_w), host) for d in source.finish()]
        answers = [source.fresh for source in self._cards if source.fresh]
        if replies_ms := [answer.reply_ms for answer in answers if answer.reply_ms is not None]:
            host["driver_reply_ms"] = max(replies_ms)
        workers = _alone("processes", lambda: self._workers.read(devices), statuses) or []
        host |= self._own_cost.read([s.supervisor.process for s in self._cards if s.supervisor.process])
        reading = NodeReading(
            time_ms,
            tuple(self._workers.named(device) for device in devices),
            tuple(workers),
            (Measurement("host", "", host), *mounts),
            (*(source.status for source in self._cards if source.status), *statuses),
            tuple(fault for answer in answers for fault in answer.faults),
        )
        return self._with_paths(reading, answers) if self._is_live else reading

    def _with_paths(self, reading: NodeReading, answers: list[Poll]) -> NodeReading:
        """All of it is growth since an earlier reading, so a single one need not even load the code."""
        try:
            if self._paths is None:
                from xpulse.sources.paths import PathSources

                self._paths = PathSources(self._host_root, state_folder=self._own_folder)
            found = self._paths.read(reading.devices, answers)
        except Exception as error:  # the boundary of a source: whatever went wrong is its status
            failure = status_of("links", "failed", "unexpected", reason=repr(error))
            return replace(reading, sources=(*reading.sources, failure))
        return replace(
            reading,
            measurements=_joined((*reading.measurements, *found.measurements)),
            sources=(*reading.sources, *found.statuses),
            paths=found.paths,
            operations=found.operations,
        )


def _joined(measurements: Iterable[Measurement]) -> tuple[Measurement, ...]:
    """One for each entity, though several sources may speak of it."""
    joined: dict[tuple[str, str], Measurement] = {}
    for one in measurements:
        if (other := joined.setdefault((one.kind, one.entity), one)) is not one and one.metrics:
            metrics, repeated = {**other.metrics, **one.metrics}, other.repeated | one.repeated
            joined[one.kind, one.entity] = Measurement(one.kind, one.entity, metrics, repeated)
    return tuple(joined.values())


def _alone(
    source: str, read: Callable[[], tuple[_Result, SourceStatus]], statuses: list[SourceStatus]
) -> _Result | None:
    try:
        result, status = read()
    except Exception as error:  # the boundary of a source: whatever went wrong is its status
        statuses.append(status_of(source, "failed", "unexpected", reason=repr(error)))
        return None
    statuses.append(status)
    return result
