"""Every sentence that a user sees, in English and Chinese.

The key `area.name` is the entry `name` of `messages/area.toml`, which has an `en` and a `zh` text. Texts take
`{param}` and `{param:format}` fields. An area is read on first use, so a command pays only for its own.
"""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Language = Literal["en", "zh"]
LANGUAGES: tuple[Language, ...] = ("en", "zh")
UNKNOWN = "—"
FOLDER = Path(__file__).with_name("messages")
FIELD = re.compile(r"\{(\w+)(?::([^{}]*))?\}")
_LIST_SEPARATOR = {"en": ", ", "zh": "、"}


@dataclass(frozen=True)
class Message:
    """A sentence not yet in any language. A parameter is a JSON value, another message, or a list of those."""

    key: str
    params: Mapping[str, Any] = field(default_factory=dict)

    def render(self, language: Language) -> str:
        return text(self.key, language, **self.params)


def message(key: str, /, **params: Any) -> Message:
    return Message(key, params)


def text(key: str, language: Language, /, **params: Any) -> str:
    """The sentence `key`. A null or absent parameter shows as a dash; a key from a newer release shows as itself."""
    area, _, name = key.partition(".")
    entry = entries(area).get(name)
    if entry is None:
        return key
    return FIELD.sub(lambda found: _show(params.get(found[1]), found[2] or "", language), entry[language])


def show_share(share: float, form: str) -> str:
    """`form` is such as ".1%". A small share must not read as none."""
    shown = format(share, form)
    return f"<{shown[:-2]}1%" if share > 0 and not shown.strip("0.%") else shown


def has(key: str) -> bool:
    area, _, name = key.partition(".")
    return name in entries(area)


def entries(area: str) -> dict[str, dict[str, str]]:
    """All of one area: name, then language, then text."""
    return _read_area(area) if area in areas() else {}


@cache
def areas() -> frozenset[str]:
    return frozenset(path.stem for path in FOLDER.glob("*.toml"))


def language_of_locale(environment: Mapping[str, str] = os.environ) -> Language:
    for name in ("XPULSE_LANG", "LC_ALL", "LC_MESSAGES", "LANGUAGE", "LANG"):
        if value := environment.get(name):
            return "zh" if value.lower().startswith("zh") else "en"
    return "en"


@cache
def _read_area(area: str) -> dict[str, dict[str, str]]:
    return dict(_flatten(tomllib.loads((FOLDER / f"{area}.toml").read_text(encoding="utf-8")), ""))


def _flatten(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, dict[str, str]]]:
    if texts := {name: value for name, value in table.items() if isinstance(value, str)}:
        yield prefix.rstrip("."), texts
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")


def _show(value: Any, form: str, language: Language) -> str:
    if value is None:
        return UNKNOWN
    if isinstance(value, Message):
        return value.render(language)
    if isinstance(value, dict) and isinstance(value.get("key"), str) and isinstance(value.get("params"), dict):
        return text(value["key"], language, **value["params"])  # a message that has been through JSON
    if isinstance(value, list | tuple):
        if form == "steps":
            return " ".join(f"({number}) {_show(item, '', language)}" for number, item in enumerate(value, 1))
        return _LIST_SEPARATOR[language].join(_show(item, form, language) for item in value)
    try:
        return show_share(value, form) if form.endswith("%") else format(value, form)
    except (TypeError, ValueError):  # such as "nan", which JSON carries as a string
        return str(value)
