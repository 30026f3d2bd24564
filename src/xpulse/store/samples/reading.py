"""Answers queries from whichever tiers hold their time. It writes nothing, so it may run beside a server."""

import sqlite3
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from xpulse.model.catalogue import message
from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError
from xpulse.model.problems import Problems
from xpulse.store.samples.blocks import Block, series_of, windows_of
from xpulse.store.samples.chunks import decode_chunk
from xpulse.store.samples.period_files import Damaged, mended
from xpulse.store.samples.periods import Parts, Piece, Tier, batches
from xpulse.store.samples.recent import RecentSamples
from xpulse.store.samples.series import DAY_MS, HOUR_MS, WINDOW_MS, Grid, Key, Series
from xpulse.store.samples.summaries import COUNT, Summary, coarsen, decode_summary, join
from xpulse.store.samples.tallies import Tally, decode_tally, summaries_of, tally_of
from xpulse.store.samples.tiers import Tiers

T = TypeVar("T")
MAX_GRID_CELLS = 20_000_000
_PIECES_PER_BATCH = 2000
_MOST_NODES_PER_BATCH = 100


class Elsewhere(Protocol):
    """Samples that an engine holds. Both answer by node, and with nothing if the engine fails."""

    def samples(
        self, nodes: Collection[str], metrics: Collection[str], start_ms: int, end_ms: int
    ) -> Mapping[str, list[Block]]: ...

    def untallied(
        self, nodes: Collection[str], metrics: Collection[str], start_ms: int, end_ms: int
    ) -> Mapping[str, list[Block]]:
        """Those that may still be in another server's head."""


