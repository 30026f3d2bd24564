"""Which warnings a follower has not yet given."""

from xpulse.training.checks.check import Check
from xpulse.training.report import Report


class News:
    """Gives each warning once per launch, even if it lapses and returns, and again only if it turns critical."""

    def __init__(self) -> None:
        self._launch = 0
        self._given: set[tuple[str, str, str]] = set()

    def take(self, report: Report) -> list[Check]:
        if report.run.launch != self._launch:
            self._launch, self._given = report.run.launch, set()
        fresh = [check for check in report.findings if check.severity != "info" and _key(check) not in self._given]
        self._given.update(map(_key, fresh))
        return fresh


def _key(check: Check) -> tuple[str, str, str]:
    return check.area, check.id, check.severity
