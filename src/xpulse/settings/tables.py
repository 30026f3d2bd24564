"""Converts a table of the settings file, and finds the line of a mistake in it."""

import difflib
import re
import sys
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from xpulse.model.catalogue import Message, message
from xpulse.model.errors import XpulseError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Keys = tuple[str, ...]
_MOST_KEY_PARTS = 16  # no setting has half as many, and the parser's cost grows with their square
_KEY_PART = r"""[ \t]*(?:[A-Za-z0-9_-]+|"(?:[^"\\]|\\.)*"|'[^']*')[ \t]*\."""
_DEEP_KEY = re.compile(rf"(?:^|[\[{{,])(?:{_KEY_PART}){{{_MOST_KEY_PARTS}}}")
_MOST_CHARACTERS_PARSED = 4 << 20  # in the search for one line


@dataclass(frozen=True)
class SettingsFile:
    text: str
    path: str

    def document(self) -> dict[str, Any]:
        for number, line in enumerate(self.text.split("\n"), 1):
            if _DEEP_KEY.search(line) and not line.lstrip().startswith("#"):
                raise XpulseError("settings.deep_key", where=f"{self.path}:{number}", limit=_MOST_KEY_PARTS)
        try:
            return tomllib.loads(self.text)
        except (ValueError, RecursionError) as error:
            raise XpulseError("settings.syntax", path=self.path, reason=str(error), hint=self._hint(error)) from None

    def _hint(self, error: Exception) -> Message:
        """The line itself is never quoted, as it may hold a secret."""
        place = re.search(r"at line (\d+), column (\d+)", str(error))
        rest = self.text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :] if place else ""
        if rest and unicodedata.category(rest[0])[0] in "PSZC" and not rest[0].isascii():
            return message("settings.hint.character", code=ord(rest[0]), name=unicodedata.name(rest[0], "?").lower())
        return message("settings.hint.backslash" if "\\" in str(error) or "hex" in str(error) else "settings.hint.form")

    def where(self, keys: Keys) -> str:
        """The line that first defines `keys`: the shortest start of the file that has them, by the real parser."""
        lines = self.text.split("\n")
        without, within, budget = 0, len(lines), _MOST_CHARACTERS_PARSED
        while budget > 0:
            middle = (without + within + 1) // 2
            for count in (*range(middle, within), *range(middle - 1, without, -1)):
                start = "\n".join(lines[:count]) + "\n"
                budget -= len(start)
                if (has_them := _defines(start, keys)) is not None:
                    without, within = (without, count) if has_them else (count, within)
                    break
                if budget <= 0:
                    break
            else:
                return f"{self.path}:{without + 1}"
        return self.path

    def convert(self, keys: Keys, table: Mapping[str, Any], types: Mapping[str, Any]) -> dict[str, Any]:
        values = {}
        for name, value in table.items():
            if name not in types:
                raise self.unknown((*keys, name), types)
            try:
                values[name] = msgspec.convert(value, types[name])
            except msgspec.ValidationError as error:
                raise self.bad_value((*keys, name), str(error)) from None
        return values

    def unknown(self, keys: Keys, known: Collection[str]) -> XpulseError:
        return XpulseError("settings.unknown", where=self.where(keys), name=keys[-1], known=nearest(keys[-1], known))

    def bad_value(self, keys: Keys, reason: Any) -> XpulseError:
        return XpulseError("settings.bad_value", where=self.where(keys), name=".".join(keys), reason=reason)


def nearest(name: str, known: Collection[str]) -> list[str]:
    return difflib.get_close_matches(name[:100].lower(), known, n=1) or list(known)


def _defines(text: str, keys: Keys) -> bool | None:
    """None if the text ends inside a value."""
    try:
        found: Any = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return None
    for key in keys:
        if not isinstance(found, dict) or key not in found:
            return False
        found = found[key]
    return True
