"""Reads `npu-smi info` output that someone saved or pasted."""

import re
from pathlib import Path

from xpulse.formats.text import read_text, tidy
from xpulse.model.errors import XpulseError
from xpulse.model.readings import Device, SourceStatus
from xpulse.sources.ascend.failures import known_failure, says_no_card
from xpulse.sources.ascend.table import read_tables
from xpulse.sources.drivers.protocol import status_of

MAX_BYTES = 4 << 20


def read_saved(path: Path, text: str | None = None) -> tuple[tuple[Device, ...], SourceStatus, int]:
    """The cards of the file's last whole table, or else of its longest; their status; and how many tables it has."""
    text = tidy(read_text(path, MAX_BYTES) if text is None else text)
    tables = read_tables(text)
    if whole := [table for table in tables if not table.is_cut]:
        return whole[-1].devices, SourceStatus("ascend", "ok"), len(tables)
    if tables:
        longest = max(reversed(tables), key=lambda table: len(table.devices))
        status = status_of("ascend", "partial", "ascend_saved_cut", count=len(longest.devices))
        return longest.devices, status, len(tables)
    if says_no_card(text):
        return (), status_of("ascend", "absent", "no_cards"), 0
    # Any log may say "permission denied"; only npu-smi's own failure is an answer.
    if re.search(r"npu-smi|npu get |dcmi mod", text) and (failure := known_failure(text)):
        return (), failure.status("ascend"), 0
    raise XpulseError("sources.no_table", path=str(path))
