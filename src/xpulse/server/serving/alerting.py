"""Alerts on engines, from their own metrics, and from their spans where those are all there is."""

import time
from collections import deque
from dataclasses import replace
from urllib.parse import urlencode

from xpulse.alerts.alert import Spot, Subject, Trouble
from xpulse.model.clock import now_ms
from xpulse.server.features.alerts.service import Alerts
from xpulse.server.features.alerts.subjects import subject_of
from xpulse.server.features.jobs.service import Jobs
from xpulse.server.hub import Chore, Hub
from xpulse.server.serving.engines import EngineSites, Sited
from xpulse.server.serving.intake import Intake
from xpulse.serving.tally import Tally, percentiles
from xpulse.serving.troubles import CHECKS, Point, troubles_of


class ServingAlerts:
    def __init__(self, hub: Hub) -> None:
        self._book, self._jobs = hub.service(Alerts).book, hub.service(Jobs)
        self._sites, self._intake = hub.service(EngineSites), hub.service(Intake)
        self._window_s = max((rule.for_s for name, rule in self._book.rules.items() if name in CHECKS), default=0)
        self._points: dict[str, deque[Point]] = {}
        self._judged_at = time.monotonic()
        # When each open alert last held. After a restart, one gets time to show that it still does.
        own = {"", *(node.key for node in hub.nodes.own())}
        left_open = (one for one in self._book.open_alerts() if one.rule in CHECKS and one.spots[0].node in own)
        self._held = {
            (one.rule, one.spots[0].node, one.spots[0].entity): self._judged_at + self._window_s for one in left_open
        }
        hub.chores.append(Chore(hub.settings.serving.scrape_s, self._judge))

    def _judge(self) -> None:
        now, latest = time.monotonic(), self._intake.take_latest()
        span_s, self._judged_at = max(now - self._judged_at, 0.1), now
        sites = {one.source: one for one in self._sites.all()}
        theirs = {source for source, site in sites.items() if not site.node.is_own}
        for source in {*sites, *latest, *self._points} - theirs:
            site, points = sites.get(source), self._points.setdefault(source, deque())
            scraped = site.node.metrics(site.engine.entity) if site else {}
            points.append((now, {**_metrics_of(latest.get(source), span_s), **scraped}))
            while points[0][0] < now - self._window_s:
                points.popleft()
            if not any(metrics for _, metrics in points):
                del self._points[source]
            for rule, finding in troubles_of(points, self._book.rules, now).items():
                subject = self._subject(source, site)
                key = (rule, subject.spot.node, subject.spot.entity)
                if key not in self._held or self._held[key] > now:
                    named = replace(finding, params={**finding.params, "engine": source})
                    since_ms, link = (
                        now_ms() - round(1000 * named.params["for_s"]),
                        f"serving?{urlencode({'source': source})}",
                    )
                    self._book.fire(Trouble(rule, "warning", named, subject, since_ms, link=link))
                self._held[key] = now
        self._clear(now)

    def _clear(self, now: float) -> None:
        for key, held_at in list(self._held.items()):
            if now - held_at >= self._window_s / 3:
                self._book.clear(key, now_ms())
                del self._held[key]

    def _subject(self, source: str, site: Sited | None) -> Subject:
        if site is None:
            return Subject(Spot("", source, source))
        holders = self._jobs.holders(site.node.key, next(iter(site.engine.slots), None))
        return subject_of(site.node, site.engine.entity, holders)


def _metrics_of(tally: Tally | None, span_s: float) -> dict[str, float]:
    if tally is None:
        return {}
    (first_token_s,) = percentiles(tally.first_token, [95])
    rates = {"requests_per_s": tally.total / span_s, "request_errors_per_s": tally.failed / span_s}
    return rates if first_token_s is None else {**rates, "first_token_p95_ms": 1000 * first_token_s}
