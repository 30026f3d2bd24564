"""Where a command's results go."""

import contextlib
import sys
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Any

from xpulse.formats.json_text import dumps
from xpulse.model.errors import XpulseError


def print_json(value: Any) -> None:
    """Always UTF-8, whatever the terminal's encoding."""
    sys.stdout.buffer.write(dumps(value).encode() + b"\n")
    sys.stdout.buffer.flush()


def protect(inputs: Iterable[str | Path | None], outputs: Iterable[Path | None]) -> None:
    """Refuses an output that is one of the inputs, by any name."""
    for source, output in product(filter(None, inputs), filter(None, outputs)):
        with contextlib.suppress(OSError):
            if output.samefile(source):
                raise XpulseError("files.overwrites_input", path=str(output))


def write_file(path: Path, content: str) -> None:
    try:
        path.write_text(content, encoding="utf-8", errors="replace")
    except OSError as error:
        raise XpulseError("files.unwritable", path=str(path), reason=error.strerror) from None
