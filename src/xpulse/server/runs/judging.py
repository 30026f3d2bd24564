"""Keeps every run's verdict up with its log. A reader that is lost, or dropped to save memory, is made again from
the stored text, so a restart changes nothing."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from sqlalchemy import Row, select, update

from xpulse.model.catalogue import message
from xpulse.server.hub import Hub
from xpulse.server.runs import texts
from xpulse.server.runs.intake import writers_in
from xpulse.server.runs.judge import Judged, StoredPiece, Turn
from xpulse.server.runs.judge_process import JudgeProcess
from xpulse.server.runs.record import RunNews, RunRecord, derived_id
from xpulse.server.runs.shelf import RunShelf
from xpulse.store.records.runs import logs

MOST_LAUNCHES = 200  # in one log; later ones replace the last
_TURN_BYTES = 2 << 20
_TURN_PIECES = 5000
_MOST_ROWS = 600_000  # of readings, over all readers: about 200 MiB
_LEAST_ROWS = 300  # what an empty reader counts as
_IDLE_S = 1800
_SAVE_EVERY_S = 60
_SHARED_SAVE_EVERY_S = 10  # other servers draw the curves from what is saved
_REST_FACTOR = 10  # times the CPU time of its last verdict: by the clock, a busy host would delay verdicts twice
_REST_AFTER_FAILURE_S = 600


@dataclass
class _Held:
    """A reader in the judging process."""

    fed: int = 0
    rows: int = _LEAST_ROWS
    used_at: float = 0
    saved_at: float | None = None
    cost_s: float = 0


class Judging:
    """For one thread."""

    def __init__(self, hub: Hub, shelf: RunShelf, tell: Callable[[RunRecord, list[RunNews]], None]) -> None:
        self._hub, self._shelf, self._tell = hub, shelf, tell
        self._process = JudgeProcess()
        self._save_every_s = _SHARED_SAVE_EVERY_S if hub.records.share else _SAVE_EVERY_S
        self._held: dict[str, _Held] = {}
        self._forget: list[str] = []
        self._resting: dict[str, float] = {}

    def catch_up(self) -> None:
        """Logs take turns, so that one with a long history does not hold up the others."""
        began = time.monotonic()
        while self._round() and time.monotonic() - began < 3:
            pass
        if not self._held:
            self._process.stop()

    def _round(self) -> bool:
        """Whether a log has more to be read at once."""
        with self._hub.records.reading() as connection:
            unsaved = connection.execute(select(logs).where(logs.c.saved < logs.c.pieces)).all()
        now = time.monotonic()
        self._resting = {log: until for log, until in self._resting.items() if until > now}
        has_more = False
        for log in unsaved:
            held = self._held.get(log.id)
            if self._hub.records.share and not self._hub.nodes.is_own(log.node):
                self._drop(log.id)
            elif held and held.fed == log.pieces:
                if now - (held.saved_at or 0) >= self._save_every_s:
                    self._save(log, [], log.pieces, held, with_readings=True)
            elif log.id not in self._resting:
                has_more |= self._turn(log)
        for log_id in [log_id for log_id, held in self._held.items() if now - held.used_at > _IDLE_S]:
            self._drop(log_id)
        return has_more

    def _turn(self, log: Row[Any]) -> bool:
        if not self._process.is_running:
            self._process.stop()
            self._held.clear()
        if log.id in self._held and not log.judged and self._held[log.id].fed:  # expired, and begun again
            self._drop(log.id)
        held = self._held.setdefault(log.id, _Held())
        began = held.used_at = time.monotonic()
        pieces, fed = self._next_pieces(log, held.fed)
        is_caught_up = fed == log.pieces
        room = max(0, MOST_LAUNCHES - log.launch)
        is_over = is_caught_up and log.is_over
        turn = Turn(log.id, PurePath(log.path).name, pieces, log.judged, fed >= log.judged, is_over, room, self._forget)
        self._forget = []
        outcome = self._process.take(turn)
        if outcome is None:
            self._drop(log.id)
            self._resting[log.id] = began + _REST_AFTER_FAILURE_S
            self._hub.problems.report(f"log {log.id}", message("runs.judging_failed", path=log.path))
            return False
        self._hub.problems.clear(f"log {log.id}")
        launches, cpu_s = outcome
        held.fed, held.cost_s = fed, held.cost_s + cpu_s
        if launches:
            held.rows = _LEAST_ROWS + launches[-1].rows
            self._record(log, launches, held, is_over)
        if is_over:
            del self._held[log.id]
        elif is_caught_up:
            self._resting[log.id], held.cost_s = time.monotonic() + min(60, _REST_FACTOR * held.cost_s), 0
        self._make_room(log.id)
        return not is_caught_up

    def _next_pieces(self, log: Row[Any], after: int) -> tuple[list[StoredPiece], int]:
        pieces, size = [], 0
        with (
            self._hub.records.reading() as connection,
            contextlib.closing(texts.pieces_between(connection, log.id, after, log.pieces)) as rows,
        ):
            for row in rows:
                pieces.append(StoredPiece(row.number, row.first_line, row.time_ms, row.passages))
                if (size := size + row.size) >= _TURN_BYTES or len(pieces) >= _TURN_PIECES:
                    return pieces, row.number
        return pieces, log.pieces

    def _record(self, log: Row[Any], launches: list[Judged], held: _Held, is_over: bool) -> None:
        changes, first_line = [], 1
        for launch, judged in enumerate(launches, log.launch):
            before = self._shelf.records.get(_run_id(log, launch))
            record = _record_of(log, launch, judged, before, first_line, is_over or judged is not launches[-1])
            changes.append((record, judged.readings, list(record.news[len(before.news) if before else 0 :])))
            first_line = judged.last_line + 1
        is_due = held.saved_at is None or time.monotonic() - held.saved_at >= self._save_every_s
        with_readings = is_due or is_over or len(launches) > 1
        try:
            self._save(log, [(record, readings) for record, readings, _ in changes], held.fed, held, with_readings)
        except BaseException:
            self._drop(log.id)  # it has read what the records do not know of
            raise
        for record, _, news in changes:
            self._tell(record, news)

    def _save(
        self, log: Row[Any], changes: list[tuple[RunRecord, bytes]], judged: int, held: _Held, with_readings: bool
    ) -> None:
        """Readings are large, and can be made again, so they are written seldom."""
        launch = changes[-1][0].launch if changes else log.launch
        progress = {"launch": launch, "judged": judged, "saved": judged if with_readings else log.saved}
        cap_bytes = self._hub.settings.logs.stored_mib << 20
        with self._shelf.saving(changes, _run_id(log, launch), with_readings=with_readings) as connection:
            connection.execute(update(logs).where(logs.c.id == log.id), progress)
            if log.stored_bytes > cap_bytes and judged == log.pieces:
                texts.thin(connection, log.id, judged, cap_bytes)
        if with_readings:
            held.saved_at = time.monotonic()

    def _make_room(self, spared: str) -> None:
        excess = sum(held.rows for held in self._held.values()) - _MOST_ROWS
        for log_id in (
            sorted(self._held.keys() - {spared}, key=lambda one: self._held[one].used_at) if excess > 0 else ()
        ):
            if excess > 0:
                excess -= self._held[log_id].rows
                self._drop(log_id)

    def _drop(self, log_id: str) -> None:
        if self._held.pop(log_id, None):
            self._forget.append(log_id)


def _run_id(log: Row[Any], launch: int) -> str:
    return derived_id(log.id, log.first_ms, launch)


def _record_of(
    log: Row[Any], launch: int, judged: Judged, before: RunRecord | None, first_line: int, is_over: bool
) -> RunRecord:
    output_ms = max(judged.output_ms, judged.last_ms or 0, before.updated_ms if before else 0)
    writers = tuple(one for one in writers_in(log.writers) if not is_over or one.started_ms <= output_ms + 2000)
    starts = [output_ms, judged.first_ms, before.started_ms if before else None]
    if launch == 1:
        starts += [log.first_ms, *(one.started_ms for one in writers)]
    given = before.news if before else ()
    warnings = (RunNews(time_ms or output_ms, finding, cause) for finding, cause, time_ms in judged.warnings)
    known = {news.key for news in given}
    now, then = judged.judgement, before and before.judgement
    has_moved = (now.step, now.readings) != ((then.step, then.readings) if then else (None, 0))
    return RunRecord(
        _run_id(log, launch),
        log.id,
        launch,
        log.node,
        log.path,
        min(filter(None, starts), default=0),
        output_ms,
        now,
        progress_ms=judged.last_ms or (output_ms if has_moved else before.progress_ms if before else None),
        is_over=is_over,
        exit_status=log.exit_status if judged.last_line > log.lines else None,
        command=log.command,
        writers=writers,
        news=(*given, *{news.key: news for news in warnings if news.key not in known}.values()),
        first_line=before.first_line if before else first_line,
        last_line=judged.last_line,
        skipped_bytes=log.skipped_bytes,
    )
