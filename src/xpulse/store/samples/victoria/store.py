"""The sample store whose full detail is in VictoriaMetrics.

The engine acknowledges before it is durable, so a head stays until all of it has been read back. Its free edition has
one retention for all series, so rollups and the windows around incidents stay in xpulse's own tiers.
"""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from xpulse.formats.data_folder import replace_file
from xpulse.model.problems import Problems
from xpulse.store.samples.embedded import EmbeddedSamples
from xpulse.store.samples.heads import Head
from xpulse.store.samples.period_files import mended
from xpulse.store.samples.reading import Reader
from xpulse.store.samples.sealing import Store
from xpulse.store.samples.series import HOUR_MS, WINDOW_MS, Retention, Row, RunApart
from xpulse.store.samples.tiers import Tiers, TierWriter
from xpulse.store.samples.victoria.client import Victoria
from xpulse.store.samples.victoria.confirming import Confirming, rescue_from
from xpulse.store.samples.victoria.forwarding import Forwarder
from xpulse.store.samples.victoria.held import HeldSamples

_MOST_RESENDS = 3  # after which an engine that works is taken to refuse these samples, as for their age
_SEALED_WITHIN_MS = 60_000
_RESCUE_AFTER_MS = 3 * WINDOW_MS


def horizon_in(folder: Path) -> int:
    """The time before which the engine is not asked for samples."""
    try:
        return int((folder / "horizon").read_bytes())
    except (OSError, ValueError):
        return 0


@dataclass
class _Progress:
    sent_at: float  # monotonic
    resends: int = 0


class VictoriaSamples(EmbeddedSamples):
    """A SampleStore. `names` gives each node's name by its key, and `server` tells this one from its peers."""

    def __init__(
        self,
        tiers: Tiers,
        problems: Problems,
        engine: Victoria,
        *,
        names: Callable[[], Mapping[str, str]],
        server: str,
        settle_s: float,
        cap_bytes: int,
        survive_power_cut: bool = False,
    ) -> None:
        super().__init__(tiers, problems, survive_power_cut=survive_power_cut, cap_bytes=cap_bytes)
        self._engine, self._names, self._settle_s = engine, names, settle_s
        self._progress: dict[Head, _Progress] = {}
        self._now_ms = self._rescued_ms = 0
        self._horizon_ms = horizon_in(tiers.folder)
        self.forwarder = Forwarder(engine, self._heads, names, server, problems)

    def append(self, rows: Sequence[Row]) -> None:
        super().append(rows)
        self.forwarder.add(rows)

    def maintain(self, now_ms: int, run_apart: RunApart) -> None:
        self._now_ms = now_ms
        super().maintain(now_ms, run_apart)

    def observe(self, retention: Retention) -> None:
        """Only the engine's own retention frees its disk. Here, samples past their life are no longer asked for."""
        if (horizon_ms := max(0, retention.raw_ms // HOUR_MS * HOUR_MS)) != self._horizon_ms:
            self._horizon_ms = horizon_ms
            with contextlib.suppress(OSError):
                replace_file(self._tiers.folder / "horizon", str(horizon_ms).encode())

    def expire(self, retention: Retention, names: Mapping[str, str], now_ms: int, run_apart: RunApart) -> None:
        try:
            self._rescue(retention.raw_ms, now_ms, run_apart)
        finally:
            super().expire(retention, names, now_ms, run_apart)

    def close(self) -> None:
        self.forwarder.close()
        super().close()

    def _reader(self) -> Reader:
        untallied_ms = self._now_ms - round(1000 * self._settle_s) - _SEALED_WITHIN_MS
        held = HeldSamples(self._engine, self._problems, self._horizon_ms, untallied_ms, bool(self.forwarder.failure))
        return Reader(self._tiers, [head.samples for head in self._heads.all], self._problems, self._repair, held)

    def _store_of_imports(self) -> Store:
        return Confirming(self._engine, self._names(), self._horizon_ms, keeps_lacking=True)

    def _seal(self, heads: list[Head], now_ms: int, run_apart: RunApart) -> None:
        """One look a round. What the engine shows is on its disk only if it was sent `settle_s` ago."""
        if self.forwarder.failure:  # which it has reported
            return
        now = time.monotonic()
        for head in heads:
            if head not in self._progress and head.closed_at is not None:
                self._progress[head] = _Progress(head.closed_at)
        due = [
            head for head in heads if head not in self._progress or now - self._progress[head].sent_at >= self._settle_s
        ]
        for head in due[:1]:
            progress = self._progress.get(head)  # None for one that an earlier process left, which is sent at once
            is_proven = progress is not None and (self.forwarder.proven_at or 0) > progress.sent_at
            is_refused = progress is not None and is_proven and progress.resends >= _MOST_RESENDS
            store = Confirming(self._engine, self._names(), self._horizon_ms, progress is not None, is_refused)
            try:
                self._seal_with(store, head, now_ms, run_apart)
            finally:  # even a look that failed may have sent something
                self._progress[head] = _Progress(time.monotonic(), progress.resends + is_proven if progress else 0)
        self._progress = {head: one for head, one in self._progress.items() if head in self._heads.all}

    def _rescue(self, horizon_ms: int, now_ms: int, run_apart: RunApart) -> None:
        before_ms = now_ms - _RESCUE_AFTER_MS
        with self._tiers_lock, self._explained():
            hours = self._tiers.incidents.between(self._rescued_ms, before_ms)
            due = [hour for hour in hours if any(at < before_ms for _, at in mended(hour.empty_pieces, self._repair))]
            if due:
                self._tell(run_apart(rescue_from, self._engine, TierWriter(self._tiers, now_ms), due, before_ms))
        self._rescued_ms = horizon_ms
