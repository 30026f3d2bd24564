"""A table of readings under a heading: the Trainer's in a notebook or pasted from one, a model card's, or a CSV."""

import re

from xpulse.formats.csv_rows import cells_of
from xpulse.formats.numerals import as_python, is_no_value
from xpulse.training.recorder import Recorder
from xpulse.training.table import MAX_COLUMNS
from xpulse.training.trainers.rules import Rule
from xpulse.training.values import metric_name, number

_HEADING_IN_SPACES = re.compile(r"(?:Training|Validation) Loss|\S+(?: / \S+)*")
_LINES_BETWEEN_ROWS = 3


def _cells(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return line.replace("No log", "-").replace("No Log", "-").split()
    return cells_of(line.strip(" |"), separator)


def _read_heading(log: Recorder, line: str) -> bool:
    if len(line) > 4000:
        return False
    separator = next((mark for mark in "\t|;," if mark in line), None)
    if separator is None and not re.match(r" *(?:Step|Epoch) +Training Loss", line):
        return False
    labels = _cells(line, separator) if separator else _HEADING_IN_SPACES.findall(line)
    names = [metric_name(label) for label in labels[: 4 * MAX_COLUMNS]]
    if not ({"step", "epoch"} & set(names) and {"loss", "train_loss"} & set(names)):
        return False
    if "Training Loss" in labels:
        log.sign("hf-trainer")
    if "Validation Loss" in labels:  # the Trainer drops the prefix from the evaluation's other metrics
        first = labels.index("Validation Loss")
        names[first + 1 :] = [name if "reward" in name else f"eval_{name}" for name in names[first + 1 :]]
    losses = [at for at, name in enumerate(names) if name in ("loss", "train_loss", "eval_loss")]
    patience, decimal_mark = _LINES_BETWEEN_ROWS, "."

    def read_row(row: str) -> bool:
        nonlocal patience, decimal_mark
        cells = _cells(row, separator)[: len(names)]
        # No loss runs to thousands, so its mark is the decimal one.
        decimal_mark = next(
            (mark for at in losses if at < len(cells) for mark in ".," if mark in cells[at]), decimal_mark
        )
        read = {
            name: value
            for name, cell in zip(names, cells, strict=False)
            if (value := number(as_python(cell, decimal_mark))) is not None or not is_no_value(cell)
        }
        values = {name: value for name, value in read.items() if value is not None and name != "time"}
        if ("step" in values or "epoch" in values) and 2 * len(values) >= len(read):
            patience = _LINES_BETWEEN_ROWS
            log.text = " | ".join(map("{} {}".format, labels, cells))  # a quoted row needs its headings
            if any(read.get(names[at], 0) is None for at in losses):
                log.notice("unreadable_cell")
            log.record(values, "table")
        else:
            patience -= 1
        return patience > 0

    log.listener = read_row
    return True


RULES = [Rule(("loss",), _read_heading, reads_loss=True)]
