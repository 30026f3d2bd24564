"""The runs of a server. Another feature reaches them by `hub.service(Runs)`."""

import logging
from collections.abc import Callable, Collection, Iterator
from typing import Any

from xpulse.formats import log_piece, wire
from xpulse.server.features.storage import Storage
from xpulse.server.hub import Chore, Hub
from xpulse.server.replies import Refusal
from xpulse.server.runs.intake import take_piece
from xpulse.server.runs.judging import Judging
from xpulse.server.runs.record import RunNews, RunRecord, unpack
from xpulse.server.runs.shelf import RunShelf
from xpulse.server.runs.texts import numbered_lines
from xpulse.store.expiry import Expiring
from xpulse.store.records.runs import log_parts, log_pieces, logs, runs
from xpulse.training.report import Report, judge, points
from xpulse.training.run import Run

_JUDGE_EVERY_S = 0.5
_log = logging.getLogger("xpulse")


class Runs:
    """`find` and `get` look at memory only. Call the others from a thread."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._shelf = RunShelf(hub.records)
        # Called on a thread after each change of a run, with the warnings that it has not had before.
        self.listeners: list[Callable[[RunRecord, list[RunNews]], None]] = []
        hub.on_parcel(log_piece.KIND, log_piece.LogPiece, take_piece)
        hub.chores.append(Chore(_JUDGE_EVERY_S, Judging(hub, self._shelf, self._tell).catch_up))
        if hub.records.share:
            hub.chores.append(Chore(_JUDGE_EVERY_S, self._follow_peers))
        storage = hub.service(Storage)
        text = [(log_parts.c.log, logs.c.id), (log_pieces.c.log, logs.c.id)]
        storage.expire(Expiring("logs", logs.c.heard_ms, text))
        storage.expire(Expiring("records", runs.c.updated_ms, on_removed=self._shelf.forget_expired))

    def find(
        self,
        node: str | None = None,
        *,
        pids: Collection[int] | None = None,
        start_ms: int = 0,
        end_ms: int = wire.LAST_TIME_MS,
    ) -> list[RunRecord]:
        """Newest first. `node` is a key. A run that is still going overlaps any time after its start."""
        found = (
            run
            for run in list(self._shelf.records.values())
            if run.started_ms <= end_ms
            and (run.updated_ms >= start_ms or (run.judgement.state == "running" and not run.is_over))
            and (node is None or node in run.nodes)
            and (pids is None or any(one.pid in pids and node in (None, one.node) for one in run.writers))
        )
        return sorted(found, key=lambda run: (-run.started_ms, -run.launch))

    def get(self, run_id: str) -> RunRecord:
        if run := self._shelf.records.get(run_id):
            return run
        raise Refusal(404, "runs.no_run", id=run_id[:64])

    def readings(self, run: RunRecord) -> Run:
        packed = self._shelf.readings(run.id)
        if found := packed and unpack(packed, Run):
            return found
        raise Refusal(404, "runs.no_readings", id=run.id)

    def report(self, run: RunRecord, baseline: RunRecord | None = None) -> Report:
        return judge(self.readings(run), baseline=self.readings(baseline) if baseline else None)

    def points(self, run: RunRecord) -> list[dict[str, Any]]:
        """As in `xpulse log --json`. A point has a `time` if it was seen arriving, or if its line has one."""
        return points(self.readings(run))

    def lines(self, run: RunRecord, first: int = 1, last: int | None = None) -> Iterator[tuple[int, str]]:
        """The log's text by line number, up to the run's last line by default. It expires before the run does."""
        with self._hub.records.reading() as connection:
            yield from numbered_lines(connection, run.log, first, run.last_line if last is None else last)

    def _follow_peers(self) -> None:
        for run in self._shelf.follow_peers():
            self._tell(run, [])  # whoever judged it has told its warnings

    def _tell(self, run: RunRecord, news: list[RunNews]) -> None:
        for listener in self.listeners:
            try:
                listener(run, news)
            except Exception:  # one feature's fault must not stop the judging
                _log.exception("a listener to runs failed")
