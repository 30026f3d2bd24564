"""Moves an embedded store to the engines. Every step can be repeated, and nothing leaves the folder before the end."""

import contextlib
import hashlib
import importlib
import pkgutil
import socket
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec
from sqlalchemy import Table, delete, func, insert, literal, select

from xpulse.formats.data_folder import replace_file
from xpulse.model.catalogue import Message
from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError
from xpulse.model.problems import Problems
from xpulse.settings.storage import StorageSettings
from xpulse.store import records as record_tables
from xpulse.store import sqlite_files
from xpulse.store.addresses import without_secrets
from xpulse.store.artefacts import Artefacts
from xpulse.store.engines import Addresses, Engines
from xpulse.store.records.database import Records
from xpulse.store.records.nodes import load_nodes, nodes
from xpulse.store.records.schema import metadata
from xpulse.store.records.servers import node_shares, servers
from xpulse.store.samples.chunks import decode_chunk
from xpulse.store.samples.period_files import Damaged
from xpulse.store.samples.periods import Period, Tier, batches
from xpulse.store.samples.series import HOUR_MS
from xpulse.store.samples.tiers import PERIODS_MS, Tiers, TierWriter
from xpulse.store.samples.victoria.confirming import Confirming

KEPT = "before-migration"
Report = Callable[[str, int, int], None]  # a stage, how many of its steps are done, and how many it has
T = TypeVar("T")
Step = tuple[str, Callable[[], object]]
_PROGRESS = "migration.json"
_NOT_COPIED = ("servers", "node_shares", "bulletins", "news", "sample_periods", "sample_pieces")
_ROWS_AT_ONCE, _NODES_AT_ONCE = 500, 20
_MOST_RESENDS = 2


class _Progress(msgspec.Struct):
    """Steps count only for the same addresses, and only while no server has changed the folder."""

    addresses: Addresses
    source: str = ""
    done: set[str] = set()


def migrate(folder: Path, settings: StorageSettings, report: Report) -> list[Message]:
    """The caller holds the folder's lock. Returns any repairs made on the way."""
    before = Addresses.of(folder)
    if before.records and not any((folder / name).exists() for name in ("records.db", *PERIODS_MS)):
        raise XpulseError("store.migration.already", path=str(folder), url=without_secrets(before.records))
    if not (before.records or settings.records):
        raise XpulseError("store.migration.needs_records")
    try:
        repairs = [] if before.records else _Migration(folder, before, settings, report).run()
        _set_aside(folder)
    except (OSError, sqlite3.Error, Damaged) as error:
        raise sqlite_files.storage_error(folder, error) from None
    return repairs


