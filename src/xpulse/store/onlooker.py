"""Reads a data folder from outside its server, whether or not that is running."""

import contextlib
import sqlite3
from collections.abc import Collection
from dataclasses import fields
from pathlib import Path

from xpulse.model.catalogue import message
from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError
from xpulse.model.problems import Problems
from xpulse.store import sqlite_files
from xpulse.store.engines import Addresses, Engines
from xpulse.store.records.nodes import NodeRecord, load_nodes
from xpulse.store.samples.head import HeadReader, head_files
from xpulse.store.samples.reading import Reader
from xpulse.store.samples.recent import RecentSamples
from xpulse.store.samples.series import Columns
from xpulse.store.samples.victoria.held import HeldSamples
from xpulse.store.samples.victoria.store import horizon_in

_UNSEALED_MS = 600_000  # how far back other servers' heads reach


def require_store(folder: Path) -> None:
    try:
        if not Addresses.of(folder).records:
            (folder / "records.db").stat()
    except (FileNotFoundError, NotADirectoryError):
        raise XpulseError("transfer.no_store", path=str(folder)) from None
    except OSError as error:
        raise XpulseError("store.unusable", path=str(folder), reason=error.strerror) from None


def known_nodes(folder: Path) -> list[NodeRecord]:
    if postgres := Engines.of(folder).postgres:
        with contextlib.closing(postgres), postgres.transaction() as connection:
            return sorted(load_nodes(connection), key=lambda record: record.name)
    path = folder / "records.db"
    query = f"SELECT {', '.join(column.name for column in fields(NodeRecord))} FROM nodes ORDER BY name"
    try:
        with contextlib.closing(sqlite_files.connect(path, sqlite_files.ANY_VERSION)) as connection:
            return [NodeRecord(*row) for row in connection.execute(query)]
    except sqlite3.Error as error:
        if not path.exists() or "no such table" in str(error):
            return []
        if sqlite_files.is_damage(error):
            raise XpulseError("store.records_damaged", path=str(path)) from None
        raise XpulseError("store.unusable", path=str(folder), reason=str(error)) from None


def reader_of(folder: Path, nodes: Collection[str], problems: Problems) -> Reader:
    """It sees everything that was acknowledged before this call. Repairs are left to the server."""
    engines, recent = Engines.of(folder), RecentSamples()
    tiers = engines.tiers
    layouts: dict[bytes, Columns] = {}
    for path in head_files(tiers.head):
        rows = HeadReader(path, layouts)
        try:
            recent.add(row for row in rows if row.node in nodes)
            if not rows.is_whole:
                problems.report(str(path), message("transfer.damaged", path=str(path)))
        except (OSError, sqlite3.Error) as error:
            if path.exists():  # one that is gone has been sealed
                problems.report(str(path), message("store.unreadable", path=str(path), reason=str(error)))
    engine = engines.victoria
    held = HeldSamples(engine, problems, horizon_in(folder), now_ms() - _UNSEALED_MS) if engine else None
    return Reader(tiers, [recent], problems, _refuse_to_mend, held)


def _refuse_to_mend(path: Path) -> None:
    raise XpulseError("transfer.damaged", path=str(path))
