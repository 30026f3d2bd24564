"""A ZIP file, such as a downloaded bundle, as a folder that lasts while it is read."""

import contextlib
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from xpulse.model.catalogue import Message
from xpulse.model.errors import XpulseError

MAX_UNPACKED_BYTES = 16 << 30
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


@contextlib.contextmanager
def unpacked(path: Path, most_files: int) -> Iterator[Path]:
    """Any other path is given as it is."""
    if path.suffix.lower() != ".zip" or not os.path.isfile(path):  # noqa: PTH113  (Path's raises on an overlong name)
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="xpulse-why-") as scratch:
        folder = Path(scratch, path.name)
        try:
            with zipfile.ZipFile(path) as archive:
                if len(archive.infolist()) > most_files:
                    raise XpulseError("why.error.too_many_files", path=str(path), limit=most_files)
                room = min(MAX_UNPACKED_BYTES, shutil.disk_usage(scratch).free // 2)
                if sum(member.file_size for member in archive.infolist()) > room:
                    raise XpulseError("files.too_large", path=str(path), limit_mib=room >> 20)
                folder.mkdir()
                for member in archive.infolist():
                    member.filename = member.filename.replace("\\", "/") or "_"  # PowerShell writes backslashes
                    archive.extract(member, folder)  # which keeps every name inside, and makes no links
        except _DAMAGE as error:
            raise XpulseError("why.error.bad_zip", path=str(path), reason=str(error)[:200]) from None
        except OSError as error:
            raise XpulseError("files.unreadable", path=str(path), reason=error.strerror or str(error)) from None
        yield folder


def as_packed(words: Message, folder: Path, path: Path) -> Message:
    """With the user's name for the file in place of the temporary one."""

    def renamed(value: object) -> object:
        if isinstance(value, Message):
            return as_packed(value, folder, path)
        if isinstance(value, list):
            return [renamed(one) for one in value]
        return value.replace(str(folder), str(path)) if isinstance(value, str) else value

    return Message(words.key, {name: renamed(value) for name, value in words.params.items()})
