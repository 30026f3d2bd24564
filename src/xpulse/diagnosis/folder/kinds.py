"""Tells what a file is from its first bytes."""

import re
from pathlib import Path
from typing import Literal

from xpulse.formats.flight_recorder import looks_like_dump
from xpulse.formats.kernel_log import KERNEL_TAG
from xpulse.formats.text import decode_start, read_blocks, tidy
from xpulse.training.containers import container_of

Kind = Literal[
    "empty", "binary", "manifest", "findings", "stacks", "dump", "trace", "tracker", "kernel", "dmesg", "source", "text"
]
_OUR_KINDS: dict[str, Kind] = {"bundle": "manifest", "findings": "findings"}
_HEAD_BYTES = 1 << 16
_DMESG_LINE = re.compile(
    r"(?:<\d+>|\w+ *:\w+ *: )?(?:\[ *\d+\.\d{3,9}\]|\[\w{3} \w{3} +\d+ [\d:]{8} \d{4}\]"
    r"|\[\S{1,3} +\d+月 +\d+ [\d:]{8} \d{4}\]"
    r"|\d+,\d+,\d+,[^;]*;|\d{4}-\d\d-\d\dT[\d:]{8},\d{6}[+-]|\[\d{4}-\d\d-\d\d-[\d:]{8})"
)
_SOURCE = re.compile(r"\A#!|^(?:from [\w.]+ import |import [\w.]+(?: as \w+)?$|#SBATCH )", re.M)


def kind_of(path: Path) -> tuple[Kind, str | None]:
    """And the host that a kernel log names. A recording and a log are both "text": only reading tells them apart."""
    head = next(read_blocks(path))[:_HEAD_BYTES]
    if not head.strip():
        return "empty", None
    if looks_like_dump(head):
        return "dump", None
    text = tidy(decode_start(head))
    if text.lstrip()[:1] in ("{", "[") and (kind := _json_kind(text)):
        return kind, None
    if container_of(head):
        return "tracker", None
    if not text:
        return "binary", None
    if " kernel: " in text and (tagged := KERNEL_TAG.search(text)):
        return "kernel", tagged[1]
    lines = [line for line in text.splitlines()[:200] if line.strip()]
    if 2 * sum(bool(_DMESG_LINE.match(line)) for line in lines) > len(lines):
        return "dmesg", None
    return "source" if _SOURCE.search(text, 0, 2000) else "text", None


def _json_kind(text: str) -> Kind | None:
    if ours := re.search(r'"format"\s*:\s*"xpulse-([\w-]+)"', text):
        return _OUR_KINDS.get(ours[1], "stacks")
    return "trace" if re.search(r'"traceEvents"\s*:|"ph"\s*:\s*"', text) else None