class Reader:
    """For one query. `heads` are taken before any file is read: what is sealed meanwhile is seen twice, not missed."""

    def __init__(
        self,
        tiers: Tiers,
        heads: Sequence[RecentSamples],
        problems: Problems,
        mend: Callable[[Path], None],
        elsewhere: Elsewhere | None = None,
    ) -> None:
        self._elsewhere = elsewhere
        self._tiers = tiers
        self._heads = heads
        self._problems = problems
        self._mend = mend

    def read(
        self, nodes: Collection[str], metrics: Collection[str], start_ms: int, end_ms: int, step_ms: int = 0
    ) -> Iterator[Series]:
        tier_ms = HOUR_MS if step_ms >= HOUR_MS else WINDOW_MS if step_ms >= WINDOW_MS else 0
        pieces = (end_ms - start_ms) // (DAY_MS if tier_ms else WINDOW_MS) * (len(metrics) if tier_ms else 1)
        for batch in batches(nodes, _batch_size(pieces)):
            found: dict[str, dict[Key, Series]] = {node: {} for node in batch}
            gap = (start_ms, end_ms) if tier_ms else self._add_samples(found, metrics, start_ms, end_ms)
            if gap:
                self._add_rollups(found, metrics, *gap, max(tier_ms, WINDOW_MS))
            for own in found.values():
                for key in sorted(own):
                    if len((series := _clipped(own[key], start_ms, end_ms)).times):
                        yield series

    def read_grid(self, nodes: Collection[str], metric: str, start_ms: int, end_ms: int, step_ms: int) -> Grid:
        if step_ms <= 0 or step_ms % WINDOW_MS:
            raise ValueError("a grid's step is a multiple of five minutes")
        first, last = _whole(start_ms, end_ms, step_ms)
        tier_ms, width = WINDOW_MS if step_ms % HOUR_MS else HOUR_MS, max(0, last - first) // step_ms
        keys: list[tuple[str, str]] = []
        _check_size(width)
        tables = [np.empty((COUNT, 0, width), np.float32)]
        for batch in batches(nodes, _batch_size((last - first) // DAY_MS)):
            found = self._summaries(batch, [metric], first, last, tier_ms)
            for node in (node for node in batch if (node, metric) in found):
                summary = found[node, metric] if step_ms == tier_ms else coarsen(found[node, metric], step_ms)
                rows = summary.rows
                is_present = np.bincount(rows, minlength=len(summary.entities)) > 0
                own = [(node, entity) for entity, has in zip(summary.entities, is_present, strict=True) if has]
                keys += own
                _check_size(len(keys) * width)
                cells = (is_present.cumsum() - 1)[rows] * width + (summary.times - first) // step_ms
                table = np.full((COUNT, len(own) * width), np.nan, np.float32)
                for into, figures in zip(table, summary.figures, strict=False):
                    into[cells] = figures
                tables.append(table.reshape(COUNT, len(own), width))
        means, lows, highs = np.concatenate(tables, axis=1)
        return Grid(keys, first + step_ms * np.arange(width, dtype=np.int64), means, lows, highs)

    def days(self, start_ms: int, end_ms: int) -> list[int]:
        """The start of each UTC day that may hold something."""
        times = [time_ms for head in self._heads for time_ms in head.days() if start_ms - DAY_MS < time_ms < end_ms]
        for tier in self._tiers.by_name.values():
            times += (period.start_ms for period in tier.between(start_ms, end_ms))
        if self._elsewhere and start_ms - DAY_MS < now_ms() // DAY_MS * DAY_MS < end_ms:
            times.append(now_ms())
        return sorted({time_ms // DAY_MS * DAY_MS for time_ms in times})

    def _add_samples(
        self, found: dict[str, dict[Key, Series]], metrics: Collection[str], start_ms: int, end_ms: int
    ) -> tuple[int, int] | None:
        """Returns the stretch in which some window has no samples."""
        first, last = _whole(start_ms, end_ms, WINDOW_MS)
        blocks: dict[str, list[Block]] = {node: [] for node in found}
        for tier in (self._tiers.chunks, self._tiers.incidents):
            stored = [piece for _, piece in self._pieces(tier, found, first, last, range(first, last)) if piece[2]]
            for node, _, chunk in sorted(stored):
                blocks[node].append(decode_chunk(chunk, metrics))
        gaps, held_elsewhere = [], self._elsewhere.samples(found, metrics, first, last) if self._elsewhere else {}
        for node, own in blocks.items():
            own += held_elsewhere.get(node, ())
            own += [block for head in self._heads for block in head.blocks(node, metrics)]
            found[node] = {(series.metric, series.entity): series for series in series_of(node, own, first, last)}
            held = [np.unique(block.times // WINDOW_MS) * WINDOW_MS for block in own if block.keys]
            edges = np.unique(np.concatenate([[first - WINDOW_MS, last], *held]).clip(first - WINDOW_MS, last))
            if len(before := np.flatnonzero(np.diff(edges) > WINDOW_MS)):
                gaps += [int(edges[before[0]]) + WINDOW_MS, int(edges[before[-1] + 1])]
        return (min(gaps), max(gaps)) if gaps else None

    def _add_rollups(
        self, found: dict[str, dict[Key, Series]], metrics: Collection[str], start_ms: int, end_ms: int, tier_ms: int
    ) -> None:
        """Whole hours are read, so that an hour with finer data just outside the range is not taken for lost."""
        first, last = _whole(start_ms, end_ms, HOUR_MS)
        for step_ms in sorted({tier_ms, HOUR_MS}):
            is_fallback = step_ms > tier_ms
            summaries = self._summaries(list(found), metrics, first, last, step_ms, with_recent=not is_fallback)
            for (node, metric), summary in summaries.items():
                for series in summary.series(node, step_ms):
                    finer = found[node].get((metric, series.entity))
                    found[node][metric, series.entity] = _filled(finer, series, step_ms) if finer else series

    def _summaries(
        self,
        nodes: Sequence[str],
        metrics: Collection[str],
        start_ms: int,
        end_ms: int,
        step_ms: int,
        *,
        with_recent: bool = True,
    ) -> dict[tuple[str, str], Summary]:
        """By node and metric. The range is of whole steps."""
        parts: dict[tuple[str, str], list[Summary]] = {}
        for node, tallies in (self._tallies(nodes, metrics, start_ms, end_ms) if with_recent else {}).items():
            for summary in summaries_of(tallies, metrics):
                parts.setdefault((node, summary.metric), []).append(summary)
        if step_ms > WINDOW_MS:
            parts = {key: [coarsen(join(own), step_ms)] for key, own in parts.items()}
        stored: dict[tuple[str, str], list[Summary]] = {}
        for day_ms, (node, metric, content) in self._pieces(
            self._tiers.rollups[step_ms], nodes, start_ms, end_ms, metrics
        ):
            summary = decode_summary(content, metric, day_ms, step_ms)
            is_inside = start_ms <= day_ms and day_ms + DAY_MS <= end_ms
            stored.setdefault((node, metric), []).append(summary if is_inside else summary.between(start_ms, end_ms))
        if step_ms > WINDOW_MS:
            # An hour that is partly folded and partly recent adds up only by way of its five minutes.
            for node in {key[0] for key in stored.keys() & parts.keys() if _overlap(stored[key], parts[key][0])}:
                for key, finer in self._summaries([node], metrics, start_ms, end_ms, WINDOW_MS).items():
                    parts[key] = [coarsen(finer, step_ms)]
        return {key: join([*stored.get(key, ()), *parts.get(key, ())]) for key in stored.keys() | parts.keys()}

    def _tallies(
        self, nodes: Sequence[str], metrics: Collection[str], start_ms: int, end_ms: int
    ) -> dict[str, list[Tally]]:
        found: dict[str, list[Tally]] = {node: [] for node in nodes}
        for _, (node, start, content) in self._pieces(
            self._tiers.pending, nodes, start_ms, end_ms, range(start_ms, end_ms)
        ):
            found[node].append(decode_tally(start, content))
        others = [node for node in nodes if not any(node in head for head in self._heads)] if self._elsewhere else []
        theirs = self._elsewhere.untallied(others, metrics, start_ms, end_ms) if self._elsewhere and others else {}
        for node in nodes:
            blocks = [block for head in self._heads for block in head.blocks(node, metrics) if block.keys]
            blocks += theirs.get(node, ())
            found[node] += (tally_of(start, block) for start, block in windows_of(blocks) if start_ms <= start < end_ms)
        return found

    def _pieces(
        self, tier: Tier, nodes: Collection[str], start_ms: int, end_ms: int, parts: Parts
    ) -> Iterator[tuple[int, Piece]]:
        """Each with its period's start. A period that cannot be read costs only its own time."""
        for period in self._or_nothing(tier, partial(tier.between, start_ms, end_ms)):
            pieces = self._or_nothing(period, partial(period.read, nodes, parts))
            yield from ((period.start_ms, piece) for piece in pieces)

    def _or_nothing(self, source: object, read: Callable[[], list[T]]) -> list[T]:
        try:
            return mended(read, self._mend)
        except XpulseError as error:
            self._problems.report(str(source), error.message)
        except (OSError, sqlite3.Error, Damaged) as error:
            self._problems.report(str(source), message("store.unreadable", path=str(source), reason=str(error)))
        return []


def _overlap(stored: list[Summary], recent: Summary) -> bool:
    return len(recent.cells) > 0 and max(one.times.max(initial=-1) for one in stored) >= recent.times.min()


def _batch_size(pieces_per_node: int) -> int:
    return max(1, min(_MOST_NODES_PER_BATCH, _PIECES_PER_BATCH // max(1, pieces_per_node)))


def _whole(start_ms: int, end_ms: int, step_ms: int) -> tuple[int, int]:
    return start_ms // step_ms * step_ms, -(-end_ms // step_ms) * step_ms


def _check_size(cells: int) -> None:
    if cells > MAX_GRID_CELLS:
        raise XpulseError("server.too_many_points", limit=MAX_GRID_CELLS)


def _filled(finer: Series, coarser: Series, step_ms: int) -> Series:
    """`finer`, and the buckets of `coarser` in which it has nothing."""
    starts, ends = np.searchsorted(finer.times, [coarser.times, coarser.times + step_ms])
    if not (is_lacking := starts == ends).any():
        return finer
    at, extra = starts[is_lacking], coarser.where(is_lacking)
    arrays = (np.insert(ours, at, theirs) for ours, theirs in zip(finer.arrays(), extra.arrays(), strict=True))
    return Series(finer.node, finer.metric, finer.entity, *arrays)


def _clipped(series: Series, start_ms: int, end_ms: int) -> Series:
    """A bucket that the range's start cuts is kept, and moved to that start."""
    first, last = np.searchsorted(series.times, [start_ms, end_ms]).tolist()
    is_cut = series.spans is not None and first > 0 and series.times[first - 1] + series.spans[first - 1] > start_ms
    if not is_cut or start_ms >= end_ms:
        return series.where(slice(first, last))
    kept = series.where(slice(first - 1, last))
    return replace(kept, times=np.maximum(kept.times, start_ms))
