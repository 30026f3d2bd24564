"""The alerts that are open or lately ended."""

import secrets
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal

from xpulse.alerts.alert import RANKS, Alert, Silence, Trouble
from xpulse.settings.alerts import Rule

Change = Literal["opened", "escalated", "ended"]
Key = tuple[str, str, str]  # rule, node, entity
REMEMBERED_MS = 1_800_000
TOGETHER_MS = 120_000
MAX_OPEN_WARNINGS = 100_000
_ONE_PER_JOB = ("power-drop",)


class Book:
    """Any thread may call it. Hold `lock` to read `alerts`, or to make several calls as one."""

    def __init__(self, rules: Mapping[str, Rule], clock: Callable[[], int]) -> None:
        self.rules, self.clock = rules, clock
        self.lock = threading.RLock()
        self.alerts: dict[str, Alert] = {}
        self.serious: set[str] = set()
        self._silences: Mapping[str, Silence] = {}
        self._silences_by_node: dict[str | None, list[Silence]] = {}
        self._open: dict[Key, str] = {}
        self._open_spots: dict[str, int] = {}
        self._left: dict[Key, str] = {}  # spots that have cleared, of alerts that are still open
        self._newest: dict[tuple[str, str], str] = {}  # by rule, and job or node
        self._unsaved: dict[str, Alert] = {}
        self._changes: list[tuple[str, Change]] = []

    @property
    def silences(self) -> Mapping[str, Silence]:
        """By id. It is replaced whole."""
        return self._silences

    @silences.setter
    def silences(self, silences: Mapping[str, Silence]) -> None:
        # Maintenance may silence a thousand nodes one by one, and their alerts are looked at twice a second.
        by_node: dict[str | None, list[Silence]] = {}
        for silence in silences.values():
            by_node.setdefault(silence.only_node, []).append(silence)
        self._silences, self._silences_by_node = silences, by_node

    def restore(self, alerts: Iterable[Alert]) -> None:
        """As they were stored, by an earlier run or by another server. It is no change, and nothing to save."""
        for alert in alerts:
            earlier, self.alerts[alert.id] = self.alerts.get(alert.id), alert
            self.serious.update([alert.id] * alert.is_serious)
            keys = [(alert.rule, spot.node, spot.entity) for spot in alert.spots]
            if not alert.is_open and self._open_spots.pop(alert.id, 0) > 0:
                for key in (key for key in keys if self._open.get(key) == alert.id):
                    del self._open[key]
            elif alert.is_open and (added := keys[len(earlier.spots) if earlier else 0 :]):
                self._open.update(dict.fromkeys(added, alert.id))
                self._open_spots[alert.id] = self._open_spots.get(alert.id, 0) + len(added)

    def draft(self) -> "Book":
        """A copy to tell from, which is thrown away if the telling cannot be stored."""
        copy = Book(self.rules, self.clock)
        with self.lock:
            copy.alerts = {alert_id: self.alerts[alert_id] for alert_id in self.serious}
            copy.serious, copy.silences = set(self.serious), self.silences
        return copy

    def note(self, changes: Iterable[tuple[Alert, Change]]) -> None:
        with self.lock:
            self._changes += [(alert.id, change) for alert, change in changes]

    def fire(self, trouble: Trouble) -> None:
        """Opens an alert, or brings the open one up to date."""
        rule, subject = self.rules.get(trouble.rule, Rule()), trouble.subject
        if not (self.rules and rule.enabled and subject.is_under(rule)):
            return
        if not rule.metric and rule.severity:
            trouble = replace(trouble, severity=rule.severity)
        key = (trouble.rule, subject.spot.node, subject.spot.entity)
        group = (trouble.rule, subject.job or subject.spot.node)
        with self.lock:
            if key in self._open:
                self._renew(self.alerts[self._open[key]], trouble)
                return
            if trouble.severity == "warning" and len(self._open) >= MAX_OPEN_WARNINGS:
                return
            peer = self.alerts.get(self._newest.get(group, ""))
            peer = peer if peer and peer.is_open and self.clock() - peer.raised_ms < TOGETHER_MS else None
            if peer and trouble.rule in _ONE_PER_JOB and peer.is_event == (trouble.lasts_s is not None):
                has_left = self._left.pop(key, None) == peer.id
                alert = peer if has_left else self.update(peer, spots=(*peer.spots, subject.spot))
                if RANKS[trouble.severity] > RANKS[alert.severity]:
                    self._renew(alert, trouble)
            else:
                alert = self._begin(trouble, rule, peer)
            self._open[key] = self._newest[group] = alert.id
            self._open_spots[alert.id] = self._open_spots.get(alert.id, 0) + 1

    def clear(self, key: Key, time_ms: int) -> None:
        with self.lock:
            if (alert_id := self._open.pop(key, None)) is None:
                return
            self._open_spots[alert_id] -= 1
            if self._open_spots[alert_id]:
                self._left[key] = alert_id
            else:
                del self._open_spots[alert_id]
                alert = self.alerts[alert_id]
                self.update(alert, "ended", end_ms=max(time_ms, alert.start_ms), closed_ms=self.clock())

    def end(self, alert: Alert, time_ms: int) -> None:
        with self.lock:
            for spot in alert.spots:
                if self._open.get(key := (alert.rule, spot.node, spot.entity)) == alert.id:
                    self.clear(key, time_ms)

    def update(self, alert: Alert, change: Change | None = None, **fields: Any) -> Alert:
        with self.lock:
            self.alerts[alert.id] = self._unsaved[alert.id] = alert = replace(alert, **fields)
            self.serious.update([alert.id] * alert.is_serious)
            if change:
                self._changes.append((alert.id, change))
            return alert

    def open_alerts(self) -> list[Alert]:
        with self.lock:
            return [self.alerts[alert_id] for alert_id in self._open_spots]

    def is_silenced(self, alert: Alert) -> bool:
        now, by_node = self.clock(), self._silences_by_node
        near = (one for name in {None, alert.spots[0].node_name} for one in by_node.get(name, ()))
        return any(one.until_ms > now and one.covers(alert) for one in near)

    def tidy(self) -> None:
        """Ends the events whose time is up, and forgets what ended long ago."""
        with self.lock:
            now = self.clock()
            for alert in list(self.alerts.values()):
                if alert.closed_ms is None:
                    if alert.expires_ms is not None and now >= alert.expires_ms:
                        self.end(alert, alert.expires_ms)
                elif now - alert.closed_ms > REMEMBERED_MS and (alert.is_settled or not alert.is_serious):
                    del self.alerts[alert.id]
                    self.serious.discard(alert.id)
            self._left = {key: one for key, one in self._left.items() if one in self._open_spots}
            self._newest = {group: one for group, one in self._newest.items() if one in self._open_spots}

    def take_unsaved(self) -> dict[str, Alert]:
        with self.lock:
            unsaved, self._unsaved = self._unsaved, {}
            return unsaved

    def take_changes(self) -> list[tuple[Alert, Change]]:
        with self.lock:
            changes, self._changes = self._changes, []
            return [(self.alerts[alert_id], change) for alert_id, change in changes if alert_id in self.alerts]

    def _begin(self, trouble: Trouble, rule: Rule, peer: Alert | None) -> Alert:
        alert_id, subject, now = secrets.token_hex(8), trouble.subject, self.clock()
        alert = Alert(
            alert_id,
            peer.incident if peer and not peer.is_serious and trouble.severity == "warning" else alert_id,
            trouble.rule,
            trouble.severity,
            trouble.finding,
            (subject.spot,),
            trouble.since_ms,
            now,
            expires_ms=None if trouble.lasts_s is None else now + round(1000 * trouble.lasts_s),
            job=subject.job,
            job_name=subject.job_names[0] if subject.job_names else None,
            title=rule.title,
            advice=rule.advice,
            link=trouble.link,
            stops_work=trouble.stops_work,
            is_event=trouble.lasts_s is not None or (bool(rule.rises or rule.changes) and rule.clear is None),
        )
        return self.update(alert, "opened")

    def _renew(self, alert: Alert, trouble: Trouble) -> None:
        now = self.clock()
        if trouble.lasts_s is not None:
            alert = self.update(alert, expires_ms=now + round(1000 * trouble.lasts_s))
        if RANKS[trouble.severity] > RANKS[alert.severity]:
            worse = {"severity": trouble.severity, "finding": trouble.finding, "stops_work": trouble.stops_work}
            self.update(alert, "escalated", **worse, raised_ms=now, acknowledged_ms=None)
        elif trouble.severity == alert.severity and trouble.lasts_s is None and trouble.finding != alert.finding:
            self.update(alert, finding=trouble.finding)
