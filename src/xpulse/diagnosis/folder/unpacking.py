"""A ZIP file, such as a downloaded bundle, as a folder that lasts while it is read."""

import contextlib
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from xpulse.model.errors import XpulseError

MAX_UNPACKED_BYTES = 16 << 30
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)


@contextlib.contextmanager
def unpacked(path: Path, most_files: int) -> Iterator[Path]:
    """Any other path is given as it is."""
    if path.suffix.lower() != ".zip" or not zipfile.is_zipfile(path):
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
                archive.extractall(folder)  # which keeps every name inside, and makes no links
        except _DAMAGE as error:
            raise XpulseError("files.unreadable", path=str(path), reason=str(error)[:200]) from None
        yield folder
