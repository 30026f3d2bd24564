"""Lays out a stored trace, or a zip or tar file of them, under the names that its owner knows."""

import gzip
import os
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from xpulse.formats.text import BLOCK_BYTES, decode
from xpulse.model.errors import XpulseError
from xpulse.traces.reading.files import MAX_FILES

MAX_UNPACKED_BYTES = 32 << 30
_MAX_MEMBERS = 100_000
_SPARE_DISK_BYTES = 256 << 20  # for the samples, which share the disk
_DEEPEST = 6
_WANTED = re.compile(r"\.(json|trace|gz|tmp)\Z", re.IGNORECASE)
_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"|?*\ud800-\udfff]')
_UTF8_NAME = 0x800
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError, ValueError)


def lay_out(source: Path, name: str, folder: Path) -> Path:
    """Returns the file or the folder that it made in `folder`."""
    target = folder / (safe_parts(name) or ["trace"])[-1].lstrip("-").rjust(1, "_")
    try:
        if members := _members_of(source):
            _unpack(members, target, name)
        else:
            try:
                os.link(source, target)
            except OSError:
                shutil.copyfile(source, target)
    except _DAMAGE as error:
        raise XpulseError("profile.error.bad_archive", name=name, reason=str(error)[:200]) from None
    except OSError as error:
        raise XpulseError("profile.error.bad_archive", name=name, reason=error.strerror or str(error)) from None
    return target


def safe_parts(name: str) -> list[str]:
    """A path that stays inside whichever folder it is put under."""
    parts = (_UNSAFE.sub("_", part) for part in re.split(r"[/\\]", name))
    return [part.encode()[-200:].decode(errors="ignore") for part in parts if part.strip(". ")][-_DEEPEST:]


def _members_of(source: Path) -> Iterator[tuple[str, IO[bytes] | None]] | None:
    with source.open("rb") as file:
        head = file.read(4096)
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _zip_members(source)
    if head.startswith(b"\x1f\x8b"):
        try:
            head = zlib.decompressobj(31).decompress(head, 512)
        except zlib.error:
            return None  # the trace reader says what is wrong with it
    return _tar_members(source) if head[257:263] in (b"ustar\0", b"ustar ") else None


def _zip_members(source: Path) -> Iterator[tuple[str, IO[bytes] | None]]:
    with zipfile.ZipFile(source) as archive:
        for member in archive.infolist():
            name = member.filename
            if not member.flag_bits & _UTF8_NAME:  # Windows writes GBK in China, and macOS unflagged UTF-8
                name = decode(name.encode("cp437", "replace"))
            with archive.open(member) as content:
                yield name, None if member.is_dir() else content


def _tar_members(source: Path) -> Iterator[tuple[str, IO[bytes] | None]]:
    with tarfile.open(source) as archive:
        for member in archive:
            yield member.name, archive.extractfile(member) if member.isfile() else None


def _unpack(members: Iterator[tuple[str, IO[bytes] | None]], target: Path, name: str) -> None:
    target.mkdir()
    room = limit = max(0, min(MAX_UNPACKED_BYTES, shutil.disk_usage(target).free - _SPARE_DISK_BYTES))
    kept = 0
    for seen, (inner, content) in enumerate(members):
        parts = safe_parts(inner)
        is_wanted = bool(parts and _WANTED.search(parts[-1])) and "__MACOSX" not in parts
        if seen >= _MAX_MEMBERS:
            raise XpulseError("server.too_many_members", name=name, limit=_MAX_MEMBERS)
        if (kept := kept + is_wanted) > MAX_FILES:
            raise XpulseError("trace.error.too_many_files", path=name, limit=MAX_FILES)
        if content is None or not is_wanted:
            continue
        path = target.joinpath(*parts)
        while path.exists():  # files that were picked from several folders may share a name
            path = path.with_name(f"_{path.name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            while block := content.read(BLOCK_BYTES):
                if (room := room - len(block)) < 0:
                    raise XpulseError("profile.error.unpacks_too_large", name=name, limit_gib=limit / 2**30)
                file.write(block)
