"""Who was missing when a job's collective timed out, from the watchdog's lines at the end of its runs' logs."""

from collections.abc import Sequence
from typing import Any

from xpulse.diagnosis.collectives import who_is_missing
from xpulse.formats.watchdog import WatchdogLines, is_watchdog_line
from xpulse.model.collectives import RankRecord
from xpulse.server.features.jobs.sections import Sections
from xpulse.server.features.jobs.service import JobParts
from xpulse.server.hub import Hub
from xpulse.server.runs.record import RunRecord
from xpulse.server.runs.service import Runs
from xpulse.web.wording import finding_for_page

_LAST_LINES = 5000  # each rank follows its timeout with a stack
_MOST_RUNS = 1024
_MOST_GROUPS = 50
_LOOK_BACK_LINES = 1  # the last line may have been unfinished


class WatchdogSection:
    def __init__(self, hub: Hub) -> None:
        self._runs, self._sections = hub.service(Runs), hub.service(Sections)
        self._found: dict[str, tuple[int, list[str]]] = {}  # by run, how far it is read and its watchdog's lines

    def records(self, runs: Sequence[RunRecord], world_size: int | None) -> list[RankRecord]:
        newest: dict[str, RunRecord] = {}  # an earlier launch's timeout is over
        for run in runs[:_MOST_RUNS]:
            newest[run.log] = max(run, newest.get(run.log, run), key=lambda one: one.launch)
        watchdog = WatchdogLines()
        for run in newest.values():
            watchdog.feed(self._lines(run))
        return watchdog.records(world_size)

    def of_job(self, parts: JobParts) -> dict[str, Any] | None:
        standstill = who_is_missing(self.records(self._sections.runs_of(parts), parts.job.world_size))
        if standstill.finding is None:
            return None
        names = {node.key: node.name for node in parts.nodes}
        workers = [worker for worker in parts.workers if worker.rank in standstill.suspects and worker.node in names]
        return {
            "finding": finding_for_page(standstill.finding),
            "groups": [group.in_words() for group in standstill.groups[:_MOST_GROUPS] if group.call],
            "suspects": [{"rank": one.rank, "node": names[one.node], "pid": one.pid} for one in workers[:_MOST_GROUPS]],
        }

    def _lines(self, run: RunRecord) -> list[str]:
        read_to, lines = self._found.get(run.id, (0, []))
        if run.last_line > read_to:
            first = max(run.first_line, run.last_line - _LAST_LINES, read_to + 1 - _LOOK_BACK_LINES)
            new = [text for _, text in self._runs.lines(run, first) if is_watchdog_line(text)]
            lines = list(dict.fromkeys([*lines, *new]))[-_LAST_LINES:]
            if len(self._found) >= 2 * _MOST_RUNS:
                self._found = {}
            self._found[run.id] = (run.last_line, lines)
        return lines
