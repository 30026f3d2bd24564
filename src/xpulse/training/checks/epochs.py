"""Words a report by epoch, where the log has no steps. `step` keeps its meaning, and `epoch` is added beside it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from xpulse.model.catalogue import Message
from xpulse.model.findings import worded
from xpulse.training.checks.check import Check
from xpulse.training.run import Run


def in_epochs(run: Run, check: Check) -> Check:
    if not run.is_by_epoch:
        return check
    params = _with_epoch(run, check.params)
    if "fixes" in params:
        params["fixes"] = [message_in_epochs(run, one) for one in params["fixes"]]
    return replace(check, params=params)


def message_in_epochs(run: Run, words: Message) -> Message:
    return worded(words.key, _with_epoch(run, words.params)) if run.is_by_epoch else words


def _with_epoch(run: Run, params: Mapping[str, Any]) -> dict[str, Any]:
    step = params.get("step")
    return dict(params) if step is None else {**params, "epoch": run.epoch_at(step)}
