"""The screen of `xpulse top`. It draws whatever readings it is given, and knows nothing of where they come from."""

import threading
import time
from collections.abc import Callable
from datetime import datetime
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import BindingType
from textual.containers import VerticalScroll
from textual.message import Message
from textual.widgets import Static

from xpulse.cli.cards import cells, summary, tables
from xpulse.cli.cards.layout import GAP, Column, fitted, table, width_of
from xpulse.cli.cards.trends import CARD_METRICS, HOST, HOST_METRICS, Trends
from xpulse.cli.language import current, say
from xpulse.model.errors import XpulseError
from xpulse.model.readings import NodeReading
from xpulse.sources.vendors import VENDOR_NAMES

LEAST_TREND_WIDTH, GOOD_TREND_WIDTH, HOST_TREND_WIDTH = 8, 18, 30
SECOND_READING_S = 0.5  # rates need two readings, so the second does not wait a whole interval
_MARGINS = 3  # padding and the scroll bar


class Arrived(Message):
    def __init__(self, result: NodeReading | Exception) -> None:
        super().__init__()
        self.result = result


class Top(App[None]):
    """`read` is called from a thread, every `interval_s`. An `XpulseError` from it is shown, and it is called again."""

    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [("q,ctrl+c,escape", "quit"), ("m", "next_metric"), ("p,space", "pause")]
    CSS = """
    Static { padding: 0 1; }
    #body { scrollbar-size-vertical: 1; scrollbar-gutter: stable; }
    #body Static { margin-top: 1; }
    """

    def __init__(self, read: Callable[[], NodeReading], title: str, interval_s: float) -> None:
        super().__init__(ansi_color=True)  # the terminal's own colours, light or dark
        self._read_source, self._heading, self._interval_s = read, title, interval_s
        self._trends = Trends()
        self._reading: NodeReading | None = None
        self._problem: XpulseError | None = None
        self._first_metric = 0
        self._is_paused = False
        self._finished = threading.Event()
        self._reader = threading.Thread(target=self._keep_reading, name="top-reader", daemon=True)

    def compose(self) -> ComposeResult:
        yield Static(id="title")
        with VerticalScroll(id="body"):
            for name in ("cards", "notes", "host", "processes"):
                yield Static(id=name)
        yield Static(id="keys")

    def on_mount(self) -> None:
        self._draw()
        self._reader.start()

    def on_unmount(self) -> None:
        self._finished.set()

    def stop_reading(self) -> None:
        """After this the source may be closed."""
        self._finished.set()
        if self._reader.is_alive():
            self._reader.join()

    def on_resize(self, event: events.Resize) -> None:
        self.call_after_refresh(self._draw)

    def on_arrived(self, event: Arrived) -> None:
        if isinstance(event.result, NodeReading):
            self._reading, self._problem = event.result, None
            self._trends.add(event.result)
        elif isinstance(event.result, XpulseError):
            self._problem = event.result
            self._trends.add(NodeReading(0))
        else:
            raise event.result
        if not self._is_paused:
            self._draw()

    def action_next_metric(self) -> None:
        self._first_metric = (self._first_metric + 1) % len(CARD_METRICS)
        self._draw()

    def action_pause(self) -> None:
        self._is_paused = not self._is_paused
        self._draw()

    def _keep_reading(self) -> None:
        pause_s = min(SECOND_READING_S, self._interval_s)
        while not self._finished.is_set():
            started = time.monotonic()
            try:
                result: NodeReading | Exception = self._read_source()
            except Exception as error:  # handed to the screen, which would otherwise go stale in silence
                result = error
            if not self._finished.is_set():
                self.post_message(Arrived(result))
            self._finished.wait(pause_s - (time.monotonic() - started))
            pause_s = self._interval_s

    def _draw(self) -> None:
        width, reading = max(self.size.width - _MARGINS, 10), self._reading or NodeReading(0)
        has_processes = any(device.processes for device in reading.devices)
        parts = {
            "title": summary.flowed(self._title_parts(), width),
            "cards": table(self._card_columns(reading, width), width) if reading.devices else Text(),
            "notes": Text("\n").join(summary.notes(reading)),
            "host": self._host(reading, width),
            "processes": table(tables.process_columns(reading), width) if has_processes else Text(),
            "keys": summary.flowed(self._key_hints(), width),
        }
        for widget in self.query(Static):
            if widget.id in parts:
                widget.display = bool(parts[widget.id])
                widget.update(parts[widget.id])

    def _title_parts(self) -> list[Text]:
        parts = [cells.plain(self._heading, "bold")]
        if self._problem:
            parts.append(cells.plain(self._problem.message.render(current()), "bold red"))
        elif self._reading is None or not (self._reading.devices or _has_heard_from_drivers(self._reading)):
            parts.append(Text(say("cards.top.waiting"), "dim"))
        else:
            parts.append(summary.headline(self._reading))
        if self._reading:
            moment = datetime.fromtimestamp(self._reading.time_ms / 1000).astimezone()
            parts.append(Text(moment.strftime("%H:%M:%S %Z"), "dim"))
        return [*parts, Text(say("cards.top.paused"), "bold reverse")] if self._is_paused else parts

    def _card_columns(self, reading: NodeReading, width: int) -> list[Column]:
        """The figures give way until one sparkline fits; as many more follow as have room."""
        figures = [column for column in tables.card_columns(reading) if column.rank < tables.RANK_OF_BUS]
        figures = fitted(figures, width - GAP - max(LEAST_TREND_WIDTH, min(width // 5, GOOD_TREND_WIDTH)))
        room = width - width_of(figures)
        room -= min(sum(column.width + GAP for column in figures) - GAP - width_of(figures), room // 4)  # long names
        count = min(max(room // (GOOD_TREND_WIDTH + GAP), 1), len(CARD_METRICS))
        each = max(room // count - GAP, 1)
        slots = [device.slot for device in reading.devices]
        for offset in range(count):
            metric = CARD_METRICS[(self._first_metric + offset) % len(CARD_METRICS)]
            name, span = say(f"cards.column.{metric}"), _duration(each * self._interval_s)
            heading = max((name, f"{name} · {span}"), key=lambda text: (Text(text).cell_len <= each) * len(text))
            figures.append(Column(heading, self._trends.sparklines(slots, metric, each), 9))
        return figures

    def _host(self, reading: NodeReading, width: int) -> Text:
        if not (figures := summary.host_figures(reading)):
            return Text()
        lines = []
        for metric in HOST_METRICS:
            name = Text(say(f"metrics.{metric}") + " ", "dim")
            room = min((width - 3) // 2 - name.cell_len, HOST_TREND_WIDTH)
            (line,) = self._trends.sparklines([HOST], metric, max(room, 1))
            lines.append(Text.assemble(name, line))
        return Text("\n").join([summary.flowed(figures, width), summary.flowed(lines, width)])

    def _key_hints(self) -> list[Text]:
        hints = {"q": "quit", "m": "metric", "p": "resume" if self._is_paused else "pause", "↑↓": "scroll"}
        return [Text.assemble((key, "bold"), " ", (say(f"cards.top.{name}"), "dim")) for key, name in hints.items()]


def _has_heard_from_drivers(reading: NodeReading) -> bool:
    return {status.source for status in reading.sources}.issuperset(VENDOR_NAMES)


def _duration(seconds: float) -> str:
    return say("cards.top.seconds", count=seconds) if seconds < 120 else say("cards.top.minutes", count=seconds / 60)
