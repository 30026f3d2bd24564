"""What was acknowledged for records that are on another machine, until they have it."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from xpulse.model.errors import XpulseError
from xpulse.store import sqlite_files

VERSION = 1
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS entries (id INTEGER PRIMARY KEY, content BLOB NOT NULL);"
    "CREATE TABLE IF NOT EXISTS nodes (key TEXT PRIMARY KEY, content BLOB NOT NULL);"
    f"PRAGMA user_version={VERSION}"
)


class Journal:
    """Any thread may use it. It also keeps who each node is, for a server that starts without its records."""

    def __init__(self, folder: Path, cap_bytes: int, *, survive_power_cut: bool = False) -> None:
        self._folder, self._cap_bytes, self._lock = folder, cap_bytes, threading.Lock()
        with self._alone():
            self._file = sqlite_files.connect(folder / "journal.db", VERSION, create=True)
            synchronous = "FULL" if survive_power_cut else "NORMAL"
            self._file.executescript(f"PRAGMA journal_mode=WAL; PRAGMA synchronous={synchronous}; {_SCHEMA}")
            (self.waiting_bytes,) = self._file.execute(
                "SELECT coalesce(sum(length(content)), 0) FROM entries"
            ).fetchone()

    def add(self, entries: Sequence[bytes], nodes: Mapping[str, bytes]) -> None:
        if entries and self.waiting_bytes > self._cap_bytes:
            raise XpulseError("store.waiting_full", cap_gib=self._cap_bytes / 2**30)
        with self._alone():
            with sqlite_files.transaction(self._file):
                self._file.executemany("INSERT INTO entries (content) VALUES (?)", [(one,) for one in entries])
                self._file.executemany("INSERT OR REPLACE INTO nodes VALUES (?,?)", nodes.items())
            self.waiting_bytes += sum(map(len, entries))

    def nodes(self) -> list[bytes]:
        with self._alone():
            return [content for (content,) in self._file.execute("SELECT content FROM nodes")]

    @contextlib.contextmanager
    def oldest(self, most: int) -> Iterator[list[bytes]]:
        """For one thread. They go when the block ends, unless it raises."""
        with self._alone():
            rows = self._file.execute("SELECT id, content FROM entries ORDER BY id LIMIT ?", [most]).fetchall()
        yield [content for _, content in rows]
        if rows:
            with self._alone():
                self._file.execute("DELETE FROM entries WHERE id <= ?", [rows[-1][0]])
                self.waiting_bytes -= sum(len(content) for _, content in rows)

    def close(self) -> None:
        with self._lock:
            self._file.close()

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            if sqlite_files.is_damage(error):
                raise XpulseError("store.journal_damaged", path=str(self._folder / "journal.db")) from None
            raise sqlite_files.storage_error(self._folder, error) from None
