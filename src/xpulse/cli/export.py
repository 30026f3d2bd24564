"""`xpulse export`: writes the history as CSV."""

import contextlib
import gzip
import io
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Annotated

import typer

from xpulse.cli import options
from xpulse.cli.language import say
from xpulse.cli.moments import moment
from xpulse.formats.csv_writing import CsvWriter
from xpulse.formats.data_folder import data_folder
from xpulse.formats.wire import LAST_TIME_MS
from xpulse.model.errors import XpulseError
from xpulse.model.metrics import METRICS, nearest_metrics
from xpulse.model.problems import Problems

_STEPS_MS = {None: 0, "5m": 300_000, "1h": 3_600_000}
Names = list[str] | None


def command(
    out: Annotated[Path | None, typer.Option("--out", "-o", metavar="FILE", help=say("transfer.option.out"))] = None,
    start: Annotated[str | None, typer.Option("--start", metavar="TIME", help=say("transfer.option.start"))] = None,
    end: Annotated[str | None, typer.Option("--end", metavar="TIME", help=say("transfer.option.end"))] = None,
    node: Annotated[Names, typer.Option("--node", metavar="N,N", help=say("transfer.option.nodes"))] = None,
    metric: Annotated[Names, typer.Option("--metric", metavar="M,M", help=say("transfer.option.metrics"))] = None,
    step: Annotated[str | None, typer.Option("--step", metavar="5m|1h", help=say("transfer.option.step"))] = None,
    data: options.Data = None,
    lang: options.Lang = None,
) -> None:
    from xpulse.store.onlooker import known_nodes, reader_of, require_store
    from xpulse.store.samples.as_readings import LABELS, readings_of
    from xpulse.store.samples.series import DAY_MS

    start_ms, end_ms = moment(start) if start else 0, moment(end) if end else LAST_TIME_MS
    if start_ms >= end_ms:
        raise XpulseError("transfer.backwards")
    if step not in _STEPS_MS:
        raise XpulseError("transfer.bad_step", step=step)
    metrics = _chosen(metric, list(METRICS), "server.no_metric", nearest_metrics)
    require_store(folder := data_folder(data))
    keys = {record.name: record.key for record in known_nodes(folder)}
    names = _chosen(node, list(keys), "transfer.no_node", lambda _: list(keys)[:50])
    problems = Problems()
    reader = reader_of(folder, {keys[name] for name in names}, problems)
    is_empty = True
    with _opened(out or Path("-")) as file:
        writer = CsvWriter(file, metrics, LABELS, has_spreads=bool(step))
        for day_ms in reader.days(start_ms, end_ms):
            stretch = (max(day_ms, start_ms), min(day_ms + DAY_MS, end_ms))
            for name in names:
                series = list(reader.read([keys[name]], metrics, *stretch, _STEPS_MS[step]))
                writer.write(readings_of(name, series, with_spreads=bool(step)))
                is_empty &= not series
    if problems.current():
        raise XpulseError("transfer.incomplete")
    if is_empty:
        print(f"xpulse: {say('transfer.nothing')}", file=sys.stderr)


def _chosen(given: Names, known: list[str], refusal: str, offer: Callable[[str], list[str]]) -> list[str]:
    names = [name for text in given or () for name in ([text] if text in known else text.split(","))]
    for name in names:
        if name not in known:
            raise XpulseError(refusal, name=name, known=offer(name))
    return list(dict.fromkeys(names)) or known


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[IO[str]]:
    try:
        with _whole_file(path) as binary:
            packed = gzip.GzipFile("", "wb", 6, binary) if path.suffix == ".gz" else binary
            with io.TextIOWrapper(packed, "utf-8", "replace", newline="") as text:
                yield text
    except BrokenPipeError:
        raise
    except OSError as error:
        raise XpulseError("files.unwritable", path=str(path), reason=error.strerror) from None


@contextlib.contextmanager
def _whole_file(path: Path) -> Iterator[IO[bytes]]:
    """An earlier export stays until this one is complete."""
    if str(path) == "-" or path.is_symlink() or (path.exists() and not path.is_file()):  # such as a pipe
        with os.fdopen(os.dup(1), "wb") if str(path) == "-" else path.open("wb") as stream:
            yield stream
        return
    draft = path.with_name(f"{path.name}.partial")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
