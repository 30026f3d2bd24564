"""Reads the shared CSV layout a column at a time, far faster than by rows. It raises ValueError at anything odd."""

from datetime import tzinfo
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from xpulse.diagnosis.evidence import Times, Values
from xpulse.diagnosis.folder.tracks import Recording, Spend
from xpulse.formats.csv_cells import LARGEST, parse_time
from xpulse.formats.csv_columns import LABELS
from xpulse.formats.csv_rows import MAX_LINE
from xpulse.formats.readings_csv import device_in, label_in
from xpulse.formats.text import read_lines
from xpulse.model.metrics import METRICS

Rows = NDArray[np.intp]
_OWN_TITLES = {"time", "node", "device", "entity", "step_s", *LABELS, *METRICS}
_LONGEST_CELL = 256
_WORD = 8
_MASKS = np.array([(1 << 8 * length) - 1 for length in range(_WORD + 1)], "<u8")


def in_bulk(path: Path, spend: Spend) -> Recording:
    recording, text = Recording(), read_lines(path, MAX_LINE)
    titles: list[str] = []
    for block in text:
        if not titles:
            header, _, block = block.partition("\n")
            titles = _own_titles(header)
        if any(odd in block for odd in "\"'\r"):
            raise ValueError(path)
        if block:
            cells = _Cells(block, titles)
            spend(cells.count * len(METRICS.keys() & titles))
            _take(recording, cells)
    if not recording.tracks:
        raise ValueError(path)
    recording.warnings += filter(None, [text.damage])
    return recording


def _own_titles(header: str) -> list[str]:
    titles = header.split(",")
    is_own = {"time", "node"} <= set(titles) <= _OWN_TITLES and len(set(titles)) == len(titles)
    has_cards = any(METRICS[title].kind == "card" for title in titles if title in METRICS)
    if not is_own or not METRICS.keys() & titles or (has_cards and "device" not in titles):
        raise ValueError(header)
    return titles


class _Cells:
    """Whole lines, cut where their bytes say. Making a Python string of every cell would take most of the time."""

    def __init__(self, lines: str, titles: list[str]) -> None:
        self._data = b"\n%b%b" % (lines.encode(), bytes(_LONGEST_CELL + _WORD))
        codes = np.frombuffer(self._data, np.uint8)
        is_line_end = codes == ord("\n")
        self._marks = np.flatnonzero(is_line_end | (codes == ord(",")))
        self.titles, self.count = titles, int(np.count_nonzero(is_line_end)) - 1
        if len(self._marks) != self.count * len(titles) + 1 or not is_line_end[self._marks[:: len(titles)]].all():
            raise ValueError(titles)
        # The eight bytes from each position, as one integer.
        self._words: NDArray[np.uint64] = np.ndarray((len(codes) - _WORD,), "<u8", self._data, strides=(1,))

    def cell(self, title: str, row: int) -> str:
        at = row * len(self.titles) + self.titles.index(title)
        return self._data[self._marks[at] + 1 : self._marks[at + 1]].decode().strip()

    def texts(self, title: str) -> tuple[list[str], Rows]:
        """The column's different cells, and which of them each row has."""
        if title not in self.titles:
            return [""], np.zeros(self.count, np.intp)
        cells, which = self._distinct(title)
        return [cell.decode().strip() for cell in cells.tolist()], which

    def numbers(self, title: str) -> Values:
        cells, which = self._distinct(title)
        values = np.where(cells == b"", b"nan", cells).astype(np.float64)
        if (np.abs(values) >= LARGEST).any():
            raise ValueError(title)
        return values[which]

    def _distinct(self, title: str) -> tuple[NDArray[np.bytes_], Rows]:
        at, width = self.titles.index(title), len(self.titles)
        starts = self._marks[at:-1:width] + 1
        lengths = self._marks[at + 1 :: width] - starts
        if (longest := int(lengths.max())) > _LONGEST_CELL:
            raise ValueError(title)
        words = [
            self._words[starts + offset] & _MASKS.take(lengths - offset, mode="clip")
            for offset in range(0, longest or 1, _WORD)
        ]
        # Most cells repeat the one above, and need no sorting.
        is_new = np.append(True, np.logical_or.reduce([word[1:] != word[:-1] for word in words]))
        heads = np.column_stack([word[is_new] for word in words])
        kind = f"S{_WORD * len(words)}"
        distinct, which = np.unique((heads if len(words) == 1 else heads.view(kind)).ravel(), return_inverse=True)
        return distinct.view(kind), np.repeat(which, np.diff(np.flatnonzero(is_new), append=self.count))


def _take(recording: Recording, cells: _Cells) -> None:
    times, zone = _times(*cells.texts("time"))
    recording.zone = zone or recording.zone
    numbers = {title: cells.numbers(title) for title in cells.titles if title in METRICS}
    (nodes, node), (devices, device), (entities, entity) = map(cells.texts, ("node", "device", "entity"))
    (healths, health), (codes, code) = map(cells.texts, ("health", "fault_code"))
    if any(cell and device_in(cell) != cell for cell in devices):
        raise ValueError(devices)
    owners, states = (node * len(devices) + device) * len(entities) + entity, health * len(codes) + code
    order = np.argsort(owners, kind="stable")
    for rows in sorted(np.split(order, np.flatnonzero(np.diff(owners[order])) + 1), key=lambda rows: int(rows[0])):
        first = rows[0]
        key = (nodes[node[first]] or None, devices[device[first]] or None, entities[entity[first]])
        track, own_times = recording.track(key), times[rows]
        for title, values in numbers.items():
            track.pieces.setdefault(title, []).append((own_times, values[rows]))
        for row in rows[np.diff(states[rows], prepend=-1) != 0].tolist():
            track.note(int(times[row]), label_in(healths[health[row]], "health"), label_in(codes[code[row]], ""))
        for title in {"name", "bus_id"}.intersection(cells.titles):
            if label := label_in(cells.cell(title, rows[-1]), title) or label_in(cells.cell(title, first), title):
                track.labels[title] = label


def _times(cells: list[str], which: Rows) -> tuple[Times, tzinfo | None]:
    first = parse_time(cells[0], None)
    if first is None:
        raise ValueError(cells[0])
    zone = "Z" if cells[0].endswith("Z") else cells[0][-6:]
    walls = ("\n".join(cells) + "\n").split(f"{zone}\n")[:-1]
    if first[1] and zone[0] in "Z+-" and len(walls) == len(cells) and len(set(map(len, cells))) == 1:
        wall = np.array(walls, "datetime64[ms]").astype(np.int64)
        times = wall - wall[0] + first[0]
        is_read = all(parse_time(cells[at], None) for at in (wall.argmin(), wall.argmax()))
    else:
        times = np.array([found[0] for cell in cells if (found := parse_time(cell, None))], np.int64)
        is_read = len(times) == len(cells)
    if not is_read:
        raise ValueError(zone)
    return times[which], first[1]
