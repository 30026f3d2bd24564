"""Prints one reading."""

import sys

from rich.console import Console
from rich.text import Text

from xpulse.cli.cards import cells, summary, tables
from xpulse.cli.cards.layout import table
from xpulse.model.readings import NodeReading

PIPED_WIDTH = 160


def print_reading(reading: NodeReading, title: str, *, with_details: bool, console: Console | None = None) -> None:
    console = console or Console(highlight=False)
    if not sys.stdout.isatty() and console.width == 80:  # no terminal and no $COLUMNS: nothing to fit
        console.width = PIPED_WIDTH
    width = console.width
    blocks = [summary.flowed([cells.plain(title, "bold"), summary.headline(reading)], width)]
    if reading.devices:
        blocks.append(table(tables.card_columns(reading), width))
    if with_details:
        blocks += [table(columns, width) for columns in tables.detail_tables(reading, width)]
    if any(device.processes for device in reading.devices):
        blocks.append(table(tables.process_columns(reading), width))
    blocks += [summary.flowed(summary.host_figures(reading), width), Text("\n").join(summary.notes(reading))]
    for index, block in enumerate(filter(None, blocks)):
        if index:
            console.print()
        console.print(block)