class _Migration:
    def __init__(self, folder: Path, before: Addresses, settings: StorageSettings, report: Report) -> None:
        self._folder, self._settings, self._report = folder, settings, report
        self._old = Engines(folder, before)
        earlier = _progress_in(folder)
        share = earlier.addresses.share if earlier else before.share
        self._new = Engines(folder, msgspec.structs.replace(before, share=share).updated(settings))
        self._new.require_artefacts()
        self._progress = _Progress(self._new.addresses, _state_of(self._old.tiers))
        if earlier and (earlier.addresses, earlier.source) == (self._progress.addresses, self._progress.source):
            self._progress = earlier
        self._reader = TierWriter(self._old.tiers, now_ms())
        self._names: dict[str, str] = {}

    def run(self) -> list[Message]:
        problems = Problems()
        with (
            contextlib.closing(self._old.open_records(problems)) as source,
            contextlib.closing(self._new.open_records(Problems(is_logged=False))) as target,
        ):
            target.reach()
            if engine := self._new.victoria:  # even if no sample is young enough to go there
                engine.write(b"")
                list(engine.export("xpulse_server_up", now_ms(), now_ms() + 1))
            self._save()
            self._claim(target)
            try:
                self._move(source, target)
            except XpulseError as error:
                raise XpulseError("store.migration.stopped", cause=error.message) from None
        self._new.addresses.remember(self._folder)
        return self._reader.repairs

    def _move(self, source: Records, target: Records) -> None:
        old, new = self._old.tiers, self._new.tiers
        with source.reading() as connection:
            self._names = {record.key: record.name for record in load_nodes(connection)}
        self._stage("records", [(table.name, partial(_copy_table, source, target, table)) for table in _tables()])
        with target.writing() as connection:
            connection.execute(delete(node_shares))
            connection.execute(
                insert(node_shares).from_select(["node", "share"], select(nodes.c.key, literal(target.share)))
            )
        # Samples that are older than their life, as imported ones are, would not be asked of VictoriaMetrics.
        horizon_ms = (now_ms() - round(self._settings.raw_hours * HOUR_MS)) // HOUR_MS * HOUR_MS
        hours = [hour for hour in old.chunks.between() if self._new.victoria and hour.start_ms >= horizon_ms]
        targets = new.by_name | {"pending": new.own_pending}
        self._stage(
            "rollups",
            [
                (f"{name} {period.start_ms}", partial(self._copy_period, period, targets[name]))
                for name, tier in old.by_name.items()
                for period in tier.between()
                if period not in hours
            ],
        )
        self._send(hours, horizon_ms)
        if self._old.artefacts != self._new.artefacts:
            files = sorted(path for path in self._old.artefacts.glob("*") if not path.suffix)
            self._stage(
                "artefacts", [(path.name, partial(Artefacts(self._new.artefacts).add_file, path)) for path in files]
            )

    def _claim(self, target: Records) -> None:
        """A row among the servers marks the database as this folder's, for as long as it is being filled."""
        with target.writing("schema") as connection:
            shares = set(connection.scalars(select(servers.c.share)))
            if shares - {target.share} or (not shares and connection.scalar(select(func.count()).select_from(nodes))):
                raise XpulseError("store.migration.occupied", url=without_secrets(self._new.addresses.records))
            if not shares:
                connection.execute(
                    insert(servers),
                    {
                        "share": target.share,
                        "url": socket.gethostname(),
                        "stores": self._new.fingerprint(),
                        "seen_ms": now_ms(),
                    },
                )
                self._progress.done.clear()

    def _copy_period(self, period: Period, tier: Tier) -> None:
        written_ms = period.written_ms() or now_ms()
        for some in batches(self._reader.nodes(period), _NODES_AT_ONCE):
            tier.at(period.start_ms).write(self._reader.read(period, some), written_ms)

    def _send(self, hours: list[Period], horizon_ms: int) -> None:
        """As a head is sealed: sent, left to settle, and read back. What the engine will not hold stays a chunk."""

        def look(hour: Period, *, may_confirm: bool = True, is_last: bool = False) -> bool:
            assert self._new.victoria
            blocks = (
                (node, [decode_chunk(chunk) for _, _, chunk in self._reader.read(hour, [node])])
                for node in self._reader.nodes(hour)
            )
            store = Confirming(self._new.victoria, self._names, horizon_ms, may_confirm, is_last)
            return store(TierWriter(self._new.tiers, now_ms()), blocks)

        self._stage("samples", [(str(hour.start_ms), partial(look, hour)) for hour in hours])
        for resends in range(_MOST_RESENDS + 1):
            if not (hours := [hour for hour in hours if f"confirmed {hour.start_ms}" not in self._progress.done]):
                return
            for _ in self._counted("settling", range(round(self._settings.settle_s))):
                time.sleep(1)
            for hour in self._counted("confirming", hours):
                if look(hour, is_last=resends == _MOST_RESENDS):
                    self._progress.done.add(f"confirmed {hour.start_ms}")
                    self._save()

    def _stage(self, stage: str, steps: list[Step]) -> None:
        for name, work in self._counted(stage, steps):
            if f"{stage} {name}" not in self._progress.done:
                work()
                self._progress.done.add(f"{stage} {name}")
                self._save()

    def _counted(self, stage: str, steps: Sequence[T]) -> Iterator[T]:
        for done, step in enumerate(steps):
            self._report(stage, done, len(steps))
            yield step
        if steps:
            self._report(stage, len(steps), len(steps))

    def _save(self) -> None:
        replace_file(self._folder / _PROGRESS, msgspec.json.encode(self._progress))


def _progress_in(folder: Path) -> _Progress | None:
    with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode((folder / _PROGRESS).read_bytes(), type=_Progress)
    return None


def _state_of(tiers: Tiers) -> str:
    """A server that ran meanwhile has at least noted the time."""
    paths = [
        tiers.folder / "clock.json",
        *(path for name in ("head", *PERIODS_MS) for path in (tiers.folder / name).glob("*.db")),
    ]
    stamps = sorted((str(path), path.stat().st_mtime_ns) for path in paths if path.exists())
    return hashlib.blake2b(repr(stamps).encode(), digest_size=12).hexdigest()


def _tables() -> list[Table]:
    for module in pkgutil.iter_modules(record_tables.__path__):
        importlib.import_module(f"{record_tables.__name__}.{module.name}")
    return [table for table in metadata.sorted_tables if table.name not in _NOT_COPIED]


def _copy_table(source: Records, target: Records, table: Table) -> None:
    with target.writing() as connection:
        connection.execute(delete(table))
    with source.reading() as old:
        for rows in old.execute(select(table)).mappings().partitions(_ROWS_AT_ONCE):
            with target.writing() as connection:
                connection.execute(insert(table), [dict(row) for row in rows])
    if (counter := table.autoincrement_column) is not None:
        with target.writing() as connection:
            sequence = func.pg_get_serial_sequence(table.name, counter.name)
            connection.execute(select(func.setval(sequence, func.coalesce(func.max(counter), 0) + 1)))


def _set_aside(folder: Path) -> None:
    (kept := folder / KEPT).mkdir(exist_ok=True)
    moved = ["artefacts"] if Engines.of(folder).artefacts != folder / "artefacts" else []
    for name in (*moved, *(f"records.db{suffix}" for suffix in sqlite_files.SIDE_FILES), *PERIODS_MS, "records.db"):
        if (folder / name).exists():
            (folder / name).replace(kept / name)
    (folder / _PROGRESS).unlink(missing_ok=True)
