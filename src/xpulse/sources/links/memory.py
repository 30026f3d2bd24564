"""Remembers which links were in use, so that one that went down or slow while the agent was away is still noticed."""

import contextlib
import logging
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from xpulse.formats.data_folder import replace_file
from xpulse.model.links import LinkKind

FILE_NAME = "links.json"


class KnownLink(msgspec.Struct, frozen=True):
    kind: LinkKind
    card: str | None
    best_speed_gbps: float
    down_since_ms: Annotated[int, msgspec.Meta(ge=0, le=1 << 47)] | None


class _File(msgspec.Struct):
    version: Literal[1]
    links: dict[str, KnownLink]


class LinkMemory:
    """Without a folder it keeps nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._path = folder / FILE_NAME if folder else None
        self.links: dict[str, KnownLink] = {}
        try:
            if self._path and self._path.exists():
                self.links = msgspec.json.decode(self._path.read_bytes(), type=_File).links
        except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:  # it is rebuilt from the links in use
            logging.getLogger(__name__).warning("%s: %s", self._path, error)

    def keep(self, links: dict[str, KnownLink]) -> None:
        if self._path and links != self.links:
            with contextlib.suppress(OSError):  # a full disk must not stop the readings; the next one tries again
                replace_file(self._path, msgspec.json.encode(_File(1, links)))
                self.links = links
