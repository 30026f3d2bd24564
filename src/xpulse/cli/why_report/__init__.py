"""A verdict on a terminal: the answer and the next action, then the chain of evidence and all that was set aside."""

import shutil
import sys
from collections.abc import Iterator
from datetime import datetime, timezone, tzinfo
from typing import Any

from xpulse.cli.language import say
from xpulse.cli.log_report.layout import Pen, clipped
from xpulse.diagnosis.verdict import certainty_of

Json = dict[str, Any]
_MARKS = {
    "healthy": ("✓", "green"),
    "sick": ("▲", "yellow"),
    "failed": ("✕", "red"),
    "unclear": ("?", "cyan"),
    "critical": ("✕", "red"),
    "warning": ("▲", "yellow"),
    "info": ("i", "cyan"),
}
_WIDEST = 120
_CLUE_INDENT = 12


def print_verdict(verdict: Json, zone: tzinfo) -> None:
    """`verdict` is as `--json` prints it, since it may come from a server."""
    pen = Pen(sys.stdout, max(40, min(_WIDEST, shutil.get_terminal_size((100, 24)).columns - 1)))
    pen.write([*_answer(pen, verdict), *_chain(pen, verdict, zone), *_others(pen, verdict), *_unseen(pen, verdict)])


def _answer(pen: Pen, verdict: Json) -> Iterator[str]:
    mark, tone = _MARKS[verdict["verdict"]]
    if verdict["simulated"]:
        yield from pen.wrap(say("why.simulated"), 0, "cyan")
    yield from pen.wrap(f"{mark} {verdict['headline']}", 0, tone, "bold", hanging=2)
    yield from pen.wrap(f"{say('web.next')} {verdict['next']}", 2, "bold")
    if verdict["ruled_out"]:
        yield from pen.wrap(say("why.terminal.ruled_out", topics=verdict["ruled_out"]), 2)
    ranks = verdict["ranks"] and say(
        "why.terminal.ranks", ranks=[*verdict["ranks"][:16], *["…"] * (len(verdict["ranks"]) > 16)]
    )
    certainty = verdict["confidence"] and say("why.terminal.confidence", level=certainty_of(verdict["confidence"]))
    facts = [verdict["cause"], _owner(verdict), ranks, verdict["function"], certainty]
    yield from pen.wrap(" · ".join(fact for fact in facts if fact), 2, "dim")


def _chain(pen: Pen, verdict: Json, zone: tzinfo) -> Iterator[str]:
    if not verdict["chain"]:
        return
    day = verdict["time"] and f"{_moment(verdict['time'], zone):%Y-%m-%d %z}"
    yield ""
    yield pen.styled(say("why.page.chain"), "bold") + pen.styled(f"  {day}" if day else "", "dim")
    for clue in verdict["chain"]:
        time = f"{_moment(clue['time'], zone):%H:%M:%S}" if clue["time"] else ""
        words = " · ".join(filter(None, [_owner(clue["place"]), clue["text"]]))
        for at, line in enumerate(pen.wrap(words, _CLUE_INDENT)):
            yield line if at else pen.styled(f"  {time:<{_CLUE_INDENT - 2}}", "dim") + line[_CLUE_INDENT:]
        yield from _quote(pen, clue["place"], _CLUE_INDENT)


def _others(pen: Pen, verdict: Json) -> Iterator[str]:
    # A doubt is the headline of a verdict that has no cause.
    if others := [
        one for one in verdict["findings"][bool(verdict["cause"]) :] if one["evidence"] != verdict["headline"]
    ]:
        yield ""
        yield pen.styled(say("why.page.others"), "bold")
    for finding in others:
        mark, tone = _MARKS[finding["severity"]]
        yield from pen.wrap(f"{mark} {finding['title']}", 2, tone, hanging=2)
        advice = finding["advice"] if finding["severity"] != "info" else ""
        yield from pen.wrap(f"{finding['evidence']} {advice}", 4)
        yield from _quote(pen, finding["place"], 4)


def _unseen(pen: Pen, verdict: Json) -> Iterator[str]:
    if verdict["unseen"]:
        yield ""
        yield pen.styled(say("why.page.unseen"), "bold")
    for gap in verdict["unseen"]:
        yield from pen.wrap(f"• {gap}", 2, hanging=2)


def _quote(pen: Pen, place: Json, indent: int) -> Iterator[str]:
    source = ":".join(str(place[part]) for part in ("file", "line") if place.get("file") and place.get(part))
    if text := "  ".join(filter(None, [source, " ".join((place.get("quote") or "").split())])):
        yield " " * indent + pen.styled(clipped(text, pen.width - indent), "dim")


def _owner(place: Json) -> str:
    card = place.get("device") and say("web.place.device", device=place["device"])
    return " ".join(filter(None, [place.get("node"), card]))


def _moment(time_ms: int, zone: tzinfo) -> datetime:
    return datetime.fromtimestamp(time_ms / 1000, timezone.utc).astimezone(zone)
