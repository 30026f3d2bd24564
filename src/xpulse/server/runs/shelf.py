"""The runs' records: in the database, and the newest of them in memory too."""

import contextlib
import threading
from collections.abc import Iterator, Sequence

from sqlalchemy import Connection, insert, select, update

from xpulse.server.runs.record import RunRecord, pack, unpack
from xpulse.store.records.database import Records
from xpulse.store.records.runs import runs
from xpulse.store.records.sharing import Follower, announce

MOST_LISTED = 20_000


class RunShelf:
    """Any thread may read."""

    def __init__(self, records: Records) -> None:
        self._database = records
        self._lock = threading.Lock()
        self._unsaved: dict[str, bytes] = {}  # readings that are newer than the stored ones
        self._news = Follower(records, "runs") if records.share else None
        with records.reading() as connection:
            self.records = _newest(connection, None)

    def follow_peers(self) -> list[RunRecord]:
        """The runs that other servers have changed since the last call."""
        assert self._news
        with self._lock, self._database.reading() as connection, self._news.changes(connection) as ids:
            stored = _newest(connection, ids) if ids != set() else {}
            known = self.records
            changed = [run for run in stored.values() if run.id not in known or pack(run) != pack(known[run.id])]
            for run in changed:
                self._unsaved.pop(run.id, None)
            self._list(changed)
        return changed

    def readings(self, run_id: str) -> bytes | None:
        if unsaved := self._unsaved.get(run_id):
            return unsaved
        with self._database.reading() as connection:
            stored: bytes | None = connection.scalar(select(runs.c.readings).where(runs.c.id == run_id))
        return stored

    @contextlib.contextmanager
    def saving(
        self, changes: Sequence[tuple[RunRecord, bytes]], current: str, *, with_readings: bool
    ) -> Iterator[Connection]:
        """One transaction, which the caller may add to. `with_readings` also writes those held for `current`."""
        readings = {record.id: packed for record, packed in changes}
        if with_readings and current in self._unsaved:
            readings.setdefault(current, self._unsaved[current])
        with self._lock:
            with self._database.writing() as connection:
                for record, _ in changes:
                    row = {"id": record.id, "updated_ms": record.updated_ms, "record": pack(record)}
                    if not connection.execute(update(runs).where(runs.c.id == record.id), row).rowcount:
                        connection.execute(insert(runs), row)
                for run_id, packed in readings.items() if with_readings else ():
                    connection.execute(update(runs).where(runs.c.id == run_id), {"readings": packed})
                announce(connection, "runs", [record.id for record, _ in changes])
                yield connection
            for run_id, packed in readings.items():
                if with_readings:
                    self._unsaved.pop(run_id, None)
                else:
                    self._unsaved[run_id] = packed
            self._list([record for record, _ in changes])

    def forget_expired(self) -> None:
        with self._lock, self._database.reading() as connection:
            kept = set(connection.scalars(select(runs.c.id)))
            self.records = {run_id: record for run_id, record in self.records.items() if run_id in kept}
            self._unsaved = {run_id: packed for run_id, packed in self._unsaved.items() if run_id in kept}

    def _list(self, changed: Sequence[RunRecord]) -> None:
        self.records.update((record.id, record) for record in changed)
        if len(self.records) > MOST_LISTED * 1.1:
            newest = sorted(self.records.values(), key=lambda record: -record.updated_ms)[:MOST_LISTED]
            self.records = {record.id: record for record in newest}


def _newest(connection: Connection, ids: set[str] | None) -> dict[str, RunRecord]:
    query = select(runs.c.record).order_by(runs.c.updated_ms.desc()).limit(MOST_LISTED)
    stored = connection.scalars(query if ids is None else query.where(runs.c.id.in_(ids)))
    return {record.id: record for packed in stored if (record := unpack(packed, RunRecord))}
