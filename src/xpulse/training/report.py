"""The verdict on a run, with every check behind it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from xpulse.model.catalogue import Language, Message, message
from xpulse.model.findings import Verdict
from xpulse.training.checks import against, errors, faults, loss, memory, metrics, rate, setup, speed, summary
from xpulse.training.checks.check import STATUS_ORDER, Check
from xpulse.training.checks.epochs import in_epochs
from xpulse.training.checks.noise import ENOUGH_READINGS
from xpulse.training.run import CONFIG, MEMORY, RESULTS, Run
from xpulse.training.table import ABSENT, Floats, Readings

_BOOKKEEPING = ("ordinal", "bar", "after", "step", "loss_hidden")
_SICKNESSES = ("nan-loss", "zero-loss", "divergence", "not-learning", "overfitting")


@dataclass(frozen=True)
class Report:
    run: Run
    verdict: Verdict
    cause: str | None
    checks: tuple[Check, ...]  # in the order of their sections
    lead: Check | None  # the one that the headline and the next action come from
    baseline: Run | None = None

    @property
    def findings(self) -> list[Check]:
        """The checks, worst first."""
        return sorted(self.checks, key=lambda check: (check is not self.lead, STATUS_ORDER[check.status]))

    @property
    def state(self) -> str:
        if self.verdict == "failed":
            return "failed"
        return "finished" if self.run.finished else "running" if self.run.live else "unfinished"

    @property
    def _outcome(self) -> str:
        """The state, with a run that its user stopped told apart from one that just went silent."""
        is_stopped = not self.run.finished and any(check.id == "interrupted" for check in self.checks)
        return "stopped" if is_stopped else self.state

    @property
    def headline(self) -> Message:
        if self.lead is None:
            return message(f"log.headline.healthy_{self._outcome}")
        return message(f"log.headline.{self.verdict}", title=self.lead.part("title"))

    @property
    def next_action(self) -> Message:
        return self.lead.part("advice") if self.lead else message(f"log.next.{self._outcome}")

    def to_json(self, language: Language) -> dict[str, Any]:
        run = self.run
        return {
            "verdict": self.verdict,
            "cause": self.cause,
            "headline": self.headline.render(language),
            "next": self.next_action.render(language),
            "finished": run.finished,
            "framework": run.framework if run.is_training_log else None,
            "objective": run.objective if len(run.training) else None,
            "files": run.files,
            "launch": run.launch,
            "config": {name: run.get(name) for name in CONFIG},
            "summary": {name: run.get(name) for name in RESULTS},
            "memory": {name: run.get(name) for name in MEMORY} | {"peak_reserved_gb": memory.peak(run)[0]},
            "findings": [check.to_json(language) for check in self.findings],
            "steps": run.steps[2],
            "thinned": any(len(readings) < readings.seen for readings in (run.training, run.evaluation)),
            "points": points(run),
        }


def judge(run: Run, expect: Mapping[str, float] | None = None, baseline: Run | None = None) -> Report:
    baseline = baseline and baseline.lined_up_with(run)
    with np.errstate(all="ignore"):  # a sick run's numbers overflow, and that is no news to print
        failures = list(errors.check(run))
        learning = list(faults.check(run))
        if not any(check.status == "critical" and check.cause != "not-learning" for check in learning):
            learning += loss.check(run)
        checks = [
            *(check for check in failures if check.status == "critical"),
            *setup.check(run, expect or {}),
            *learning,
            *(check for section in (metrics, rate, speed, summary, memory) for check in section.check(run)),
            *(check for check in failures if check.status != "critical"),
            *(against.check(run, baseline) if baseline else ()),
        ]
    return Report(run, *_decide(run, [in_epochs(run, check) for check in checks]), baseline)


def _decide(run: Run, checks: list[Check]) -> tuple[Verdict, str | None, tuple[Check, ...], Check | None]:
    critical = [check for check in checks if check.status == "critical"]
    sick = next((c for cause in _SICKNESSES for c in critical if c.cause == cause and c.section != "errors"), None)
    if crash := next((check for check in critical if check.section == "errors"), None):
        # Someone who cancels a sick run has not caused its failure.
        lead = sick if sick and crash.cause == "cancelled" else crash
        return "failed", lead.cause, tuple(checks), lead
    if sick:
        return "sick", sick.cause, tuple(checks), sick
    warning = next((check for check in checks if check.status == "warning"), None)
    if run.training.seen >= ENOUGH_READINGS or (run.finished and run.is_training_log):
        return "healthy", None, tuple(checks), warning
    reason = next(check for check in checks if check.id in ("no-training-log", "no-readings", "few-readings"))
    return "unclear", None, tuple(checks), warning or reason


def points(run: Run) -> list[dict[str, Any]]:
    """An evaluation joins the training point of its step, where there is one."""
    found = _rows(run.training, run.steps[0])
    by_step = {point["step"]: point for point in found} if len(run.evaluation) else {}
    for evaluated in _rows(run.evaluation, run.steps[1]):
        point = by_step.pop(evaluated["step"], None)
        if point is None:
            found.append(evaluated)
        else:
            point.update({name: value for name, value in evaluated.items() if name.startswith("eval_")})
    return sorted(found, key=lambda point: point["step"]) if len(run.evaluation) else found


def _rows(readings: Readings, steps: Floats) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [{"step": int(step), "loss": None} for step in steps.tolist()]
    for name, column in readings.columns.items():
        if name in _BOOKKEEPING:
            continue
        present = np.flatnonzero((column > 0) & (column < 1e12) if name in ("line", "time") else column != ABSENT)
        values = column[present]
        whole = name in ("line", "time")
        shown = (values * (1000 if name == "time" else 1)).round().astype(np.int64) if whole else values
        key = "elapsed_s" if name == "elapsed" else name
        for row, value in zip(present.tolist(), shown.tolist(), strict=True):
            rows[row][key] = value
    return rows
