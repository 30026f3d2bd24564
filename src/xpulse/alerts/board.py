"""The things of one kind that rules watch, a row each, with the rules' memory of them as arrays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xpulse.alerts.alert import Subject
from xpulse.settings.alerts import Rule

Rows = NDArray[np.intp]
Numbers = NDArray[np.float64]
Flags = NDArray[np.bool_]
_LEAST_GAP_MS = 90_000
_FIRST_PACE_MS = 150_000  # until a row has shown its own


@dataclass(frozen=True)
class Batch:
    """At most one reading of each row. Times are milliseconds; unknown is NaN, or a signal that is absent."""

    rows: Rows
    times: Numbers
    signals: Mapping[str, Numbers]


class Column:
    """`at` has an entry for each row, and is replaced when the board grows."""

    def __init__(self, blank: Any, dtype: Any, shape: tuple[int, ...]) -> None:
        self.blank = blank
        self.at: NDArray[Any] = np.full(shape, blank, dtype)


class Board:
    def __init__(self) -> None:
        self.subjects: list[Subject] = []
        self.rows: dict[str, dict[str, int]] = {}  # by node and entity
        self.on_removed: list[Callable[[Subject], None]] = []
        self._capacity = 8
        self._free: list[int] = []
        self._columns: list[Column] = []
        self._unbroken: list[Column] = []
        self._scopes: list[tuple[Rule, Column]] = []
        self._seen_ms, self._pace_ms = self.column(), self.column(_FIRST_PACE_MS)

    def column(self, blank: Any = np.nan, dtype: Any = np.float64, width: int = 0, *, lapses: bool = False) -> Column:
        """One that `lapses` is blanked by a gap in its row's readings."""
        column = Column(blank, dtype, (self._capacity, width) if width else (self._capacity,))
        self._columns.append(column)
        self._unbroken += [column] * lapses
        return column

    def scope(self, rule: Rule) -> Column:
        column = self.column(True, bool)
        if rule.nodes or rule.models or rule.jobs or rule.held:
            self._scopes.append((rule, column))
        return column

    def place(self, subject: Subject) -> int:
        """Its row, which is made if it is new."""
        entities = self.rows.setdefault(subject.spot.node, {})
        row = entities.get(subject.spot.entity)
        if row is None:
            row = entities[subject.spot.entity] = self._new_row(subject)
        elif self.subjects[row] == subject:
            return row
        self.subjects[row] = subject
        for rule, column in self._scopes:
            column.at[row] = subject.is_under(rule)
        return row

    def keep_only(self, node: str, entities: set[str]) -> None:
        for entity in self.rows.get(node, {}).keys() - entities:
            row = self.rows[node].pop(entity)
            for listener in self.on_removed:
                listener(self.subjects[row])
            for column in self._columns:
                column.at[row] = column.blank
            self._free.append(row)

    def note(self, batch: Batch) -> None:
        """Nothing is assumed of the time in a gap, nor across a clock that was set back."""
        gaps, paces = batch.times - self._seen_ms.at[batch.rows], self._pace_ms.at[batch.rows]
        is_broken = (gaps < 0) | (gaps > np.maximum(_LEAST_GAP_MS, 4 * paces))
        if is_broken.any():
            for column in self._unbroken:
                column.at[batch.rows[is_broken]] = column.blank
        self._pace_ms.at[batch.rows] = np.where(gaps > 0, np.minimum(gaps, 4 * paces), paces)
        self._seen_ms.at[batch.rows] = batch.times

    def _new_row(self, subject: Subject) -> int:
        if self._free:
            return self._free.pop()
        if len(self.subjects) == self._capacity:
            self._capacity *= 2
            for column in self._columns:
                column.at = np.concatenate([column.at, np.full_like(column.at, column.blank)])
        self.subjects.append(subject)
        return len(self.subjects) - 1


class History:
    """Each row's last reading in each of `length` stretches of time."""

    def __init__(self, board: Board, span_ms: float, length: int, dtype: Any = np.float32) -> None:
        self.step_ms, self.length = span_ms / length, length
        self._values = board.column(np.nan, dtype, length)
        self._stamps = board.column(-1, np.int64, length, lapses=True)
        self._back = np.arange(1 - length, 1)

    def add(self, rows: Rows, times: Numbers, values: Numbers) -> None:
        stamps = (times // self.step_ms).astype(np.int64)
        places = stamps % self.length
        self._values.at[rows, places], self._stamps.at[rows, places] = values, stamps

    def until(self, rows: Rows, times: Numbers, count: int = 0) -> Numbers:
        """A line for each row, oldest first, of the last `count` stretches or of all."""
        stamps = (times // self.step_ms).astype(np.int64)[:, None] + self._back[-count:]
        cells = rows[:, None] * self.length + stamps % self.length
        return np.where(self._stamps.at.take(cells) == stamps, self._values.at.take(cells), np.nan)


def means_of(lines: Numbers) -> Numbers:
    """Along the last axis, of what is known."""
    counts = np.count_nonzero(~np.isnan(lines), axis=-1)
    means: Numbers = np.nansum(lines, axis=-1) / np.where(counts, counts, np.nan)
    return means


def quantiles_of(lines: Numbers, share: float) -> Numbers:
    """numpy's own for unknown values loops over the lines in Python."""
    places = np.round(share * np.maximum(np.count_nonzero(~np.isnan(lines), axis=1) - 1, 0)).astype(np.intp)
    return np.take_along_axis(np.sort(lines, axis=1), places[:, None], axis=1)[:, 0]


def reach_of(lines: Numbers) -> NDArray[np.intp]:
    """How many stretches back each line's oldest known value lies."""
    is_known = ~np.isnan(lines)
    return np.where(is_known.any(axis=1), lines.shape[1] - is_known.argmax(axis=1), 0)
