"""The tiers, and how their one writer reads and writes them.

Data only ever moves down this list, and is written to its next place before it leaves the last. So whoever reads or
copies the tiers in this order misses nothing, and since every merge can be repeated, a kill doubles nothing.
"""

from collections.abc import Callable, Collection
from pathlib import Path

from xpulse.model.catalogue import Message
from xpulse.store.samples import period_files
from xpulse.store.samples.period_files import PeriodFiles, mended
from xpulse.store.samples.periods import Parts, Period, Piece, Tier
from xpulse.store.samples.series import DAY_MS, HOUR_MS, WINDOW_MS

PERIODS_MS = {"chunks": HOUR_MS, "incidents": HOUR_MS, "pending": HOUR_MS, "five-minute": DAY_MS, "hourly": DAY_MS}
IN_ORDER = ("inbox", "head", *PERIODS_MS, "archive")
MakeTier = Callable[[str, int, bool], Tier]  # from its name, its period, and whether it is only what this server wrote


class Tiers:
    """In the data folder's files, unless `make` puts them elsewhere."""

    def __init__(self, folder: Path, make: MakeTier | None = None) -> None:
        self.folder = folder
        self.head = folder / "head"
        self.damaged = folder / "damaged"
        self._folders = IN_ORDER[:2] if make else IN_ORDER[:-1]
        make = make or (lambda name, period_ms, _: PeriodFiles(folder / name, period_ms))
        self.by_name = {name: make(name, period_ms, False) for name, period_ms in PERIODS_MS.items()}
        self.chunks, self.incidents, self.pending, self.five_minute, self.hourly = self.by_name.values()
        self.own_pending = make("pending", HOUR_MS, True)
        self.rollups = {WINDOW_MS: self.five_minute, HOUR_MS: self.hourly}

    def create(self) -> None:
        for name in self._folders:
            (self.folder / name).mkdir(parents=True, exist_ok=True)

    def repair(self, path: Path) -> Message:
        """Summaries that were lost are made again from the samples that are still there."""
        if path.parent.name not in ("chunks", "incidents"):
            start_ms = int(path.stem)
            for hour in self.chunks.between(start_ms, start_ms + PERIODS_MS[path.parent.name]):
                (self.folder / "pending" / f"{hour.start_ms}.redo").touch()
        return period_files.repair(path, self.damaged)


class TierWriter:
    """Repairs what it finds damaged. It pickles, and a worker process hands back its `repairs`."""

    def __init__(self, tiers: Tiers, now_ms: int) -> None:
        self.tiers = tiers
        self.now_ms = now_ms
        self.repairs: list[Message] = []

    def nodes(self, period: Period) -> list[str]:
        return mended(period.nodes, self.repair)

    def read(self, period: Period, nodes: Collection[str], parts: Parts = None) -> list[Piece]:
        return mended(lambda: period.read(nodes, parts), self.repair)

    def write(self, period: Period, pieces: Collection[Piece], *, replace: bool = True) -> None:
        if pieces:
            mended(lambda: period.write(pieces, self.now_ms, replace=replace), self.repair)

    def repair(self, path: Path) -> None:
        self.repairs.append(self.tiers.repair(path))
