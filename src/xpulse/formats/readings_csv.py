"""Reads recordings: the CSV that xpulse writes, `nvidia-smi --query-gpu` CSV, and forms near those."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from itertools import chain, islice
from pathlib import Path

from xpulse.formats.csv_cells import LARGEST, is_day_first, is_time, parse_quantity, parse_time
from xpulse.formats.csv_columns import LABELS, MEMORY_FREE, UNIT_SCALES, Meaning, guess_titles, meaning_of
from xpulse.formats.csv_numbering import Numbering
from xpulse.formats.csv_rows import Rows
from xpulse.formats.numerals import as_python, decimal_mark_of, is_ambiguous, is_no_value
from xpulse.model.catalogue import Message, message
from xpulse.model.errors import XpulseError
from xpulse.model.metrics import METRICS, THROTTLE_BITS

_SAMPLE_ROWS = 2000
_MOST_ROWS_BEFORE_HEADER = 100
_DEVICE = re.compile(r"(?:(?:gpu|npu|cuda|nvidia|card)[ :_-]?)?(\d{1,4})(?:\.(\d{1,2}))?", re.IGNORECASE)
_NVML_BITS = {0x4: "power_cap", 0x8: "hardware", 0x10: "other", 0x20: "thermal", 0x40: "thermal", 0x80: "power_brake"}
_UNSCALED_UNITS = ("%", "°", "°c")
_FORMULA_GUARD = re.compile(r"\A'(?='*[-=+@])")  # the writer's, which keeps a spreadsheet from running a name


@dataclass(frozen=True)
class Reading:
    """One row. A metric that is unknown is absent. `node` is None where the file names none."""

    time_ms: int
    node: str | None
    device: str | None  # a card, such as "3" or "3.1"
    entity: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    # In a rollup, `metrics` are the means of `step_ms`, and each may have a "min", a "max" and a "count" here.
    step_ms: int = 0
    spreads: dict[str, dict[str, float]] = field(default_factory=dict)


class CsvReadings:
    """Iterates over a file's readings in its order, in bounded memory. Rows that make no sense are counted.

    `zone` is for times that name none; the default is this machine's. `columns` stands in for a header.
    """

    def __init__(self, path: str | Path, *, zone: tzinfo | None = None, columns: Sequence[str] | None = None) -> None:
        self.path = str(path)
        self.zone = zone  # once read, the zone that the file's own times name, if they do
        self.skipped_rows = 0
        self._default_zone = zone
        self._given = list(columns) if columns else None
        self._first_skipped = (0, "")
        self._notes: list[Message] = []
        self._numbers = _Numbers(self.path, ".")
        self._day_first: bool | None = None
        self._last_time: tuple[str, int | None] = ("", None)

    def warnings(self) -> list[Message]:
        """What was guessed or left out."""
        skipped = message("csv.skipped", path=self.path, count=self.skipped_rows, line=self._first_skipped[0])
        return [*self._notes, *[skipped] * bool(self.skipped_rows), *self._numbers.warnings()]

    def __iter__(self) -> Iterator[Reading]:
        self.skipped_rows, self._first_skipped, self._notes = 0, (0, ""), []
        file = Rows(self.path)
        rows = iter(file)
        sample = list(islice(rows, _SAMPLE_ROWS))
        titles, first = self._find_header([cells for _, cells in sample])
        layout, sample = self._layout(titles), sample[first:]
        self._learn_spelling(layout, [cells for _, cells in sample], file.separator)
        numbering = self._numbering(layout, sample)
        count = 0
        for line, cells in chain(sample, rows):
            time_ms = self._time(layout.time_cell(cells), line)
            if time_ms is None and _is_header(cells):  # the recorder was started again, or files were joined
                if not self._given and cells != titles:
                    layout = self._layout(titles := cells)
                numbering.restart()
            elif time_ms is not None and (reading := layout.read(cells, line, time_ms, numbering, self._numbers)):
                count += 1
                yield reading
            elif not cells[0].startswith(("#", "```")) and any(cells):
                self._first_skipped = self._first_skipped if self.skipped_rows else (line, ",".join(cells)[:80])
                self.skipped_rows += 1
        self._notes += filter(None, [file.text.damage])
        if not count and not self.skipped_rows:
            raise XpulseError("csv.only_header", path=self.path)
        if not count:
            line, row = self._first_skipped
            raise XpulseError("csv.no_rows", path=self.path, skipped=self.skipped_rows, line=line, row=row)

    def _learn_spelling(self, layout: "_Layout", rows: list[list[str]], separator: str) -> None:
        """The order of day and month, and the decimal mark, from the cells that can be read only one way."""
        orders = (is_day_first(layout.time_cell(cells)) for cells in rows)
        self._day_first = next((order for order in orders if order is not None), None)
        cells = {cell for row in rows for cell in layout.number_cells(row)}
        # Programs write a decimal point. Semicolons are a spreadsheet's, from where the point parts thousands.
        is_by_program = separator != ";" and not any("," in cell for cell in cells)
        self._numbers = _Numbers(self.path, "." if is_by_program else decimal_mark_of(cells))

    def _find_header(self, rows: list[list[str]]) -> tuple[list[str], int]:
        """The titles, and the position of the first row of data."""
        if not rows:
            raise XpulseError("csv.empty", path=self.path)
        for at, cells in enumerate(rows[:_MOST_ROWS_BEFORE_HEADER]):
            if _is_header(cells):
                return self._given or cells, at + 1
            if len(cells) > 1 and not cells[0].startswith("#") and any(map(is_time, cells)):
                if self._given:
                    return self._given, at
                if at and any(map(meaning_of, rows[at - 1])):
                    return rows[at - 1], at  # a header, though a poor one
                titles = guess_titles([row for row in rows[at:] if len(row) == len(cells)])
                if not any(title in METRICS for title in titles):
                    raise XpulseError("csv.no_header", path=self.path)
                self._notes.append(message("csv.guessed", path=self.path, titles=[title or "?" for title in titles]))
                return titles, at
        raise XpulseError("csv.not_a_recording", path=self.path)

    def _layout(self, titles: list[str]) -> "_Layout":
        meanings = [meaning_of(title) for title in titles]
        names = {meaning.name for meaning in meanings if meaning}
        if "time" not in names:
            raise XpulseError("csv.no_time", path=self.path)
        if not names & METRICS.keys():
            raise XpulseError("csv.no_metrics", path=self.path, titles=[title[:40] for title in titles[:20]])
        if ignored := [title[:40] for title, meaning in zip(titles, meanings, strict=True) if title and not meaning]:
            note = message("csv.ignored", path=self.path, titles=ignored[:20])
            self._notes += [note] * (note not in self._notes and len(self._notes) < 10)
        return _Layout(titles, meanings)

    def _numbering(self, layout: "_Layout", rows: list[tuple[int, list[str]]]) -> Numbering:
        if not layout.has_card_metrics or layout.roles.keys() & {"device", "uid", "bus_id"}:
            return Numbering([])
        times = (self._time(layout.time_cell(cells), line) for line, cells in rows)
        numbering = Numbering([time_ms for time_ms in times if time_ms is not None])
        if numbering.cards > 1:
            self._notes.append(message("csv.unnumbered", path=self.path, cards=numbering.cards))
        return numbering

    def _time(self, cell: str, line: int) -> int | None:
        if cell != self._last_time[0]:  # a node's cards mostly share a time
            time_ms, named = parse_time(cell, self._default_zone, self._day_first) or (None, None)
            if time_ms is None and self._day_first is None and is_time(cell):
                raise XpulseError("csv.ambiguous_date", path=self.path, line=line, cell=cell)
            self._last_time, self.zone = (cell, time_ms), named or self.zone
        return self._last_time[1]


def _is_header(cells: list[str]) -> bool:
    meanings = {meaning.name for cell in cells[:500] if (meaning := meaning_of(cell))}
    return len(meanings) > 1 and not any(map(is_time, cells))


class _Numbers:
    """Reads the cells of metrics, and counts those that hold something else. `decimal_mark` is None if unknown."""

    def __init__(self, path: str, decimal_mark: str | None) -> None:
        self._path, self._decimal_mark = path, decimal_mark
        self._unreadable = 0
        self._first: dict[str, object] = {}

    def warnings(self) -> list[Message]:
        if not self._unreadable:
            return []
        return [message("csv.unreadable", path=self._path, count=self._unreadable, **self._first)]

    def read(self, cell: str, meaning: Meaning, line: int) -> float | None:
        if self._decimal_mark is None and is_ambiguous(cell):
            raise XpulseError("csv.ambiguous_number", path=self._path, line=line, cell=cell[:40])
        value = self._value(cell, meaning)
        if value is not None and abs(value) < LARGEST:
            return value
        if not is_no_value(cell):
            self._unreadable += 1
            self._first = self._first or {"line": line, "metric": meaning.name, "cell": cell[:40]}
        return None

    def _value(self, cell: str, meaning: Meaning) -> float | None:
        scale = meaning.scale
        try:
            if cell.startswith("0x"):
                return float(int(cell[:18], 16))
            value = float(as_python(cell, ",") if self._decimal_mark == "," else cell)
        except ValueError:
            if not (quantity := parse_quantity(cell, self._decimal_mark or ".")):
                return None
            value, unit = quantity
            if unit in _UNSCALED_UNITS or meaning.name.endswith(f"_{unit.replace('/', '_')}"):
                scale = 1
            elif unit not in UNIT_SCALES:
                return None
            elif unit:
                scale = UNIT_SCALES[unit]
        return value if scale == 1 else round(value * scale, 6)


class _Layout:
    def __init__(self, titles: list[str], meanings: list[Meaning | None]) -> None:
        lowered = [title.lower() for title in titles]
        placed = [(at, meaning) for at, meaning in enumerate(meanings) if meaning]
        self._numbers = [(at, one) for at, one in placed if one.name in METRICS or one.name == MEMORY_FREE]
        self.roles = {one.name: at for at, one in reversed(placed) if (at, one) not in self._numbers}
        is_time_in_two = {"date", "time"} <= set(lowered)
        self._times = [lowered.index("date"), lowered.index("time")] if is_time_in_two else [self.roles["time"]]
        self.has_card_metrics = any(one.name in METRICS and METRICS[one.name].kind == "card" for _, one in placed)
        self._labels = [(name, self.roles[name]) for name in LABELS if name in self.roles]
        self._width = len(meanings)
        self._is_ours = {"node", "device"} <= set(lowered)  # otherwise throttle reasons are NVML's bits

    def time_cell(self, cells: list[str]) -> str:
        parts = [cells[at] for at in self._times if at < len(cells)]
        return parts[0] if len(parts) == 1 else next(filter(is_time, parts), " ".join(parts))

    def number_cells(self, cells: list[str]) -> Iterator[str]:
        return (cells[at] for at, _ in self._numbers if at < len(cells))

    def read(
        self, cells: list[str], line: int, time_ms: int, numbering: Numbering, numbers: _Numbers
    ) -> Reading | None:
        is_cut = len(cells) < self._width or any(cells[self._width :])
        if is_cut:
            numbering.by_turn(time_ms)
            return None
        node = _FORMULA_GUARD.sub("", self._cell(cells, "node")) or None
        labels = {name: label for name, at in self._labels if (label := label_in(cells[at], name))}
        metrics, spreads = self._values(cells, line, numbers)
        device = None
        if cell := self._cell(cells, "device"):
            if not (device := device_in(cell, self._cell(cells, "chip")) or numbering.by_identity(node, cell)):
                return None
        elif self.has_card_metrics and "device" not in self.roles:
            identity = labels.get("uid") or labels.get("bus_id")
            device = numbering.by_identity(node, identity) if identity else numbering.by_turn(time_ms)
        step = parse_quantity(self._cell(cells, "step_s"))
        entity = _FORMULA_GUARD.sub("", self._cell(cells, "entity"))
        return Reading(time_ms, node, device, entity, metrics, labels, int(step[0] * 1000) if step else 0, spreads)

    def _cell(self, cells: list[str], role: str) -> str:
        return cells[self.roles[role]] if role in self.roles else ""

    def _values(
        self, cells: list[str], line: int, numbers: _Numbers
    ) -> tuple[dict[str, float], dict[str, dict[str, float]]]:
        metrics: dict[str, float] = {}
        spreads: dict[str, dict[str, float]] = {}
        for at, meaning in self._numbers:
            if cells[at] and (value := numbers.read(cells[at], meaning, line)) is not None:
                if meaning.part:
                    spreads.setdefault(meaning.name, {})[meaning.part] = value
                else:
                    metrics.setdefault(meaning.name, value)
        free = metrics.pop(MEMORY_FREE, None)
        if free is not None and "memory_total_mib" in metrics:
            metrics.setdefault("memory_used_mib", metrics["memory_total_mib"] - free)
        if "throttle_reasons" in metrics and not self._is_ours:
            bits = int(metrics["throttle_reasons"])
            metrics["throttle_reasons"] = sum({THROTTLE_BITS[name] for bit, name in _NVML_BITS.items() if bits & bit})
        return metrics, spreads


def label_in(cell: str, name: str) -> str | None:
    if not cell or cell == "N/A" or cell[0] + cell[-1] == "[]":
        return None
    return cell.lower() if name == "health" else cell


def device_in(cell: str, chip: str = "") -> str | None:
    """A card as "3", or "3.1" for a chip other than 0. None if the cell holds no number."""
    if not (found := _DEVICE.fullmatch(cell)):
        return None
    chip = found[2] or chip[:2]
    return f"{int(found[1])}.{int(chip)}" if chip.isdecimal() and int(chip) else str(int(found[1]))
