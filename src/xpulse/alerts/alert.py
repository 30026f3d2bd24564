"""An alert, and what it is about."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from xpulse.model.catalogue import Language, Message
from xpulse.model.findings import Finding, Part, Severity
from xpulse.settings.alerts import Rule, Urgency

URGENCIES: tuple[Urgency, ...] = ("warning", "critical", "emergency")
RANKS: dict[Urgency | None, int] = {None: 0, "warning": 1, "critical": 2, "emergency": 3}


def tone_of(urgency: Urgency) -> Severity:
    return "warning" if urgency == "warning" else "critical"


@dataclass(frozen=True)
class Spot:
    """`node` is a node's key, and is empty for the fleet. A card's `entity` is its slot, and `device` its label."""

    node: str = ""
    node_name: str | None = None
    entity: str = ""
    device: str | None = None


@dataclass(frozen=True)
class Subject:
    """A spot with what a rule's scope may ask of it."""

    spot: Spot
    model: str | None = None
    job: str | None = None
    job_names: tuple[str, ...] = ()  # every name and id of the jobs that hold it; the first is shown
    is_held: bool = False

    def is_under(self, rule: Rule) -> bool:
        return (
            (self.is_held or not rule.held)
            and _fits(rule.nodes, [self.spot.node_name or ""])
            and _fits([_anywhere(pattern) for pattern in rule.models], [self.model or ""])
            and _fits(rule.jobs, self.job_names)
        )


def _anywhere(pattern: str) -> str:
    return f"!*{pattern[1:]}*" if pattern.startswith("!") else f"*{pattern}*"


def _fits(patterns: Sequence[str], names: Sequence[str]) -> bool:
    """A pattern that starts with "!" leaves out what it matches."""
    if not patterns:
        return True
    hits = [one for one in patterns if any(fnmatchcase(name.lower(), one.lower().removeprefix("!")) for name in names)]
    is_wanted = bool(hits) or all(one.startswith("!") for one in patterns)
    return is_wanted and not any(one.startswith("!") for one in hits)


@dataclass(frozen=True)
class Trouble:
    """What a rule says is wrong now. With `lasts_s` it is an event, which nothing will come to clear."""

    rule: str
    severity: Urgency
    finding: Finding
    subject: Subject
    since_ms: int
    lasts_s: float | None = None
    stops_work: bool = False
    link: str | None = None


@dataclass(frozen=True)
class Alert:
    """`start_ms` and `end_ms` are by the node's clock, as its charts are. The other times are by the server's."""

    id: str
    incident: str
    rule: str
    severity: Urgency  # the highest that it reached
    finding: Finding
    spots: tuple[Spot, ...]
    start_ms: int
    raised_ms: int  # when it opened, or last escalated
    end_ms: int | None = None
    closed_ms: int | None = None
    expires_ms: int | None = None
    job: str | None = None
    job_name: str | None = None
    title: str = ""  # a rule's own words, in place of the finding's
    advice: str = ""
    link: str | None = None
    stops_work: bool = False
    is_event: bool = False  # its end is no recovery, and is not announced
    told: Urgency | None = None  # by its own message, or by its incident's
    told_ms: int = 0
    reminded_ms: int = 0
    acknowledged_ms: int | None = None
    is_settled: bool = False  # nothing more will be sent about it

    @property
    def is_open(self) -> bool:
        return self.end_ms is None

    @property
    def is_from_log(self) -> bool:
        return (self.link or "").startswith("runs?")

    @property
    def is_of_job(self) -> bool:
        """It tells of the work, not of the card or node that it is placed on."""
        return self.stops_work or self.is_from_log

    @property
    def is_serious(self) -> bool:
        return self.severity != "warning"

    def part(self, name: Part) -> Message:
        """The title, the evidence or the advice."""
        if own := {"title": self.title, "advice": self.advice}.get(name):
            return Message("alerts.verbatim", {"text": own})
        return self.finding.part(name)

    def to_json(self, language: Language) -> dict[str, Any]:
        first = self.spots[0]
        return {
            "id": self.id,
            "incident": self.incident,
            "rule": self.rule,
            "severity": self.severity,
            "node": first.node_name,
            "device": first.device,
            "places": [{"node": spot.node_name, "device": spot.device} for spot in self.spots],
            "job": self.job,
            "start": self.start_ms,
            "end": self.end_ms,
            "acknowledged": self.acknowledged_ms,
            **{name: self.finding.params.get(name) for name in ("metric", "value", "limit")},
            **{name: self.part(name).render(language) for name in ("title", "evidence", "advice")},
        }


@dataclass(frozen=True)
class Silence:
    """What it matches is recorded but not sent. A field that is None matches anything."""

    id: str
    until_ms: int
    rule: str | None = None
    node: str | None = None  # a name, or a pattern of names
    device: str | None = None
    job: str | None = None
    reason: str = ""

    @property
    def only_node(self) -> str | None:
        """The one name that it can match, unless `node` is a pattern or is not given."""
        return None if self.node is None or any(sign in self.node for sign in "*?[") else self.node

    def covers(self, alert: Alert) -> bool:
        return (
            self.rule in (None, alert.rule)
            and self.job in (None, alert.job, alert.job_name)
            and all(self.device in (None, spot.device) and self._covers_node(spot) for spot in alert.spots)
        )

    def _covers_node(self, spot: Spot) -> bool:
        return self.node is None or self.node == spot.node_name or fnmatchcase(spot.node_name or "", self.node)
