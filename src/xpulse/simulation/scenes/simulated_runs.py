"""The simulated jobs' logs. A job is as fast as its slowest card, so the hot card shows in its step time."""

import hashlib
from collections.abc import Iterable, Iterator

import numpy as np

from xpulse.formats import log_piece, wire
from xpulse.simulation.fleet import INTERVAL_MS, SimulatedNode
from xpulse.simulation.scenes.breakdowns import Breakdowns
from xpulse.simulation.scenes.hot_card import HotCard
from xpulse.simulation.scenes.slow_share import SlowShare
from xpulse.simulation.signals import Times, Values, healthy_table
from xpulse.simulation.stage import Scene, Stage
from xpulse.simulation.training.logs import LABEL, SCRIPTS

_MOST_COPIES = 3  # of each job, in a large fleet
_PAST_PIECE_MS = 60_000


class _Log:
    """It is on a shared file system: the job's first node sends the text, and each says which processes write to it."""

    def __init__(self, nodes: list[SimulatedNode], stage: Stage) -> None:
        self.nodes, self._stage, self._breakdowns = nodes, stage, Breakdowns(stage)
        job = nodes[0].job
        assert job
        self._script = SCRIPTS[job]
        is_repeat = nodes[0].copy and not self._breakdowns.stopped_ms(nodes[0])
        self._path = f"/simulated/{job.name}{f'-{nodes[0].copy + 1}' if is_repeat else ''}.simulated.log"
        self._id = hashlib.blake2b(self._path.encode(), digest_size=8).hexdigest()
        self._until_ms, self._progress, self._offset = nodes[0].job_started_ms, 0.0, 0

    def introduction(self, node: SimulatedNode) -> wire.Parcel:
        held = zip(node.workers(), node.slots, strict=False)
        writers = tuple(log_piece.Writer(worker.pid, worker.started_ms, (slot,)) for worker, slot in held)
        command = node.job.command if node.job else None
        piece = log_piece.LogPiece(
            self._id, self._id, self._path, 0, node.job_started_ms, is_shared=True, writers=writers, command=command
        )
        return wire.parcel(log_piece.KIND, piece)

    def printed_until(self, until_ms: int) -> Iterator[tuple[int, wire.Parcel]]:
        times = np.arange(self._until_ms + INTERVAL_MS, until_ms + 1, INTERVAL_MS, dtype=np.int64)
        text = "" if self._offset else LABEL
        for time_ms, speed in zip(times.tolist(), self._speeds(times).tolist(), strict=True):
            before, self._until_ms = self._progress, time_ms
            self._progress += speed * INTERVAL_MS / 1000 / self._script.step_s
            for step in range(int(before) + 1, int(self._progress) + 1):
                step_s = self._script.step_s / speed
                spent_s = (time_ms - self.nodes[0].job_started_ms) / 1000 - (self._progress - step) * step_s
                text += self._script.lines_at(step, step_s, spent_s)
            text += self._breakdowns.printed(self.nodes[0], time_ms - INTERVAL_MS, time_ms)
            is_due = (
                not speed
                or time_ms > self._stage.started_ms
                or time_ms % _PAST_PIECE_MS < INTERVAL_MS
                or time_ms == times[-1]
            )
            if text and is_due:
                content, text = text.encode(), ""
                data = log_piece.packed(content)
                piece = log_piece.LogPiece(
                    self._id, self._id, self._path, self._offset, time_ms, data, is_fresh=True, is_shared=True
                )
                self._offset += len(content)
                yield time_ms, wire.parcel(log_piece.KIND, piece)

    def _speeds(self, times: Times) -> Values:
        speeds = np.ones(len(times))
        for node in self.nodes:
            table = healthy_table(node, times)
            HotCard(self._stage).shape(node, times, table)
            speeds = np.minimum(speeds, SlowShare(self._stage).speeds(node, times))
            for card in (table["card", slot] for slot in node.slots):
                speeds = np.minimum(speeds, card["clock_mhz"] / card["clock_max_mhz"])
            speeds[table["card", node.slots[0]]["utilization_pct"] < 20] = 0  # saving a checkpoint
        if stopped_ms := self._breakdowns.stopped_ms(self.nodes[0]):
            speeds[times >= stopped_ms] = 0
        return speeds


class SimulatedRuns(Scene):
    def __init__(self, stage: Stage) -> None:
        jobs: dict[object, list[SimulatedNode]] = {}
        for node in stage.fleet:
            if node.job in SCRIPTS and node.copy < _MOST_COPIES:
                jobs.setdefault((node.job, node.copy), []).append(node)
        self._logs = {node: log for log in (_Log(nodes, stage) for nodes in jobs.values()) for node in log.nodes}
        self._introduced: set[SimulatedNode] = set()

    def parcels(self, node: SimulatedNode, after_ms: int, until_ms: int) -> Iterable[tuple[int, wire.Parcel]]:
        if (log := self._logs.get(node)) is None:
            return []
        parcels = [] if node in self._introduced else [(after_ms + 1, log.introduction(node))]
        self._introduced.add(node)
        if node is log.nodes[0]:
            parcels += [(max(time_ms, after_ms + 1), parcel) for time_ms, parcel in log.printed_until(until_ms)]
        return parcels


def start(stage: Stage) -> Scene:
    return SimulatedRuns(stage)
