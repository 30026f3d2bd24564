"""The sample store that needs no other service."""

import contextlib
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from xpulse.model.catalogue import Message, message
from xpulse.model.errors import XpulseError
from xpulse.model.problems import Problems
from xpulse.store import sqlite_files
from xpulse.store.samples.archive import archive_day
from xpulse.store.samples.folding import fold, redo
from xpulse.store.samples.heads import Head, Heads
from xpulse.store.samples.inbox import Run, store_runs
from xpulse.store.samples.period_files import Damaged, mended
from xpulse.store.samples.periods import Period
from xpulse.store.samples.reading import Reader
from xpulse.store.samples.retention import expired_incidents, mark_incident, rescue_incidents
from xpulse.store.samples.sealing import Store, seal, store_blocks
from xpulse.store.samples.series import DAY_MS, HOUR_MS, WINDOW_MS, Grid, Retention, Row, RunApart, Series
from xpulse.store.samples.tiers import Tiers, TierWriter

BEHIND = 36_000_000  # unsealed samples
_RETRY_S = 10
_MOST_HEADS_PER_ROUND = 8  # so that, after an outage, the present head still ends on time
_MOST_HOURS_PER_FOLD = 24


class EmbeddedSamples:
    """A SampleStore. The caller holds the folder's lock."""

    def __init__(
        self, tiers: Tiers, problems: Problems, *, survive_power_cut: bool = False, cap_bytes: int | None = None
    ) -> None:
        """With `cap_bytes`, for tiers that may be out of reach for long, heads wait on disk up to that size."""
        self._tiers = tiers
        self._problems = problems
        self._cap_bytes = cap_bytes
        self._tiers_lock = threading.RLock()  # over every change to them
        self._retry_at: dict[str, float] = {}
        self._unmarked: deque[tuple[Collection[str], int, int]] = deque(maxlen=100_000)
        self._waiting_bytes = 0
        with self._explained():
            tiers.create()
            self._heads = Heads(tiers.head, survive_power_cut, cap_bytes and BEHIND)

    @property
    def is_behind(self) -> bool:
        return self._waiting_bytes > 0.9 * self._cap_bytes if self._cap_bytes else self._heads.held > BEHIND

    def append(self, rows: Sequence[Row]) -> None:
        try:
            if self._cap_bytes and self._waiting_bytes > self._cap_bytes:
                raise XpulseError("store.waiting_full", cap_gib=self._cap_bytes / 2**30)
            if self._heads.held > 2 * BEHIND:
                raise XpulseError("store.behind")
            with self._explained():
                self._heads.append(rows)
        except XpulseError as error:
            self._problems.report("samples", error.message)
            raise
        self._problems.clear("samples")

    def read(
        self, nodes: Collection[str], metrics: Collection[str], start_ms: int, end_ms: int, step_ms: int = 0
    ) -> Iterator[Series]:
        return self._reader().read(nodes, metrics, start_ms, end_ms, step_ms)

    def read_grid(self, nodes: Collection[str], metric: str, start_ms: int, end_ms: int, step_ms: int) -> Grid:
        return self._reader().read_grid(nodes, metric, start_ms, end_ms, step_ms)

    def keep(self, nodes: Collection[str], start_ms: int, end_ms: int) -> None:
        """Takes no lock, because a fold may hold it for a minute. The database orders this among its writers."""
        try:
            with self._explained():
                self._mark(nodes, start_ms, end_ms)
        except XpulseError:
            self._unmarked.append((nodes, start_ms, end_ms))

    def load(self, runs: list[Run], keys: Mapping[str, str], now_ms: int, run_apart: RunApart) -> None:
        with self._tiers_lock, self._explained():
            self._tell(run_apart(store_runs, TierWriter(self._tiers, now_ms), runs, keys, self._store_of_imports()))

    def maintain(self, now_ms: int, run_apart: RunApart) -> None:
        finished = self._heads.finished(now_ms)
        self._attempt("store.not_sealed", lambda: self._seal(finished, now_ms, run_apart))
        self._attempt("store.not_rolled_up", lambda: self._fold(now_ms, run_apart))
        self._attempt("store.not_marked", self._mark_again)
        if self._cap_bytes:
            with self._explained():
                self._waiting_bytes = self._heads.size()

    def observe(self, retention: Retention) -> None:
        pass

    def expire(self, retention: Retention, names: Mapping[str, str], now_ms: int, run_apart: RunApart) -> None:
        """A period that cannot go holds up no other. The first failure is raised at the end."""
        tiers, writer, failures = self._tiers, TierWriter(self._tiers, now_ms), []

        def each(periods: Callable[[], Iterable[Period]], remove: Callable[[Period], None]) -> None:
            with self._explained():
                listed = periods()
            for period in listed:
                try:
                    with self._explained():
                        remove(period)
                except XpulseError as error:
                    failures.append(error)
                    if error.message.key.startswith("store.archive"):
                        return

        def drop_chunks(hour: Period) -> None:
            with self._tiers_lock:
                if hour.is_expired(retention.raw_ms):  # late data may have come meanwhile
                    if tiers.incidents.at(hour.start_ms).written_ms() is not None:
                        self._tell(run_apart(rescue_incidents, writer, hour))
                    hour.drop()

        def drop(period: Period) -> None:
            with self._tiers_lock:
                period.drop()

        def fold_orphan(hour: Period) -> None:
            """Of a server that was taken away."""
            with self._tiers_lock:
                self._tell(run_apart(fold, writer, [hour]))

        each(lambda: tiers.pending.expired(now_ms - DAY_MS), fold_orphan)
        each(lambda: tiers.chunks.expired(retention.raw_ms), drop_chunks)
        each(lambda: expired_incidents(tiers, retention), drop)
        each(lambda: tiers.five_minute.expired(retention.five_minute_ms), drop)
        each(
            lambda: tiers.hourly.expired(retention.hourly_ms),
            lambda day: self._archive(day, retention, names, run_apart),
        )
        if failures:
            raise failures[0]

    def close(self) -> None:
        self._heads.close()

    def _reader(self) -> Reader:
        return Reader(self._tiers, [head.samples for head in self._heads.all], self._problems, self._repair)

    def _store_of_imports(self) -> Store:
        return store_blocks

    def _attempt(self, problem: str, work: Callable[[], None]) -> None:
        if time.monotonic() >= self._retry_at.get(problem, 0):
            try:
                with self._explained():
                    work()
                self._problems.clear(problem)
            except XpulseError as error:
                if not (
                    self._cap_bytes and error.message.key in {one.key for one in self._problems.current()}
                ):  # an engine's outage is told once
                    self._problems.report(problem, message(problem, cause=error.message))
                self._retry_at[problem] = time.monotonic() + _RETRY_S

    def _mark(self, nodes: Collection[str], start_ms: int, end_ms: int) -> None:
        mark_incident(writer := TierWriter(self._tiers, end_ms), nodes, max(0, start_ms), end_ms)
        self._tell(writer.repairs)

    def _mark_again(self) -> None:
        while self._unmarked:
            self._mark(*self._unmarked[0])
            self._unmarked.popleft()

    def _seal(self, heads: list[Head], now_ms: int, run_apart: RunApart) -> None:
        for head in heads[:_MOST_HEADS_PER_ROUND]:
            self._seal_with(store_blocks, head, now_ms, run_apart)

    def _seal_with(self, store: Store, head: Head, now_ms: int, run_apart: RunApart) -> bool:
        """Whether the head has gone."""
        with self._tiers_lock:
            sealed = run_apart(seal, TierWriter(self._tiers, now_ms), head.path, head.spare_layouts, store)
        self._tell(sealed.repairs)
        if not sealed.is_safe:
            return False
        if sealed.was_whole:
            sqlite_files.delete(head.path)
        else:
            kept = sqlite_files.set_aside(head.path, self._tiers.damaged)
            self._problems.report(str(kept), message("store.head_damaged", path=str(head.path), kept=str(kept)))
        self._heads.forget(head)
        return True

    def _fold(self, now_ms: int, run_apart: RunApart) -> None:
        """An hour waits one more window for its stragglers, since each fold rewrites the day."""
        writer = TierWriter(self._tiers, now_ms)
        if due := self._tiers.own_pending.between(0, now_ms - HOUR_MS - WINDOW_MS + 1)[:_MOST_HOURS_PER_FOLD]:
            with self._tiers_lock:
                self._tell(run_apart(fold, writer, due))
        elif marker := next(self._tiers.folder.glob("pending/*.redo"), None):
            with self._tiers_lock:
                self._tell(run_apart(redo, writer, marker))

    def _archive(self, day: Period, retention: Retention, names: Mapping[str, str], run_apart: RunApart) -> None:
        """Without the lock, so that an archive on a hung mount holds up nothing else."""
        if (folder := retention.archive) is None:  # one that was named is never made: it may be an unmounted share
            (folder := self._tiers.folder / "archive").mkdir(exist_ok=True)
        mended(lambda: run_apart(archive_day, day, folder, names), self._repair)
        with self._tiers_lock:
            if day.is_expired(retention.hourly_ms):
                day.drop()

    def _repair(self, path: Path) -> None:
        with self._tiers_lock:
            self._tell([self._tiers.repair(path)])

    def _tell(self, repairs: list[Message]) -> None:
        for repair in repairs:
            self._problems.report(repair.params["path"], repair)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error, Damaged) as error:
            raise sqlite_files.storage_error(self._tiers.folder, error) from None
