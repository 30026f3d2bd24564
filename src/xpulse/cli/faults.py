"""`xpulse faults`: the hardware faults in a saved kernel log, each burst under its cause."""

import sys
from collections import Counter
from collections.abc import Sequence
from datetime import timezone
from itertools import islice
from typing import Annotated, Any

import typer

from xpulse.cli import options
from xpulse.cli.language import current, say
from xpulse.cli.output import print_json
from xpulse.diagnosis.bursts import BURST_GAP_S, causes_of
from xpulse.formats.kernel_log import NO_YEAR, KernelLog, LoggedFault
from xpulse.model.findings import SEVERITY_ORDER

MAX_EVENTS = 200_000
_MOST_SHOWN = 30
_LINES_PER_GAP = 5  # in a log with no times, faults this close form a burst
_STYLES = {"critical": "bold red", "warning": "bold yellow", "info": "bold"}
_MARKS = {"critical": "✕", "warning": "▲", "info": "i"}


def command(
    file: Annotated[str, typer.Argument(metavar="KERNEL_LOG", help=say("faults.option.file"))],
    as_json: options.Json = False,
    lang: options.Lang = None,
) -> None:
    log = KernelLog(file)
    events = list(islice(log, MAX_EVENTS + 1))
    if is_cut := len(events) > MAX_EVENTS:
        print(say("faults.cut", limit=MAX_EVENTS, line=events.pop().line), file=sys.stderr)
    if log.damage:
        print(log.damage.render(current()), file=sys.stderr)
    if not events and not log.looks_like_one:
        print(say("faults.not_a_log"), file=sys.stderr)
    causes = _causes(events)
    if as_json:
        print_json({"events": list(map(_event_json, events, causes)), "truncated": is_cut or bool(log.damage)})
    else:
        _print_report(events, causes, log.lines)


def _causes(events: Sequence[LoggedFault]) -> list[LoggedFault]:
    """A central syslog mixes hosts, and a fault on one follows from none on another."""
    by_host: dict[str | None, list[LoggedFault]] = {}
    for event in events:
        by_host.setdefault(event.host, []).append(event)
    by_line: dict[int, LoggedFault] = {}
    for own in by_host.values():
        positions = causes_of([(_seconds(event), event.fault) for event in own])
        by_line |= {event.line: own[position] for event, position in zip(own, positions, strict=True)}
    return [by_line[event.line] for event in events]


def _seconds(event: LoggedFault) -> float:
    if event.uptime_s is not None:
        return event.uptime_s
    if event.time is not None:
        return event.time.replace(tzinfo=event.time.tzinfo or timezone.utc).timestamp()
    return event.line * BURST_GAP_S / _LINES_PER_GAP


def _written_time(event: LoggedFault) -> str | None:
    """ISO 8601, with as much as the log gives."""
    if event.time is None:
        return None
    return f"-{event.time.isoformat()[4:]}" if event.time.year == NO_YEAR else event.time.isoformat()


def _event_json(event: LoggedFault, cause: LoggedFault) -> dict[str, Any]:
    fault = event.fault
    return {
        "line": event.line,
        "kind": fault.kind,
        "code": fault.code,
        "bus_id": fault.bus_id,
        "node": event.host,
        "device": fault.device,
        "pid": fault.pid,
        "time": _written_time(event),
        "uptime_s": event.uptime_s,
        "severity": fault.meaning.severity,
        "meaning": fault.title.render(current()),
        "blame": fault.meaning.blame,
        "advice": fault.advice.render(current()),
        "cause_line": cause.line,
        "text": event.text,
    }


def _print_report(events: Sequence[LoggedFault], causes: Sequence[LoggedFault], lines: int) -> None:
    from rich.console import Console
    from rich.padding import Padding
    from rich.text import Text

    alike: dict[object, list[LoggedFault]] = {}  # bursts with the same cause are told once
    followers: dict[object, Counter[str]] = {}
    for event, cause in zip(events, causes, strict=True):
        fault = cause.fault
        key: object = (cause.host, fault.kind, fault.topic, fault.code, fault.bus_id, fault.device)
        if event is cause:
            alike.setdefault(key, []).append(event)
        else:
            followers.setdefault(key, Counter())[event.fault.label or event.fault.kind] += 1
    console = Console(highlight=False)
    counts = Counter(same[0].fault.meaning.severity for same in alike.values())
    headline = "serious" if counts["critical"] else "mild" if counts else "none"
    console.print(
        Text(say(f"faults.headline.{headline}", serious=counts["critical"], count=len(alike), lines=lines), "bold")
    )
    ranked = sorted(alike, key=lambda key: SEVERITY_ORDER[alike[key][0].fault.meaning.severity])
    for key in ranked[:_MOST_SHOWN]:
        first, severity = alike[key][0], alike[key][0].fault.meaning.severity
        console.print(Text(f"\n{_MARKS[severity]} {first.fault.title.render(current())}", _STYLES[severity]))
        for text, style in _details(alike[key], followers.get(key)):
            console.print(Padding(Text("".join(filter(str.isprintable, text)), style), (0, 0, 0, 2), expand=False))
    if len(ranked) > _MOST_SHOWN:
        console.print(Text(f"\n{say('faults.more', count=len(ranked) - _MOST_SHOWN)}"))


def _details(same: Sequence[LoggedFault], followers: Counter[str] | None) -> list[tuple[str, str]]:
    first, fault = same[0], same[0].fault
    facts = [
        first.host,
        fault.device and say("faults.card", device=fault.device),
        fault.bus_id and f"PCI {fault.bus_id}",
        say(f"faults.blame.{fault.meaning.blame or 'unknown'}"),
        say("faults.line", line=first.line),
        len(same) > 1 and say("faults.repeats", count=len(same), line=same[-1].line),
    ]
    after = [f"{name} ×{count}" if count > 1 else name for name, count in (followers or Counter()).most_common(8)]
    return [
        (" · ".join(fact for fact in facts if fact), ""),
        (first.text[:300], "dim"),
        *([(say("faults.followers", names=after), "")] if after else []),
        (say("faults.next", advice=fault.advice), "cyan"),
    ]
