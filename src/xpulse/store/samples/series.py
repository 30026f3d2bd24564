"""What goes into a sample store, and what comes out."""

import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from xpulse.formats import wire

if TYPE_CHECKING:
    from xpulse.store.samples.inbox import Run

WINDOW_MS = 300_000
HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS

Times = NDArray[np.int64]
Values = NDArray[np.float64]
Key = tuple[str, str]  # metric, entity; the metric tells the entity's kind
RunApart = Callable[..., Any]  # calls its first argument with the others, in another process


class Columns:
    """A wire layout, ready for use. `definition` is kept so that it can be stored beside the data."""

    def __init__(self, definition: bytes) -> None:
        entities = wire.decode(definition, wire.Layout).entities
        self.definition = definition
        self.digest = wire.digest_of(definition)
        self.keys = tuple((sys.intern(name), sys.intern(one.name)) for one in entities for name, _ in one.metrics)
        self.scales = np.array([10.0**decimals for one in entities for _, decimals in one.metrics])
        self.card_uids = {one.name: one.uid for one in entities if one.kind == "card" and one.uid}

    def unscale(self, scaled: Sequence[int | None] | Sequence[Sequence[int | None]]) -> Values:
        """Unknown becomes NaN."""
        values: Values = np.array(scaled, dtype=np.float64) / self.scales
        return values


@dataclass(frozen=True)
class Row:
    """One report of one node. `node` is its key, which outlives its name."""

    node: str
    time_ms: int
    columns: Columns
    scaled: Sequence[int | None]


@dataclass(frozen=True)
class Series:
    """Known values in rising time. A point with a span is the mean of `counts` samples, from its time on."""

    node: str
    metric: str
    entity: str
    times: Times
    values: Values
    lows: Values
    highs: Values
    spans: Times | None = None  # in milliseconds; 0 for a sample, and None if all are
    counts: Values | None = None

    def arrays(self) -> tuple[Any, ...]:
        spans = np.zeros(len(self.times), np.int64) if self.spans is None else self.spans
        counts = np.ones(len(self.times)) if self.counts is None else self.counts
        return self.times, self.values, self.lows, self.highs, spans, counts

    def where(self, chosen: slice | NDArray[Any]) -> "Series":
        arrays = (self.times, self.values, self.lows, self.highs) if self.spans is None else self.arrays()
        return Series(self.node, self.metric, self.entity, *(array[chosen] for array in arrays))

    def between(self, start_ms: int, end_ms: int) -> "Series":
        return self.where(slice(*np.searchsorted(self.times, [start_ms, end_ms])))


@dataclass(frozen=True)
class Grid:
    """One metric of many nodes: a row for each (node, entity), a column for each bucket. Unknown is NaN."""

    keys: list[tuple[str, str]]
    times: Times
    means: NDArray[np.float32]
    lows: NDArray[np.float32]
    highs: NDArray[np.float32]


@dataclass(frozen=True)
class Retention:
    """What is from before each of these times may leave its tier."""

    raw_ms: int
    five_minute_ms: int
    hourly_ms: int
    incidents_ms: int
    incidents_cap_bytes: int
    archive: Path | None  # None is the store's own


class SampleStore(Protocol):
    """A series holds one value per millisecond; the first one stored stays. Failures raise XpulseError."""

    @property
    def is_behind(self) -> bool:
        """Whether so much waits to be sealed that backlog should wait."""

    def append(self, rows: Sequence[Row]) -> None:
        """On return the rows would survive a kill, and can be read."""

    def read(
        self, nodes: Collection[str], metrics: Collection[str], start_ms: int, end_ms: int, step_ms: int = 0
    ) -> Iterator[Series]:
        """From `start_ms` up to but not including `end_ms`. The caller needs no finer detail than `step_ms`.

        Where finer detail has expired, coarser stands in.
        """

    def read_grid(self, nodes: Collection[str], metric: str, start_ms: int, end_ms: int, step_ms: int) -> Grid:
        """Whole buckets. `step_ms` is a multiple of five minutes; one of whole hours reaches further back."""

    def keep(self, nodes: Collection[str], start_ms: int, end_ms: int) -> None:
        """These samples, including those still to come, outlive the others."""

    def load(self, runs: "list[Run]", keys: Mapping[str, str], now_ms: int, run_apart: RunApart) -> None:
        """Stores imported rows. `keys` gives each node's key by its name."""

    def maintain(self, now_ms: int, run_apart: RunApart) -> None:
        """Does whatever background work is due. Called every second or so, from one thread."""

    def observe(self, retention: Retention) -> None:
        """Every server calls it each minute or so. Of several, only one calls `expire`."""

    def expire(self, retention: Retention, names: Mapping[str, str], now_ms: int, run_apart: RunApart) -> None:
        """Archives and deletes. `names` gives each node's name by its key. It may run beside `maintain`."""

    def close(self) -> None: ...
