"""A node's samples over some time, as a table of series by time."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xpulse.store.samples.series import WINDOW_MS, Key, Series, Times, Values


@dataclass(frozen=True)
class Block:
    """`values` has a row for each key and a column for each time. Unknown is NaN."""

    keys: Sequence[Key]
    times: Times
    values: Values

    def where(self, chosen: NDArray[Any]) -> "Block":
        return Block(self.keys, self.times[chosen], self.values[:, chosen])


def rows_of(keys: Sequence[Key], metrics: Collection[str]) -> list[int]:
    return [row for row, (metric, _) in enumerate(keys) if metric in metrics]


def merge(blocks: Sequence[Block]) -> Block:
    """Sorted by key and time. Where blocks overlap, the first known value wins, so merging twice changes nothing."""
    keys = sorted({key for block in blocks for key in block.keys})
    row_of = {key: row for row, key in enumerate(keys)}
    times = np.unique(np.concatenate([block.times for block in blocks]))
    values = np.full((len(keys), len(times)), np.nan)
    for block in blocks:
        rows = np.array([row_of[key] for key in block.keys], dtype=np.intp)
        columns = np.searchsorted(times, block.times)
        if (columns[1:] > columns[:-1]).all():
            cells = np.ix_(rows, columns)
            held = values[cells]
            values[cells] = np.where(np.isnan(held), block.values, held)
        else:  # the block itself may repeat a time
            is_given = ~np.isnan(block.values)
            places, first = np.unique((rows[:, None] * len(times) + columns)[is_given], return_index=True)
            held = values.take(places)
            values.put(places, np.where(np.isnan(held), block.values[is_given][first], held))
    is_known = ~np.isnan(values).all(axis=1)
    return Block([key for key, known in zip(keys, is_known, strict=True) if known], times, values[is_known])


def lacking(block: Block, held: Sequence[Block]) -> Block:
    """What `block` knows and `held` do not. It is sorted, as `merge` leaves it."""
    row_of = {key: row for row, key in enumerate(block.keys)}
    values = block.values.copy()
    for other in held:
        rows = np.array([row_of.get(key, -1) for key in other.keys], np.intp)
        columns = np.searchsorted(block.times, other.times).clip(max=len(block.times) - 1)
        is_held = (rows >= 0)[:, None] & (block.times[columns] == other.times) & ~np.isnan(other.values)
        np.put(values, (rows[:, None] * len(block.times) + columns)[is_held], np.nan)
    is_lacking = ~np.isnan(values).all(axis=1)
    return Block([block.keys[row] for row in np.flatnonzero(is_lacking).tolist()], block.times, values[is_lacking])


def windows_of(blocks: Sequence[Block]) -> Iterator[tuple[int, Block]]:
    """Each five-minute window's start, and one block of all that is in it, with no time twice."""
    parts: dict[int, list[Block]] = {}
    for block in blocks:
        windows = block.times // WINDOW_MS
        if (windows == windows[0]).all():
            parts.setdefault(int(windows[0]), []).append(block)
            continue
        order = np.argsort(windows, kind="stable")
        for chosen in np.split(order, np.flatnonzero(np.diff(windows[order])) + 1):
            parts.setdefault(int(windows[chosen[0]]), []).append(block.where(chosen))
    for window, (first, *others) in parts.items():
        is_plain = not others and (first.times[1:] > first.times[:-1]).all()
        yield window * WINDOW_MS, first if is_plain else merge([first, *others])


def series_of(node: str, blocks: Sequence[Block], start_ms: int, end_ms: int) -> Iterator[Series]:
    """As `merge` would give them, but with no table: workers come and go, and would leave it mostly empty."""
    pieces: dict[Key, list[tuple[Times, Values]]] = {}
    for block in blocks:
        for key, row in zip(block.keys, block.values, strict=True):
            pieces.setdefault(key, []).append((block.times, row))
    for (metric, entity), parts in sorted(pieces.items()):
        times = np.concatenate([part[0] for part in parts])
        values = np.concatenate([part[1] for part in parts])
        wanted = ~np.isnan(values) & (times >= start_ms) & (times < end_ms)
        times, values = times[wanted], values[wanted]
        if (times[1:] <= times[:-1]).any():
            times, first = np.unique(times, return_index=True)
            values = values[first]
        if len(times):
            yield Series(node, metric, entity, times, values, values, values)
