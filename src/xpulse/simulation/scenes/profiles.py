"""Two traces from a real PyTorch run, and real profiling of the local process that one node carries."""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlencode

from xpulse.agent.connection import Connection
from xpulse.agent.features import profiling
from xpulse.agent.identity import Identity, new_id
from xpulse.model.errors import XpulseError
from xpulse.settings import Settings
from xpulse.settings.profiling import ProfilingSettings
from xpulse.simulation.fleet import SimulatedNode
from xpulse.simulation.stage import HostedFeature, Scene, Stage

_RECORDINGS = Path(__file__).parents[1] / "recordings"  # from scripts/record_demo_traces.py
_LABEL = "demo-recorded-on-cpu"
# A visitor can reach no other process of this machine, and need not wait a minute for the first stacks.
_SETTINGS = ProfilingSettings(allow=True, only_card_processes=True, continuous=True, window_s=10)


class Profiles(Scene):
    def __init__(self, stage: Stage) -> None:
        self._stage = stage

    def features(self, node: SimulatedNode) -> Iterable[HostedFeature]:
        is_host = node is self._stage.host_of_real_process
        return [HostedFeature(profiling.start, Settings(profiling=_SETTINGS))] if is_host else []

    def play(self) -> None:
        connection = Connection(self._stage.server, Identity(new_id(), "demo", "simulated"), timeout_s=60)
        with contextlib.closing(connection), contextlib.suppress(XpulseError):  # the demo is stopping
            for name in ("slow-loader.json.gz", "loader-mended.json.gz"):
                query = urlencode({"name": f"{_LABEL}.{name}"})
                connection.post(f"/ui/profiles/upload?{query}", (_RECORDINGS / name).read_bytes(), {})


def start(stage: Stage) -> Scene:
    return Profiles(stage)
