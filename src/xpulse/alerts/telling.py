"""Decides what is worth a message: one for each incident, one more if it gets worse, and one when it is over."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Literal

from xpulse.alerts.alert import RANKS, Alert
from xpulse.alerts.book import TOGETHER_MS, Book
from xpulse.settings.alerts import AlertSettings

GATHER_MS = 3000  # one round of reports, so that a job's other nodes are heard first
LINGER_MS = 300_000  # trouble that returns this soon is the same trouble
# What a job shows after something else has stopped it. A collective's timeout takes ten minutes.
AFTER_EFFECTS = ("crash", "stall", "power-drop")
_AFTERMATH_MS = 900_000
_MOST_AT_ONCE = 3  # more incidents than this in one moment have one cause, such as a switch


@dataclass(frozen=True)
class Notice:
    """The first of `alerts` leads."""

    kind: Literal["firing", "escalated", "reminder", "resolved"]
    alerts: list[Alert]


def lead_first(alerts: list[Alert]) -> list[Alert]:
    """The worst, then causes before their effects, then the earliest."""
    effects = {rule: at for at, rule in enumerate(("health", *AFTER_EFFECTS), 1)}  # a level of health names no cause
    return sorted(
        alerts,
        key=lambda one: (-RANKS[one.severity], effects.get(one.rule, 0), one.start_ms, not one.stops_work, one.rule),
    )


def take_notices(book: Book, settings: AlertSettings) -> list[Notice]:
    """All that it must remember is in the alerts, so a restart repeats nothing."""
    with book.lock:
        if not book.serious:
            return []
        _escalate_ignored(book, settings)
        return [*_news(book, book.alerts), *_reminders(book, settings), *_all_clears(book)]


def take_news(book: Book, among: Container[str]) -> list[Notice]:
    """Only the first word on those alerts, for a server that is cut off from its peers."""
    with book.lock:
        return _news(book, among)


def _unsettled(book: Book) -> list[Alert]:
    return [alert for alert_id in book.serious if not (alert := book.alerts[alert_id]).is_settled]


def _is_ignored(book: Book, alert: Alert, minutes: float) -> bool:
    waited_ms = book.clock() - max(alert.told_ms, alert.reminded_ms)
    is_waiting = alert.is_open and alert.told == alert.severity and alert.acknowledged_ms is None
    return is_waiting and 0 < 60_000 * minutes <= waited_ms and not book.is_silenced(alert)


def _escalate_ignored(book: Book, settings: AlertSettings) -> None:
    for alert in _unsettled(book) if settings.escalate_minutes else ():
        if alert.severity == "critical" and _is_ignored(book, alert, settings.escalate_minutes):
            book.update(alert, "escalated", severity="emergency", raised_ms=book.clock())


def _news(book: Book, among: Container[str]) -> list[Notice]:
    now, fresh = book.clock(), []
    for alert in _unsettled(book):
        if alert.told != alert.severity and alert.id in among:
            if not book.is_silenced(alert):
                fresh.append(alert)
            elif not alert.is_open and not alert.told:
                book.update(alert, is_settled=True)
    if not any(abs(now - alert.raised_ms) >= GATHER_MS for alert in fresh):
        return []
    kin = _Kin(now)
    for alert_id in book.serious:
        kin.add(book.alerts[alert_id])
    notices: dict[str, Notice] = {}
    for alert in lead_first(fresh):
        related = list(kin.of(alert))
        cover = next((other for other in related if _says_as_much(other, alert)), None)
        known = cover or (alert if alert.told else next(iter(related), None))
        incident = known.incident if known else alert.id
        if not cover:
            notices.setdefault(incident, Notice("escalated" if known else "firing", []))
        told_ms = cover.told_ms if cover else now
        kin.add(alert := book.update(alert, incident=incident, told=alert.severity, told_ms=told_ms))
        if incident in notices:
            notices[incident].alerts.append(alert)
    for wave in _waves({incident: one.alerts[0].start_ms for incident, one in notices.items() if one.kind == "firing"}):
        if len(wave) > _MOST_AT_ONCE:
            first, *others = (incident for incident in notices if incident in wave)
            joining = [alert for incident in others for alert in notices.pop(incident).alerts]
            notices[first].alerts.extend(book.update(alert, incident=first) for alert in joining)
    return list(notices.values())


def _waves(starts_ms: dict[str, int]) -> list[set[str]]:
    """Incidents that began together. Reports that come late, as after an outage, bring unrelated ones at once."""
    waves: list[set[str]] = []
    last_ms = 0
    for incident, start_ms in sorted(starts_ms.items(), key=lambda entry: entry[1]):
        if not waves or start_ms - last_ms >= TOGETHER_MS:
            waves.append(set())
        waves[-1].add(incident)
        last_ms = start_ms
    return waves


def _says_as_much(told: Alert, alert: Alert) -> bool:
    return RANKS[told.told] >= RANKS[alert.severity] and (told.stops_work or not alert.stops_work)


class _Kin:
    """Finds the alerts already told that are the same trouble as a new one."""

    def __init__(self, now_ms: int) -> None:
        self._now_ms = now_ms
        self._told: dict[tuple[str, ...], dict[object, Alert]] = {}

    def add(self, alert: Alert) -> None:
        for key in self._keys(alert) if alert.told and not alert.is_settled else ():
            self._told.setdefault(key, {})[alert.rule, alert.told, alert.told_ms] = alert

    def of(self, alert: Alert) -> Iterator[Alert]:
        for key in self._keys(alert):
            for other in self._told.get(key, {}).values():
                if other.id != alert.id and self._is_same(alert, other, key[0]):
                    yield other

    def _is_same(self, alert: Alert, other: Alert, shared: str) -> bool:
        age_ms = self._now_ms - other.told_ms
        if shared == "spot":
            is_one_card = alert.spots[0].device is not None and age_ms < _AFTERMATH_MS
            return is_one_card or (other.rule == alert.rule and not alert.is_event)
        if shared == "node" and alert.job and other.job and alert.job != other.job:
            return False
        is_effect = alert.rule in AFTER_EFFECTS and alert.rule != other.rule
        return age_ms < (_AFTERMATH_MS if is_effect else TOGETHER_MS)

    @staticmethod
    def _keys(alert: Alert) -> list[tuple[str, ...]]:
        spots = [("spot", spot.node, spot.entity) for spot in alert.spots]
        nodes = dict.fromkeys(("node", spot.node) for spot in alert.spots)
        return [*spots, *nodes, *([("job", alert.job)] if alert.job else [])]


def _by_incident(alerts: list[Alert]) -> list[list[Alert]]:
    incidents: dict[str, list[Alert]] = {}
    for alert in alerts:
        incidents.setdefault(alert.incident, []).append(alert)
    return list(incidents.values())


def _reminders(book: Book, settings: AlertSettings) -> Iterator[Notice]:
    lasting = [alert for alert in _unsettled(book) if alert.severity == "emergency" and not alert.is_event]
    for alerts in _by_incident([alert for alert in lasting if _is_ignored(book, alert, settings.repeat_minutes)]):
        yield Notice("reminder", lead_first([book.update(alert, reminded_ms=book.clock()) for alert in alerts]))


def _all_clears(book: Book) -> Iterator[Notice]:
    before_ms = book.clock() - LINGER_MS
    for alerts in _by_incident([alert for alert in _unsettled(book) if alert.told]):
        if all(alert.closed_ms is not None and alert.closed_ms <= before_ms for alert in alerts):
            settled = lead_first([book.update(alert, is_settled=True) for alert in alerts])
            if not all(alert.is_event for alert in settled):
                yield Notice("resolved", settled)
