"""`xpulse check`: each source and permission, and how to mend it."""

from typing import Annotated

import typer
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from xpulse.cli.cards.cells import plain
from xpulse.cli.cards.options import known_cards_in, node_name
from xpulse.cli.checks import CHECKS
from xpulse.cli.checks.outcome import Outcome, Situation, Status
from xpulse.cli.language import current, say
from xpulse.cli.options import Config, Data, Json, Lang
from xpulse.cli.output import print_json
from xpulse.formats.data_folder import data_folder
from xpulse.formats.settings_file import load_settings
from xpulse.sources.collector import Collector
from xpulse.sources.roster import Roster

SIDE_BY_SIDE_WIDTH = 76
_STYLES: dict[Status, str] = {"ok": "green", "note": "cyan", "warning": "bold yellow", "failed": "bold red"}


def command(
    forget: Annotated[str | None, typer.Option("--forget", metavar="CARD", help=say("check.option.forget"))] = None,
    as_json: Json = False,
    data: Data = None,
    config: Config = None,
    lang: Lang = None,
) -> None:
    settings, folder = load_settings(config), data_folder(data)
    if forget is not None:
        slots = [card.slot for card in Roster(known_cards_in(folder)).forget(forget)]
        return print_json({"forgotten": slots}) if as_json else print(say("check.forgotten", cards=slots))
    with Collector(settings.sources, known_cards_in(folder), read_only=True) as collector:
        situation = Situation(settings, collector.read("once"), folder)
    outcomes = [outcome for check in CHECKS for outcome in check(situation)]
    faults = [outcome for outcome in outcomes if outcome.status in ("warning", "failed")]
    if as_json:
        checks = [outcome.to_json(current()) for outcome in outcomes]
        return print_json({"node": node_name(settings), "ok": not faults, "checks": checks})
    return _print(outcomes, faults, has_cards=bool(situation.reading.devices))


def _print(outcomes: list[Outcome], faults: list[Outcome], *, has_cards: bool) -> None:
    console = Console(highlight=False)
    if faults:
        console.print(Text(say("check.to_mend", titles=[fault.title for fault in faults]), "bold red"), end="\n\n")
    else:
        console.print(Text(say("check.ready" if has_cards else "check.no_cards"), "bold green"), end="\n\n")
    words = {status: say(f"check.status.{status}") for status in _STYLES}
    mark_width = max(map(cell_len, words.values())) + 2
    title_width = max(cell_len(outcome.title.render(current())) for outcome in outcomes) + 2
    indent = mark_width + (title_width if console.width >= SIDE_BY_SIDE_WIDTH else 0)
    for outcome in outcomes:
        head = Text.assemble((words[outcome.status], _STYLES[outcome.status]))
        head.align("left", mark_width)
        head.append(outcome.title.render(current()), "bold")
        advice, *commands = f"→ {outcome.remedy.render(current())}".split("\n") if outcome.remedy else [""]
        paragraphs = [outcome.detail.render(current()), *filter(None, [advice])]
        lines = [line for said in paragraphs for line in plain(said).wrap(console, max(console.width - indent, 10))]
        lines += [plain(f"  {line}", "cyan") for line in commands]  # unbroken, so that they can be copied
        if head.cell_len > indent:
            console.print(head)
            head = Text()
        for line in lines:
            line.rstrip()
            console.print(Text.assemble(head, " " * (indent - head.cell_len), line), soft_wrap=True)
            head = Text()
