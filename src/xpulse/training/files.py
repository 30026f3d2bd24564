"""Reads a run from files, folders or pasted text. A file's format is told from its content, not its name."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import tzinfo
from pathlib import Path

from xpulse.formats.packing import GZIP, UntilDamage, peek, unpack
from xpulse.formats.text import BLOCK_BYTES, Progress, decode_blocks, read_blocks
from xpulse.model.errors import XpulseError
from xpulse.model.findings import Place
from xpulse.training.containers import container_of, containers
from xpulse.training.merge import Part, merge, one_job
from xpulse.training.reader import LogReader
from xpulse.training.run import Fact, Run
from xpulse.training.swanlab_folder import INDEX as SWANLAB_INDEX
from xpulse.training.swanlab_folder import read_run_folder, run_folder_of

MAX_FILES = 256
MAX_PASTED_BYTES = 256 << 20  # once unpacked
_MAX_DEPTH = 5
_MAX_FOLDERS = 2000
_TEXT_NAME = r"\.(?:log|out|err|[oe]\d+)|(?:log|metrics|out|err)[^/]*\.(?:txt|jsonl|csv)|^std(?:out|err)"
_NOT_A_JOBS = re.compile(r"^\.|^(?:runs\.swanlab|site-packages|node_modules|__pycache__|debug|debug(?:-\w+)?\.log)$")
_CHECKPOINT = re.compile(r"checkpoint-(\d+)")


def read_paths(paths: Sequence[str | Path], progress: Progress | None = None) -> Run:
    """The files of one job; "-" is standard input. Of a folder, the newest job is read."""
    if len(paths) > MAX_FILES:
        raise XpulseError("log.error.too_many_files", count=len(paths), limit=MAX_FILES)
    parts: list[Part] = []
    left_out: list[str] = []
    for path in dict.fromkeys(map(str, paths)):
        folder = Path(path).parent if Path(path).name == SWANLAB_INDEX and Path(path).exists() else Path(path)
        if path != "-" and os.path.isdir(folder):  # noqa: PTH112  (Path's raises on an overlong name)
            chosen, others = _read_folder(folder, progress)
            parts, left_out = parts + chosen, left_out + others
        else:
            parts.append(_read_file(path, progress))
    return merge(parts, left_out)


def read_dropped(files: Sequence[tuple[str | None, str | bytes]]) -> Run:
    """The pasted text or dropped files of one job, each as its name and content."""
    if len(files) > MAX_FILES:
        raise XpulseError("log.error.too_many_files", count=len(files), limit=MAX_FILES)
    parts, budget = [], MAX_PASTED_BYTES

    def limited(blocks: Iterable[bytes], name: str) -> Iterator[bytes]:
        nonlocal budget
        for block in blocks:
            budget -= len(block)
            if budget < 0:
                raise XpulseError("files.too_large", path=name, limit_mib=MAX_PASTED_BYTES >> 20)
            yield block

    for name, content in files:
        data = content.encode("utf-8", "replace") if isinstance(content, str) else content
        blocks = (data[at : at + BLOCK_BYTES] for at in range(0, len(data), BLOCK_BYTES))
        parts.append(Part(read_run(limited(unpack(blocks, name or "-"), name or "-"), name), 0))
    return merge(parts, [])


def is_plain_text(head: bytes) -> bool:
    """Whether a file that starts so grows line by line, and so can be followed as text."""
    return not head.startswith(GZIP) and container_of(head) is None


def read_run(blocks: Iterable[bytes], name: str | None, zone: tzinfo | None = None) -> Run:
    """One file of any format, from its unpacked bytes. `zone` is that of a text log's times, where they name none."""
    source = UntilDamage(blocks)
    start, blocks = peek(source)
    if container := container_of(start):
        run = container.read(blocks, name)
    else:
        reader = LogReader(name, zone=zone)
        for block in decode_blocks(blocks, name or "-"):
            reader.feed(block, backlog=True)
        run = reader.close()
    return replace(run, notices={**run.notices, "file_damaged": Fact(1, Place(file=name))}) if source.damage else run


def _read_file(path: str, progress: Progress | None) -> Part:
    folder = run_folder_of(Path(path))
    run = read_run_folder(folder) if folder else read_run(read_blocks(path, progress), None if path == "-" else path)
    return Part(run, _modified(Path(path)))


def _read_folder(folder: Path, progress: Progress | None) -> tuple[list[Part], list[str]]:
    newest = {run_folder_of(path) or path: path for path in sorted(logs_under(folder), key=_modified)}
    found = sorted(newest.values(), key=_modified, reverse=True)
    parts, unread = [], [str(path) for path in found[MAX_FILES:]]
    refusals = []
    for path in found[:MAX_FILES]:
        try:
            parts.append(_read_file(str(path), progress))
        except XpulseError as error:
            unread.append(str(path))
            refusals += [error] * (error.message.key != "files.binary")
    if refusals and not any(part.run.is_training_log for part in parts):
        raise refusals[0]
    if not parts:
        raise XpulseError("log.error.empty_folder", path=str(folder))
    chosen = one_job(parts)
    others = [part.name for part in parts if part.run.is_training_log and not any(part is one for one in chosen)]
    return chosen, others + unread


def logs_under(folder: Path) -> Iterator[Path]:
    endings = "|".join([_TEXT_NAME, *(container.FILE_NAME for container in containers())])
    log_name = re.compile(rf"(?:{endings})(?:\.\d{{1,4}})?(?:\.gz)?$", re.IGNORECASE)
    for count, (parent, folders, names) in enumerate(os.walk(folder)):
        if count > _MAX_FOLDERS:
            raise XpulseError("log.error.huge_folder", path=str(folder), limit=_MAX_FOLDERS)
        # Each checkpoint's state repeats the one before it.
        saved = sorted((int(found[1]), name) for name in folders if (found := _CHECKPOINT.fullmatch(name)))
        old = {name for _, name in saved} - {_last_with_state(Path(parent), saved)}
        deep = len(Path(parent).relative_to(folder).parts) >= _MAX_DEPTH
        folders[:] = (
            [] if deep else sorted(name for name in folders if name not in old and not _NOT_A_JOBS.search(name))
        )
        paths = (Path(parent, name) for name in sorted(names) if log_name.search(name) and not _NOT_A_JOBS.search(name))
        yield from filter(Path.is_file, paths)


def _last_with_state(parent: Path, saved: list[tuple[int, str]]) -> str | None:
    return next((name for _, name in reversed(saved) if (parent / name / "trainer_state.json").is_file()), None)


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0
