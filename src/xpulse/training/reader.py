"""Reads a log as it comes, in pieces of any size, and can report on it at any time."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import tzinfo
from itertools import groupby
from typing import Any

import numpy as np

from xpulse.formats.text import tidy
from xpulse.training.crashes.last_words import CLOSING
from xpulse.training.crashes.scanner import CrashScanner
from xpulse.training.lines import LONGEST_LINE, cut_before, split_records
from xpulse.training.recorder import OnRelaunch, Recorder
from xpulse.training.report import Report, judge
from xpulse.training.run import Run
from xpulse.training.shapes import Shape, Shapes
from xpulse.training.skim import Skimmer
from xpulse.training.trainers import huggingface, options

MAX_POINTS = 100_000
_LARGEST_BLOCK = 1 << 21
_MAX_STREAMS = 64


class LogReader:
    """Its memory is bounded by `max_points`. Until `close`, the run is taken to be still going.

    `zone` is that of the times in the log that name none; by default this machine's. `on_relaunch` is given each
    launch that is over, and the line at which the next begins.
    """

    def __init__(
        self,
        file: str | None = None,
        *,
        max_points: int = MAX_POINTS,
        zone: tzinfo | None = None,
        on_relaunch: OnRelaunch | None = None,
    ) -> None:
        self._log = Recorder(file, max(max_points, 64), zone, on_relaunch)
        self._scanner = CrashScanner(self._log)
        self._shapes = Shapes()
        self._skimmer = Skimmer()
        self._unfinished: dict[str, str] = {}
        self._next_line = 1
        self._cell: int | None = None
        self._live = True
        self._run: Run | None = None

    def feed(self, text: str, arrived: float | None = None, *, stream: str = "", backlog: bool = False) -> None:
        """Read on. `arrived` (epoch seconds) becomes the time of the readings in `text`; leave it out for old text.

        Each `stream`, such as "stdout" and "stderr", has its own unfinished line. `backlog` promises that megabytes
        follow at once, which allows passing over readings that thinning would drop.
        """
        self._run, self._log.arrived = None, arrived
        if len(self._unfinished) >= _MAX_STREAMS and stream not in self._unfinished:
            self._flush()
        for offset in range(0, len(text), _LARGEST_BLOCK):
            block = self._unfinished.pop(stream, "") + text[offset : offset + _LARGEST_BLOCK]
            end = max(block.rfind("\n"), block.rfind("\r")) + 1
            if len(block) - end > LONGEST_LINE:
                end = cut_before(block, len(block))
            if end < len(block):
                self._unfinished[stream] = block[end:]
            if end:
                self._read(block[:end], backlog)

    def feed_metrics(
        self,
        metrics: Mapping[str, Any],
        step: int | None = None,
        arrived: float | None = None,
        *,
        trainer: str | None = "hf-trainer",
    ) -> None:
        """A dict as a Trainer callback's `on_log` gets it. These outrank the same readings in the text."""
        self._run, self._log.arrived = None, arrived
        if trainer:
            self._log.sign(trainer)
        huggingface.read_metrics(self._log, metrics, step)

    def feed_entry(self, entry: str, line: int) -> None:
        """One object of a JSON file's list of readings."""
        self._run, self._log.text, self._log.line = None, entry, line
        huggingface.read_dict(self._log, entry, "dict")

    def feed_fact(self, name: str, value: Any, quote: str, line: int) -> None:
        self._run, self._log.text, self._log.line = None, quote, line
        self._log.state(name, value)

    def feed_ending(self) -> None:
        """Training ended well, by other evidence than a line of the log."""
        self._run, self._log.text, self._log.line = None, "", 0
        self._log.finish()

    def feed_config(self, **settings: Any) -> None:
        """Training starts with these settings, named as in the report's `config` and `memory`, or `lora=True`."""
        self._run, self._log.text, self._log.line = None, "", 0
        self._log.announce()
        for name, value in settings.items():
            if value is not None:
                self._log.state(name, value)

    def feed_cell(self, number: int, source: str, outputs: Iterable[str]) -> None:
        """One cell of a notebook. Its code is read only for settings."""
        self._run, self._cell = None, number
        self._log.line, self._log.listener = -number, None
        self._log.sign("notebook")
        options.read_code(self._log, source)
        for output in outputs:
            self.feed(output)
            self.feed("\n")
        self._scanner.flush()
        if self._log.launch.has_full_bar() and not self._log.launch.split_crashes()[0]:
            self.feed_ending()

    def close(self) -> Run:
        """The log is over: its last line counts even with no line break, and a run with no ending is unfinished."""
        self._flush()
        self._scanner.flush()
        self._run, self._live = None, False
        return self.run()

    def run(self) -> Run:
        self._run = self._run or self._log.run(self._live)
        return self._run

    def report(self, expect: Mapping[str, float] | None = None) -> Report:
        return judge(self.run(), expect)

    def _flush(self) -> None:
        while self._unfinished:
            self._read(self._unfinished.pop(next(iter(self._unfinished))), False)

    def _read(self, block: str, backlog: bool) -> None:
        block = tidy(block)
        if "\r" in block:
            block = block.replace("\r\n", "\n")
        numbers: Sequence[int]
        if "\r" in block:  # a redraw is read as a line, but only "\n" counts, as in an editor
            data = np.frombuffer(block.encode("utf-8", "replace"), np.uint8)
            ends = data[(data == 10) | (data == 13)]
            numbers = (np.append(0, np.cumsum(ends == 10)) + self._next_line).tolist()
            block = block.replace("\r", "\n")
            lines = block.split("\n")
        else:
            lines = block.split("\n")
            numbers = range(self._next_line, self._next_line + len(lines))
        self._next_line = numbers[-1]
        numbers = [-self._cell] * len(lines) if self._cell else numbers
        if max(map(len, lines)) <= LONGEST_LINE:
            self._read_lines(block, lines, numbers, backlog, True)
            return
        for is_overlong, group in groupby(zip(lines, numbers, strict=True), lambda pair: len(pair[0]) > LONGEST_LINE):
            some, their_numbers = map(list, zip(*group, strict=True))
            if not is_overlong:
                self._read_lines("\n".join(some), some, their_numbers, backlog, True)
            for line, number in zip(some, their_numbers, strict=True) if is_overlong else ():
                self._read_joined(line, number, backlog)

    def _read_lines(self, block: str, lines: list[str], numbers: Sequence[int], backlog: bool, mend: bool) -> None:
        log, scanner = self._log, self._scanner
        shapes = self._shapes.of(block, lines)
        chosen = self._skimmer.choose(log.launch, lines, shapes) if backlog else None
        for index, skipped in chosen or zip(range(len(lines)), [0] * len(lines), strict=True):
            shape, line = shapes[index], lines[index]
            if skipped and shape.table:
                log.launch.table(shape.table).seen += skipped
            if not line or not (shape.matters or log.listener or scanner.open):
                continue
            if mend and shape.matters and len(line) > 200 and _is_several(shape, line):
                self._read_joined(line, numbers[index], backlog)
                continue
            log.text, log.line, log.written = line, numbers[index], None
            if not (log.listener and self._listen(line)):
                for rule in shape.rules:
                    if rule.read(log, line):
                        break
            if shape.alarming or (scanner.open and log.written is None):
                if line.startswith(CLOSING):
                    scanner.last_words.keep(lines, numbers, index)
                scanner.read(line)
            self._skimmer.note(shape, log.written, skipped)
        scanner.last_words.keep(lines, numbers, len(lines))

    def _listen(self, line: str) -> bool:
        listener = self._log.listener
        if listener and listener(line):
            return self._log.written is not None
        self._log.listener = None
        return False

    def _read_joined(self, line: str, number: int, backlog: bool) -> None:
        parts = split_records(line)
        self._read_lines("\n".join(parts), parts, [number] * len(parts), backlog, False)


def _is_several(shape: Shape, line: str) -> bool:
    if shape.several is None:
        shape.several = len(split_records(line)) > 3
    return shape.several
