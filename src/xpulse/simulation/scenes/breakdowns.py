"""Two jobs stopped shortly before the demo opens, and stay so: one lost a card, and in one a rank hangs."""

import dataclasses
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from xpulse.formats import wire
from xpulse.simulation.fleet import CARDS, DISTIL, REWARD, Job, SimulatedNode
from xpulse.simulation.signals import Table, Times, healthy_table
from xpulse.simulation.stage import Scene, Stage

_STOPPED_AGO_MS: dict[Job | None, int] = {DISTIL: 20_000, REWARD: 750_000}
_LOST_CARD, _HUNG_CARD = 6, 3  # each on its job's last node
_TIMEOUT_MS = 600_000  # PyTorch's own, for NCCL
_COLLECTIVE = 88_124
_COOLS_IN_MS = 45_000
_FOLLOW_LOAD = ("power_w", "utilization_pct", "memory_bandwidth_pct")


class Breakdowns(Scene):
    def __init__(self, stage: Stage) -> None:
        self._started_ms = stage.started_ms
        self._teams = {job: [node for node in stage.fleet if node.job is job] for job in _STOPPED_AGO_MS}

    def stopped_ms(self, node: SimulatedNode) -> int | None:
        return self._started_ms - _STOPPED_AGO_MS[node.job] if node.job in _STOPPED_AGO_MS else None

    def shape(self, node: SimulatedNode, times: Times, table: Table) -> None:
        if (stopped_ms := self.stopped_ms(node)) is None:
            return
        since_ms, idle = times - stopped_ms, healthy_table(dataclasses.replace(node, job=None), times)
        is_stopped, cooled = since_ms >= 0, 1 - np.exp(-np.maximum(since_ms, 0) / _COOLS_IN_MS)
        for number, slot in enumerate(node.slots):
            card, at_rest = table["card", slot], idle["card", slot]
            for name in _FOLLOW_LOAD:
                card[name] = np.where(is_stopped, at_rest[name], card[name])
            for name in ("temperature_c", "memory_temperature_c"):
                card[name] = np.round(card[name] + cooled * (at_rest[name] - card[name]))
            if node.job is REWARD and not self._is_at_fault(node, number):  # NCCL spins while it waits
                card["utilization_pct"] = np.where(is_stopped, 100, card["utilization_pct"])
                card["power_w"] = card["power_w"] + 45 * is_stopped
            if node.job is DISTIL and self._is_at_fault(node, number):
                card.update({name: np.where(is_stopped, np.nan, values) for name, values in card.items()})
        host = table["host", ""]
        for name in ("disk_read_mib_s", "disk_write_mib_s", "network_receive_mib_s", "network_send_mib_s"):
            host[name] = np.where(is_stopped, idle["host", ""][name], host[name])

    def describe(self, node: SimulatedNode, time_ms: int, inventory: wire.Inventory) -> wire.Inventory:
        if node.job is not DISTIL or not self._is_at_fault(node, _LOST_CARD):
            return inventory
        devices = list(inventory.devices)
        devices[_LOST_CARD] = dataclasses.replace(devices[_LOST_CARD], health="lost")
        return replace(inventory, devices=tuple(devices))

    def printed(self, node: SimulatedNode, after_ms: int, until_ms: int) -> str:
        """What the job's ranks add to its log in that time."""
        stopped_ms = self.stopped_ms(node)
        is_due = node.job is REWARD and stopped_ms and after_ms < stopped_ms + _TIMEOUT_MS <= until_ms
        return "".join(self._watchdog_lines()) if is_due else ""

    def _is_at_fault(self, node: SimulatedNode, card: int) -> bool:
        return node is self._teams[node.job][-1] and card == (_LOST_CARD if node.job is DISTIL else _HUNG_CARD)

    def _watchdog_lines(self) -> Iterator[str]:
        cards = [(node, card) for node in self._teams[REWARD] for card in range(CARDS)]
        for rank, (node, card) in enumerate(cards):
            speaker = f"[rank{rank}]:[E ProcessGroupNCCL.cpp] [PG ID 0 PG GUID 0(default_pg) Rank {rank}]"
            if self._is_at_fault(node, card):
                yield f"{speaker} Received a dump signal due to a collective timeout from rank 0. {_status(-1)}"
                continue
            work = f"SeqNum={_COLLECTIVE}, OpType=ALLREDUCE, NumelIn=1024, NumelOut=1024, Timeout(ms)={_TIMEOUT_MS}"
            yield (
                f"[rank{rank}]:[E ProcessGroupNCCL.cpp] [Rank {rank}] Watchdog caught collective operation timeout: "
                f"WorkNCCL({work}) ran for {_TIMEOUT_MS + 41} milliseconds before timing out.\n"
                f"{speaker} Timeout at NCCL work: {_COLLECTIVE}. {_status(0)}"
            )


def _status(ahead: int) -> str:
    return f"Last enqueued NCCL work: {_COLLECTIVE + ahead}, last completed NCCL work: {_COLLECTIVE - 1}.\n"


def start(stage: Stage) -> Scene:
    return Breakdowns(stage)
