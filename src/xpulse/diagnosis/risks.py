"""Signs that come before failures. None of them gives a date for hardware: no published study supports one.

Each function takes a row for each card, node or mount and a column for each stretch of time; NaN is unknown.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from xpulse.diagnosis.equal_load import INLET_C, POWER_BAND

Table = NDArray[np.float32] | NDArray[np.float64]
Values = NDArray[np.float64]

_LOADED_SHARE = 0.6  # of a card's own highest hourly power; below it, heat says little about cooling
_LEAST_HOURS_A_DAY = 3
_LEAST_DAYS = 3
LEAST_WARMING_C = 4
_LEAST_STRETCHES = 6
_SLOW_REPLY_MS = 500


def growth(lows: Table, highs: Table) -> tuple[Values, NDArray[np.intp]]:
    """How much each counter rose, and in how many stretches. A reset or a gap is no rise."""
    first = lows[np.arange(len(lows)), np.isnan(lows).argmin(axis=1)]
    counts = np.column_stack([first, highs])
    latest = np.maximum.accumulate(np.where(np.isnan(counts), 0, np.arange(counts.shape[1])), axis=1)
    rises = np.nan_to_num(np.diff(np.take_along_axis(counts, latest, axis=1), axis=1)).clip(0)
    return rises.sum(axis=1, dtype=np.float64), np.count_nonzero(rises, axis=1)


def daily_heat(power_w: Table, temperature_c: Table) -> tuple[Values, Values]:
    """From whole days of hours: each card's usual power under load, and each day's temperature at that power."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # idle cards and days are all NaN
        loaded = np.where(power_w >= _LOADED_SHARE * np.nanmax(power_w, axis=1, keepdims=True), power_w, np.nan)
        usual_w = _median(loaded)[:, None]
        equal_w = np.where((np.abs(power_w - usual_w) <= POWER_BAND * usual_w) & (power_w > 0), power_w, np.nan)
        hours = (INLET_C + (temperature_c - INLET_C) * usual_w / equal_w).reshape(len(power_w), -1, 24)
    has_enough = np.count_nonzero(~np.isnan(hours), axis=2) >= _LEAST_HOURS_A_DAY
    return usual_w[:, 0], np.where(has_enough, _median(hours), np.nan)


def warming(days_c: Values, neighbours_c: Values) -> float | None:
    """By how much one card has warmed, day after day, beyond what its node's other cards share: that is the room."""
    shared = _median((neighbours_c - _median(neighbours_c)[:, None]).T) if len(neighbours_c) >= 2 else 0
    own = days_c - np.nan_to_num(shared)
    own = own[~np.isnan(own)]
    if len(own) < _LEAST_DAYS or (np.diff(own) < -1).any():
        return None
    least_c = LEAST_WARMING_C * (1 if len(neighbours_c) >= 2 else 2)
    return float(own[-1] - own[0]) if own[-1] - own[0] >= least_c and own[-2] - own[0] >= least_c / 4 else None


def slowed_replies(hours_ms: Table) -> tuple[Values, Values]:
    """The usual and the recent reply time of each driver that has turned slow, and NaN for the others."""
    usual, recent = _median(hours_ms[:, :-2]), np.fmax(hours_ms[:, -2], hours_ms[:, -1]).astype(np.float64)
    return usual, np.where(recent > np.maximum(3 * usual, usual + _SLOW_REPLY_MS), recent, np.nan)


@dataclass(frozen=True)
class Filling:
    per_hour: float
    soonest_h: float
    latest_h: float


def filling(used: Table, total: float, step_h: float) -> Filling | None:
    """For one row. Only steady growth counts: a jump is a new tenant, and a saw's teeth give back what they took."""
    drops = np.flatnonzero(~(np.diff(used) > -0.02 * total))  # or gaps
    used = used[drops[-1] + 1 if len(drops) else 0 :]
    if len(used) < _LEAST_STRETCHES:
        return None
    marks = np.linspace(0, len(used) - 1, 4).round().astype(int)
    rates = np.diff(used[marks]) / (np.diff(marks) * step_h)
    if rates.min() <= 0 or rates.max() > 3 * rates.min() or used[-1] - used[0] < 0.01 * total:
        return None
    room = max(0.0, total - float(used[-1]))
    return Filling(float(rates.mean()), 0.8 * room / float(rates.max()), 1.25 * room / float(rates.min()))


def _median(table: Table) -> Values:
    """Of the last axis, leaving NaN out. numpy's own takes a Python loop over the rows."""
    ordered = np.sort(table, axis=-1).astype(np.float64)
    counts = np.count_nonzero(~np.isnan(ordered), axis=-1, keepdims=True)
    low, high = (np.take_along_axis(ordered, at, axis=-1)[..., 0] for at in ((counts - 1).clip(0) // 2, counts // 2))
    middle: Values = (low + high) / 2
    return middle
