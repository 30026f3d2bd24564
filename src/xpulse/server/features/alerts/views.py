"""Alerts as pages show them."""

from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import urlencode

from xpulse.alerts.alert import RANKS, Alert, tone_of
from xpulse.alerts.delivery.courier import Courier, Posting
from xpulse.alerts.phrases import phrase_of, words_for
from xpulse.alerts.telling import lead_first
from xpulse.alerts.wording import where_of
from xpulse.model.catalogue import Message, message
from xpulse.model.clock import now_ms
from xpulse.model.findings import Severity
from xpulse.model.metrics import METRICS
from xpulse.server.features.alerts.service import Alerts
from xpulse.server.features.jobs.service import JobParts
from xpulse.server.hub import Mark
from xpulse.server.nodes import Node
from xpulse.settings.alerts import Rule
from xpulse.web.wording import in_both

_MOST_INCIDENTS, _MOST_MEMBERS = 100, 12
_MOST_MARKS, _MOST_POSTINGS = 300, 30
_WHY_BEFORE_MS = 3_600_000
_APART_MS = 20_000  # raised this long after its start, an alert gets a second mark
# The worst that these rules raise, where the settings leave it to them.
_OWN_SEVERITIES = {"fault": "critical", "link": "critical", "mount-hung": "critical", "mount-slow": "warning"}


def row(alerts: Alerts, alert: Alert) -> dict[str, Any]:
    first = alert.spots[0]
    return {
        **{name: getattr(alert, name) for name in ("id", "incident", "rule", "severity", "job", "job_name")},
        **{part: in_both(alert.part(part)) for part in ("title", "evidence", "advice")},
        "where": in_both(where_of([alert])),
        "quote": alert.finding.place.quote,
        "node": first.node_name,
        "device": first.device,
        "start": alert.start_ms,
        "end": alert.end_ms,
        "link": alerts.link_of(alert),
        "why": _why_link(alert),
        "acknowledged": alert.acknowledged_ms,
        "silenced": alert.is_open and alerts.book.is_silenced(alert),
    }


def _why_link(alert: Alert) -> str | None:
    """To the verdict on its job, or else on its node, as things stood when it ended."""
    subject = {"job": alert.job} if alert.job else {"node": alert.spots[0].node_name}
    if not all(subject.values()):
        return None
    span = {"start": max(0, alert.start_ms - _WHY_BEFORE_MS), "end": alert.end_ms}
    return f"why?{urlencode({**subject, **(span if alert.end_ms else {})})}"


def incidents_of(found: Iterable[Alert]) -> list[list[Alert]]:
    """Those that nobody has seen first, then the worst, then the newest."""
    groups: dict[str, list[Alert]] = {}
    for alert in found:
        groups.setdefault(alert.incident, []).append(alert)
    return sorted(
        map(lead_first, groups.values()),
        key=lambda group: (all(one.acknowledged_ms for one in group), -RANKS[group[0].severity], -group[0].start_ms),
    )


def present(alerts: Alerts) -> dict[str, Any]:
    hub, post, settings = alerts.hub, alerts.post, alerts.hub.settings.alerts
    incidents = incidents_of(alerts.book.open_alerts())
    covered = {severity for courier in post.couriers.values() for severity in courier.channel.receiver.severities}
    return {
        "now": now_ms(),
        "enabled": settings.enabled,
        "simulated": hub.is_simulated,
        "problems": [in_both(problem) for problem in hub.problems.current()],
        "unheard": [severity for severity in ("critical", "emergency") if severity not in covered],
        "heartbeat": {"alive": post.is_alive, "evaluated": post.evaluated_ms, "pinged": post.pinged_ms},
        "counts": {name: sum(group[0].severity == name for group in incidents) for name in RANKS if name},
        "incidents": [_incident(alerts, group) for group in incidents[:_MOST_INCIDENTS]],
        "silences": [one for one in alerts.book.silences.values() if one.until_ms > now_ms()],
        "receivers": [_receiver(courier) for courier in post.couriers.values()],
        "messages": [_posting(one) for one in alerts.shelf.newest_postings(_MOST_POSTINGS)],
        "rules": [_rule(name, rule) for name, rule in alerts.book.rules.items()],
    }


