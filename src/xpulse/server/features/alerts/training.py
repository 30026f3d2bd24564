"""Alerts from training logs: NaN, divergence, a crash and a stall."""

import contextlib
import math
import re
import time
from urllib.parse import urlencode

from xpulse.alerts.alert import Subject, Trouble
from xpulse.alerts.book import Book
from xpulse.alerts.detectors.power import Ending
from xpulse.alerts.engine import IDLE_PCT
from xpulse.alerts.stalls import Pace
from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError
from xpulse.model.findings import Finding
from xpulse.server.features.alerts.subjects import subject_of
from xpulse.server.features.jobs.service import Job, Jobs
from xpulse.server.hub import Hub
from xpulse.server.nodes import Node
from xpulse.server.runs.record import RunNews, RunRecord
from xpulse.server.runs.service import Runs
from xpulse.store.records.jobs import node_of_rank

_RULES = {"nan-loss": "nan-loss", "zero-loss": "nan-loss", "divergence": "divergence"}
_SERVER = re.compile(
    r"\bvllm( serve|\.entrypoints)|\bsglang( serve|\.launch_server)|\blmdeploy serve"
    r"|\b(tritonserver|mindieservice_daemon|text-generation-launcher|ollama|llama-server)\b"
)
_NEWS_LASTS_S = 3600
_OLD_NEWS_MS = 3_600_000  # such as that of a finished log which is followed for the first time
_STOPPED_ON_PURPOSE = (0, -1, -2, -15, 129, 130, 143)
_ENDS_WITHIN_MS = 120_000
_CHECK_EVERY_S = 5
_BACKLOG_PAUSE_S = 60
_FORGOTTEN_MS = 86_400_000


