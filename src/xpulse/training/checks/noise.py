"""Comparisons that allow for a curve's own noise. No fixed threshold can, since logging intervals and batches vary."""

import math
from dataclasses import dataclass

import numpy as np

from xpulse.training.table import Floats

ENOUGH_READINGS = 20
_MAD_TO_SIGMA = 1.4826
_MEDIAN_EFFICIENCY = 1.253  # a median's standard error, in those of a mean


def median(values: Floats) -> float:
    """Without `np.median`, whose first call imports as much again as a small log takes to judge."""
    ordered = np.sort(values)
    return float(ordered[len(ordered) // 2] / 2 + ordered[(len(ordered) - 1) // 2] / 2) if len(ordered) else math.nan


def noise(values: Floats) -> float:
    """The standard deviation of one reading, from the changes between neighbours."""
    changes = np.abs(np.diff(values))
    if not len(changes):
        return 0.0
    # Where most readings repeat, as rewards and coarsely rounded losses do, the median change is 0.
    return (_MAD_TO_SIGMA * median(changes) or _MEDIAN_EFFICIENCY * float(changes.mean())) / math.sqrt(2)


def window(count: int) -> int:
    return max(5, count // 10)


def block_medians(values: Floats, width: int) -> Floats:
    """Of consecutive blocks, of which the last ends with the last value."""
    blocks = np.sort(values[len(values) % width :].reshape(-1, width), axis=1)
    return (blocks[:, width // 2] + blocks[:, (width - 1) // 2]) / 2


def white_error(values: Floats, width: int) -> float:
    """Of the gap between two medians of `width` readings, if their noise is independent."""
    return _MEDIAN_EFFICIENCY * noise(values) * math.sqrt(2 / width)


def standard_error(values: Floats, width: int) -> float:
    """Of the gap between two medians of `width` readings."""
    white = white_error(values, width)
    # Sorted or grouped data makes neighbours alike, so a curve wanders further than its noise suggests.
    # Second differences leave out the trend, and the lower half of them any bend or jump.
    bends = np.sort(np.abs(np.diff(block_medians(values, width), 2)))
    return max(white, _MAD_TO_SIGMA * float(bends[(len(bends) - 1) // 2]) / math.sqrt(3)) if len(bends) >= 4 else white


@dataclass(frozen=True)
class Change:
    before: float
    after: float
    error: float

    def rose(self, errors: float) -> bool:
        return self.after - self.before > errors * self.error

    def fell(self, errors: float) -> bool:
        return self.before - self.after > errors * self.error


def overall_change(values: Floats) -> Change:
    """From the first fifth to the last."""
    width = max(1, len(values) // 5)
    return Change(median(values[:width]), median(values[-width:]), white_error(values, width))


def tail_length(flags: np.ndarray) -> int:
    """How many of the last flags are all true."""
    false = np.flatnonzero(~flags)
    return int(len(flags) - 1 - false[-1]) if len(false) else len(flags)


def runs_below_zero(values: Floats) -> bool:
    """From near 0 to far below it, with no sign of slowing. A likelihood may go as low, but it settles."""
    if len(values) < 10:
        return False
    third = len(values) // 3
    start, end = median(values[:3]), median(values[-3:])
    early, late = median(values[third - 1 : third + 2]), median(values[-third - 2 : -third + 1])
    is_far = end < -20 * max(1.0, abs(float(values[0])))
    is_steady = median(values[third:-third]) < start and float(values[-third:].max()) < min(early, 0)
    return is_far and is_steady and late - end > 0.8 * max(start - early, early - late)