def _incident(alerts: Alerts, group: list[Alert]) -> dict[str, Any]:
    lead, spots = group[0], {spot for alert in group for spot in alert.spots}

    def shared(values: set[str | None]) -> str | None:
        return values.pop() if len(values) == 1 else None

    scope = {
        "rule": shared({alert.rule for alert in group}),
        "node": shared({spot.node_name for spot in spots}),
        "device": shared({spot.device for spot in spots}),
    }
    return {
        **row(alerts, lead),
        "where": in_both(where_of([alert for alert in group if alert.rule == lead.rule])),
        "acknowledged": all(alert.acknowledged_ms for alert in group),
        "others": [row(alerts, alert) for alert in group[1:_MOST_MEMBERS]],
        "count": len(group),
        "scope": {**scope, "job": None if scope["node"] else shared({alert.job for alert in group})},
    }


def _receiver(courier: Courier) -> dict[str, Any]:
    channel = courier.channel
    return {
        "name": channel.name,
        "kind": channel.kind,
        "severities": channel.receiver.severities,
        "waiting": len(courier.waiting),
        "sent": courier.sent_ms,
        "error": in_both(courier.error),
    }


def _posting(posting: Posting) -> dict[str, Any]:
    return {
        "time": posting.queued_ms,
        "receiver": posting.receiver,
        "title": posting.letter.title,
        "state": "waiting" if posting.done_ms is None else "failed" if posting.error else "sent",
        "attempts": posting.attempts,
        "error": in_both(posting.error),
    }


def _rule(name: str, rule: Rule) -> dict[str, Any]:
    words = words_for(name, rule, rule.metric[0] if rule.metric else "")
    about = message(f"alert_rules.{phrase_of(name, rule)}.about", **words, limit=rule.limit)
    levels = {"critical": rule.critical, "emergency": rule.emergency}
    return {
        "name": name,
        "enabled": rule.enabled,
        "about": in_both(about),
        "severity": rule.severity or ("warning" if rule.metric else _OWN_SEVERITIES.get(name)),
        "levels": {severity: level for severity, level in levels.items() if level is not None},
        "unit": METRICS[rule.metric[0]].unit if rule.metric and rule.metric[0] in METRICS else "",
        "scope": [*rule.nodes, *rule.models, *rule.jobs],
    }


def of_job(alerts: Alerts, parts: JobParts) -> list[dict[str, Any]] | None:
    return [row(alerts, one) for one in lead_first(alerts.find(job=parts.job.id, limit=_MOST_INCIDENTS))] or None


def troubled_jobs(alerts: Alerts) -> Iterator[tuple[Alert, str | None]]:
    """Each job's leading serious alert, with the link to its verdict."""
    serious = lead_first([one for one in alerts.book.open_alerts() if one.job and one.is_serious])
    for alert in {one.job: one for one in reversed(serious)}.values():
        yield alert, _why_link(alert)


def marks(alerts: Alerts, node: Node, start_ms: int, end_ms: int) -> Iterator[Mark]:
    for alert in alerts.find(node=node.key, start_ms=start_ms, end_ms=end_ms, limit=_MOST_MARKS):
        if alert.finding.area == "alert_rules":  # logs and faults draw their own
            slots = [spot.entity if spot.device else None for spot in alert.spots if spot.node == node.key]
            for time_ms, tone, label in _moments(alert, node.latest.skew_ms if node.latest else 0):
                if start_ms <= time_ms <= end_ms:
                    yield from (Mark(time_ms, tone, label, slot, alerts.link_of(alert)) for slot in slots)


def _moments(alert: Alert, skew_ms: int) -> list[tuple[int, Severity, Message]]:
    """An alert keeps only its worst words, which were not yet true when it began."""
    title, raised_ms = alert.part("title"), alert.raised_ms + skew_ms
    quotes_value = message(title.key, **{**title.params, "value": None}).render("en") != title.render("en")
    if not quotes_value:
        return [(alert.start_ms, tone_of(alert.severity), title)]
    began = message("alerts.page.began", title=title)
    is_later = alert.start_ms + _APART_MS < raised_ms <= (alert.end_ms or raised_ms)  # a backlog's is raised afterwards
    if alert.is_serious and is_later:
        return [(alert.start_ms, "warning", began), (raised_ms, "critical", title)]
    return [(alert.start_ms, tone_of(alert.severity), began)]
