"""Looks at a job's workers now and then, to know since when each has stood still."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from xpulse.capture.process import Process
from xpulse.capture.sampling import sample_stacks
from xpulse.capture.stacks import Stacks
from xpulse.capture.standstill import StacksFile, added, is_still, snapshot_of
from xpulse.capture.targets import find_workers
from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError

_GLANCE_S, _RATE_HZ = 0.5, 40


@dataclass(frozen=True)
class _Seen:
    since_ms: int
    stacks: Stacks


class StallWatch:
    def __init__(self, pid: int, node: str, stall_s: float) -> None:
        self._pid, self._node, self._stall_ms = pid, node, 1000 * stall_s
        self._seen: dict[int, _Seen] = {}
        self._stalled: dict[int, bool] = {}

    def look(self, ended: threading.Event) -> Iterator[StacksFile]:
        """The workers with news: those first seen, those that stand still, and those that move again."""
        for pid in find_workers([self._pid]):
            with contextlib.suppress(XpulseError):  # it has ended, or runs no Python
                process, stacks = Process.of(pid), sample_stacks(pid, _GLANCE_S, _RATE_HZ, ended)
                if stacks.threads and not ended.is_set() and (news := self._note(process, stacks)):
                    yield news

    def _note(self, process: Process, stacks: Stacks) -> StacksFile | None:
        at_ms, before = now_ms(), self._seen.get(process.pid)
        whole = before and added(before.stacks, stacks)
        has_stayed = before and whole and is_still(whole) and _share_a_stack(before.stacks, stacks)
        seen = self._seen[process.pid] = (
            _Seen(before.since_ms, whole) if before and whole and has_stayed else _Seen(at_ms, stacks)
        )
        was_stalled, is_stalled = self._stalled.get(process.pid), at_ms - seen.since_ms >= self._stall_ms
        self._stalled[process.pid] = is_stalled
        if not is_stalled and was_stalled is False:
            return None
        snapshots = [snapshot_of(seen.stacks, at) for at in [*[seen.since_ms] * is_stalled, at_ms]]
        return StacksFile(node=self._node, pid=process.pid, rank=process.rank(), snapshots=snapshots)


def _share_a_stack(first: Stacks, second: Stacks) -> bool:
    return snapshot_of(second, 0).main in {stack for seen in first.threads.values() for stack in seen}
