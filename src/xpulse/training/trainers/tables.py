"""A table of readings under a heading: the Trainer's in a notebook, a model card's, a CSV, or a tracker's export."""

import re
from pathlib import PurePath

from xpulse.formats.csv_rows import cells_of
from xpulse.formats.numerals import as_python, is_no_value
from xpulse.training.recorder import Recorder
from xpulse.training.table import MAX_COLUMNS
from xpulse.training.trainers.rules import Rule
from xpulse.training.values import metric_name, number

_HEADING_IN_SPACES = re.compile(r"(?:Training|Validation) Loss|\S+(?: / \S+)*")
_BARE_WORDS = re.compile(r"[ a-zA-Z_/]{9,200}")
_QUALIFIED = re.compile(r"(.{1,60}?) ?\((train|val|eval)\w*\)", re.IGNORECASE)
_EVALUATES = re.compile(r"(?<![a-z])(?:e?val(?:id|idation|uation)?|dev|test)(?![a-z])", re.IGNORECASE)
_LOSSES = ("loss", "train_loss", "eval_loss")
_CLOCKS = ("time", "timestamp", "wall_time")
_KEYS, _PHASES = ("key", "tag", "metric", "name"), ("phase", "split", "mode", "stage")
# After the first count of other lines, a row must have all its cells; after the second, the table is over.
_LOOSE_FOR_LINES, _OPEN_FOR_LINES = 3, 200


class _Table:
    """Reads the rows under one heading. `separator` is None where spaces part the cells."""

    def __init__(self, log: Recorder, labels: list[str], names: list[str], separator: str | None) -> None:
        self._log, self._labels, self._names, self._separator = log, labels, names, separator
        self._losses = [at for at, name in enumerate(names) if name in (*_LOSSES, "value")]
        self._numeric = {"step", *_LOSSES}  # the columns where text is a mistake
        self._decimal_mark = "."
        self._other_lines = 0

    def read_line(self, line: str) -> bool:
        cells = _cells(line, self._separator)
        if not any(cells):
            return True
        if self._separator is None and len(cells) == len(self._labels) + 1:
            del cells[0]  # a printed DataFrame's index has no heading
        is_whole = len(cells) == len(self._labels)
        is_row = (is_whole or self._other_lines < _LOOSE_FOR_LINES) and self._read_row(cells, is_whole)
        self._other_lines = 0 if is_row else self._other_lines + 1
        return self._other_lines < (_OPEN_FOR_LINES if self._separator else _LOOSE_FOR_LINES)

    def _read_row(self, cells: list[str], is_whole: bool) -> bool:
        # No loss runs to thousands, so its mark is the decimal one.
        marks = (mark for at in self._losses if at < len(cells) for mark in ".," if mark in cells[at])
        mark = next(marks, self._decimal_mark)
        values: dict[str, float] = {}
        texts: dict[str, str] = {}
        for name, cell in zip(self._names, cells, strict=False):
            if name and (value := number(as_python(cell, mark))) is not None:
                values.setdefault(name, value)
            elif name and not is_no_value(cell):
                texts[name] = cell
        unreadable = self._numeric.intersection(texts)
        is_placed = ("step" in values or "epoch" in values) and "step" not in texts
        if not is_whole or self._separator is None:
            if not is_placed or len(values) < len(texts):
                return False
        elif len(values) < len(unreadable) or not values or not (is_placed or "step" in texts):
            return False
        self._log.text = " | ".join(map("{} {}".format, self._labels, cells))  # a quoted row needs its headings
        if unreadable:
            self._log.notice("unreadable_cell")
        if is_placed:
            self._decimal_mark = mark
            self._numeric.update(values)
            self._log.record(_as_reading(values, texts), "table")
        return True


def _as_reading(values: dict[str, float], texts: dict[str, str]) -> dict[str, float]:
    """Where a row names its metric or its phase in a cell, that goes into the names."""
    time = values.pop("time", 0)
    if 1e9 < time < 1e13:  # since the epoch, in seconds or milliseconds; a smaller one is some duration
        values["time"] = time if time < 1e10 else time / 1000
    if "value" in values and (key := next((texts[name] for name in _KEYS if name in texts), None)):
        values.setdefault(_name(key), values.pop("value"))
    if any(_EVALUATES.fullmatch(texts.get(name, "")) for name in _PHASES) and "eval_loss" not in values:
        return {name if name in ("step", "epoch", "time") else f"eval_{name}": one for name, one in values.items()}
    return values


def _cells(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return line.replace("No log", "-").replace("No Log", "-").split()
    return cells_of(line.strip(" |"), separator)


def _name(label: str) -> str:
    """Empty for a column to leave out. W&B heads a chart's columns `run - metric`, and adds their bounds."""
    if label.endswith(("__MIN", "__MAX")) or label.startswith("Unnamed: "):
        return ""
    label = label.rpartition(" - ")[2].lstrip("_")
    name = metric_name(f"{found[2]} {found[1]}" if (found := _QUALIFIED.fullmatch(label)) else label)
    return "time" if name in _CLOCKS else name


def _tag_of(file: str) -> str:
    """TensorBoard's export names its metric only in the file's name, as in `run-first-tag-train_loss.csv`."""
    return PurePath(file).name.lower().rpartition("tag-")[2]


def _read_heading(log: Recorder, line: str) -> bool:
    if len(line) > 4000:
        return False
    separator = next((mark for mark in "\t|;," if mark in line), None)
    if separator is None and not (_BARE_WORDS.fullmatch(line) or re.match(r" *(?:Step|Epoch) +Training Loss", line)):
        return False
    labels = _cells(line, separator) if separator else _HEADING_IN_SPACES.findall(line)
    names = [_name(label) for label in labels[: 4 * MAX_COLUMNS]]
    is_by_key = "value" in names and not set(_KEYS).isdisjoint(names)
    if names == ["time", "step", "value"] and "loss" in (tag := _tag_of(log.file or "")):
        names[2] = "eval_loss" if _EVALUATES.search(tag) else "loss"
    elif not ({"step", "epoch"} & set(names) and (is_by_key or {"loss", "train_loss"} & set(names))):
        return False
    if "Training Loss" in labels:
        log.sign("hf-trainer")
    if "Validation Loss" in labels[: len(names)]:  # the Trainer drops the prefix from the evaluation's other metrics
        first = labels.index("Validation Loss")
        names[first + 1 :] = [name if "reward" in name else f"eval_{name}" for name in names[first + 1 :]]
    log.listener = _Table(log, labels, names, separator).read_line
    return True


RULES = [Rule(("loss", "损失", ",value", ";value", "\tvalue", '"value"'), _read_heading, reads_loss=True)]
