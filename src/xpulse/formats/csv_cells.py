"""The times and numbers in a recording's cells."""

import re
from datetime import datetime, timedelta, timezone, tzinfo

from xpulse.formats.numerals import as_python
from xpulse.formats.wire import LAST_TIME_MS
from xpulse.model.errors import XpulseError

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE_TIME = re.compile(
    r"(.{6,24}?)(?:T|,?[ _]+)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?([AP]M)? ?(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?",
    re.IGNORECASE,
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})")
_MONTH = rf"(?P<month>{'|'.join(MONTHS)})[a-z]*\.?"
_NAMED_MONTH = (
    re.compile(rf"(?:[a-z]{{3}},? )?(?P<day>\d\d?)[ -]{_MONTH}[ -](?P<year>\d{{4}})", re.IGNORECASE | re.ASCII),
    re.compile(rf"(?:[a-z]{{3}},? )?{_MONTH} +(?P<day>\d\d?),? (?P<year>\d{{4}})", re.IGNORECASE | re.ASCII),
)
_EPOCH = re.compile(r"\d{9,19}(?:[.,]\d*)?")
_OFFSET = re.compile(r"(?:UTC|GMT)?([-+])(\d\d?)(?::?(\d\d))?", re.IGNORECASE)
_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?) *([a-zA-Z%°/]{0,6})")
LARGEST = 2.0**53


def parse_zone(name: str) -> tzinfo:
    """`UTC`, an offset such as `+08:00`, or a name such as `Asia/Shanghai`."""
    from zoneinfo import ZoneInfo

    try:
        return _fixed_zone(name) or ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise XpulseError("csv.bad_zone", name=name) from None


def parse_time(cell: str, zone: tzinfo | None, day_first: bool | None = None) -> tuple[int, tzinfo | None] | None:
    """Epoch milliseconds, and the zone that the cell names. One that names none is in `zone`, or else local.

    A date such as 01/02/2026 is none unless `day_first` says how to read it.
    """
    named = None
    if len(cell) > 40:
        return None
    if _EPOCH.fullmatch(cell):
        number = float(cell.replace(",", "."))
        while number >= LAST_TIME_MS / 1000 and number >= 1e11:  # milliseconds, microseconds or nanoseconds
            number /= 1000
        time_ms = round(number * 1000)
    elif (found := _DATE_TIME.fullmatch(cell)) and (date := _date(found[1], day_first)):
        hour, minute, second = int(found[2]), int(found[3]), int(found[4] or 0)
        if found[6] and hour <= 12:
            hour = hour % 12 + 12 * (found[6].upper() == "PM")
        try:
            named = _fixed_zone(found[7] or "")
            seconds = datetime(*date, hour, minute, second, tzinfo=named or zone).timestamp()
        except (ValueError, OverflowError, OSError):
            return None
        time_ms = round(seconds) * 1000 + int((found[5] or "").ljust(3, "0")[:3])
    else:
        return None
    return (time_ms, named) if 0 <= time_ms < LAST_TIME_MS else None


def is_time(cell: str) -> bool:
    return parse_time(cell, None, day_first=True) is not None


def is_day_first(cell: str) -> bool | None:
    """None unless the cell starts with a date that has its year last, and can be read only one way."""
    found = _YEAR_LAST.match(cell)
    if not found:
        return None
    return False if int(found[3]) > 12 else True if int(found[1]) > 12 or found[2] == "." else None


def format_time(time_ms: int) -> str:
    moment = datetime.fromtimestamp(time_ms // 1000, timezone.utc)
    return f"{moment:%Y-%m-%dT%H:%M:%S}.{time_ms % 1000:03}+00:00"


def parse_quantity(cell: str, decimal_mark: str = ".") -> tuple[float, str] | None:
    """A number and its unit in lower case, if it has one. None for `[N/A]` and the like."""
    if len(cell) > 40:
        return None
    if found := _QUANTITY.fullmatch(as_python(cell, decimal_mark)):
        number = float(found[1])
        return (number, found[2].lower()) if abs(number) < LARGEST else None
    return None


def _date(text: str, day_first: bool | None) -> tuple[int, int, int] | None:
    if found := _YEAR_FIRST.fullmatch(text):
        return int(found[1]), int(found[2]), int(found[3])
    if found := _YEAR_LAST.fullmatch(text):
        first, second, shown = int(found[1]), int(found[3]), is_day_first(text)
        day_first = day_first if shown is None else shown
        if day_first is None and first != second:
            return None
        return (int(found[4]), second, first) if day_first else (int(found[4]), first, second)
    if found := next(filter(None, (layout.fullmatch(text) for layout in _NAMED_MONTH)), None):
        return int(found["year"]), MONTHS.index(found["month"].lower()) + 1, int(found["day"])
    return None


def _fixed_zone(name: str) -> tzinfo | None:
    if name.upper() in ("Z", "UTC", "GMT"):
        return timezone.utc
    if found := _OFFSET.fullmatch(name):
        offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return timezone(-offset if found[1] == "-" else offset)
    return None
