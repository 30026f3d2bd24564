"""The running jobs' latest verdicts, for the front page and for alerts' messages."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urlencode

from xpulse.alerts.alert import Alert
from xpulse.diagnosis.engine import diagnose
from xpulse.diagnosis.evidence import Evidence
from xpulse.diagnosis.verdict import MEDIUM, Verdict
from xpulse.model.catalogue import Message, message
from xpulse.model.clock import now_ms
from xpulse.model.errors import XpulseError
from xpulse.model.findings import Finding, Place
from xpulse.server.features.alerts.service import Alerts
from xpulse.server.features.jobs.service import Jobs
from xpulse.server.hub import Chore, Hub
from xpulse.server.why.gathering import evidence_of
from xpulse.server.why.scope import Scope, job_scope
from xpulse.server.why.turns import Turns
from xpulse.store.records.jobs import Job

_SHOWN_MS = 1_800_000  # after a job's end
_AGAIN_S, _AGAIN_IN_TROUBLE_S = 60, 20
_REST_FACTOR = 100  # about 1% of a core
_REST_FACTOR_WITH_NEWS = 5  # someone is looking at a job whose new alert no verdict has taken in
_LOOK_BACK_MS = 3_600_000


@dataclass(frozen=True)
class _Judged:
    job: Job
    verdict: Verdict | None
    at: float
    runs: tuple[str, ...]


@dataclass(frozen=True)
class OpenVerdict:
    job: str
    runs: tuple[str, ...]
    verdict: Verdict
    finding: Finding
    link: str


class Verdicts:
    def __init__(self, hub: Hub) -> None:
        self._hub, self._jobs, self._alerts = hub, hub.service(Jobs), hub.service(Alerts)
        self._judged: dict[str, _Judged] = {}
        self.turns = Turns()
        self._rest_until = self._hurry_from = 0.0
        hub.chores.append(Chore(2, self._judge_next))

    def judge(self, scope: Scope) -> tuple[Verdict, Evidence]:
        with self.turns.take():
            evidence = evidence_of(self._hub, scope)
            return diagnose(evidence), evidence

    def for_front_page(self) -> Iterator[tuple[Finding, str | None]]:
        return ((one.finding, one.link) for one in self.open_now())

    def open_now(self) -> Iterator[OpenVerdict]:
        for one in list(self._judged.values()):
            if (verdict := one.verdict) and verdict.lead and _is_worth_telling(verdict):
                # Without a harm, the headline may only repeat the title.
                detail = verdict.headline if verdict.lead.harm else verdict.lead.finding.part("evidence")
                params = {"job": one.job.name or one.job.id, "title": verdict.title, "headline": detail}
                place, link = Place(verdict.place.node, verdict.place.device), f"why?{urlencode({'job': one.job.id})}"
                finding = Finding("why", "current", "critical", {**params, "next": verdict.next_action}, place)
                yield OpenVerdict(one.job.id, one.runs, verdict, finding, link)

    def remark_on(self, alert: Alert) -> Message | None:
        if not alert.job or not alert.is_serious:
            return None
        verdict = self._refresh(self._jobs.named(alert.job))
        if verdict is None or not _is_worth_telling(verdict):
            return None
        link = f"{self._hub.public_url}/why?{urlencode({'job': alert.job})}"
        return message("why.remark", headline=verdict.headline, next=verdict.next_action, link=link)

    def _judge_next(self) -> None:
        if (now := time.monotonic()) < self._hurry_from:
            return
        if job := self._job_with_news():
            self._rest_after(time.thread_time(), job)
        elif now >= self._rest_until:
            self._rest_after(time.thread_time(), self._job_most_due(now))

    def _rest_after(self, began: float, job: Job | None) -> None:
        if job:
            self._refresh(job)
        now, spent = time.monotonic(), time.thread_time() - began
        self._rest_until, self._hurry_from = now + _REST_FACTOR * spent, now + _REST_FACTOR_WITH_NEWS * spent

    def _job_with_news(self) -> Job | None:
        for alert in self._alerts.book.open_alerts():
            if alert.is_serious and (job := self._jobs.running(alert.job or "")):
                last = self._judged.get(job.id)
                if last is None or now_ms() - 1000 * (time.monotonic() - last.at) < alert.raised_ms <= now_ms():
                    return job
        return None

    def _job_most_due(self, now: float) -> Job | None:
        jobs = dict(self._jobs.holdings.jobs)
        for key, one in list(self._judged.items()):
            if key not in jobs:  # it has ended
                job = one.job if one.job.ended_ms else self._ended(key)
                if job and (job.ended_ms or 0) > now_ms() - _SHOWN_MS:
                    jobs[key] = job
                else:
                    del self._judged[key]
        alerted = {alert.job for alert in self._alerts.book.open_alerts()}

        def due_at(job: Job) -> float:
            if (last := self._judged.get(job.id)) is None:
                return 0 if job.id in alerted else 1
            if last.job.ended_ms and job.ended_ms and now_ms() - 1000 * (now - last.at) > job.ended_ms + 120_000:
                return float("inf")
            is_troubled = job.id in alerted or job.ended_ms or (last.verdict and last.verdict.is_bad_news)
            return last.at + (_AGAIN_IN_TROUBLE_S if is_troubled else _AGAIN_S)

        return first if jobs and due_at(first := min(jobs.values(), key=due_at)) <= now else None

    def _ended(self, job_id: str) -> Job | None:
        with contextlib.suppress(XpulseError):  # it has expired
            return self._jobs.named(job_id)
        return None

    def _refresh(self, job: Job) -> Verdict | None:
        verdict, runs = None, []
        try:
            with contextlib.suppress(XpulseError):
                scope = job_scope(self._hub, job, (job.ended_ms or now_ms()) - _LOOK_BACK_MS)
                verdict, runs = self.judge(scope)[0], [run.id for run in scope.runs]
        finally:  # a job that cannot be judged must not hold up the others
            self._judged[job.id] = _Judged(job, verdict, time.monotonic(), tuple(runs))
        return verdict


def _is_worth_telling(verdict: Verdict) -> bool:
    """Whoever cancelled a job knows it."""
    return verdict.cause not in (None, "cancelled") and (verdict.confidence or 0) >= MEDIUM
