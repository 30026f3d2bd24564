"""A text file's lines as cells, whatever separates them."""

import csv
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from xpulse.formats.text import read_lines
from xpulse.model.errors import XpulseError

MAX_LINE = 65_536


class Rows:
    """Each with its line's number. A row never spans lines, so a stray quote spoils only its own."""

    def __init__(self, path: str | Path) -> None:
        self._path = str(path)
        self.text = read_lines(path, MAX_LINE)
        self.separator = ","  # known once the first row has come

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        lines = self._lines()
        start = list(islice(lines, 50))
        if not any(line.startswith("time,") for _, line in start):  # whatever its nodes' names hold
            # A semicolon or a tab on most lines wins over the comma, which is then a decimal mark.
            counts = {mark: sum(mark in line for _, line in start) for mark in ";\t|,"}
            self.separator = next(mark for mark, count in counts.items() if count >= 0.8 * max(counts.values()))
        for number, line in chain(start, lines):
            yield number, cells_of(line, self.separator)

    def _lines(self) -> Iterator[tuple[int, str]]:
        lines = (line for block in self.text for line in block[:-1].replace("\r", "\n").split("\n"))
        for number, line in enumerate(lines, 1):
            if len(line) > MAX_LINE:
                raise XpulseError("csv.long_line", path=self._path, limit=MAX_LINE)
            if line.strip():
                yield number, line


def cells_of(line: str, separator: str) -> list[str]:
    """For one line of at most `MAX_LINE` characters."""
    if '"' in line:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    return [cell.strip() for cell in line.split(separator)]
