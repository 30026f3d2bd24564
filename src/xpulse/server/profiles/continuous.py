"""Continuous profiles: taken in, kept under their cap, and merged over a range. Use them from threads."""

import contextlib
import math
import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from xpulse.agent.profiling import protocol, windows
from xpulse.model.catalogue import message
from xpulse.model.errors import XpulseError
from xpulse.server.features.storage import Storage
from xpulse.server.hub import Chore, Delivery, Hub
from xpulse.server.nodes import Node
from xpulse.server.profiles import analysis, merging
from xpulse.server.profiles.records import Profiles
from xpulse.server.replies import Refusal
from xpulse.store.expiry import Expiring
from xpulse.store.records import profile_windows as stored
from xpulse.store.records.profile_windows import Kind, Selection, WindowRow
from xpulse.traces.report import Report

T = TypeVar("T")
MOST_WINDOWS = 1500  # in one graph; a longer range is represented by evenly spaced ones
_MOST_BYTES = 12 << 20
_LIGHT_BYTES = 48 << 10  # less is merged in less time than a worker takes to start
_MOST_FUSED_WAITING = 16


@dataclass(frozen=True)
class Windows:
    rows: list[WindowRow]
    ids: list[int]
    found: int  # more than there are rows if the range is long

    @property
    def size(self) -> int:
        return sum(len(row.content) for row in self.rows)


def evenly_spaced(sizes: Sequence[tuple[int, int]]) -> list[int]:
    """Of windows given as id and bytes, the ids of as many as one graph takes."""
    count = min(len(sizes), MOST_WINDOWS)
    while True:
        chosen = [sizes[at * len(sizes) // count] for at in range(count)]
        if (total := sum(size for _, size in chosen)) <= _MOST_BYTES or count == 1:
            return [key for key, _ in chosen]
        count = max(1, count * _MOST_BYTES // total)


class Continuous:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._profiles = hub.service(Profiles)
        self._cap_bytes = hub.settings.profiling.continuous_mib * 2**20
        self._bytes_at_most = math.inf
        self._inbox = hub.folder.absolute() / "profiles" / "fused"
        self._has_fused = True
        for draft in self._inbox.glob("*.draft"):
            draft.unlink()
        hub.service(Storage).expire(Expiring("profiles", stored.windows.c.start_ms))
        hub.on_parcel(protocol.WINDOW, protocol.Window, self._take_window)
        hub.chores += [Chore(1, self._keep_under_cap), Chore(0.5, self._fold_next_fused)]

    def report(
        self, node: Node, start_ms: int, end_ms: int, pids: Collection[int] = (), kind: Kind = "stacks"
    ) -> Report | None:
        """The range as one report, with hotspots, findings and graphs. None if nothing was recorded in it."""
        found = self.windows(Selection(node.key, kind, start_ms, end_ms, pids))
        return self.compute(found.size, merging.merge, found.rows) if found.rows else None

    def windows(self, selection: Selection, without: Selection | None = None) -> Windows:
        with self._hub.records.reading() as connection:
            taken = {key for key, _ in stored.window_sizes(connection, without)} if without else set()
            sizes = [(key, size) for key, size in stored.window_sizes(connection, selection) if key not in taken]
            ids = evenly_spaced(sizes)
            return Windows(stored.load_windows(connection, ids), ids, len(sizes))

    def compute(self, size: int, function: Callable[..., T], *arguments: Any) -> T:
        return function(*arguments) if size < _LIGHT_BYTES else self._hub.workers.run_now(function, *arguments)

    def fused_draft(self, node: Node) -> Path:
        """Where to write a periodic capture before `take_fused`."""
        self._inbox.mkdir(parents=True, exist_ok=True)
        if len(list(self._inbox.iterdir())) >= _MOST_FUSED_WAITING:
            raise Refusal(429, "profile.error.fused_behind")
        return self._inbox / f"{node.key}.{secrets.token_hex(8)}.draft"

    def take_fused(self, draft: Path) -> None:
        draft.replace(draft.with_suffix(".zip"))
        self._has_fused = True

    def _take_window(self, delivery: Delivery, window: protocol.Window) -> None:
        if len(window.stacks) > windows.MAX_PACKED_BYTES:
            raise XpulseError("ingest.malformed", reason="a window is too large")
        windows.unpack(window.stacks)  # one that cannot be read would spoil every range that holds it
        end_ms = window.start_ms + max(1, window.duration_ms)
        row = WindowRow(delivery.node.key, "stacks", window.pid, window.name, window.start_ms, end_ms, window.stacks)
        self._bytes_at_most += stored.add_window(delivery.connection, row)

    def _keep_under_cap(self) -> None:
        if self._bytes_at_most <= self._cap_bytes:
            return
        with self._hub.records.writing() as connection:  # which also keeps new windows out while they are counted
            self._bytes_at_most = stored.stored_bytes(connection)
        # A little more than needed, so that the count is not taken again for every new window.
        excess = self._bytes_at_most - 0.98 * self._cap_bytes if self._bytes_at_most > self._cap_bytes else 0
        while excess > 0:
            with self._hub.records.writing() as connection:
                freed = stored.drop_oldest(connection, math.ceil(excess))
                self._bytes_at_most -= freed
            excess = excess - freed if freed else 0

    def _fold_next_fused(self) -> None:
        if not self._has_fused:
            return
        self._has_fused = False
        for archive in sorted(self._inbox.glob("*.zip"), key=lambda path: path.stat().st_mtime)[:1]:
            self._has_fused = True
            try:
                rows = self._profiles.in_worker(analysis.fused_windows, archive, archive.name.partition(".")[0])
                with self._hub.records.writing() as connection:
                    self._bytes_at_most += sum(stored.add_window(connection, row) for row in rows)
                self._hub.problems.clear("fused")
            except XpulseError as error:
                if error.message.key != "server.worker_died":  # as when the server stops
                    self._hub.problems.report("fused", message("profile.problem.fused", reason=error.message))
            finally:
                with contextlib.suppress(OSError):
                    archive.unlink()
