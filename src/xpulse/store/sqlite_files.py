"""Opening the store's SQLite files, and saving what can be saved from a damaged one."""

import contextlib
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from xpulse.model.errors import XpulseError

_DAMAGE_WORDS = ("malformed", "not a database", "unsupported file format", "Could not decode")
# Looking past a damaged page for the next good row, in strides that grow. These reach some 60,000 rows on, and a page
# of the tree covers fewer.
_MOST_MISSES = 2500
_MISSES_PER_STRIDE = 50
ANY_VERSION = 2**31  # for the records, whose version Alembic keeps in a table
SIDE_FILES = ("-wal", "-shm", "-journal")


def connect(path: Path, version: int, *, create: bool = False, salvage: bool = False) -> sqlite3.Connection:
    """In autocommit mode. Refuses a file that a later release wrote."""
    connection = sqlite3.connect(
        f"{path.absolute().as_uri()}?mode={'rwc' if create else 'rw'}",
        uri=True,
        timeout=30,
        isolation_level=None,
        check_same_thread=False,
    )
    try:
        connection.execute("PRAGMA secure_delete=OFF")  # Debian turns it on, and it doubles the writes
        if salvage:
            connection.execute("PRAGMA writable_schema=ON")  # lets a file that was cut short be read
        (found,) = connection.execute("PRAGMA user_version").fetchone()
        if found > version:
            raise XpulseError("store.too_new", path=str(path))
    except BaseException:
        connection.close()
        raise
    return connection


def opened_to_salvage(path: Path, version: int) -> "contextlib.closing[sqlite3.Connection]":
    return contextlib.closing(connect(path, version, salvage=True))


@contextlib.contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    try:
        yield
        connection.execute("COMMIT")
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK")


def is_damage(error: BaseException) -> bool:
    """Python 3.10 drops SQLite's message if that quotes bytes which are not text."""
    is_blank = type(error) is sqlite3.DatabaseError and not str(error)
    return is_blank or any(words in str(error) for words in _DAMAGE_WORDS)


def storage_error(folder: Path, error: BaseException) -> XpulseError:
    if "disk is full" in str(error) or "No space left" in str(error):
        return XpulseError("store.disk_full", path=str(folder))
    return XpulseError("store.unwritable", path=str(folder), reason=str(error))


class Salvage:
    """Iterates over every row of a table that can still be read; `is_whole` then tells whether that was all."""

    def __init__(self, connection: sqlite3.Connection, table: str) -> None:
        self._connection = connection
        self._table = '"' + table.replace('"', '""') + '"'
        self.is_whole = True

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        after, misses = 0, 0
        while misses < _MOST_MISSES:
            # Python reads a row ahead and would drop the last good one, so after damage go row by row.
            limit = -1 if self.is_whole else 1
            query = f"SELECT rowid, * FROM {self._table} WHERE rowid > ? ORDER BY rowid LIMIT {limit}"
            try:
                before = after
                for row in self._connection.execute(query, (after,)):
                    after, misses = max(after, row[0]), 0
                    yield row[1:]
                if self.is_whole or after == before:
                    return
            except sqlite3.DatabaseError as error:
                if not is_damage(error):
                    raise
                after += 0 if self.is_whole else 1 + misses // _MISSES_PER_STRIDE
                misses += 1
                self.is_whole = False


def set_aside(path: Path, damaged_folder: Path) -> Path:
    """A damaged file is moved, never deleted: better tools may get more out of it."""
    kept = _keep_copy(path, damaged_folder)
    delete(path)
    return kept


def replace_damaged(path: Path, mended: Path, damaged_folder: Path) -> Path:
    """As `set_aside`, but at no moment is there no file at `path`."""
    kept = _keep_copy(path, damaged_folder)
    for suffix in SIDE_FILES:
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    mended.replace(path)
    return kept


def delete(path: Path) -> None:
    for suffix in ("", *SIDE_FILES):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _keep_copy(path: Path, damaged_folder: Path) -> Path:
    damaged_folder.mkdir(exist_ok=True)
    kept = damaged_folder / f"{path.parent.name}-{path.stem}-{time.time_ns() // 1_000_000}{path.suffix}"
    for suffix in ("", *SIDE_FILES):
        if Path(f"{path}{suffix}").exists():
            try:
                os.link(f"{path}{suffix}", f"{kept}{suffix}")
            except OSError:
                shutil.copyfile(f"{path}{suffix}", f"{kept}{suffix}")
    return kept
