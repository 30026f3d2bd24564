"""What a scene of the demo works with."""

import importlib
import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from xpulse.agent.connection import ServerAddress
from xpulse.agent.features import Context, Feature
from xpulse.formats import wire
from xpulse.settings import Settings
from xpulse.simulation import scenes
from xpulse.simulation.fleet import DEFAULT_NODES, SimulatedNode
from xpulse.simulation.signals import Table, Times

HISTORY_MS = 3_600_000


@dataclass(frozen=True)
class Stage:
    """The fleet has `HISTORY_MS` of history before `started_ms`, and may be as small as one node."""

    fleet: list[SimulatedNode]
    started_ms: int
    folder: Path  # deleted when the demo ends
    server: ServerAddress  # with the operator's token

    @property
    def host_of_real_process(self) -> SimulatedNode:
        """An idle node, where the fleet is large enough to have one."""
        return self.fleet[:DEFAULT_NODES][-1]


@dataclass(frozen=True)
class HostedFeature:
    """A real agent's feature, run on this machine on behalf of a simulated node."""

    start: Callable[[Context], Feature | None]
    settings: Settings


class Scene:
    """Something that happens to the fleet. Its methods are called from several threads, for every node."""

    def shape(self, node: SimulatedNode, times: Times, table: Table) -> None:
        """Replaces or adds arrays. It is called ahead of time, so the result may depend on `times` alone."""

    def describe(self, node: SimulatedNode, time_ms: int, inventory: wire.Inventory) -> wire.Inventory:
        return inventory

    def parcels(self, node: SimulatedNode, after_ms: int, until_ms: int) -> Iterable[tuple[int, wire.Parcel]]:
        """Each with its time, which is after `after_ms` and no later than `until_ms`."""
        return ()

    def features(self, node: SimulatedNode) -> Iterable[HostedFeature]:
        return ()

    def play(self) -> None:
        """Called once, on a thread of its own, when the history is in."""

    def close(self) -> None:
        """Ends whatever the scene started."""


def start_scenes(stage: Stage) -> list[Scene]:
    names = (found.name for found in pkgutil.iter_modules(scenes.__path__))
    return [scene for name in names if (scene := importlib.import_module(f"{scenes.__name__}.{name}").start(stage))]
