"""The dumps and logs of one job, told apart by content, as one record for each rank."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from xpulse.formats.flight_recorder import looks_like_dump, read_dump
from xpulse.formats.packing import peek
from xpulse.formats.text import BLOCK_BYTES, decode_blocks, read_blocks, whole_lines
from xpulse.formats.watchdog import WatchdogLines, is_watchdog_line
from xpulse.model.catalogue import Message, message
from xpulse.model.collectives import RankRecord
from xpulse.model.errors import XpulseError

MAX_FILES = 50_000


@dataclass
class CollectiveFiles:
    records: list[RankRecord] = field(default_factory=list)
    problems: list[Message] = field(default_factory=list)  # one damaged dump does not spoil the others


def read_collective_files(paths: Iterable[Path], world_size: int | None = None) -> CollectiveFiles:
    """Where there are dumps, logs speak only for the ranks that left none."""
    found, watchdog = CollectiveFiles(), WatchdogLines()
    dumps: dict[int, RankRecord] = {}
    for path, was_named in _files(paths):
        try:
            start, blocks = peek(read_blocks(path))
            if str(path) != "-" and (looks_like_dump(start) or (was_named and start.startswith(b"\x80"))):
                record = read_dump(path)
                if earlier := dumps.get(record.rank):
                    found.problems.append(
                        message("collectives.twice", rank=record.rank, first=earlier.source, second=str(path))
                    )
                dumps[record.rank] = max(record, earlier or record, key=_last_time)
            else:
                for lines in filter(is_watchdog_line, whole_lines(decode_blocks(blocks, str(path)), BLOCK_BYTES)):
                    watchdog.feed(lines.splitlines(), str(path))
        except XpulseError as error:
            if error.message.key == "files.missing" and was_named:
                raise
            if was_named or error.message.key != "files.binary":
                found.problems.append(error.message)
    found.records = [*dumps.values(), *(each for each in watchdog.records(world_size) if each.rank not in dumps)]
    return found


def _last_time(record: RankRecord) -> int:
    return (record.last and record.last.time_ms) or 0


def _files(paths: Iterable[Path]) -> Iterator[tuple[Path, bool]]:
    for path in paths:
        if not path.is_dir():
            yield path, True
            continue
        inside = sorted(islice(filter(Path.is_file, path.rglob("*")), MAX_FILES + 1))
        if len(inside) > MAX_FILES:
            raise XpulseError("collectives.too_many_files", path=str(path), limit=MAX_FILES)
        yield from ((each, False) for each in inside)
