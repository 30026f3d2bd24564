"""Writes a day of the hourly tier as gzipped CSV, and reads it back before the day may be deleted."""

import contextlib
import csv
import gzip
import hashlib
import io
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timezone
from itertools import count, islice
from pathlib import Path

from xpulse.formats.csv_writing import CsvWriter
from xpulse.formats.readings_csv import Reading
from xpulse.model.errors import XpulseError
from xpulse.store.samples.as_readings import LABELS, readings_of
from xpulse.store.samples.periods import Period
from xpulse.store.samples.series import HOUR_MS
from xpulse.store.samples.summaries import decode_summary


def archive_day(hours: Period, folder: Path, names: Mapping[str, str]) -> None:
    """Rows that the day's earlier files hold are left out, so doing it again doubles nothing."""
    day = f"{datetime.fromtimestamp(hours.start_ms // 1000, timezone.utc):%Y-%m-%d}"
    draft = folder / f".{day}.draft"
    nodes = hours.nodes()
    metrics = {metric for node in nodes for _, metric, _ in hours.read([node])}
    try:
        archived = {mark for earlier in folder.glob(f"{day}*.csv.gz") for mark in _marks_if_whole(earlier) or ()}
        written = _write(draft, _lines(_readings(hours, nodes, names), metrics), archived)
        if _marks_if_whole(draft) != written:
            raise XpulseError("store.archive_differs", path=str(folder))
        if written:
            targets = (folder / (f"{day}.{number}.csv.gz" if number > 1 else f"{day}.csv.gz") for number in count(1))
            draft.replace(next(target for target in targets if not target.exists()))
            _sync_folder(folder)
    except OSError as error:
        raise XpulseError("store.archive_unwritable", path=str(folder), reason=error.strerror or str(error)) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _readings(hours: Period, nodes: list[str], names: Mapping[str, str]) -> Iterator[Reading]:
    for node in nodes:
        pieces = hours.read([node])
        summaries = (decode_summary(content, metric, hours.start_ms, HOUR_MS) for _, metric, content in pieces)
        series = [one for summary in summaries for one in summary.series(node, HOUR_MS)]
        yield from readings_of(names.get(node, node), series, with_spreads=True)


def _lines(readings: Iterator[Reading], metrics: set[str]) -> Iterator[str]:
    """The header first."""
    text = io.StringIO(newline="")
    writer = CsvWriter(text, metrics, LABELS, has_spreads=True)
    while text.tell():
        yield from (f"{line}\n" for line in text.getvalue().split("\n")[:-1])
        text.seek(0)
        text.truncate()
        writer.write(islice(readings, 1000))


def _write(draft: Path, lines: Iterator[str], archived: set[bytes]) -> list[bytes]:
    written = []
    with draft.open("wb") as file:
        with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed, io.TextIOWrapper(packed, "utf-8", newline="") as text:
            text.write(header := next(lines))
            titles = _cells(header)
            for line in lines:
                if (mark := _mark(titles, _cells(line))) not in archived:
                    text.write(line)
                    written.append(mark)
        file.flush()
        os.fsync(file.fileno())
        if hasattr(os, "posix_fadvise"):  # so that the check reads the disk, not the cache
            with contextlib.suppress(OSError):
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return written


def _marks_if_whole(path: Path) -> list[bytes] | None:
    try:
        with gzip.open(path, "rt", encoding="utf-8", newline="") as text:
            rows = csv.reader(text)
            titles = next(rows)
            return [_mark(titles, cells) for cells in rows]
    except (gzip.BadGzipFile, EOFError, zlib.error, UnicodeDecodeError, csv.Error, StopIteration):
        return None


def _cells(line: str) -> list[str]:
    return next(csv.reader([line]))


def _mark(titles: list[str], cells: Iterable[str]) -> bytes:
    """The same for the same row, whatever other columns its file has."""
    filled = [f"{title}={cell}" for title, cell in zip(titles, cells, strict=False) if cell]
    return hashlib.blake2b("\n".join(filled).encode(), digest_size=12).digest()


def _sync_folder(folder: Path) -> None:
    with contextlib.suppress(OSError):  # Windows and some mounted buckets cannot
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
