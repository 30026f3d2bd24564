"""Finds where a series changed for good, as opposed to a spike or a checkpoint."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from xpulse.diagnosis.evidence import Series, Values

LEAST_READINGS = 5
_SIGNIFICANCE = 4.5  # standard errors; the best of a thousand splits of pure noise seldom reaches 4
_MOST_LEVELS = 64
_RECURRING = 0.2  # spikes that are this frequent are the pace, and no longer exceptions to it


@dataclass(frozen=True)
class Rise:
    """Readings `first` up to `last` (exclusive) stayed near `after`. The level before them began at `since`."""

    since: int
    first: int
    last: int
    before: float
    after: float


def without_spikes(values: Values) -> Values:
    usual = np.median(sliding_window_view(np.pad(values, 3, "reflect"), 7), axis=1)
    noise = 1.05 * np.median(np.abs(np.diff(values)))
    is_spike = np.abs(values - usual) > 4 * noise + 0.01 * np.abs(usual)
    frequency = sliding_window_view(np.pad(is_spike, 12), 25).mean(axis=1)
    return np.where(is_spike & (frequency < _RECURRING), usual, values)


def rises(values: Values, least_share: float) -> list[Rise]:
    """Each lasting step up by `least_share` or more. A ramp counts once, from its foot."""
    if len(values) < 2 * LEAST_READINGS:
        return []
    values = without_spikes(values)
    edges = _edges(values, least_share / 2)
    levels = [float(values[start:end].mean()) for start, end in pairwise(edges)]
    found: list[Rise] = []
    for at in range(1, len(levels)):
        first = edges[at]
        is_ramp = found and found[-1].last > first and first - edges[at - 1] < 3 * LEAST_READINGS
        if levels[at] <= levels[at - 1] or (is_ramp and levels[at - 1] > levels[at - 2]):
            continue
        before = levels[at - 1]
        back = next((later for later in range(at, len(levels)) if levels[later] < (before + levels[at]) / 2), None)
        last = edges[-1 if back is None else back]
        after = float(values[first:last].mean())
        # The return from a fast spell is no rise.
        if after >= (1 + least_share) * max(before, float(np.median(values[:first]))):
            found.append(Rise(edges[at - 1], first, last, before, after))
    return found


def _edges(values: Values, least_share: float) -> list[int]:
    edges, waiting = [0, len(values)], [(0, len(values))]
    for start, end in waiting:
        if len(edges) <= _MOST_LEVELS and (split := _any_split(values[start:end], least_share)):
            edges.append(start + split)
            waiting += [(start, start + split), (start + split, end)]
    return sorted(edges)


def _any_split(values: Values, least_share: float) -> int | None:
    """A spell in the middle of a long series hardly shows in a split of the whole, but does in one of a part."""
    for parts in (1, 2, 4, 8):
        size = len(values) // parts
        if parts > 1 and size < 6 * LEAST_READINGS:
            break
        for start in range(0, len(values) - size + 1, max(1, size // 2)):
            if split := _best_split(values[start : start + size], least_share):
                return start + split
    return None


def _best_split(values: Values, least_share: float) -> int | None:
    count = len(values)
    if count < 2 * LEAST_READINGS:
        return None
    left = np.arange(LEAST_READINGS, count - LEAST_READINGS + 1)
    sums = np.cumsum(values)[left - 1]
    change = np.abs((values.sum() - sums) / (count - left) - sums / left)
    strength = change * np.sqrt(left * (count - left) / count)
    best = int(strength.argmax())
    noise = np.diff(values).std() / np.sqrt(2)
    is_real = strength[best] > _SIGNIFICANCE * noise and change[best] >= least_share * abs(values.mean())
    return int(left[best]) if is_real else None


def crossing(series: Series, before: float, after: float, *, in_bursts: bool = False) -> int:
    """When it got half way from one level to the other, and stayed. It must not be empty."""
    beyond = 2 if in_bursts else 0  # otherwise a tall spike counts no more than the new level does
    progress = np.clip((series.values - before) / (after - before), -beyond, 1 + beyond) - 0.5
    return int(series.times[np.append(0, np.cumsum(progress)[:-1]).argmin()])


def increases(counter: Series) -> Series:
    """What each reading added. A counter that falls was reset, which adds nothing."""
    return Series(counter.times[1:], np.maximum(np.diff(counter.values), 0))


def rates(counter: Series) -> Series:
    """Per second."""
    added = increases(counter)
    return Series(added.times, 1000 * added.values / np.diff(counter.times))


def steady_growth(series: Series) -> tuple[int, float, float] | None:
    """Since when, from what and to what it has kept growing up to its end. One jump is not growth."""
    if len(series) < 4 * LEAST_READINGS:
        return None
    low, top = float(np.percentile(series.values, 10)), series[-LEAST_READINGS:].highest()
    still_low = np.flatnonzero(series.values <= low + 0.05 * (top - low))
    climb = series[int(still_low[-1]) :] if top > low else Series()
    if len(climb) < 4 * LEAST_READINGS:
        return None
    levels = np.array([np.median(part) for part in np.array_split(climb.values, 5)])
    return (int(climb.times[0]), low, top) if (np.diff(levels) > 0.05 * (top - low)).all() else None


def rising_floor(series: Series, parts: int, least: float) -> float | None:
    """Its rise a second, if the low point of each part is above the one before, and the last by `least` over the
    first. What a step takes and gives back leaves the low points level."""
    if len(series) < 2 * parts:
        return None
    floors = np.array([part.min() for part in np.array_split(series.values, parts)])
    rise = float(floors[-1] - floors[0])
    is_steady = rise >= least and (np.diff(floors) > rise / (parts - 1) / 3).all()
    return 1000 * rise / (series.span_ms * (parts - 1) / parts) if is_steady else None
