"""A run of SwanLab up to 0.6.1: a folder of JSON lines for each metric, named only in the `runs.swanlab` beside it.

It is no container, since those are also read from uploads, whose names must never be opened as paths.
"""

import contextlib
import heapq
import json
import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from xpulse.formats.text import decode_blocks, read_blocks, read_lines
from xpulse.model.errors import XpulseError
from xpulse.training.containers.scalars import Scalar, feed_scalars
from xpulse.training.containers.swanlab import scalar_of, with_console
from xpulse.training.lines import LONGEST_LINE
from xpulse.training.reader import LogReader
from xpulse.training.run import Run
from xpulse.training.table import MAX_COLUMNS

INDEX = "runs.swanlab"
_MEMBER = re.compile(r"(.*/run-\d{8}_\d{6}[^/]*)/(?:logs/[^/]+/\d+|console/[^/]+)\.log")
_METRICS = """
SELECT tag.name, tag.folder, experiment.status FROM tag JOIN experiment ON experiment.id = tag.experiment_id
WHERE experiment.run_id = ? AND tag.folder IS NOT NULL ORDER BY tag.id LIMIT ?
"""
_FINISHED = 1


def run_folder_of(file: Path) -> Path | None:
    """The run that `file` is part of. Later releases write these files too, beside one that holds it all."""
    if not (found := _MEMBER.fullmatch(file.absolute().as_posix())):
        return None
    folder = Path(found[1])
    return folder if any(folder.glob("logs/*/*.log")) and not any(folder.glob("*.swanlab")) else None


def read_run_folder(folder: Path) -> Run:
    metrics, console = LogReader(str(folder)), LogReader(str(folder / "console"))
    listed = _listed(folder)
    series = (_scalars(str(name), folder / "logs" / Path(str(own)).name) for name, own, _ in listed)
    feed_scalars(metrics, heapq.merge(*series, key=lambda scalar: scalar.step))
    for file in sorted(folder.glob("console/*.log")):  # one for each day, and then error.log
        for text in decode_blocks(read_blocks(file), str(file)):
            console.feed(text, backlog=True)
    if listed[0][2] == _FINISHED:
        console.feed_ending()
    return with_console(metrics, console)


def _listed(folder: Path) -> list[tuple[object, object, object]]:
    index = folder.with_name(INDEX)
    address = f"{index.as_uri()}?mode=ro"
    with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(address, uri=True)) as database:
        if rows := database.execute(_METRICS, (folder.name, 4 * MAX_COLUMNS)).fetchall():
            return rows
    raise XpulseError("log.error.swanlab_index", path=str(folder), index=str(index))


def _scalars(name: str, folder: Path) -> Iterator[Scalar]:
    for file in sorted(folder.glob("*.log"), key=lambda file: file.stem.zfill(20)):
        for line in "".join(read_lines(file, LONGEST_LINE)).splitlines():
            with contextlib.suppress(ValueError, LookupError, TypeError, OverflowError, RecursionError):
                metric = json.loads(line)
                yield scalar_of(name, metric["index"], metric)
