"""Figures and tables as the terminal shows them. Names come from the trace, so they are never read as markup."""

import re
from collections.abc import Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from xpulse.cli.language import say
from xpulse.model.catalogue import UNKNOWN

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def literal(text: str | None, style: str = "") -> Text:
    return Text(UNKNOWN if text is None else _CONTROL.sub(" ", text), style)


def duration(nanoseconds: float | None) -> str:
    return _scaled(nanoseconds, 1000, ("ns", "µs", "ms", "s"))


def size(count: float | None) -> str:
    return _scaled(count, 1024, ("B", "KiB", "MiB", "GiB", "TiB"))


def figure(value: float | None, form: str = ",") -> str:
    return UNKNOWN if value is None else format(value, form)


def table(title: str, columns: Sequence[str], rows: Sequence[Sequence[str | None]], limit: int = 10) -> RenderableType:
    """The first column is a name, cut to fit; the others are figures. `columns` are keys of the catalogue."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1), expand=True)
    for index, column in enumerate(columns):
        header = say(f"trace_page.column.{column}")
        if index:
            grid.add_column(header, justify="right", no_wrap=True, header_style="dim")
        else:
            grid.add_column(header, ratio=1, min_width=12, no_wrap=True, overflow="ellipsis", header_style="dim")
    for row in rows[:limit]:
        grid.add_row(*map(literal, row))
    more = [literal(say("trace.terminal.more_rows", count=len(rows) - limit), "dim")] if len(rows) > limit else []
    return Group(literal(title, "bold"), grid, *more)


def _scaled(value: float | None, base: int, units: Sequence[str]) -> str:
    if value is None:
        return UNKNOWN
    power = 0
    while abs(value) >= base and power < len(units) - 1:
        value, power = value / base, power + 1
    decimals = 0 if not power or abs(value) >= 100 else 1 if abs(value) >= 10 else 2
    return f"{value:,.{decimals}f} {units[power]}"
