"""The head files that wait to be sealed, and their samples in memory."""

import contextlib
import sqlite3
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from xpulse.store import sqlite_files
from xpulse.store.samples.head import HeadReader, HeadWriter, head_files
from xpulse.store.samples.recent import RecentSamples
from xpulse.store.samples.series import WINDOW_MS, Columns, Row

_FULL_HEAD = 20_000_000  # samples, which take 8 bytes each in memory; five minutes of 1,000 nodes are about 15 million


@dataclass(eq=False)
class Head:
    path: Path
    samples: RecentSamples = field(default_factory=RecentSamples)
    spare_layouts: list[bytes] = field(default_factory=list)
    closed_at: float | None = None  # monotonic; None also for one that an earlier process left


class Heads:
    """`all` is oldest first, and replaced whole. Failures are OSError and sqlite3.Error."""

    def __init__(self, folder: Path, survive_power_cut: bool, most_held: int | None = None) -> None:
        """Past `most_held` samples, the oldest heads are on disk only."""
        self._folder, self._survive_power_cut, self._most_held = folder, survive_power_cut, most_held
        self._lock = threading.Lock()
        self._writer: HeadWriter | None = None  # writes the last head
        self._window: int | None = None
        self.all = [Head(path) for path in head_files(folder)]
        self._last_number = max((int(head.path.stem) for head in self.all), default=0)
        self._recover()

    @property
    def held(self) -> int:
        return sum(head.samples.count for head in self.all)

    @property
    def current(self) -> Head | None:
        with self._lock:
            return self.all[-1] if self._writer else None

    def size(self) -> int:
        total = 0
        for path in self._folder.iterdir():
            with contextlib.suppress(FileNotFoundError):
                total += path.stat().st_size
        return total

    def append(self, rows: Sequence[Row]) -> None:
        with self._lock:
            try:
                if self._writer is None:
                    self._last_number += 1
                    path = self._folder / f"{self._last_number:010}.db"
                    self._writer = HeadWriter(path, self._survive_power_cut)
                    self.all = [*self.all, Head(path)]
                self._writer.append(rows)
            except sqlite3.Error as error:
                if sqlite_files.is_damage(error):
                    self._close_writer()
                raise
            self.all[-1].samples.add(rows)

    def finished(self, now_ms: int) -> list[Head]:
        """Ends the present head too, if its window has passed or it is full."""
        with self._lock:
            has_moved_on = self._window not in (None, now_ms // WINDOW_MS)
            self._window = now_ms // WINDOW_MS
            if self._writer and (has_moved_on or self.all[-1].samples.count > _FULL_HEAD):
                self._close_writer()
            finished = self.all[:-1] if self._writer else self.all
            for head in finished:
                if self._most_held is None or self.held <= self._most_held:
                    break
                head.samples = RecentSamples()
            return finished

    def forget(self, head: Head) -> None:
        with self._lock:
            self.all = [other for other in self.all if other is not head]

    def close(self) -> None:
        with self._lock:
            self._close_writer()

    def _close_writer(self) -> None:
        if self._writer:
            self._writer.close()
            self.all[-1].closed_at = time.monotonic()
        self._writer = None

    def _recover(self) -> None:
        layouts: dict[bytes, Columns] = {}
        held = self.all if self._most_held is None else self.all[-max(1, self._most_held // _FULL_HEAD) - 1 :]
        for head in held:
            reader = HeadReader(head.path, layouts)
            head.samples.add(reader)
            if not reader.is_whole:
                head.spare_layouts = [columns.definition for columns in layouts.values()]
