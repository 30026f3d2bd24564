"""A tier on disk: a SQLite file for each period, of checksummed pieces."""

import contextlib
import os
import sqlite3
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from xpulse.model.catalogue import Message, message
from xpulse.store import sqlite_files
from xpulse.store.samples.periods import Part, Parts, Period, Piece, Tier, batches

VERSION = 1
T = TypeVar("T")
_PAGE_BYTES = 1024
_SCHEMA = "CREATE TABLE IF NOT EXISTS pieces (node TEXT, part, checksum INTEGER, content BLOB, UNIQUE (node, part))"


class Damaged(Exception):
    """Its argument is the file that needs `repair`."""


@dataclass(frozen=True)
class PeriodFile(Period):
    path: Path
    start_ms: int

    def __str__(self) -> str:
        return str(self.path)

    def written_ms(self) -> int | None:
        return self.path.stat().st_mtime_ns // 1_000_000 if self.path.exists() else None

    def size(self) -> int:
        return self.path.stat().st_size

    def nodes(self) -> list[str]:
        """For those who empty the file, so it is checked whole: a damaged index could hide pieces from them."""
        if self._select("PRAGMA integrity_check(1)") not in ([], [("ok",)]):
            raise Damaged(self.path)
        return [str(node) for (node,) in self._select("SELECT DISTINCT node FROM pieces ORDER BY node")]

    def read(self, nodes: Collection[str], parts: Parts = None) -> list[Piece]:
        query = f"SELECT node, part, checksum, content FROM pieces WHERE node IN ({_marks(nodes)})"
        if isinstance(parts, range):
            rows = self._select(f"{query} AND part >= ? AND part < ?", [*nodes, parts.start, parts.stop])
        elif parts is None:
            rows = self._select(query, list(nodes))
        else:
            rows = self._select(f"{query} AND part IN ({_marks(parts)})", [*nodes, *parts])
        if not all(map(_is_intact, rows)):
            raise Damaged(self.path)
        return [(node, part, content) for node, part, _, content in rows]

    def empty_pieces(self) -> list[tuple[str, Part]]:
        return self._select("SELECT node, part FROM pieces WHERE length(content) = 0")

    def write(self, pieces: Iterable[Piece], now_ms: int, *, replace: bool = True) -> None:
        rows = [(node, part, _checksum(node, part, content), content) for node, part, content in pieces]
        with self._opened(create=True) as connection:
            # A rollback journal, not WAL: reading then writes nothing, so it works on a full disk. Small pages
            # waste little at the end of each piece, and spilling would lock readers out until the commit.
            connection.executescript(f"PRAGMA page_size={_PAGE_BYTES}; PRAGMA cache_spill=OFF")
            with sqlite_files.transaction(connection):
                connection.execute(_SCHEMA)
                connection.execute(f"PRAGMA user_version={VERSION}")
                conflict = "REPLACE" if replace else "IGNORE"
                connection.executemany(f"INSERT OR {conflict} INTO pieces VALUES (?,?,?,?)", rows)
        os.utime(self.path, ns=(now_ms * 1_000_000,) * 2)

    def drop(self) -> None:
        """Refuses a file that a later release wrote."""
        with contextlib.suppress(Damaged):
            self.read([])
        sqlite_files.delete(self.path)

    def _select(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        try:
            with self._opened() as connection:
                rows = connection.execute(query, values).fetchall()
                if self.size() % _PAGE_BYTES:  # SQLite reads the rest of a cut page as zeros
                    raise Damaged(self.path)
                return rows
        except FileNotFoundError:
            return []
        except sqlite3.DatabaseError as error:
            if "no such table" in str(error) or not self.path.exists():  # being created, or just removed
                return []
            raise

    @contextlib.contextmanager
    def _opened(self, *, create: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            with contextlib.closing(sqlite_files.connect(self.path, VERSION, create=create)) as connection:
                yield connection
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            if isinstance(error, UnicodeDecodeError) or sqlite_files.is_damage(error) or " column" in str(error):
                raise Damaged(self.path) from error
            raise


@dataclass(frozen=True)
class PeriodFiles(Tier):
    folder: Path
    period_ms: int

    def _period(self, start_ms: int) -> PeriodFile:
        return PeriodFile(self.folder / f"{start_ms}.db", start_ms)

    def _starts(self) -> Iterable[int]:
        names = (name.removesuffix(".db") for name in os.listdir(self.folder)) if self.folder.is_dir() else ()  # noqa: PTH208
        return (int(name) for name in names if name.isdecimal())


def repair(path: Path, damaged_folder: Path) -> Message:
    """Puts the intact pieces in a new file. The old one stays in place until the new one is complete."""
    draft = PeriodFile(path.with_suffix(".repair"), int(path.stem))
    sqlite_files.delete(draft.path)
    saved, stamp = 0, path.stat().st_mtime_ns // 1_000_000
    draft.write([], stamp)
    for pieces in batches(_intact_pieces(path), 2000):
        draft.write(pieces, stamp)
        saved += len(pieces)
    kept = sqlite_files.replace_damaged(path, draft.path, damaged_folder)
    return message("store.repaired", path=str(path), saved=saved, kept=str(kept))


def mended(use: Callable[[], T], mend: Callable[[Path], None]) -> T:
    try:
        return use()
    except Damaged as damage:
        mend(damage.args[0])
        return use()


def _marks(values: Collection[object]) -> str:
    return ",".join("?" * len(values))


def _checksum(node: object, part: Part, content: bytes) -> int:
    """SQLite checks its own structure, but not the bytes of a row."""
    return zlib.crc32(content, zlib.crc32(f"{node}/{part}".encode()))


def _is_intact(row: Sequence[Any]) -> bool:
    return len(row) == 4 and isinstance(row[3], bytes) and _checksum(row[0], row[1], row[3]) == row[2]


def _intact_pieces(path: Path) -> Iterator[Piece]:
    with (
        contextlib.suppress(sqlite3.DatabaseError, UnicodeDecodeError),
        sqlite_files.opened_to_salvage(path, VERSION) as connection,
    ):
        yield from ((row[0], row[1], row[3]) for row in sqlite_files.Salvage(connection, "pieces") if _is_intact(row))
