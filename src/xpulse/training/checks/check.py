"""A finding that also knows its section, and can say that all is well."""

from dataclasses import dataclass
from typing import Any, Literal

from xpulse.model.catalogue import Language, Message, message
from xpulse.model.findings import Finding, Place, Severity

Status = Literal["critical", "warning", "note", "ok"]
STATUS_ORDER: dict[Status, int] = {"critical": 0, "warning": 1, "note": 2, "ok": 3}
_SEVERITIES: dict[Status, Severity] = {"critical": "critical", "warning": "warning", "note": "info", "ok": "info"}


@dataclass(frozen=True)
class Check(Finding):
    """Only a critical one decides the verdict, and names a `cause`."""

    status: Status = "ok"
    cause: str | None = None

    @property
    def section(self) -> str:
        return self.area.removeprefix("log_")

    def to_json(self, language: Language) -> dict[str, Any]:
        return super().to_json(language) | {"section": self.section, "status": self.status}


@dataclass(frozen=True)
class Section:
    """Makes the checks whose words are in `messages/log_NAME.toml`."""

    name: str

    def ok(self, id: str, place: Place, /, **params: Any) -> Check:
        return self.make("ok", id, place, None, params)

    def note(self, id: str, place: Place, /, **params: Any) -> Check:
        return self.make("note", id, place, None, params)

    def warning(self, id: str, place: Place, /, **params: Any) -> Check:
        return self.make("warning", id, place, None, params)

    def critical(self, id: str, cause: str, place: Place, /, **params: Any) -> Check:
        return self.make("critical", id, place, cause, params)

    def make(self, status: Status, id: str, place: Place, cause: str | None, params: dict[str, Any]) -> Check:
        plain = {name: value.item() if hasattr(value, "item") else value for name, value in params.items()}
        return Check(f"log_{self.name}", id, _SEVERITIES[status], plain, place, status, cause)


def duration(seconds: float) -> Message:
    for unit, size, least in (("days", 86400, 3), ("hours", 3600, 2), ("minutes", 60, 10)):
        if seconds >= least * size:
            return message(f"log.span.{unit}", count=float(seconds / size))
    return message("log.span.seconds", count=float(seconds))


def fix(name: str, /, **params: Any) -> Message:
    return message(f"log_fixes.{name}", **params)
