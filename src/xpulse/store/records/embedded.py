"""The records in the data folder: opened, brought up to date, and mended if they are damaged."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.exc import DatabaseError, IntegrityError

from xpulse.model.errors import XpulseError
from xpulse.model.problems import Problems
from xpulse.store import sqlite_files
from xpulse.store.records.database import Records, upgrade
from xpulse.store.records.repair import repair_if_damaged


class EmbeddedRecords(Records):
    def __init__(self, folder: Path, problems: Problems, *, survive_power_cut: bool = False) -> None:
        self._path = folder / "records.db"
        self._problems = problems
        self._synchronous = "FULL" if survive_power_cut else "NORMAL"
        self._write_lock = threading.Lock()  # SQLite's own wait for a writer polls, and is not fair
        self._engine = create_engine(URL.create("sqlite", database=str(self._path)), max_overflow=-1)
        event.listen(self._engine, "connect", self._prepare)
        with self._explained():
            if repair := repair_if_damaged(self._path, folder / "damaged"):
                problems.report(str(self._path), repair)
        with self.writing() as connection:
            upgrade(connection, str(self._path))

    def reach(self) -> None:
        pass

    @contextlib.contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._explained(), self._engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextlib.contextmanager
    def writing(self, turn: str = "") -> Iterator[Connection]:
        with self._write_lock, self._explained(), self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
        self._problems.clear("records")

    def used_bytes(self) -> int:
        """The file does not shrink when rows go, but it fills their room before it grows again."""
        with self.reading() as connection:
            pages, free, page_bytes = (
                int(connection.exec_driver_sql(f"PRAGMA {name}").scalar_one())
                for name in ("page_count", "freelist_count", "page_size")
            )
        return (pages - free) * page_bytes

    def settle(self) -> None:
        """By itself SQLite folds its log back only at 4 MB, which a quiet server takes weeks to write."""
        with self._explained(), self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")

    def close(self) -> None:
        self._engine.dispose()

    def _prepare(self, connection: sqlite3.Connection, _: Any) -> None:
        connection.isolation_level = None  # the driver's own transactions would leave schema changes out
        connection.executescript(
            "PRAGMA busy_timeout=30000; PRAGMA journal_mode=WAL; PRAGMA secure_delete=OFF;"
            f"PRAGMA synchronous={self._synchronous}; PRAGMA journal_size_limit=16777216"
        )

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except IntegrityError:
            raise
        except (DatabaseError, sqlite3.Error) as error:
            cause = getattr(error, "orig", None) or error
            if sqlite_files.is_damage(cause):
                failure = XpulseError("store.records_damaged", path=str(self._path))
            else:
                failure = sqlite_files.storage_error(self._path.parent, cause)
            self._problems.report("records", failure.message)
            raise failure from error
