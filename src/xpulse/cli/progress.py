"""A progress bar for reading large files."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from xpulse.cli.language import say

_FROM_BYTES = 1 << 20  # of a gzipped trace, that is about a second's work


@contextlib.contextmanager
def reading_bar(files: Iterable[str | Path]) -> Iterator[Callable[[int], None] | None]:
    """What to tell of each block's size, or None where no bar is shown."""
    sizes = (os.path.getsize(file) for file in files if os.path.isfile(file))  # noqa: PTH113, PTH202
    if not sys.stderr.isatty() or (total := sum(sizes)) < _FROM_BYTES:
        yield None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (bars.TextColumn("{task.description}"), bars.BarColumn(), bars.DownloadColumn(), bars.TimeElapsedColumn())
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(say("trace.terminal.reading"), total=total)

        def advance(size: int) -> None:
            bar.advance(task, size)
            if bar.finished:
                bar.update(task, description=say("trace.terminal.analysing"))

        yield advance
