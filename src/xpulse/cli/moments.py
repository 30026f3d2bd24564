"""Times as people type them: a date, a date and time, or how long ago."""

import re

from xpulse.formats.csv_cells import parse_time
from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError

_UNITS_MS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}


def moment(text: str) -> int:
    if ago := re.fullmatch(r"-?(\d{1,9}(?:\.\d+)?)([smhd])", text):
        return max(0, now_ms() - round(float(ago[1]) * _UNITS_MS[ago[2]]))
    if parsed := parse_time(text, None) or parse_time(f"{text} 00:00", None):
        return parsed[0]
    raise XpulseError("transfer.bad_time", text=text)
