"""The public functions' work: a command's JSON as a dict, which shows itself as that command's report."""

import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.terminal_theme import TerminalTheme

from xpulse.cli import language
from xpulse.cli.cards import snapshot as snapshot_command
from xpulse.cli.cards.options import node_name
from xpulse.cli.cards.report import print_reading
from xpulse.cli.trace_report import print_reports
from xpulse.formats.json_text import plain
from xpulse.formats.settings_file import load_settings
from xpulse.notebook.panel import panel_of
from xpulse.traces.analysis import analyse_all
from xpulse.training.files import read_paths
from xpulse.training.report import judge

_COLUMNS = 110
# Black, red, green, yellow, blue, magenta, cyan and white, in tones that read on a light page and on a dark one.
_TONES = ("7a8394", "d22d39", "15934b", "c97a10", "3b6cf0", "a855c7", "0e93a3", "7a8394")
_THEME = TerminalTheme((255, 255, 255), (0, 0, 0), [(r, g, b) for r, g, b in map(bytes.fromhex, _TONES)])
_BLOCK = '<pre class="tex2jax_ignore mathjax_ignore" style="white-space:pre;overflow-x:auto">{code}</pre>'


class Result(dict[str, Any]):
    """Printed or displayed, it is a report: the fields themselves may run to megabytes."""

    def __init__(self, fields: Mapping[str, Any], shown: Mapping[str, str]) -> None:
        super().__init__(fields)
        self._shown = shown  # by media type

    def __repr__(self) -> str:
        return self._shown["text/plain"]

    def _repr_html_(self) -> str:
        return self._shown["text/html"]


def read_log(paths: list[str]) -> Result:
    report = judge(read_paths(paths))
    fields = report.to_json(language.current())
    # Here a NaN stays a float. As JSON's string, it would turn a column of losses into text.
    numbers = {name: fields.pop(name) for name in ("summary", "points")}
    return Result(plain(fields) | numbers, panel_of(report, [], language.current()))


def analyse_trace(path: str) -> Result:
    report = analyse_all(Path(path))[0]
    fields = plain(report.to_json(language.current())) | {"against": None}
    return Result(fields, _printed(lambda console: print_reports([report], console=console)))


def snapshot() -> Result:
    settings = load_settings()
    node, reading = node_name(settings), snapshot_command.read_live(settings)
    shown = _printed(lambda console: print_reading(reading, node, with_details=False, console=console))
    return Result(plain(snapshot_command.to_json(node, reading)), shown)


def _printed(write: Callable[[Console], None]) -> dict[str, str]:
    console = Console(
        file=io.StringIO(), record=True, width=_COLUMNS, force_jupyter=False, highlight=False, emoji=False
    )
    write(console)
    return {
        "text/plain": console.export_text(clear=False).rstrip(),
        "text/html": console.export_html(theme=_THEME, code_format=_BLOCK, inline_styles=True),
    }
