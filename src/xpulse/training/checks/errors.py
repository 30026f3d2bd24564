"""The error that ended the run, those that did not, and lines that only look alarming."""

from collections.abc import Iterator
from typing import Any

from xpulse.model.catalogue import message
from xpulse.model.findings import Place
from xpulse.training.checks.check import Check, Section
from xpulse.training.checks.remedies import allocation, remedies
from xpulse.training.crashes.blame import first_real
from xpulse.training.crashes.crash import Crash
from xpulse.training.crashes.signatures import INTERRUPTED
from xpulse.training.run import Run

ERRORS = Section("errors")
HARMLESS = (
    *("generation_flags", "tokenising", "offloaded_embeddings", "smart_offload", "not_an_error", "lspci"),
    *("cache_off", "overflow", "handled_traceback"),
)
NOTEWORTHY = ("skipped_rows", "no_gradients", "allocation_retries")


def check(run: Run) -> Iterator[Check]:
    if not run.is_training_log:
        return
    crash = first_real(run.crashes)
    if crash is None:
        yield ERRORS.ok("no-error", Place())
    elif crash.cause == INTERRUPTED:
        yield ERRORS.note("interrupted", crash.place, step=run.last_step)
    elif _is_fatal(run, crash):
        numbers: dict[str, Any] = {"fixes": remedies(run, crash), "step": run.last_step}
        numbers["ranks"] = sorted(crash.ranks)[:16]
        numbers |= {"exception": crash.exception or message("log_errors.unnamed"), "function": crash.place.function}
        if crash.detail == "device-oom":
            numbers["sizes"] = allocation(crash)
        elif crash.detail in ("bad-arguments", "exit"):
            numbers["words"] = crash.message
        yield ERRORS.critical(crash.detail, crash.cause, crash.place, **numbers)
        if echoes := [other for other in run.crashes if other.kind != crash.kind]:
            yield ERRORS.note("later-errors", echoes[0].place, count=len(echoes))
    else:
        yield ERRORS.warning("error-beside-training", crash.place)
    if survived := [crash for crash in run.survived if crash.cause != INTERRUPTED]:
        worst = next((crash for crash in survived if crash.cause != "other-exception"), None)
        make = ERRORS.warning if worst else ERRORS.note
        yield make("survived-error", (worst or survived[0]).place, count=len(survived))
    if floor := run.notices.get("scale_at_floor"):
        yield ERRORS.warning("scale-at-floor", floor.place)
    for name in (*NOTEWORTHY, *HARMLESS):
        if (seen := run.notices.get(name)) and not (floor and name == "overflow"):
            make = ERRORS.ok if name in HARMLESS else ERRORS.note
            yield make(name.replace("_", "-"), seen.place, count=seen.value)


def _is_fatal(run: Run, crash: Crash) -> bool:
    if crash.is_bare and (len(run.training) or len(run.progress)):  # Python never dies without a traceback
        return False
    if crash.excused:  # a side thread's error is the cause only if nothing else explains why the log stops
        return not (run.live or run.finished)
    if not crash.moment.ended or crash.cause == "disk-full":
        return True
    # Training was over. A later cell of a notebook, or a fault while Python shuts down, does not undo it.
    if "notebook" in run.signs:
        return False
    if crash.during == "saving" or crash.role != "real":
        return crash.during == "saving"
    return crash.cause != "other-exception" or any(other.final for other in run.crashes)
