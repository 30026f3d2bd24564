"""Keeps alerts, silences and messages in the records."""

import contextlib
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import msgspec
from sqlalchemy import ColumnElement, Connection, Select, Table, delete, insert, or_, select

from xpulse.alerts.alert import Alert, Silence
from xpulse.alerts.book import REMEMBERED_MS
from xpulse.alerts.delivery.courier import Posting
from xpulse.formats.json_text import dumps
from xpulse.store.records.alerts import alert_nodes, alerts, postings, silences
from xpulse.store.records.database import Records
from xpulse.store.records.sharing import announce

T = TypeVar("T")
SILENCES = "silences"  # in the news, where any other key is the id of an alert or of a message
_VERSION = 1
_ROWS_AT_ONCE = 500


class Shelf:
    """Memory comes first: what a full disk refuses stays to be saved later, and is sent all the same."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self._alerts: dict[str, Alert] = {}
        self._postings: dict[str, Posting] = {}
        self._lock, self._saving = threading.Lock(), threading.Lock()

    def put(self, changed: Mapping[str, Alert] = {}, posted: Iterable[Posting] = ()) -> None:
        with self._lock:
            self._alerts.update(changed)
            self._postings.update((one.id, one) for one in posted)

    def save(self) -> None:
        """In one transaction, so that an alert is never marked as told without its messages."""
        with self._saving:
            with self._lock:
                changed, posted, self._alerts, self._postings = self._alerts, self._postings, {}, {}
            if not changed and not posted:
                return
            try:
                with self._records.writing("alerts") as connection:
                    write(connection, list(changed.values()), list(posted.values()))
            except BaseException:
                with self._lock:
                    self._alerts, self._postings = changed | self._alerts, posted | self._postings
                raise

    def save_silence(self, silence: Silence) -> None:
        with self._records.writing() as connection:
            _replace(connection, silences, [{"id": silence.id, "until_ms": silence.until_ms, "record": _pack(silence)}])
            announce(connection, "alerts", [SILENCES])

    def silences(self, now_ms: int) -> list[Silence]:
        return self._read(select(silences.c.record).where(silences.c.until_ms > now_ms), Silence)

    def current_alerts(self, now_ms: int) -> list[Alert]:
        return self._read(select(alerts.c.record).where(is_current(now_ms)), Alert)

    def find(
        self,
        *,
        node: str | None = None,
        start_ms: int | None = None,
        end_ms: int | None = None,
        is_open: bool | None = None,
        limit: int = 1000,
        **equal: Any,
    ) -> list[Alert]:
        """Those open at some time in the range, newest first. `equal` names columns: id, incident, rule, job."""
        column = alerts.c
        where: list[ColumnElement[bool]] = [column[name] == one for name, one in equal.items() if one is not None]
        if node is not None:
            where.append(column.id.in_(select(alert_nodes.c.alert).where(alert_nodes.c.node == node)))
        if start_ms is not None:
            where.append(or_(column.end_ms.is_(None), column.end_ms >= start_ms))
        if end_ms is not None:
            where.append(column.start_ms <= end_ms)
        if is_open is not None:
            where.append(column.end_ms.is_(None) if is_open else column.end_ms.is_not(None))
        return self._read(select(column.record).where(*where).order_by(column.start_ms.desc()).limit(limit), Alert)

    def postings(self, *, done_since_ms: int) -> list[Posting]:
        """With all that still wait."""
        is_recent = or_(postings.c.done_ms.is_(None), postings.c.done_ms >= done_since_ms)
        return self._read(select(postings.c.record).where(is_recent), Posting)

    def newest_postings(self, limit: int) -> list[Posting]:
        return self._read(select(postings.c.record).order_by(postings.c.queued_ms.desc()).limit(limit), Posting)

    def _read(self, query: Select[Any], kind: type[T]) -> list[T]:
        with self._records.reading() as connection:
            return read(connection, query, kind)


def write(connection: Connection, changed: Sequence[Alert], posted: Sequence[Posting]) -> None:
    places = [{"alert": one.id, "node": node} for one in changed for node in {spot.node for spot in one.spots}]
    queue = [{"id": p.id, "queued_ms": p.queued_ms, "done_ms": p.done_ms, "record": _pack(p)} for p in posted]
    _replace(connection, alerts, [_row_of(alert) for alert in changed])
    _replace(connection, alert_nodes, places, "alert")
    _replace(connection, postings, queue)


def read(connection: Connection, query: Select[Any], kind: type[T]) -> list[T]:
    found = []
    for record in connection.scalars(query):
        with contextlib.suppress(msgspec.DecodeError):  # one damaged row must not stop all alerting
            if (stored := msgspec.json.decode(record, type=_Stored)).version == _VERSION:
                found.append(msgspec.json.decode(stored.data, type=kind))
    return found


def is_current(now_ms: int) -> ColumnElement[bool]:
    return or_(alerts.c.done_ms.is_(None), alerts.c.done_ms > now_ms - REMEMBERED_MS)


class _Stored(msgspec.Struct):
    version: int
    data: msgspec.Raw


def _pack(value: object) -> str:
    return dumps({"version": _VERSION, "data": value})


def _row_of(alert: Alert) -> dict[str, Any]:
    named = {
        name: getattr(alert, name) for name in ("id", "incident", "rule", "is_serious", "job", "start_ms", "end_ms")
    }
    done_ms = alert.closed_ms if alert.is_settled or not alert.is_serious else None
    return {**named, "done_ms": done_ms, "record": _pack(alert)}


def _replace(connection: Connection, table: Table, rows: list[dict[str, Any]], key: str = "id") -> None:
    keys = list({row[key] for row in rows})
    for first in range(0, len(keys), _ROWS_AT_ONCE):
        connection.execute(delete(table).where(table.c[key].in_(keys[first : first + _ROWS_AT_ONCE])))
    if rows:
        connection.execute(insert(table), rows)
