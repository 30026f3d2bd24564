"""A capture's folder: `manifest.json`, and the files of each process that gave a result."""

from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec

from xpulse.capture.options import MAX_PROCESSES, CaptureOptions
from xpulse.formats.json_text import dumps
from xpulse.model.catalogue import Message
from xpulse.model.errors import XpulseError

VERSION = 1
FILE_NAME = "manifest.json"
_LARGEST_BYTES = 1 << 20

_Stored = TypeVar("_Stored")
Route = Literal["ptrace", "armed", "py-spy"]
# A manifest may come from another machine, so it can name nothing outside its folder.
_FileName = Annotated[str, msgspec.Meta(pattern=r"\A\d{1,7}\.(trace\.json\.gz|stacks\.json)\Z")]


class ProcessCapture(msgspec.Struct, frozen=True, kw_only=True):
    """Either `kind` and `file` are set, or `error` is."""

    pid: int
    name: str | None = None
    rank: int | None = None
    kind: Literal["trace", "stacks"] | None = None
    file: _FileName | None = None
    loader_file: _FileName | None = None  # the sampled stacks of one of its DataLoader workers
    route: Route | None = None
    duration_s: float | None = None
    steps: int | None = None
    stall_s: float | None = None
    notes: list[Message] = []
    error: Message | None = None


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    started_ms: int
    options: CaptureOptions
    processes: Annotated[list[ProcessCapture], msgspec.Meta(min_length=1, max_length=MAX_PROCESSES)]

    def files(self) -> list[str]:
        return [FILE_NAME, *(name for each in self.processes for name in (each.file, each.loader_file) if name)]

    def failure(self) -> Message | None:
        """Why there is nothing to report, or None if some process gave a result."""
        errors = [process.error for process in self.processes if process.error]
        if len(errors) < len(self.processes):
            return None
        return errors[0] if len(errors) == 1 else Message("capture.all_failed", {"errors": errors})


def write_manifest(folder: Path, manifest: Manifest) -> None:
    fields = msgspec.structs.asdict(manifest)
    fields["processes"] = [msgspec.structs.asdict(process) for process in manifest.processes]
    draft = folder / f"{FILE_NAME}.part"
    draft.write_text(dumps(fields), encoding="utf-8")
    draft.replace(folder / FILE_NAME)


def read_manifest(folder: Path) -> Manifest:
    manifest = read_stored(path := folder / FILE_NAME, Manifest, _LARGEST_BYTES)
    if manifest.version > VERSION:
        raise XpulseError("capture.newer", path=str(path))
    return manifest


def read_stored(path: Path, kind: type[_Stored], largest_bytes: int) -> _Stored:
    """One of a capture's JSON files."""
    try:
        with path.open("rb") as file:
            return msgspec.json.decode(file.read(largest_bytes), type=kind)
    except OSError as error:
        raise XpulseError("files.unreadable", path=str(path), reason=error.strerror) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise XpulseError("capture.damaged", path=str(path), reason=str(error)) from None