class Training:
    def __init__(self, hub: Hub, book: Book) -> None:
        self._hub, self._book = hub, book
        self._runs, self._jobs = hub.service(Runs), hub.service(Jobs)
        self._recent = {run.id: run for run in self._runs.find(start_ms=now_ms() - _FORGOTTEN_MS) if not run.is_over}
        self._job_of: dict[str, Job] = {}  # noted while the job still runs
        self._paces: dict[str, Pace] = {}
        self._advanced_at: dict[str, float] = {}  # when the server last heard of a new step
        self._endings: dict[object, Ending | None] = {}
        self._checked_at = 0.0

    def hear(self, run: RunRecord, news: list[RunNews]) -> None:
        if (before := self._recent.get(run.id)) is None or before.progress_ms != run.progress_ms:
            self._advanced_at[run.id] = time.monotonic()
        self._recent[run.id] = run
        if (node := self._hub.nodes.by_key(run.node)) is None:
            return
        if run.id not in self._job_of and (job := self._find_job(run)):
            self._job_of[run.id] = job
        if run.progress_ms is not None:
            self._paces.setdefault(run.id, Pace(run.progress_ms)).advance(run.progress_ms)
        for one in news:
            if one.cause not in (None, "cancelled") and _clock_of(node) - one.time_ms < _OLD_NEWS_MS:
                is_crash = one.finding.area == "log_errors"
                rule = "crash" if is_crash else _RULES.get(one.cause or "", "training")
                subject, link = self._subject(self._node_of(one.finding.place.rank, run) or node, run), _link(run)
                self._book.fire(
                    Trouble(rule, "critical", one.finding, subject, one.time_ms, _NEWS_LASTS_S, is_crash, link)
                )

    def check_stalls(self) -> None:
        self._endings.clear()
        if time.monotonic() - self._checked_at < _CHECK_EVERY_S or (rule := self._book.rules.get("stall")) is None:
            return
        self._checked_at = time.monotonic()
        theirs = {node.key for node in self._hub.nodes if not node.is_own}
        own = (alert for alert in self._book.open_alerts() if alert.spots[0].node not in theirs)
        stalled = {alert.spots[0].entity: alert for alert in own if alert.rule == "stall"}
        for run in list(self._recent.values()):
            alert = stalled.pop(run.id, None)
            if (node := self._hub.nodes.by_key(run.node)) is None or (node.is_silent and not run.is_over):
                continue
            now = _clock_of(node)
            is_going = not run.is_over and run.judgement.state == "running" and run.judgement.is_training
            if alert and (not is_going or (run.progress_ms or 0) > alert.start_ms):
                self._book.end(alert, now)
            elif not alert and is_going and node.is_own and self._is_stalled(run, now, rule.for_s):
                params = {"step": run.judgement.step, "path": run.path, "step_s": run.judgement.step_time_s}
                finding, subject = Finding("alert_rules", "stall", "critical", params), self._subject(node, run)
                since_ms = run.progress_ms or now
                self._book.fire(Trouble("stall", "critical", finding, subject, since_ms, None, True, _link(run)))
            if now - run.updated_ms > (_FORGOTTEN_MS if is_going else 10 * _ENDS_WITHIN_MS):
                for known in (self._recent, self._job_of, self._paces, self._advanced_at):
                    known.pop(run.id, None)
        for alert in stalled.values():
            self._book.end(alert, now_ms())

    def ending_of(self, subject: Subject, time_ms: int) -> Ending | None:
        if (job := self._jobs.running(subject.job or "")) and _SERVER.search(job.command or ""):
            return "resting"
        key = subject.job or subject.spot
        if key not in self._endings:
            by_age = sorted(self._recent.copy().values(), key=lambda run: run.launch)
            last = {run.log: run for run in by_age if self._ran_on(run, subject, time_ms)}
            said = {_ending_of(run) for run in last.values()}
            if said == {None}:  # one rank's log is enough, and judging it anew takes time
                said = {self._interruption_of(max(last.values(), key=lambda run: run.judgement.readings))}
            self._endings[key] = "bad" if "bad" in said else "clean" if "clean" in said else None
        return self._endings[key]

    def _interruption_of(self, run: RunRecord) -> Ending | None:
        """Ctrl+C is only a note in the run's report."""
        with contextlib.suppress(XpulseError):
            if any(one.id == "interrupted" for one in self._runs.report(run).findings):
                return "clean"
        return None

    def _ran_on(self, run: RunRecord, subject: Subject, time_ms: int) -> bool:
        if run.updated_ms < time_ms - _ENDS_WITHIN_MS:
            return False
        if subject.job and (job := self._job_of.get(run.id)):
            return job.id == subject.job
        spot = subject.spot
        on_card = any(one.node == spot.node and spot.entity in one.slots for one in run.writers)
        return on_card or (not run.writers and run.node == spot.node)

    def _is_stalled(self, run: RunRecord, now: int, least_s: float) -> bool:
        pace = self._paces.get(run.id) or (Pace(run.progress_ms) if run.progress_ms else None)
        if pace is None or not (run.writers or pace.longest_pause_s):  # it may be a file left by a run long gone
            return False
        if now - pace.progress_ms < 1000 * least_s:
            return False
        if time.monotonic() - self._advanced_at.get(run.id, -math.inf) < min(least_s, _BACKLOG_PAUSE_S):
            return False  # old steps are still arriving, as after an outage
        loads = [load for key in run.nodes if (node := self._hub.nodes.by_key(key)) for load in _loads(node, run)]
        is_busy = not loads or sum(loads) / len(loads) >= IDLE_PCT
        return pace.is_stalled(now, run.updated_ms, run.judgement.step_time_s, is_busy, least_s)

    def _find_job(self, run: RunRecord) -> Job | None:
        for writer in run.writers:
            if worker := self._jobs.worker(writer.node, writer.pid):
                return self._jobs.running(worker.job)
        tenants = [] if run.writers else self._jobs.holders(run.node)
        return tenants[0] if len(tenants) == 1 else None

    def _node_of(self, rank: int | None, run: RunRecord) -> Node | None:
        if rank is None or len(run.nodes) == 1 or (job := self._job_of.get(run.id)) is None:
            return None
        return self._hub.nodes.by_key(node_of_rank(self._jobs.parts(job).workers, rank))

    def _subject(self, node: Node, run: RunRecord) -> Subject:
        job = self._job_of.get(run.id)
        return subject_of(node, run.id, [job] if job else [])


def _link(run: RunRecord) -> str:
    return f"runs?{urlencode({'run': run.id})}"


def _clock_of(node: Node) -> int:
    return now_ms() + (node.latest.skew_ms if node.latest else 0)


def _loads(node: Node, run: RunRecord) -> list[float]:
    slots = {slot for one in run.writers if one.node == node.key for slot in one.slots}
    found = (node.metrics(slot).get("utilization_pct") for slot in slots or (d.slot for d in node.inventory.devices))
    return [load for load in found if load is not None]


def _ending_of(run: RunRecord) -> Ending | None:
    judgement = run.judgement
    if judgement.cause == "cancelled":
        return "clean"
    if run.exit_status is not None:
        return "clean" if run.exit_status in _STOPPED_ON_PURPOSE else "bad"
    return "clean" if judgement.state == "finished" else "bad" if judgement.state == "failed" else None
