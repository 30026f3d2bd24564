"""Packed files. Gzip is unpacked as a stream; any other packing is refused by its name."""

import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Generic, TypeVar

from xpulse.model.catalogue import Message
from xpulse.model.errors import XpulseError

GZIP = b"\x1f\x8b"
_PIECE_BYTES = 1 << 20
_OTHER_PACKINGS = {
    "xz": rb"\xfd7zXZ\0",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "bzip2": rb"BZh\d1AY&SY",
    "7z": rb"7z\xbc\xaf\x27\x1c",
    "rar": rb"Rar!\x1a\x07",
    "tar": rb".{257}ustar(?:\x0000|  \0)",
    "zip": rb"PK\x03\x04(?!.{26,300}?(?:data\.pkl|\.npy))",  # a checkpoint is a zip too, with no text inside
}
_WORKBOOK = re.compile(rb"\xd0\xcf\x11\xe0|PK\x03\x04.{26}(?:\[Content_Types\]|_rels/|docProps/|xl/|mimetype)", re.S)

_Piece = TypeVar("_Piece", bytes, str)


def unpack(blocks: Iterable[bytes], name: str) -> Iterator[bytes]:
    """A gzip file that is cut or damaged yields what it holds, and then raises."""
    first, blocks = peek(blocks)
    if first.startswith(GZIP):
        first, blocks = peek(_inflate(blocks, name))
    if _WORKBOOK.match(first):
        raise XpulseError("files.workbook", path=name)
    for packing, start in _OTHER_PACKINGS.items():
        if re.match(start, first, re.S):
            raise XpulseError("files.packed", path=name, packing=packing)
    yield from blocks


def peek(blocks: Iterable[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The first block that is not empty, and all of them."""
    rest = filter(None, blocks)
    first = next(rest, b"")
    return first, chain([first], rest)


class UntilDamage(Generic[_Piece]):
    """Ends where a gzip file is cut or damaged, and keeps that in `damage`. It raises if nothing came before."""

    def __init__(self, pieces: Iterable[_Piece]) -> None:
        self._pieces: Iterable[_Piece] = pieces
        self.damage: Message | None = None

    def __iter__(self) -> Iterator[_Piece]:
        has_begun = False
        try:
            for piece in self._pieces:
                has_begun = True
                yield piece
        except XpulseError as error:
            if not has_begun or error.message.key not in ("files.cut_gzip", "files.bad_gzip"):
                raise
            self.damage = error.message


def _inflate(blocks: Iterable[bytes], name: str) -> Iterator[bytes]:
    inflater = zlib.decompressobj(wbits=31)
    for block in blocks:
        while block:
            if inflater.eof:  # `cat a.gz b.gz` is one valid file
                if not GZIP.startswith(block[:2]):
                    return
                inflater = zlib.decompressobj(wbits=31)
            try:
                yield inflater.decompress(block, _PIECE_BYTES)
            except zlib.error as error:
                raise XpulseError("files.bad_gzip", path=name, reason=str(error)) from None
            block = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
    yield inflater.flush()
    if not inflater.eof:
        raise XpulseError("files.cut_gzip", path=name)
