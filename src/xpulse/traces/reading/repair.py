"""Mends the invalid JSON that profilers are known to write."""

import json
import re
from typing import Any

from xpulse.formats.text import decode

_NOT_ASCII = re.compile(rb'[\x80-\xff][^"]*')
_CONTROL = bytes(0x20 if byte < 0x20 and byte not in b"\t\n\r" else byte for byte in range(256))
_BACKSLASH = re.compile(rb'(\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4}))|\\')
_NO_VALUE = re.compile(rb'(?<=[\w)%]":)\s*(?:N/A|-?(?:nan|NaN|inf|Infinity))?\s*(?=,\s*"|,?\s*})')
_QUOTED_TEXT = re.compile(
    r'("(?:name|Call stack)"\s*:\s*")(.*?)("\s*(?:,\s*"[\w ]{1,40}"\s*:|}\s*(?:[},\]]|$)))',
    re.DOTALL,
)
_BARE_QUOTE = re.compile(r'(\\.)|"')
_DECODER = json.JSONDecoder(strict=False, parse_float=str, parse_constant=str)


def mend(data: bytes) -> bytes:
    """Stray bytes, raw Windows backslashes, and values that are missing or a bare `N/A`."""
    data = data.translate(_CONTROL)
    try:
        data.decode()
    except UnicodeDecodeError:
        data = _NOT_ASCII.sub(lambda found: decode(found[0]).encode(), data)
    if b"\\" in data:
        data = _BACKSLASH.sub(lambda found: found[1] or rb"\\", data)
    return _NO_VALUE.sub(b" null", data)


def escape_quotes(event: str) -> str:
    """Frame names were written with their quotes unescaped until 2026."""

    def escaped(found: re.Match[str]) -> str:
        return found[1] + _BARE_QUOTE.sub(lambda quote: quote[1] or r"\"", found[2]) + found[3]

    return _QUOTED_TEXT.sub(escaped, event)


def leading_value(text: str) -> tuple[Any, str] | None:
    """The JSON value that `text` starts with, with its decimals as strings, and the text after it."""
    try:
        value, end = _DECODER.raw_decode(text)
    except (ValueError, RecursionError):
        return None
    return value, text[end:]


def is_cut_short(text: str) -> bool:
    """Whether `text` is no JSON value only for lack of its end."""
    try:
        _DECODER.raw_decode(text)
    except json.JSONDecodeError as error:
        return error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
    except (ValueError, RecursionError):
        pass
    return False
