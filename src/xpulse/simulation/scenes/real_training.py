"""A real, tiny training process is shown on one node. A real agent's feature finds its log and follows it."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import replace

import msgspec
import psutil

from xpulse.agent.features import logs
from xpulse.formats import wire
from xpulse.model.readings import CardProcess, Worker
from xpulse.settings import Settings
from xpulse.settings.logs import LogSettings
from xpulse.simulation.fleet import SimulatedNode
from xpulse.simulation.stage import HostedFeature, Scene, Stage
from xpulse.simulation.training import tiny_train


class RealTraining(Scene):
    def __init__(self, stage: Stage) -> None:
        self._node = stage.host_of_real_process
        self._log = stage.folder / "tiny_train.log"
        script = shutil.copy(tiny_train.__file__, stage.folder)  # inside this package, it would not be the user's code
        environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        with self._log.open("ab") as output:
            self._process = subprocess.Popen(
                [sys.executable, script],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=environment,
            )
        started_ms = round(1000 * psutil.Process(self._process.pid).create_time())
        self._worker = Worker(self._process.pid, started_ms, "python", "demo", "python tiny_train.py")

    def describe(self, node: SimulatedNode, time_ms: int, inventory: wire.Inventory) -> wire.Inventory:
        if node is not self._node or self._process.poll() is not None:
            return inventory
        *others, card = inventory.devices
        card = replace(card, processes=(*card.processes, CardProcess(self._worker.pid, self._worker.name)))
        return msgspec.structs.replace(inventory, devices=(*others, card), workers=(*inventory.workers, self._worker))

    def features(self, node: SimulatedNode) -> Iterable[HostedFeature]:
        # Named as well, for systems on which a process's output cannot be discovered.
        settings = Settings(logs=LogSettings(follow=(str(self._log),)))
        return [HostedFeature(logs.start, settings)] if node is self._node else []

    def close(self) -> None:
        with self._process:
            self._process.kill()


def start(stage: Stage) -> Scene:
    return RealTraining(stage)
