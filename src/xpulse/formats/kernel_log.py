"""A saved kernel log: dmesg in any of its time formats, syslog, the journal, /dev/kmsg, or Ascend's copy of it."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone, tzinfo
from pathlib import Path

from xpulse.formats.csv_cells import MONTHS
from xpulse.formats.kernel_lines import MAX_LINE, FaultSpotter
from xpulse.formats.text import read_lines
from xpulse.model.catalogue import Message
from xpulse.model.faults import Fault

NO_YEAR = 1904  # a leap year, in which nothing logged
_CLOCK = r"(\d\d?):(\d\d):(\d\d)(?:[.,](\d{1,9}))?"
_NUMERIC_DATE = re.compile(rf"(\d{{4}})[-/](\d\d?)[-/](\d\d?)[T -]{_CLOCK} ?(Z|[+-]\d\d:?\d\d)?")
_NAMED_DATE = re.compile(rf"\b({'|'.join(MONTHS)}|\d\d?(?=月))[a-z.月]{{0,7}} +(\d\d?) {_CLOCK}(?: (\d{{4}})\b)?", re.I)
KERNEL_TAG = re.compile(r"^[^\n]{0,60}?\d:\d\d\S* (?:\d{4} )?([\w.-]{1,253}) kernel: ", re.M)
_UPTIME = re.compile(r"\[ *(\d{1,10}\.\d{3,9})\]|^\d+,\d+,(\d{1,17}),[^;]*;")
_PREFIX_LENGTH = 120


@dataclass(frozen=True)
class LoggedFault:
    """`line` counts from 1. `time` has no zone if the log has none, and is in 1904 if the log has no year."""

    line: int
    fault: Fault
    text: str
    time: datetime | None = None
    uptime_s: float | None = None

    @property
    def host(self) -> str | None:
        """As syslog and the journal name it."""
        found = KERNEL_TAG.match(self.text)
        return found[1] if found else None

    def epoch_ms(self, zone: tzinfo, near_ms: int) -> int | None:
        """`zone`, and the year that is nearest to `near_ms`, stand in for what the log leaves out."""
        if self.time is None:
            return None
        time = self.time if self.time.tzinfo else self.time.replace(tzinfo=zone)
        near = datetime.fromtimestamp(near_ms / 1000, zone)
        choices = [] if time.year == NO_YEAR else [time]
        for year in range(near.year - 4, near.year + 2) if not choices else ():
            with contextlib.suppress(ValueError):  # 29 February
                choices.append(time.replace(year=year))
        return round(1000 * min(choices, key=lambda choice: abs(choice - near)).timestamp())


class KernelLog:
    """Iterates over a file's faults; `lines`, `looks_like_one` and `damage` then tell what it held."""

    def __init__(self, path: Path | str) -> None:
        self._path = path
        self.lines = 0
        self.looks_like_one = False
        self.damage: Message | None = None

    def __iter__(self) -> Iterator[LoggedFault]:
        spotter, self.lines = FaultSpotter(), 0
        text = read_lines(self._path, 2 * MAX_LINE)
        for line in (line[: 2 * MAX_LINE] for block in text for line in block[:-1].split("\n")):
            self.lines += 1
            if not self.looks_like_one:
                self.looks_like_one = "kernel" in line or bool(_UPTIME.search(line) or _wall_time(line))
            if fault := spotter.spot(line):
                yield LoggedFault(self.lines, fault, line.strip(), _wall_time(line), _uptime_s(line))
        self.damage = text.damage


def _uptime_s(line: str) -> float | None:
    found = _UPTIME.search(line, 0, _PREFIX_LENGTH)
    return found and (float(found[1]) if found[1] else int(found[2]) / 1e6)


def _wall_time(line: str) -> datetime | None:
    zone = None
    if found := _NUMERIC_DATE.search(line, 0, _PREFIX_LENGTH):
        year, month, day, *clock, fraction, zone = found.groups()
    elif found := _NAMED_DATE.search(line, 0, _PREFIX_LENGTH):
        month, day, *clock, fraction, year = found.groups()
        month = month if month.isdecimal() else MONTHS.index(month.casefold()) + 1
    else:
        return None
    try:
        hour, minute, second = map(int, clock)
        micro = int((fraction or "").ljust(6, "0")[:6])
        return datetime(int(year or NO_YEAR), int(month), int(day), hour, minute, second, micro, _zone(zone))
    except ValueError:
        return None


def _zone(offset: str | None) -> tzinfo | None:
    if offset is None or offset == "Z":
        return timezone.utc if offset else None
    size = timedelta(hours=int(offset[1:3]), minutes=int(offset[-2:]))
    return timezone(-size if offset[0] == "-" else size)


def logged_line(time: datetime, node: str, text: str) -> str:
    """As `journalctl -k -o short-iso` writes it."""
    return f"{time.isoformat(timespec='seconds')} {'_'.join(node.split())} kernel: {' '.join(text.split())}\n"
