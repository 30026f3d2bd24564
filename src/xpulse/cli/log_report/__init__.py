"""A log's report on a terminal: the verdict and the next action, the loss, then every check."""

import re
import shutil
import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import PurePath
from typing import TextIO

from xpulse.cli.language import current, say
from xpulse.cli.log_report.layout import Pen, clipped
from xpulse.cli.log_report.plot import plot
from xpulse.training.checks.check import Check, Status
from xpulse.training.curves import charted, figures
from xpulse.training.report import Report

_MARKS: dict[Status, tuple[str, str]] = {
    "critical": ("✕", "red"),
    "warning": ("▲", "yellow"),
    "note": ("i", "cyan"),
    "ok": ("✓", "green"),
}
_WIDEST = 120


def print_report(report: Report, stream: TextIO | None = None) -> None:
    pen = _pen(stream or sys.stdout)
    pen.write([*_verdict(pen, report), *_overview(pen, report), *_sections(pen, report)])


def print_verdict(report: Report, stream: TextIO | None = None) -> None:
    """Only the headline, its evidence and the next action."""
    pen = _pen(stream or sys.stdout)
    pen.write(_verdict(pen, report))


def print_warning(check: Check, stream: TextIO | None = None) -> None:
    """One finding as it happens; by default on stderr."""
    pen = _pen(stream or sys.stderr)
    pen.write(_check(pen, check, False, "xpulse: "))


def _pen(stream: TextIO) -> Pen:
    return Pen(stream, max(40, min(_WIDEST, shutil.get_terminal_size((100, 24)).columns - 1)))


def _verdict(pen: Pen, report: Report) -> Iterator[str]:
    lead, language = report.lead, current()
    mark, tone = _MARKS[lead.status if lead else "ok"]
    yield from pen.wrap(
        f"{'?' if report.verdict == 'unclear' else mark} {report.headline.render(language)}", 0, tone, "bold"
    )
    if lead:
        yield from pen.wrap(lead.render("evidence", language), 2)
        if lead.status != "note":
            yield from pen.wrap(_quote(lead, len(report.run.files) > 1), 2, "dim")
    if lead and lead.params.get("fixes"):
        yield from pen.wrap(say("web.next"), 2, "bold")
        yield from _fixes(pen, lead, 4)
    else:
        yield from pen.wrap(f"{say('web.next')} {report.next_action.render(language)}", 2, "bold")


def _overview(pen: Pen, report: Report) -> Iterator[str]:
    run, language = report.run, current()
    shown = [f"{label.render(language)} {value.render(language)}" for label, value, _ in figures(run)]
    if shown:
        yield ""
        yield from pen.wrap("  ·  ".join(filter(None, [run.framework, *shown])), 2)
    curves = charted(run)
    name = "reward" if run.objective == "reinforcement" and "reward" in curves else "loss"
    lines = [(say(f"log.figure.{name}.label"), curves.get(name), "blue")]
    lines.append((say("log.figure.eval_loss.label"), curves.get(f"eval_{name}"), "yellow"))
    if report.baseline:
        lines.append(
            (PurePath(next(iter(report.baseline.files), "-")).name, charted(report.baseline).get(name), "green")
        )
    yield from plot(pen, report.run, [(label, curve, tone) for label, curve, tone in lines if curve])


def _sections(pen: Pen, report: Report) -> Iterator[str]:
    if not report.run.is_training_log:
        return
    order = list(dict.fromkeys(check.section for check in report.checks))
    checks = sorted(report.checks, key=lambda check: order.index(check.section))
    for section, own in groupby(checks, lambda check: check.section):
        yield ""
        yield pen.styled(say(f"log.section.{section}"), "bold")
        for check in own:
            lines = list(_check(pen, check, len(report.run.files) > 1))
            yield from lines[:1] if check is report.lead and check.status != "note" else lines


def _check(pen: Pen, check: Check, name_file: bool, lead_in: str = "  ") -> Iterator[str]:
    mark, tone = _MARKS[check.status]
    language, calm = current(), check.severity == "info"
    title = pen.styled(clipped(check.render("title", language), 200), *(() if calm else (tone, "bold")))
    yield f"{lead_in}{pen.styled(mark, tone)} {title}"
    yield from pen.wrap(check.render("evidence", language), 4)
    if check.params.get("fixes"):
        yield from _fixes(pen, check, 4)
    else:
        yield from pen.wrap(check.render("advice", language), 4, *(("dim",) if calm else ()))
    quote = _quote(check, name_file)
    yield from pen.wrap(clipped(quote, pen.width - 4) if calm else quote, 4, "dim")


def _fixes(pen: Pen, check: Check, indent: int) -> Iterator[str]:
    for number, fix in enumerate(check.params["fixes"], 1):
        yield from pen.wrap(f"{number}. {fix.render(current())}", indent, hanging=3)


def _quote(check: Check, name_file: bool) -> str:
    place = check.place
    if not place.quote:
        return ""
    where = PurePath(place.file or "").name
    if place.line:
        where = f"{where}:{place.line}" if name_file else say("web.place.line", line=place.line)
    quote = re.sub(r"\|[█▏▎▍▌▋▊▉# ]{6,}\|", "|…|", re.sub(r"\s+", " ", place.quote))
    return f"{where} │ {quote}".lstrip()
