"""One head file's samples in memory, where queries find them until they are sealed."""

import threading
from array import array
from collections.abc import Collection, Iterable

import numpy as np

from xpulse.store.samples.blocks import Block, rows_of
from xpulse.store.samples.series import DAY_MS, Columns, Row


class _Run:
    """A node's reports that share a layout."""

    def __init__(self, columns: Columns) -> None:
        self.keys = columns.keys
        self.times = array("q")
        self.values = array("d")


class RecentSamples:
    def __init__(self) -> None:
        self._runs: dict[str, list[_Run]] = {}
        self._lock = threading.Lock()  # an array cannot grow while numpy looks at it
        self.count = 0

    def __contains__(self, node: str) -> bool:
        return node in self._runs

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            values = row.columns.unscale(row.scaled).tobytes()
            with self._lock:
                runs = self._runs.setdefault(row.node, [])
                if not runs or runs[-1].keys is not row.columns.keys:
                    runs.append(_Run(row.columns))
                runs[-1].times.append(row.time_ms)
                runs[-1].values.frombytes(values)
                self.count += len(row.scaled) + 1

    def nodes(self) -> list[str]:
        with self._lock:
            return list(self._runs)

    def days(self) -> set[int]:
        with self._lock:
            return {time_ms // DAY_MS * DAY_MS for runs in self._runs.values() for run in runs for time_ms in run.times}

    def blocks(self, node: str, metrics: Collection[str] | None = None) -> list[Block]:
        with self._lock:
            return [_copy(run, metrics) for run in self._runs.get(node, ())]


def _copy(run: _Run, metrics: Collection[str] | None) -> Block:
    rows = list(range(len(run.keys))) if metrics is None else rows_of(run.keys, metrics)
    table = np.frombuffer(run.values, np.float64).reshape(len(run.times), len(run.keys))
    return Block([run.keys[row] for row in rows], np.array(run.times, np.int64), table.T[rows])
