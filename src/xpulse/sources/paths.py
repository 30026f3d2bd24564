"""Links and mounts, read at a slow pace of their own. A thread reads, since a sick adapter can block even sysfs."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from xpulse.model.catalogue import Message
from xpulse.model.links import LinkLook, Operation, Paths, Volume
from xpulse.model.metrics import ENTITY_CAPS
from xpulse.model.readings import Device, Measurement, SourceStatus
from xpulse.sources.drivers.protocol import Poll, status_of
from xpulse.sources.links.pcie import look_at_pcie
from xpulse.sources.links.rdma import devices_of_verbs, look_at_ports
from xpulse.sources.links.watcher import LinkWatcher
from xpulse.sources.storage.survey import SHARED_TYPES, MountLook, MountSurvey
from xpulse.sources.storage.tracking import TrackedMount, mean_latency_ms

EVERY_S = 30.0
_READINGS_APART = 10  # an agent that samples faster reads these faster too
_MOST_OPERATIONS = 12
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class PathsReading:
    measurements: Sequence[Measurement] = ()
    paths: Paths = field(default_factory=Paths)
    operations: dict[str, list[Operation]] = field(default_factory=dict)
    statuses: Sequence[SourceStatus] = ()


class _Errand(Generic[_Result]):
    """Work on a thread that nobody waits for. While it hangs, no second one starts."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._thread: threading.Thread | None = None
        self._started_s = 0.0
        self._results: list[_Result] = []
        self._failure: SourceStatus | None = None

    def start(self, work: Callable[[], _Result], now_s: float) -> None:
        if not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self._run, args=(work,), name=self._source, daemon=True)
            self._started_s = now_s
            self._thread.start()

    def result(self) -> _Result | None:
        return self._results.pop(0) if self._results else None

    def failure(self, now_s: float) -> SourceStatus | None:
        if self._thread and self._thread.is_alive() and now_s - self._started_s > EVERY_S:
            return status_of(self._source, "timeout", "counters_hung", seconds=EVERY_S)
        return self._failure

    def _run(self, work: Callable[[], _Result]) -> None:
        try:
            self._results.append(work())
            self._failure = None
        except Exception as error:  # the boundary of a source: whatever went wrong is its status
            self._failure = status_of(self._source, "failed", "unexpected", reason=repr(error))


class PathSources:
    def __init__(
        self, root: str, clock: Callable[[], float] = time.monotonic, state_folder: Path | None = None
    ) -> None:
        self._root, self._clock = root.rstrip("/"), clock
        self._links, self._survey = LinkWatcher(state_folder), MountSurvey(self._root)
        self._link_errand: _Errand[list[LinkLook]] = _Errand("links")
        self._mount_errand: _Errand[tuple[float, list[MountLook], dict[str, tuple[int, ...]]]] = _Errand("storage")
        self._mounts: dict[str, TrackedMount] = {}
        self._volumes: tuple[Volume, ...] = ()
        self._port_users: dict[str, tuple[int, ...]] = {}
        self._paths = Paths()
        self._links_problem: Message | None = None
        self._due_s, self._readings = 0.0, 0

    def read(self, cards: Sequence[Device], answers: Sequence[Poll]) -> PathsReading:
        now = self._clock()
        from_drivers = [look for answer in answers for look in answer.links]
        self._links.take_from_driver(from_drivers)
        if with_cards := [answer for answer in answers if answer.devices]:
            self._links_problem = next(filter(None, (answer.links_problem for answer in with_cards)), None)
        if (links := self._link_errand.result()) is not None:
            self._links.take_from_sysfs(links, cards, now)
        if (mounts := self._mount_errand.result()) is not None:
            self._take_mounts(*mounts)
        self._readings += 1
        if is_due := now >= self._due_s or self._readings >= _READINGS_APART:
            self._due_s, self._readings = now + EVERY_S, 0
            self._link_errand.start(lambda: self._look_at_links(cards), now)
            self._mount_errand.start(lambda: self._look_at_mounts(cards), now)
        if is_due or from_drivers or links is not None or mounts is not None:
            self._paths = Paths(self._links.states(now, cards, self._port_users), self._volumes)
        failures = [self._link_errand.failure(now), self._mount_errand.failure(now)]
        if failures[1]:
            self._mounts = {}  # old figures are not the present
        if self._links_problem and not failures[0]:
            failures[0] = SourceStatus("links", "ok", self._links_problem)
        return PathsReading(
            [*self._links.measurements(now), *self._mount_measurements(is_fresh=mounts is not None)],
            self._paths,
            self._operations() if mounts else {},
            list(filter(None, failures)),
        )

    def _look_at_links(self, cards: Sequence[Device]) -> list[LinkLook]:
        on_bus = {card.bus_id: card for card in reversed(cards) if card.bus_id and card.health != "lost"}
        of_cards = (look_at_pcie(self._root, card) for card in reversed(on_bus.values()))
        return [*look_at_ports(self._root), *filter(None, of_cards)]

    def _look_at_mounts(self, cards: Sequence[Device]) -> tuple[float, list[MountLook], dict[str, tuple[int, ...]]]:
        now = self._clock()
        looks = self._survey.look(sorted({process.pid for card in cards for process in card.processes}), now)
        return now, looks, {name: self._survey.users_of(path) for path, name in devices_of_verbs(self._root).items()}

    def _take_mounts(self, at_s: float, looks: list[MountLook], port_users: dict[str, tuple[int, ...]]) -> None:
        wanted_first = sorted(looks, key=lambda look: not look.pids)
        looks = sorted(
            {one.name: one for one in wanted_first[: ENTITY_CAPS["mount"]]}.values(), key=lambda one: one.name
        )
        self._mounts = {
            look.name: self._mounts.get(look.name) or TrackedMount(is_shared=look.mount.type in SHARED_TYPES)
            for look in looks
        }
        for look in looks:
            self._mounts[look.name].take(look.counters, at_s)
        self._volumes = tuple(
            Volume(look.name, look.mount.type, look.mount.source, look.pids, self._mounts[look.name].troubles)
            for look in looks
        )
        self._port_users = port_users

    def _shared(self, types: Sequence[str]) -> dict[str, list[Operation]]:
        paths = {volume.path for volume in self._volumes if volume.type in types}
        return {path: mount.operations for path, mount in self._mounts.items() if path in paths and mount.operations}

    def _operations(self) -> dict[str, list[Operation]]:
        return {path: operations[:_MOST_OPERATIONS] for path, operations in self._shared(SHARED_TYPES).items()}

    def _mount_measurements(self, *, is_fresh: bool) -> list[Measurement]:
        latency = mean_latency_ms([one for some in self._shared(("nfs", "nfs4")).values() for one in some])
        host = {} if latency is None else {"nfs_latency_ms": latency}
        return [
            *(
                Measurement("mount", path, mount.metrics, frozenset(() if is_fresh else mount.metrics))
                for path, mount in self._mounts.items()
            ),
            Measurement("host", "", host, frozenset(() if is_fresh else host)),
        ]
