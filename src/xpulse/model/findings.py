"""What every check returns. Terminals, pages and reports only render these."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from xpulse.model.catalogue import Language, Message, has

Severity = Literal["info", "warning", "critical"]
Verdict = Literal["healthy", "sick", "failed", "unclear"]
Part = Literal["title", "evidence", "advice"]
SEVERITY_ORDER: dict[Severity, int] = {"critical": 0, "warning": 1, "info": 2}


@dataclass(frozen=True)
class Place:
    """Where a finding points: a card, a rank, a line of a log, or a frame of the user's code."""

    node: str | None = None
    device: str | None = None
    rank: int | None = None
    file: str | None = None
    line: int | None = None
    function: str | None = None
    step: int | None = None
    quote: str | None = None


@dataclass(frozen=True)
class Finding:
    """Its words are the catalogue's `AREA.ID.title`, `.evidence` and `.advice`, filled from `params`."""

    area: str
    id: str
    severity: Severity
    params: Mapping[str, Any] = field(default_factory=dict)
    place: Place = Place()

    def part(self, name: Part) -> Message:
        return worded(f"{self.area}.{self.id}.{name}", self.params)

    def render(self, part: Part, language: Language) -> str:
        return self.part(part).render(language)

    def to_json(self, language: Language) -> dict[str, Any]:
        return {
            "id": self.id,
            "severity": self.severity,
            "place": asdict(self.place),
            "params": dict(self.params),
            "title": self.render("title", language),
            "evidence": self.render("evidence", language),
            "advice": self.render("advice", language),
        }


def worded(key: str, params: Mapping[str, Any]) -> Message:
    """A sentence that names a step has a twin, `KEY_by_epoch`, for when the epoch is given."""
    twin = f"{key}_by_epoch"
    return Message(twin if "epoch" in params and has(twin) else key, params)
